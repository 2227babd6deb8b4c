"""`render --job`: a Job that upgrades OLM from inside the cluster, with its RBAC and the release files."""

import base64
import gzip
from collections.abc import Iterable

from kubectl_olm.kube import kinds
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, checksum, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.kinds import OLM_GROUP, PACKAGE
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.subjects.in_cluster import (
    READ,
    WRITE,
    account_objects,
    job_spec,
    own_namespace,
    own_object,
    rules_for,
    with_sync_annotations,
)
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest

_NAME = "kubectl-olm-upgrade"
_RELEASES = "/releases"
_READ_ONLY_KINDS = (
    *(kinds.POD, kinds.EVENT, kinds.ENDPOINTS, kinds.NODE, kinds.REPLICA_SET, kinds.ENDPOINT_SLICE),
    *(kinds.API_SERVICE, kinds.ROLE_BINDING, kinds.VALIDATING_WEBHOOK, kinds.MUTATING_WEBHOOK),
)


def job_objects(request: ReleaseRequest, image: str, installed: Iterable[str]) -> list[Obj]:
    """The Job and all it needs. They go in the history namespace, whose only Secrets are checkpoints."""
    tags = list(dict.fromkeys([request.tag, *installed]))
    config_maps = {tag: _release_config_map(request, tag) for tag in tags}
    refs = {*known_facts().inventory, *(ref for tag in tags for ref in request.source.load(tag).objects)}
    prerequisites = [*account_objects(_NAME, _cluster_rules(refs)), *config_maps.values()]
    waves = ([own_namespace()], prerequisites, [_job(request, image, config_maps)])
    return [with_sync_annotations(obj, wave) for wave, objects in enumerate(waves) for obj in objects]


def _release_config_map(request: ReleaseRequest, tag: str) -> Obj:
    """A release's files, gzipped: a ConfigMap holds 1 MiB, and the CRDs alone are more."""
    files = request.source.files(tag)
    data = {
        f"{name}.gz": base64.b64encode(gzip.compress(text, mtime=0)).decode() for name, text in files.items()
    }
    name = f"release-{tag.lower()}-{checksum(data)[:8]}"
    return own_object(kinds.CONFIG_MAP, name, immutable=True, binaryData=data)


def _cluster_rules(refs: set[Ref]) -> list[Obj]:
    """These amount to cluster-admin, since the Job writes OLM's ClusterRole, which allows everything."""
    written = (
        OLM.known_kinds.get((ref.api_version, ref.kind))
        or Kind(ref.api_version, ref.kind, f"{ref.kind.lower()}s")
        for ref in refs
        if ref.group != OLM_GROUP
    )
    return [
        *rules_for(written, READ + WRITE),
        *rules_for([Kind(f"{OLM_GROUP}/v1", "", "*")], READ + WRITE),
        *rules_for([kinds.CLUSTER_ROLE], ["bind", "escalate"]),
        *rules_for([kinds.POD], ["create", "delete"]),
        *rules_for([*_READ_ONLY_KINDS, PACKAGE], READ),
        *rules_for([Kind("v1", "", "pods/log")], ["get"]),
    ]


def _job(request: ReleaseRequest, image: str, config_maps: dict[str, Obj]) -> Obj:
    """A Job is immutable, so its name has a hash of its spec. It has no TTL, or a sync would run it again."""
    where = [f"--namespace={request.namespace}"] if request.namespace else []
    flags = ["--uid=$(JOB_UID)", f"--carried={_RELEASES}", *where, *request.options.words()]
    own_uid = {"fieldRef": {"fieldPath": "metadata.labels['controller-uid']"}}
    volumes = {
        f"{_RELEASES}/{tag}": {"configMap": {"name": name_of(obj)}} for tag, obj in config_maps.items()
    }
    variables = [{"name": "JOB_UID", "valueFrom": own_uid}]
    container = {"name": "upgrade", "image": image, "args": ["job", request.tag, *flags], "env": variables}
    spec = job_spec(_NAME, container, volumes)
    name = f"upgrade-olm-{request.tag.lower().replace('.', '-')}-{checksum(spec)[:8]}"
    return own_object(kinds.JOB, name, spec=spec)
