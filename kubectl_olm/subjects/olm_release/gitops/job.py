"""`render --job`: a Job that upgrades OLM from inside the cluster, with its RBAC and the release files."""

import base64
import gzip
from collections import defaultdict
from collections.abc import Iterable

from kubectl_olm import __version__
from kubectl_olm.engine.history.lock import HISTORY_NAMESPACE
from kubectl_olm.kube import kinds
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, checksum, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.pod_security import ENFORCE
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.kinds import OLM_GROUP, PACKAGE
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.subjects.olm_release.gitops.render import with_sync_annotations
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest

DEFAULT_IMAGE = f"kubectl-olm:{__version__}"
FAILED = 1  # the exit code after which no other pod is started
_NAME = "kubectl-olm-upgrade"
_RELEASES = "/releases"
_READ, _WRITE = ["get", "list", "watch"], ["create", "update", "patch", "delete"]
_READ_ONLY_KINDS = (
    *(kinds.POD, kinds.EVENT, kinds.ENDPOINTS, kinds.NODE, kinds.REPLICA_SET, kinds.ENDPOINT_SLICE),
    *(kinds.API_SERVICE, kinds.ROLE_BINDING, kinds.VALIDATING_WEBHOOK, kinds.MUTATING_WEBHOOK),
)
_SECURITY_CONTEXT = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}


def job_objects(request: ReleaseRequest, image: str, installed: Iterable[str]) -> list[Obj]:
    """The Job and all it needs. They go in the history namespace, whose only Secrets are checkpoints."""
    tags = list(dict.fromkeys([request.tag, *installed]))
    config_maps = {tag: _release_config_map(request, tag) for tag in tags}
    refs = {*known_facts().inventory, *(ref for tag in tags for ref in request.source.load(tag).objects)}
    namespace = _object(kinds.NAMESPACE, HISTORY_NAMESPACE)
    namespace["metadata"]["labels"] = {ENFORCE: "restricted"}
    history_kinds = [kinds.SECRET, kinds.CONFIG_MAP, kinds.LEASE]
    prerequisites = [
        _object(kinds.SERVICE_ACCOUNT, _NAME),
        *_role_and_binding(kinds.ROLE, kinds.ROLE_BINDING, _rules(history_kinds, _READ + _WRITE)),
        *_role_and_binding(kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, _cluster_rules(refs)),
        *config_maps.values(),
    ]
    waves = ([namespace], prerequisites, [_job(request, image, config_maps)])
    return [with_sync_annotations(obj, wave) for wave, objects in enumerate(waves) for obj in objects]


def _object(kind: Kind, name: str, **fields: object) -> Obj:
    return kind.ref(name, HISTORY_NAMESPACE).bare_object() | fields


def _release_config_map(request: ReleaseRequest, tag: str) -> Obj:
    """A release's files, gzipped: a ConfigMap holds 1 MiB, and the CRDs alone are more."""
    files = request.source.files(tag)
    data = {
        f"{name}.gz": base64.b64encode(gzip.compress(text, mtime=0)).decode() for name, text in files.items()
    }
    name = f"release-{tag.lower()}-{checksum(data)[:8]}"
    return _object(kinds.CONFIG_MAP, name, immutable=True, binaryData=data)


def _rules(of: Iterable[Kind], verbs: list[str]) -> list[Obj]:
    groups = defaultdict(set)
    for kind in of:
        groups[kind.group].add(kind.plural)
    return [
        {"apiGroups": [group], "resources": sorted(groups[group]), "verbs": verbs} for group in sorted(groups)
    ]


def _cluster_rules(refs: set[Ref]) -> list[Obj]:
    """These amount to cluster-admin, since the Job writes OLM's ClusterRole, which allows everything."""
    written = (
        OLM.known_kinds.get((ref.api_version, ref.kind))
        or Kind(ref.api_version, ref.kind, f"{ref.kind.lower()}s")
        for ref in refs
        if ref.group != OLM_GROUP
    )
    return [
        *_rules(written, _READ + _WRITE),
        *_rules([Kind(f"{OLM_GROUP}/v1", "", "*")], _READ + _WRITE),
        *_rules([kinds.CLUSTER_ROLE], ["bind", "escalate"]),
        *_rules([kinds.POD], ["create", "delete"]),
        *_rules([*_READ_ONLY_KINDS, PACKAGE], _READ),
        *_rules([Kind("v1", "", "pods/log")], ["get"]),
    ]


def _role_and_binding(role: Kind, binding: Kind, rules: list[Obj]) -> list[Obj]:
    account = {"kind": kinds.SERVICE_ACCOUNT.name, "name": _NAME, "namespace": HISTORY_NAMESPACE}
    role_ref = {"apiGroup": role.group, "kind": role.name, "name": _NAME}
    return [_object(role, _NAME, rules=rules), _object(binding, _NAME, roleRef=role_ref, subjects=[account])]


def _job(request: ReleaseRequest, image: str, config_maps: dict[str, Obj]) -> Obj:
    """A Job is immutable, so its name has a hash of its spec. It has no TTL, or a sync would run it again."""
    where = [f"--namespace={request.namespace}"] if request.namespace else []
    flags = ["--uid=$(JOB_UID)", f"--carried={_RELEASES}", *where, *request.options.words()]
    own_uid = {"fieldRef": {"fieldPath": "metadata.labels['controller-uid']"}}
    volumes = {
        f"{_RELEASES}/{tag}": {"configMap": {"name": name_of(obj)}} for tag, obj in config_maps.items()
    }
    volumes["/tmp"] = {"emptyDir": {}}
    container = {
        "name": "upgrade",
        "image": image,
        "command": ["kubectl-olm"],
        "args": ["job", request.tag, *flags],
        "env": [{"name": "JOB_UID", "valueFrom": own_uid}, {"name": "HOME", "value": "/tmp"}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": _SECURITY_CONTEXT,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": f"files-{n}", "mountPath": path} for n, path in enumerate(volumes)],
    }
    pod = {
        "serviceAccountName": _NAME,
        "restartPolicy": "Never",
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": 65532,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": [{"name": f"files-{n}", **source} for n, source in enumerate(volumes.values())],
    }
    rules = [
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "FailJob", "onExitCodes": {"operator": "In", "values": [FAILED, 2]}},
    ]
    spec = {"backoffLimit": 6, "podFailurePolicy": {"rules": rules}, "template": {"spec": pod}}
    name = f"upgrade-olm-{request.tag.lower().replace('.', '-')}-{checksum(spec)[:8]}"
    return _object(kinds.JOB, name, spec=spec)
