"""What the garbage collector and controllers would delete along with the objects that a plan removes."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, some
from kubectl_olm.engine.model import Plan, Step
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.crds import defined_kind, is_crd_or_namespace
from kubectl_olm.kube.finding import Finding, Loss, LossKind, error, info
from kubectl_olm.kube.objects import Obj, is_deleting
from kubectl_olm.kube.reads import Inventory, take_inventory
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.kube.snapshot import FailedRead
from kubectl_olm.manifests.user_data import is_spared

_NAMED = 10  # in a message; `affects` has all
_REPLACED_BY_A_ROLLOUT = (kinds.REPLICA_SET.name, kinds.POD.name)


@dataclass(frozen=True, slots=True)
class Dependent:
    ref: Ref
    owners: tuple[Ref, ...]
    logical_owner: Ref | None  # a controller deletes it with that object, whatever its owner references say
    is_disposable: bool
    is_spared: bool


@dataclass
class Cascade:
    """What a plan's removals would delete in turn, except the objects that controllers recreate."""

    gaps: tuple[FailedRead, ...]
    to_spare: list[Ref] = field(default_factory=list)
    at_risk: list[Ref] = field(default_factory=list)  # their owners should stay, but that is not certain
    with_pods: list[Ref] = field(default_factory=list)  # any restart of their pod deletes these
    on_request: list[Ref] = field(default_factory=list)  # of objects that the admin asked to delete
    cannot_spare: dict[Ref, list[Ref]] = field(default_factory=dict)  # by their CRD or namespace, which goes
    half_spared: list[Ref] = field(default_factory=list)  # by a run that was interrupted


def removing_steps(plan: Plan) -> list[Step]:
    return [step for step in plan.steps if step.action.removes(step, plan)]


def read_dependents(cluster: ClusterReader, plan: Plan, steps: Collection[Step]) -> Inventory[Dependent]:
    """Lists every object that has an owner.

    One namespace is enough if all removed objects are in it, and no controller makes objects for them.
    """
    subject = plan.subject

    def summary(obj: Obj) -> Dependent | None:
        owners, logical_owner = tuple(owner_refs(obj)), subject.logical_owner(obj)
        if not (owners or logical_owner) or is_deleting(obj):
            return None
        return Dependent(Ref.of(obj), owners, logical_owner, subject.is_disposable(obj), is_spared(obj))

    removed = {ref for step in steps for ref in step.action.removes(step, plan)}
    namespaces = {"" if subject.has_generated_objects(ref) else ref.namespace for ref in removed}
    namespace = namespaces.pop() if len(namespaces) == 1 else ""
    return take_inventory(cluster, namespace, subject.virtual_apis, summary)


def cascade_of(plan: Plan, inventory: Inventory[Dependent]) -> Cascade:
    steps = removing_steps(plan)
    removed = {ref for step in steps for ref in step.action.removes(step, plan)}
    staying = {ref for step in steps for ref in step.action.keeps(step)}
    cascade = _follow(plan, inventory, removed, staying)
    if unsure := {ref for step in steps for ref in step.action.may_remove(step, plan)}:
        at_worst = _follow(plan, inventory, removed | unsure, staying - unsure)
        cascade.at_risk = sorted({*at_worst.to_spare} - {*cascade.to_spare})
    return cascade


def _follow(plan: Plan, inventory: Inventory[Dependent], removed: set[Ref], staying: set[Ref]) -> Cascade:
    """Follows the owner references to their end. An object goes only once all its owners have."""
    steps, cascade = removing_steps(plan), Cascade(inventory.gaps)
    requested = {step.ref for step in steps if step.args.get("withDependents")}
    holders = _holders(plan, steps)

    def holder_of(ref: Ref) -> Ref | None:
        return holders.get((ref.group, ref.kind)) or holders.get(ref.namespace)

    def owners(each: Dependent) -> list[Ref]:
        scoped = inventory.cluster_scoped
        return [replace(ref, namespace="") if (ref.group, ref.kind) in scoped else ref for ref in each.owners]

    dependents = defaultdict(list)
    for each in inventory.items:
        cascade.half_spared += [each.ref] * each.is_spared
        for owner in {*owners(each), *filter(None, [each.logical_owner])}:
            dependents[owner].append(each)
    gone = removed | set(filter(holder_of, dependents))
    gone |= {
        each.ref for ref in staying for each in dependents[ref] if each.ref.kind in _REPLACED_BY_A_ROLLOUT
    }
    queue, judged = sorted(gone), removed | staying
    for owner in queue:  # which grows meanwhile
        for each in dependents[owner]:
            is_deleted = each.logical_owner in gone
            if each.ref in judged or not (is_deleted or (each.owners and gone.issuperset(owners(each)))):
                continue
            judged.add(each.ref)
            if not requested.isdisjoint(owners(each)):
                requested.add(each.ref)
            if is_deleted or each.is_disposable:
                pass
            elif each.ref in requested:
                cascade.on_request.append(each.ref)
            elif _lives_as_long_as_a_pod(each):
                cascade.with_pods.append(each.ref)
            elif holder := holder_of(each.ref):
                cascade.cannot_spare.setdefault(holder, []).append(each.ref)
            else:
                cascade.to_spare.append(each.ref)
                continue
            gone.add(each.ref)
            queue.append(each.ref)
    return cascade


