"""Which of the objects in a CRD or a namespace somebody would miss."""

from collections.abc import Collection

from kubectl_olm.kube.extensions import is_derived
from kubectl_olm.kube.objects import Obj, annotations_of, is_deleting
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.kube.snapshot import Snapshot

# Kubernetes puts these into every namespace.
_BUILT_IN = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))
_BOOKKEEPING = ("Endpoints", "EndpointSlice", "PodMetrics")
_WORKLOAD_OWNERS = ("Deployment", "ReplicaSet", "Job")


def foreign_objects(snapshot: Snapshot, ours: Collection[Ref]) -> dict[Ref, Obj]:
    """The objects that are neither ours, nor made by a controller, nor on their way out."""

    def is_foreign(ref: Ref, obj: Obj) -> bool:
        # A listed owner is judged itself, or is gone and has left garbage.
        owned = any(
            each in ours or each.kind in _WORKLOAD_OWNERS or snapshot.has_listed(each)
            for each in owner_refs(obj)
        )
        token = "kubernetes.io/service-account.name" in annotations_of(obj)
        built_in = ref.kind in _BOOKKEEPING or (ref.kind, ref.name) in _BUILT_IN
        return not (ref in ours or owned or token or built_in or is_deleting(obj) or is_derived(obj))

    return {ref: obj for ref, obj in sorted(snapshot.objects.items()) if is_foreign(ref, obj)}
