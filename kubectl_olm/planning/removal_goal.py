"""The goal of uninstall, and of undoing an install: nothing."""

from collections.abc import Collection, Iterator

from kubectl_olm.diagnosis.installation import own_controllers
from kubectl_olm.model import kinds
from kubectl_olm.model.crds import defining
from kubectl_olm.model.finding import Finding, Severity, error, info, warning
from kubectl_olm.model.objects import (
    COPIED_FROM,
    Obj,
    annotations_of,
    condition,
    is_true,
    labels_of,
    owners_of,
    uid_of,
)
from kubectl_olm.model.olm_labels import is_made_by_olm, olm_owner
from kubectl_olm.model.plan import Action, Operation, Options, Step
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.release import ReleaseFacts
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.text import count, join, kubectl
from kubectl_olm.planning.optional import skipped_refs
from kubectl_olm.planning.planner import Goal, finalizer_in_play
from kubectl_olm.planning.preflight import managed_elsewhere
from kubectl_olm.planning.steps import finalizer_sweep

# Kubernetes puts these into every namespace.
_BUILT_IN = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))
_BOOKKEEPING = ("Endpoints", "EndpointSlice", "OperatorCondition", "PodMetrics")
_WORKLOAD_OWNERS = ("Deployment", "ReplicaSet", "Job", "CatalogSource", "ClusterServiceVersion")
_PROTECTED_NAMESPACES = (
    "default",
    "kube-system",
    "kube-public",
    "kube-node-lease",
    kinds.CHECKPOINT_NAMESPACE,
)


def uninstall_goal(
    snapshot: Snapshot,
    version: str | None,
    candidates: Collection[Ref],
    facts: ReleaseFacts,
    options: Options,
) -> Goal:
    goal = Goal(Operation.UNINSTALL, version, None, snapshot.namespace or kinds.DEFAULT_NAMESPACE)
    present = [ref for ref in candidates if snapshot.get(ref)]
    spared = skipped_refs(options.skip, present)
    spared |= {
        kinds.NAMESPACE.ref(name) for name in (*_PROTECTED_NAMESPACES, *(ref.namespace for ref in spared))
    }
    spared |= {Ref.of(crd) for ref in list(spared) if (crd := defining(snapshot.all(kinds.CRD), ref))}
    doomed = {ref for ref in present if ref not in spared}
    goal.steps += (Step(Action.PRUNE, ref, "it is part of OLM") for ref in sorted(doomed))
    every_csv_goes = kinds.CRD.ref(kinds.CSV.resource) not in spared
    goal.steps += aftermath(snapshot, goal.namespace, None if every_csv_goes else doomed, facts)
    goal.findings += managed_elsewhere(list(own_controllers(snapshot).values()), None)
    goal.findings += losses(snapshot, doomed)
    if goal.steps:
        message = (
            "a rollback restores OLM's own objects, but not operators, Subscriptions, other custom resources,"
            " or anything else in the deleted namespaces"
        )
        goal.findings.append(warning("rollback-limited", message))
        message = f"namespace {kinds.CHECKPOINT_NAMESPACE} stays, with the checkpoints"
        goal.findings.append(
            info(
                "checkpoints-stay",
                message,
                None,
                kubectl("delete", kinds.NAMESPACE.ref(kinds.CHECKPOINT_NAMESPACE)),
            )
        )
    return goal


def leftovers(snapshot: Snapshot, owners: Collection[Ref] | None) -> Iterator[Ref]:
    """What OLM made for these CSVs and OperatorGroups, or for all, where no garbage collector follows."""
    for ref, obj in sorted(snapshot.objects.items()):
        owner = olm_owner(obj)
        # Collection waits on discovery, which a dead packages API holds up.
        server = kinds.DEPLOYMENT.matches(ref) and ref.name == kinds.PACKAGESERVER
        if owner and (owners is None or owner in owners) and (server or ref.namespace in ("", "kube-system")):
            yield ref


