"""Which of a release's objects an admin may do without."""

from collections.abc import Iterable, Mapping

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, dig
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.workloads import pod_specs
from kubectl_olm.manifests.graph import denies_traffic
from kubectl_olm.olm.kinds import CATALOG


def optional_refs(objects: Mapping[Ref, Obj], present: Iterable[Ref]) -> set[Ref]:
    """OLM runs without these. An allowing policy is needed as long as a denying one is present."""
    busy = {ref.namespace for ref, obj in objects.items() if pod_specs(obj)}
    bound = {dig(obj, "roleRef", "name") for obj in objects.values()}
    closed = {ref.namespace for ref in present if ref in objects and denies_traffic(objects[ref])}

    def is_optional(ref: Ref) -> bool:
        if kinds.NETWORK_POLICY.matches(ref):
            return ref.namespace not in closed
        if kinds.CLUSTER_ROLE.matches(ref) or kinds.ROLE.matches(ref):
            return ref.name not in bound
        place = ref.name if kinds.NAMESPACE.matches(ref) else ref.namespace
        return CATALOG.matches(ref) or bool(place and place not in busy)

    return set(filter(is_optional, objects))
