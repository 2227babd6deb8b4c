"""Tells users' objects, which must not be deleted unasked, from those that a controller recreates."""

from collections.abc import Collection
from dataclasses import replace

from kubectl_olm.kube import kinds
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.objects import Obj, annotations_of, field_entries, is_deleting
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.ownership import user_entries

# Kubernetes puts these into every namespace.
_BUILT_IN = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))
_BOOKKEEPING = ("Endpoints", "EndpointSlice", "PodMetrics")
_TRANSIENT = ("Pod", "ReplicaSet", "ControllerRevision", "Lease")
_WORKLOAD_OWNERS = ("Deployment", "ReplicaSet", "Job")
# On an object that a run has taken from its owners, until that run is over: their UIDs.
FORMER_OWNERS = "kubectl-olm/former-owners"


def is_disposable(addon: Addon, obj: Obj) -> bool:
    """Whether only controllers have written it, and so will recreate it. Its metadata is enough to tell."""
    ref = Ref.of(obj)
    if ref.is_built_in and ref.kind in (*_BOOKKEEPING, *_TRANSIENT):
        return True
    holds_data = ref.kind in (kinds.VOLUME_CLAIM.name, "PersistentVolume")
    return bool(field_entries(obj)) and not holds_data and not user_entries(addon, obj)


def is_spared(obj: Obj) -> bool:
    return FORMER_OWNERS in annotations_of(obj)


def foreign_objects(addon: Addon, snapshot: Snapshot, ours: Collection[Ref]) -> dict[Ref, Obj]:
    """The objects that are neither ours, nor made by a controller, nor being deleted."""

    def goes_too(owner: Ref) -> bool:
        """Whether the owner goes too. A listed one is checked itself; a cluster-scoped one may stay."""
        if owner.namespace and replace(owner, namespace="") in snapshot.objects:
            return replace(owner, namespace="") in ours
        return owner in ours or owner.kind in _WORKLOAD_OWNERS or snapshot.has_listed(owner)

    def is_foreign(ref: Ref, obj: Obj) -> bool:
        owners = owner_refs(obj)
        owned = bool(owners) and all(map(goes_too, owners)) and not is_spared(obj)
        token = "kubernetes.io/service-account.name" in annotations_of(obj)
        built_in = ref.kind in _BOOKKEEPING or (ref.kind, ref.name) in _BUILT_IN
        return not (ref in ours or owned or token or built_in or is_deleting(obj) or addon.is_generated(obj))

    return {ref: obj for ref, obj in sorted(snapshot.objects.items()) if is_foreign(ref, obj)}
