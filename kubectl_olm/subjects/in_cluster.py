"""What the Jobs that `render` writes have in common. They live in the namespace of the checkpoints."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from kubectl_olm import __version__
from kubectl_olm.engine.history.lock import HISTORY_NAMESPACE
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import is_crd_or_namespace
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, annotations_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.pod_security import ENFORCE
from kubectl_olm.olm.kinds import OLM_GROUP

DEFAULT_IMAGE = f"kubectl-olm:{__version__}"
FAILED = 1  # the exit code after which no other pod is started
READ, WRITE = ["get", "list", "watch"], ["create", "update", "patch", "delete"]
_SECURITY_CONTEXT = {
    "allowPrivilegeEscalation": False,
    "readOnlyRootFilesystem": True,
    "capabilities": {"drop": ["ALL"]},
}


def own_object(kind: Kind, name: str, **fields: object) -> Obj:
    return kind.ref(name, HISTORY_NAMESPACE).bare_object() | fields


def own_namespace() -> Obj:
    return kinds.NAMESPACE.ref(HISTORY_NAMESPACE).bare_object(labels={ENFORCE: "restricted"})


def rules_for(of: Iterable[Kind], verbs: list[str]) -> list[Obj]:
    groups = defaultdict(set)
    for kind in of:
        groups[kind.group].add(kind.plural)
    return [
        {"apiGroups": [group], "resources": sorted(groups[group]), "verbs": verbs} for group in sorted(groups)
    ]


def account_objects(name: str, cluster_rules: list[Obj]) -> list[Obj]:
    """A ServiceAccount that has these rules, and may keep the lock and the record of runs."""
    account = {"kind": kinds.SERVICE_ACCOUNT.name, "name": name, "namespace": HISTORY_NAMESPACE}
    objects = [own_object(kinds.SERVICE_ACCOUNT, name)]
    for role, binding, rules in (
        (
            kinds.ROLE,
            kinds.ROLE_BINDING,
            rules_for([kinds.SECRET, kinds.CONFIG_MAP, kinds.LEASE], READ + WRITE),
        ),
        (kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, cluster_rules),
    ):
        role_ref = {"apiGroup": role.group, "kind": role.name, "name": name}
        objects += (
            own_object(role, name, rules=rules),
            own_object(binding, name, roleRef=role_ref, subjects=[account]),
        )
    return objects


def job_spec(account: str, container: Obj, folders: Mapping[str, Obj]) -> Obj:
    """`container` has its name, image, args and any env. `folders` are volumes, by their paths."""
    volumes = {**folders, "/tmp": {"emptyDir": {}}}
    container = container | {
        "command": ["kubectl-olm"],
        "env": [*container.get("env", ()), {"name": "HOME", "value": "/tmp"}],
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}},
        "securityContext": _SECURITY_CONTEXT,
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": [{"name": f"files-{n}", "mountPath": path} for n, path in enumerate(volumes)],
    }
    pod = {
        "serviceAccountName": account,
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
    return {"backoffLimit": 6, "podFailurePolicy": {"rules": rules}, "template": {"spec": pod}}


def with_sync_annotations(obj: Obj, wave: int) -> Obj:
    """Sets the sync wave and options.

    CRDs and namespaces are never pruned: that would delete every operator, or every checkpoint.
    """
    is_kept = is_crd_or_namespace(Ref.of(obj))
    options = ["ServerSideApply=true", *["Prune=false", "Delete=false"] * is_kept]
    # On a first sync, OLM's own kinds are not served yet.
    options += ["SkipDryRunOnMissingResource=true"] * obj["apiVersion"].startswith(OLM_GROUP)
    annotations = {
        "argocd.argoproj.io/sync-wave": str(wave),
        "argocd.argoproj.io/sync-options": ",".join(options),
    }
    annotations |= {"kustomize.toolkit.fluxcd.io/prune": "disabled"} if is_kept else {}
    return obj | {"metadata": obj["metadata"] | {"annotations": annotations_of(obj) | annotations}}
