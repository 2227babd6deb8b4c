"""The removal of an operator. Its CRDs and their objects stay, unless the admin says otherwise."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import count, join, some
from kubectl_olm.engine.actions.prune import PRUNE
from kubectl_olm.engine.actions.wait import WAIT
from kubectl_olm.engine.history.lock import MANAGED_BY_LABELS
from kubectl_olm.engine.model import Operation, Step
from kubectl_olm.engine.planning.ordering import in_sequence
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.finding import Finding, error, info, warning
from kubectl_olm.kube.objects import Obj, dig, finalizers_of, labels_of, list_at, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_custom_resources
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.csvs import owned_crds
from kubectl_olm.olm.groups import targets_of
from kubectl_olm.olm.install_plans import Planned, planned_csvs
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, OPERATOR
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.ownership import leftovers, read_run_time_objects
from kubectl_olm.olm.properties import properties_of
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.olm.v1 import read_extensions, run_by_v1
from kubectl_olm.subjects.operators.actions.csv import FORGET, REMOVE_CSV
from kubectl_olm.subjects.operators.baseline import (
    OperatorBaseline,
    operator_object_name,
    other_installs,
    parts_of,
    shipped_by,
)
from kubectl_olm.subjects.operators.checks.preconditions import dependent_findings, owner_findings
from kubectl_olm.subjects.operators.hop import goal_for, operator_reader, proposed


@dataclass(frozen=True, kw_only=True)
class UninstallRequest:
    subscription: Ref
    options: Options
    delete_operands: bool
    delete_crds: bool


def propose_operator_uninstall(cluster: ClusterWriter, request: UninstallRequest) -> Proposal:
    ref = request.subscription
    reader = operator_reader(cluster, ref.namespace)
    reader.items(CSV, cached=True)
    reader.items(INSTALL_PLAN)
    read_run_time_objects(reader)
    read_extensions(reader)
    operator = Operator.read(reader, ref)
    csvs, index = list(map(Ref.of, operator.csvs)), OPERATOR.ref(operator_object_name(operator.subscription))
    for orphan in (
        each for each in operator.other_csvs if properties_of(each).package == operator.package_name
    ):
        message = f"{Ref.of(orphan)} is of the same package, but {ref} does not know it, so it would stay"
        raise OlmError(message, command("doctor", ref), code=Code.ORPHANED_CSV)
    crd_refs = sorted({kinds.CRD.ref(name) for csv in operator.csvs for name in owned_crds(csv)})
    crds = list(filter(None, map(reader.current, crd_refs)))
    read_custom_resources(reader, crds)
    snapshot = reader.snapshot().strict()
    others = [each for each in snapshot.all(CSV) if Ref.of(each) not in csvs]
    sharers, plans = other_installs(others, operator.csvs), snapshot.all(INSTALL_PLAN, ref.namespace)
    shipped = _shipped_cluster_wide(reader, operator, plans)
    operands = [
        obj
        for crd in crds
        for obj in (snapshot if request.delete_operands or request.delete_crds else snapshot.lenient()).all(
            defined_kind(crd)
        )
    ]
    doomed = _own_operands(operands, operator, is_shared=bool(sharers)) if request.delete_operands else []
    group = operator.group
    is_alone = len(operator.neighbours) == 1 and not operator.other_csvs
    own_group = (
        [group] if group and is_alone and labels_of(group).items() >= MANAGED_BY_LABELS.items() else []
    )

    goal = goal_for(ref, Operation.UNINSTALL, operator.version, None)
    goal.findings = [*owner_findings(operator.subscription), *_risks(request, sharers, operands, doomed)]
    if request.delete_operands or request.delete_crds:
        goal.findings += run_by_v1(snapshot, operator.package_name)
    goal.findings += (each for csv in operator.csvs for each in dependent_findings(others, csv, None))
    goal.findings += _kept(
        operator,
        [] if request.delete_crds else crds,
        [each for each in operands if each not in doomed],
        own_group,
    )
    if not (request.delete_operands or request.delete_crds):
        goal.findings += (
            warning(
                Code.CANNOT_READ, f"whether its objects have finalizers is not known; could not list {name}"
            )
            for name in sorted(name_of(crd) for crd in crds if not snapshot.knows(defined_kind(crd)))
        )
    shared = _also_shipped(snapshot, shipped, others, is_shared=bool(sharers))
    if shared:
        goal.findings.append(
            replace(info(Code.KEPT, f"kept, for other operators: {join(shared)}"), affects=shared)
        )
    if operator.csv and all(name_of(operator.csv) not in planned_csvs(each) for each in plans):
        message = "kept: any cluster-wide object of its bundle, since the InstallPlan that names them is gone"
        goal.findings.append(warning(Code.KEPT, message))
    doomed_refs = set(map(Ref.of, doomed))
    is_child = {Ref.of(obj): not doomed_refs.isdisjoint(owner_refs(obj)) for obj in doomed}
    goal.steps = in_sequence(
        *(
            [
                Step(
                    PRUNE, each, "while the operator still runs its finalizers", args={"withDependents": True}
                )
                for each in sorted(doomed_refs)
                if is_child[each] == late
            ]
            for late in (False, True)
        ),
        [Step(PRUNE, ref, "so that OLM installs nothing more")],
        (Step(PRUNE, each, "it is only about this operator") for each in _own_plans(snapshot, operator)),
        (REMOVE_CSV.step(each, "with its Deployments, accounts, roles and webhooks") for each in csvs),
        (
            Step(PRUNE, each, "OLM made it for the operator")
            for each in sorted({*leftovers(snapshot, csvs), *shipped.keys() - {*shared}})
        ),
        (WAIT.step(each, "gone", "until nothing of it is left") for each in csvs),
        (Step(PRUNE, Ref.of(each), "--delete-crds") for each in crds if request.delete_crds),
        (Step(PRUNE, Ref.of(each), "kubectl olm made it, and no operator is left") for each in own_group),
        [Step(FORGET, index, "OLM's index of the operator's objects")],
    )
    before = OperatorBaseline(
        subscription=operator.subscription,
        csv=operator.csv,
        crds=tuple(crds) if request.delete_crds else (),
        parts=tuple(({Ref.of(obj): obj for obj in parts_of(cluster, csvs)} | shipped).values()),
        data=(*own_group, *doomed),
        was_automatic=operator.is_automatic,
    )
    return proposed(reader, goal, before, request.options)


def _shipped_cluster_wide(reader: Reader, operator: Operator, plans: list[Obj]) -> dict[Ref, Obj]:
    found: dict[Ref, Obj] = {}
    for plan in (each for each in plans if dig(each, "spec", "approved")):
        own = [each.name for each in planned_csvs(plan).values() if _is_own(each, operator)]
        found |= {ref: obj for ref, obj in shipped_by(reader, plan, own).items() if obj and not ref.namespace}
    return found


def _also_shipped(
    snapshot: Snapshot, shipped: dict[Ref, Obj], others: list[Obj], *, is_shared: bool
) -> tuple[Ref, ...]:
    """Many bundles have a role of the same name, such as metrics-reader."""
    running = {(namespace_of(csv), name_of(csv)) for csv in others}
    theirs = {
        (dig(step, "resource", "kind"), dig(step, "resource", "name"))
        for plan in snapshot.all(INSTALL_PLAN)
        for step in list_at(plan, "status", "plan")
        if (namespace_of(plan), step.get("resolving")) in running
    }
    unowned = (ref for ref, obj in shipped.items() if "olm.owner.namespace" not in labels_of(obj))
    return tuple(ref for ref in unowned if is_shared or (ref.kind, ref.name) in theirs)


def _is_own(csv: Planned, operator: Operator) -> bool:
    return csv.properties.package == operator.package_name or csv.name in operator.csv_names


def _own_operands(operands: list[Obj], operator: Operator, *, is_shared: bool) -> list[Obj]:
    """Where another install has the same CRDs, only those in the namespaces that this one watches."""
    targets = targets_of(operator.group) if operator.group else []
    return [
        each for each in operands if not is_shared or (namespace_of(each) and namespace_of(each) in targets)
    ]


def _own_plans(snapshot: Snapshot, operator: Operator) -> Iterator[Ref]:
    """The garbage collector takes only those that no other Subscription of the namespace owns."""
    for plan in snapshot.all(INSTALL_PLAN, operator.ref.namespace):
        planned = planned_csvs(plan).values()
        if planned and all(_is_own(each, operator) for each in planned):
            yield Ref.of(plan)


def _risks(
    request: UninstallRequest, sharers: list[Obj], operands: list[Obj], doomed: list[Obj]
) -> Iterator[Finding]:
    if request.delete_crds and sharers:
        message = f"these operators have the same CRDs: {join(map(Ref.of, sharers))}"
        yield error(
            Code.OTHER_OPERATORS,
            message,
            Ref.of(sharers[0]),
            "leave --delete-crds out, or --allow other-operators",
        )
    if request.delete_crds and (held := tuple(Ref.of(each) for each in operands if each not in doomed)):
        message = f"deleting the CRDs would delete {join(held)}, with no operator to clean up after them"
        yield replace(
            error(Code.DATA_LOSS, message, None, "add --delete-operands, or --allow data-loss"), affects=held
        )
    if waiting := tuple(Ref.of(each) for each in operands if each not in doomed and finalizers_of(each)):
        yield from [] if sharers else [_orphaned_finalizers(waiting, request)]
    if doomed:
        message = f"a rollback makes the {count(len(doomed), 'custom resource')} again"
        message += ", but not the data that the operator kept for them"
        yield warning(Code.ROLLBACK_LIMITED, message)


def _orphaned_finalizers(operands: tuple[Ref, ...], request: UninstallRequest) -> Finding:
    message = f"no operator will be left to run the finalizers of {some(operands, 10)}, so deleting them, "
    message += "their namespaces or their CRD would hang"
    fix = f"to delete them first: {command('operator uninstall', request.subscription, '--delete-operands')}"
    finding = error if request.delete_crds else warning
    return replace(finding(Code.FINALIZERS_ORPHANED, message, None, fix), affects=operands)


def _kept(
    operator: Operator, crds: list[Obj], operands: list[Obj], own_group: list[Obj]
) -> Iterator[Finding]:
    def kept(message: str, objects: list[Obj], fix: str | None = None) -> Finding:
        return replace(info(Code.KEPT, f"kept: {message}", None, fix), affects=tuple(map(Ref.of, objects)))

    if crds:
        message = f"CRD {join(map(name_of, crds))}, with the roles that give access to its objects"
        yield kept(
            message + (f", and {count(len(operands), 'such object')}" if operands else ""), crds + operands
        )
    needs = properties_of(operator.csv).requires if operator.csv else frozenset()
    for other in operator.neighbours:
        if other.ref != operator.ref and any(
            properties_of(csv).meets(need) for csv in other.csvs for need in needs
        ):
            yield kept(
                f"its dependency {other.ref.name}",
                [other.subscription],
                command("operator uninstall", other.ref),
            )
    groups = [operator.group] if operator.group and not own_group else []
    place = kinds.NAMESPACE.ref(operator.ref.namespace).bare_object()
    yield kept(join(map(Ref.of, [place, *groups])), [place, *groups])
