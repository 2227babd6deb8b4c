"""What a removal of OLM would leave behind, and what it would take from others."""

from collections.abc import Collection, Iterator

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import (
    Obj,
    is_deleting,
    labels_of,
)
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.belonging import foreign_objects
from kubectl_olm.olm.kinds import CSV, OLM_GROUP, PACKAGESERVER, SUBSCRIPTION
from kubectl_olm.olm.labels import COPIED_FROM, olm_owner


def leftovers(snapshot: Snapshot, owners: Collection[Ref] | None) -> Iterator[Ref]:
    """What OLM made for these CSVs and OperatorGroups, or for all, where no garbage collector follows."""
    for ref, obj in sorted(snapshot.objects.items()):
        owner = olm_owner(obj)
        # Collection waits on discovery, which a dead packages API holds up.
        server = kinds.DEPLOYMENT.matches(ref) and ref.name == PACKAGESERVER
        if owner and (owners is None or owner in owners) and (server or ref.namespace in ("", "kube-system")):
            yield ref


def is_operator(ref: Ref) -> bool:
    return CSV.matches(ref) or SUBSCRIPTION.matches(ref)


def foreign_to_olm(snapshot: Snapshot, ours: Collection[Ref]) -> dict[Ref, Obj]:
    """An operator counts whoever made it. Whatever else OLM's objects own is OLM's bookkeeping."""
    others = foreign_objects(snapshot, ours)

    def is_foreign(ref: Ref, obj: Obj) -> bool:
        if is_operator(ref):
            return not (ref in ours or is_deleting(obj) or COPIED_FROM in labels_of(obj))
        is_bookkeeping = ref.group == OLM_GROUP and ref.kind in ("Operator", "OperatorCondition")
        return (
            ref in others and not is_bookkeeping and all(each.group != OLM_GROUP for each in owner_refs(obj))
        )

    return {ref: obj for ref, obj in sorted(snapshot.objects.items()) if is_foreign(ref, obj)}
