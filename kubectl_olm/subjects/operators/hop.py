"""The runs of an upgrade: a hop, and what must come first if OLM has no plan for it that could be checked."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.catalogs.bundles import planned_bundle
from kubectl_olm.engine.actions.wait import SOAK, WAIT
from kubectl_olm.engine.history.formats import UnreadableRunError
from kubectl_olm.engine.history.run import latest_in_effect
from kubectl_olm.engine.history.store import load_checkpoint, runs_in
from kubectl_olm.engine.model import Operation, Step
from kubectl_olm.engine.planning.ordering import in_sequence
from kubectl_olm.engine.planning.planner import Goal, plan_toward
from kubectl_olm.engine.proposal import Proposal, proposal_from, read_for_proposal
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter
from kubectl_olm.kube.crds import is_converted_by_webhook
from kubectl_olm.kube.finding import Finding, Severity, warning
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.approval import is_automatic
from kubectl_olm.olm.install_plans import planned_csvs
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, SUBSCRIPTION
from kubectl_olm.olm.operators import Operator
from kubectl_olm.subjects.operators.actions.crd import MIGRATE, READ_VERSIONS, TRIM_VERSIONS
from kubectl_olm.subjects.operators.actions.install_plan import APPROVE
from kubectl_olm.subjects.operators.actions.subscription import RELEASE, TRACK, hold_steps, owner_findings_for
from kubectl_olm.subjects.operators.baseline import OperatorBaseline, parts_of, shipped_by
from kubectl_olm.subjects.operators.checks.assessment import Assessor, assess_approval
from kubectl_olm.subjects.operators.checks.live_objects import as_olm_writes
from kubectl_olm.subjects.operators.checks.preconditions import state_findings, upgradeable_findings
from kubectl_olm.subjects.operators.rollback import version_stages
from kubectl_olm.subjects.operators.subject import OperatorSubject


@dataclass(frozen=True, kw_only=True)
class HopRequest:
    subscription: Ref
    options: Options
    soak: float
    was_automatic: bool  # when the command began


def operator_reader(cluster: ClusterReader, namespace: str) -> Reader:
    reader = Reader(cluster, namespace, lenient=True)
    read_for_proposal(reader)
    return reader


def proposed(reader: Reader, goal: Goal, before: OperatorBaseline, options: Options) -> Proposal:
    def proposal(snapshot: Snapshot) -> Proposal:
        return proposal_from(
            reader.cluster, plan_toward(goal, snapshot, options), before.document(), snapshot
        )

    return reader.answer(proposal)


def goal_for(ref: Ref, operation: Operation, start: str | None, end: str | None) -> Goal:
    return Goal(
        subject=OperatorSubject(ref),
        operation=operation,
        from_version=start,
        to_version=end,
        namespace=ref.namespace,
    )


def propose_preparation(
    cluster: ClusterWriter, request: HopRequest, channel: str, *, is_end: bool
) -> Proposal:
    """`is_end`: OLM has no hop in that channel, so it can be left to itself again."""
    ref = request.subscription
    reader = operator_reader(cluster, ref.namespace)
    operator = Operator.read(reader, ref)
    before = _earlier(cluster, reader, operator, request)
    stages = [hold_steps(operator.subscription, channel)]
    if operator.has_failed_plan and operator.incoming_csv:  # OLM creates the CSV first, and leaves it
        parts = parts_of(cluster, list(map(Ref.of, operator.csvs[1:])))
        before = replace(before, parts=tuple(parts), new_csv=name_of(operator.incoming_csv))
        stages += reader.answer(lambda snapshot: list(version_stages(snapshot, before, ref)))
        stages.append([WAIT.step(Ref.of(operator.csv or {}), "runs", "until it is healthy")])
    running = name_of(operator.csv) if operator.csv else None
    stages.append(
        [TRACK.step(ref, running, "drop any InstallPlan that waits, so that OLM plans afresh", afresh=True)]
    )
    if is_end and request.was_automatic:
        stages.append([RELEASE.step(ref, "its approval was Automatic", installPlanApproval="Automatic")])
    goal = goal_for(ref, Operation.PREPARE, operator.version, None)
    goal.steps = in_sequence(*stages)
    goal.findings = list(owner_findings_for(goal.steps, operator.subscription))
    if operator.is_automatic and not is_end and (held := automatic_neighbours(operator.snapshot, ref)):
        goal.findings.append(held)
    return proposed(reader, goal, before, request.options)


def automatic_neighbours(snapshot: Snapshot, ref: Ref) -> Finding | None:
    others = [each for each in snapshot.all(SUBSCRIPTION, ref.namespace) if Ref.of(each) != ref]
    if not others or not all(map(is_automatic, others)):
        return None
    message = f"while {ref} is Manual, the upgrades of {join(map(name_of, others))} wait for approval too"
    return warning(Code.LEFT_MANUAL, message, ref)


def propose_hop(
    cluster: ClusterWriter, request: HopRequest, plan_name: str, findings: Iterable[Finding], *, is_end: bool
) -> Proposal:
    """`is_end`: OLM has no hop beyond this one, so it can be left to itself again."""
    ref = request.subscription
    reader = operator_reader(cluster, ref.namespace)
    operator, plan_ref = Operator.read(reader, ref), INSTALL_PLAN.ref(plan_name, ref.namespace)
    plan = reader.current(plan_ref)
    planned = planned_csvs(plan)
    new = planned.get(str(operator.status.get("currentCSV")))
    if not (plan and new and operator.pending):
        raise OlmError(f"{plan_ref} no longer awaits approval", "run the command again", code=Code.PLAN_STALE)
    old, new_ref = operator.csv, CSV.ref(new.name, ref.namespace)
    reading_parts = ThreadPoolExecutor(1).submit(parts_of, cluster, [Ref.of(old)] if old else [])
    checked, bundle = assess_approval(reader, Assessor(reader, operator.group), operator, plan)
    crds = {each: reader.snapshot().get(each) for each in map(kinds.CRD.ref, bundle.crds if bundle else ())}
    shipped = shipped_by(reader, plan, [new.name])
    parts = {Ref.of(obj): obj for obj in (*reading_parts.result(), *filter(None, shipped.values()))}
    before = _earlier(cluster, reader, operator, request)
    before = replace(
        before,
        crds=tuple(filter(None, crds.values())),
        parts=tuple(parts.values()),
        created=(
            *before.created,
            *(each for each, live in (crds | shipped).items() if not (live or each.namespace)),
        ),
        new_csv=new.name,
        install_plan=plan_name,
        others=tuple(name for name in planned if name != new.name),
    )
    goal = goal_for(
        ref, Operation.UPGRADE if old else Operation.INSTALL, operator.version, new.properties.version
    )
    goal.findings = [
        *findings,
        *map(_binding, checked.findings),
        *state_findings(operator),
    ]
    goal.findings += reader.answer(lambda snapshot: list(upgradeable_findings(snapshot, old))) if old else ()
    bundles = list(filter(None, (planned_bundle(reader, plan, name) for name in planned)))
    handed_over = (each for one in bundles for each in as_olm_writes(cluster, one, ref.namespace))
    converted = [name for one in bundles for name, crd in one.crds.items() if is_converted_by_webhook(crd)]
    goal.steps = in_sequence(
        hold_steps(operator.subscription, operator.channel_name),
        (Step(MIGRATE, each, "write each of its objects again, unchanged") for each in checked.migrations),
        (
            Step(TRIM_VERSIONS, each, "status.storedVersions keeps only the present one")
            for each in checked.migrations
        ),
        [APPROVE.step(plan_ref, f"installs {join(planned)}", handed_over)],
        [
            WAIT.step(new_ref, "runs", "until it is healthy", installPlan=plan_name, replaces=new.replaces),
            *(
                WAIT.step(
                    CSV.ref(name, ref.namespace),
                    "runs",
                    "until it is healthy",
                    replaces=planned[name].replaces,
                )
                for name in before.others
            ),
        ],
        (
            Step(READ_VERSIONS, kinds.CRD.ref(name), "its objects must be readable in each")
            for name in converted
        ),
        [TRACK.step(ref, new.name, "see that OLM knows which version runs")],
        [SOAK.step(new_ref, "runs", f"it must stay healthy for {request.soak:g}s", lasts=request.soak)]
        * bool(request.soak),
        [RELEASE.step(ref, "its approval is Automatic from here", installPlanApproval="Automatic")]
        * (is_end and before.was_automatic),
    )
    goal.findings += owner_findings_for(goal.steps, operator.subscription)
    return proposed(reader, goal, before, request.options)


def _binding(finding: Finding) -> Finding:
    """A plan may be told what it cannot see. An approval is never blind."""
    is_gap = finding.code in (Code.MANIFESTS_UNKNOWN, Code.CANNOT_READ)
    return replace(finding, severity=Severity.ERROR) if is_gap else finding


def _earlier(
    cluster: ClusterWriter, reader: Reader, operator: Operator, request: HopRequest
) -> OperatorBaseline:
    """A preparation counts as part of the hop that follows it, so that one rollback undoes both."""
    subject = OperatorSubject(operator.ref)
    before = OperatorBaseline(
        subscription=operator.subscription, csv=operator.csv, was_automatic=request.was_automatic
    )
    last = latest_in_effect(subject.own_runs(runs_in(reader.snapshot()))[-1:])
    if last is None or last.operation != Operation.PREPARE or last.from_version != operator.version:
        return before
    try:
        checkpoint = load_checkpoint(cluster, last, subject)
    except UnreadableRunError:  # a rollback then leads to the prepared Subscription
        return before
    if any(step.action is RELEASE for step in checkpoint.plan.steps):  # it was all that was asked for
        return before
    prepared = OperatorBaseline.of(checkpoint)
    was_automatic = prepared.was_automatic or request.was_automatic
    return replace(
        before, subscription=prepared.subscription, created=prepared.created, was_automatic=was_automatic
    )