def aftermath(
    snapshot: Snapshot, namespace: str, owners: Collection[Ref] | None, facts: ReleaseFacts
) -> Iterator[Step]:
    for ref in leftovers(snapshot, owners):
        if ref != kinds.PACKAGES_API:
            yield Step(Action.PRUNE, ref, "OLM made it at run time, and nothing would collect it")
    if own_controllers(snapshot) or snapshot.get(kinds.PACKAGES_API):
        reason = "left behind, it would block every namespace deletion"
        yield Step(Action.PRUNE, kinds.PACKAGES_API, reason, sweep=True)
    if finalizer_in_play(snapshot, facts):
        yield finalizer_sweep(namespace, "no controller is left to clear")


def goes_with(obj: Obj, removed: Collection[Ref]) -> bool:
    """Whether an object is among the removed, or would be collected with one of them."""
    ref = Ref.of(obj)
    owners = (
        Ref.make(each["apiVersion"], each["kind"], each["name"], ref.namespace) for each in owners_of(obj)
    )
    return any(each in removed for each in (ref, *owners))


def strangers(snapshot: Snapshot, ours: Collection[Ref]) -> dict[Ref, Obj]:
    """The objects that are neither OLM's own, nor made from those by a controller."""
    uids = {uid_of(obj) for obj in snapshot.objects.values()}

    def is_stranger(ref: Ref, obj: Obj) -> bool:
        if ref in ours or COPIED_FROM in labels_of(obj):
            return False
        owned = any(
            each.get("uid") in uids or each.get("kind") in _WORKLOAD_OWNERS for each in owners_of(obj)
        )
        token = "kubernetes.io/service-account.name" in annotations_of(obj)
        built_in = ref.kind in _BOOKKEEPING or (ref.kind, ref.name) in _BUILT_IN
        return is_operator(ref) or not (owned or token or built_in or is_made_by_olm(obj))

    return {ref: obj for ref, obj in sorted(snapshot.objects.items()) if is_stranger(ref, obj)}


def is_operator(ref: Ref) -> bool:
    return kinds.CSV.matches(ref) or kinds.SUBSCRIPTION.matches(ref)


def losses(snapshot: Snapshot, doomed: set[Ref]) -> Iterator[Finding]:
    others = strangers(snapshot, doomed)
    crds = [obj for obj in snapshot.all(kinds.CRD) if Ref.of(obj) in doomed]
    held = [ref for ref in others if defining(crds, ref)]
    operators = [ref for ref in held if is_operator(ref)]
    if operators:
        message = f"operators are installed; they would stop, and these would be lost: {join(held)}"
        fix = "remove those operators first, or --allow operators-installed"
        yield Finding("operators-installed", Severity.ERROR, message, operators[0], fix, affects=tuple(held))
    elif held := [ref for ref in held if ref.kind != "Operator"]:
        message = f"deleting OLM's CRDs deletes {count(len(held), 'object')} of yours: {join(held)}"
        yield Finding(
            "data-loss",
            Severity.ERROR,
            message,
            held[0],
            "save and remove them, or --allow data-loss",
            affects=tuple(held),
        )
    namespaces = sorted(ref for ref in doomed if kinds.NAMESPACE.matches(ref))
    for namespace in namespaces:
        if inside := [ref for ref in others if ref.namespace == namespace.name and ref not in held]:
            message = f"{namespace} holds objects that are not OLM's, and they would be lost: {join(inside)}"
            fix = (
                f"move them, keep the namespace with --skip Namespace/{namespace.name},"
                " or --allow namespace-not-empty"
            )
            yield Finding(
                "namespace-not-empty", Severity.ERROR, message, namespace, fix, affects=tuple(inside)
            )
    if snapshot.unseen and (namespaces or crds):
        message = f"what would be lost is not fully known; could not {join(snapshot.unseen)}"
        yield error(
            "namespace-not-empty", message, None, "use an account that may, or --allow namespace-not-empty"
        )
    for service in snapshot.all(kinds.API_SERVICE) if namespaces else ():
        if (
            not is_true(service, "Available")
            and not is_made_by_olm(service)
            and Ref.of(service) != kinds.PACKAGES_API
        ):
            ref, reason = Ref.of(service), condition(service, "Available").get("reason")
            message = f"{ref} is down ({reason}), so the deleted namespaces would stay Terminating"
            yield error(
                "namespace-would-hang",
                message,
                ref,
                "repair or delete that APIService, or --skip the namespaces",
            )