def _holders(plan: Plan, steps: list[Step]) -> dict[object, Ref]:
    """The namespaces that go, by name, and the CRDs, by group and kind."""
    found: dict[object, Ref] = {}
    for ref in (step.ref for step in steps if is_crd_or_namespace(step.ref) and not step.if_unused):
        if kinds.NAMESPACE.matches(ref):
            found[ref.name] = ref
        elif crd := plan.before.get(ref):
            found[defined_kind(crd).group, defined_kind(crd).name] = ref
    return found


def _lives_as_long_as_a_pod(each: Dependent) -> bool:
    """Whether it must go with its pod. A leader's lock that stayed would block the next pod for ever."""
    if any(owner.kind not in _REPLACED_BY_A_ROLLOUT for owner in each.owners):
        return False
    if kinds.VOLUME_CLAIM.matches(each.ref):  # Kubernetes names an ephemeral volume's claim after its pod
        return any(each.ref.name.startswith(f"{owner.name}-") for owner in each.owners)
    return not kinds.SECRET.matches(each.ref)


def can_orphan_dependents(step: Step, plan: Plan) -> bool:
    """Whether the step may delete with propagationPolicy Orphan, since no dependent is meant to go."""
    ref = step.ref
    is_workload = ref.group in ("apps", "batch") or plan.subject.has_generated_objects(ref)
    takes_contents = is_crd_or_namespace(ref) and not step.if_unused
    return step.action.deletes and not (is_workload or takes_contents or step.args.get("withDependents"))


def cascade_findings(plan: Plan, cascade: Cascade) -> Iterator[Finding]:
    def named(finding: Finding, refs: list[Ref]) -> Finding:
        ordered = tuple(sorted(refs))
        return replace(finding, message=f"{finding.message}: {some(ordered, _NAMED)}", affects=ordered)

    if cascade.to_spare:
        message = "kept, without the owner that goes, since the garbage collector would delete them"
        yield named(info(Code.KEPT, message), cascade.to_spare)
    if cascade.with_pods:
        yield named(info(Code.GOES_WITH_PODS, "deleted with the pods that own them"), cascade.with_pods)
    if cascade.on_request:
        message = f"the objects that you delete own {count(len(cascade.on_request), 'more object')}"
        yield named(error(Code.DATA_LOSS, f"{message}, which go too"), cascade.on_request).allowed()
    yield from certain_losses(plan, cascade)
    # Orphan also keeps what we may not list. And an API that is down must not block deleting its APIService.
    steps = [step for step in removing_steps(plan) if not kinds.API_SERVICE.matches(step.ref)]
    is_covered = all(can_orphan_dependents(step, plan) for step in steps)
    if steps:
        yield from unknown_dependents([gap for gap in cascade.gaps if not (is_covered and gap.is_forbidden)])


def certain_losses(plan: Plan, cascade: Cascade) -> Iterator[Finding]:
    for holder, refs in sorted(cascade.cannot_spare.items()):
        code, held = plan.subject.loss_code(holder, refs), tuple(sorted(refs))
        message = f"deleting {holder} would also delete these dependents of its objects: {some(held, _NAMED)}"
        yield replace(error(code, message, holder, f"save them, then --allow {code}"), affects=held)


def unknown_dependents(gaps: Collection[FailedRead]) -> Iterator[Finding]:
    if gaps:
        message = f"what the garbage collector would delete is not known; could not {some(gaps, 3)}"
        fix = "repair that API or use an account that may list it; or accept the risk with --allow data-loss"
        lost = tuple(Loss(LossKind.UNKNOWN_DEPENDENTS, None, gap.resource) for gap in gaps)
        yield replace(error(Code.DATA_LOSS, message, None, fix), lost=lost)
