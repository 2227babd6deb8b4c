"""What OLM creates for CSVs and OperatorGroups, and what becomes of it when they or OLM are removed."""

from collections.abc import Collection, Iterator

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, is_deleting, labels_of, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.ownership import editors
from kubectl_olm.manifests.user_data import foreign_objects
from kubectl_olm.olm.addon import OLM, is_made_by_olm, olm_owner
from kubectl_olm.olm.kinds import (
    COPIED_FROM,
    CSV,
    INSTALL_PLAN,
    OLM_GROUP,
    OPERATOR_CONDITION,
    PACKAGESERVER,
    SUBSCRIPTION,
)

_RUN_TIME_KINDS = (
    kinds.API_SERVICE,
    kinds.CLUSTER_ROLE,
    kinds.CLUSTER_ROLE_BINDING,
    kinds.VALIDATING_WEBHOOK,
    kinds.MUTATING_WEBHOOK,
)


def leftovers(snapshot: Snapshot, owners: Collection[Ref] | None) -> Iterator[Ref]:
    """What OLM created for these owners, or for all, that the garbage collector would not delete."""
    for ref, obj in sorted(snapshot.objects.items()):
        owner = olm_owner(obj)
        # Garbage collection waits on API discovery, which a dead packages API blocks.
        server = kinds.DEPLOYMENT.matches(ref) and ref.name == PACKAGESERVER
        if owner and (owners is None or owner in owners) and (server or ref.namespace in ("", "kube-system")):
            yield ref


def deleted_with(obj: Obj) -> Ref | None:
    """The CSV or OperatorGroup whose removal makes OLM itself delete this object."""
    if COPIED_FROM in labels_of(obj) and obj["kind"] == CSV.name:
        return CSV.ref(name_of(obj), labels_of(obj)[COPIED_FROM])
    return olm_owner(obj) if namespace_of(obj) in ("", "kube-system") else None


def is_olm_managed(obj: Obj) -> bool:
    """OLM created it to run an operator, so it is no user's data. Even an edited Deployment or role."""
    ref = Ref.of(obj)
    if ref.group == OLM_GROUP:
        return ref.kind in (INSTALL_PLAN.name, OPERATOR_CONDITION.name)
    if ref.group in (kinds.DEPLOYMENT.group, kinds.ROLE.group) and is_made_by_olm(obj):
        return True
    # opm fills the ConfigMap that a bundle is unpacked into, and a rollback writes what OLM had made.
    has_mark = is_made_by_olm(obj) or "olm.managed" in labels_of(obj) or editors(OLM, obj) == ["opm"]
    return has_mark and editors(OLM, obj) in ([], ["opm"])


def is_operator(ref: Ref) -> bool:
    return CSV.matches(ref) or SUBSCRIPTION.matches(ref)


def not_part_of_olm(snapshot: Snapshot, ours: Collection[Ref]) -> dict[Ref, Obj]:
    """The objects that are not among `ours`, which a removal of OLM would take from their users.

    That includes every operator. Objects that only OLM's objects own are checked as their dependents.
    """
    others = foreign_objects(OLM, snapshot, ours)

    def is_foreign(ref: Ref, obj: Obj) -> bool:
        if is_operator(ref):
            return not (ref in ours or is_deleting(obj) or COPIED_FROM in labels_of(obj))
        is_bookkeeping = ref.group == OLM_GROUP and ref.kind in ("Operator", "OperatorCondition")
        return (
            ref in others and not is_bookkeeping and {each.group for each in owner_refs(obj)} != {OLM_GROUP}
        )

    return {ref: obj for ref, obj in sorted(snapshot.objects.items()) if is_foreign(ref, obj)}


def read_run_time_objects(reader: Reader) -> None:
    """Reads what OLM creates outside an operator's namespace, where owner references cannot reach."""
    for kind in _RUN_TIME_KINDS:
        reader.items(kind, labels="olm.owner")
    reader.items(kinds.ROLE_BINDING, "kube-system")
