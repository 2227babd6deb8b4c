"""Proposes one run of an upgrade: a hop, which approves one InstallPlan, or the preparation for one."""

from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.catalogs.bundles import Bundle, planned_bundle
from kubectl_olm.engine.actions.wait import SOAK, WAIT
from kubectl_olm.engine.history.formats import UnreadableRunError
from kubectl_olm.engine.history.run import latest_in_effect
from kubectl_olm.engine.history.store import load_checkpoint, runs_in
from kubectl_olm.engine.model import Operation, Step
from kubectl_olm.engine.planning.ordering import in_sequence
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.crds import is_converted_by_webhook
from kubectl_olm.kube.finding import Finding, Severity
from kubectl_olm.kube.objects import Obj, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.install_plans import Planned, planned_csvs
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN
from kubectl_olm.olm.operators import Operator
from kubectl_olm.subjects.operators.actions.crd import MIGRATE, READ_VERSIONS, TRIM_VERSIONS
from kubectl_olm.subjects.operators.actions.install_plan import APPROVE
from kubectl_olm.subjects.operators.actions.subscription import (
    RELEASE,
    TRACK,
    hold_steps,
    owner_findings_for,
    release_step,
)
from kubectl_olm.subjects.operators.baseline import (
    OperatorBaseline,
    read_bundle_objects,
    read_planned_objects,
)
from kubectl_olm.subjects.operators.checks.assessment import Assessor
from kubectl_olm.subjects.operators.checks.live_objects import as_olm_writes
from kubectl_olm.subjects.operators.checks.preconditions import (
    delayed_neighbour_findings,
    state_findings,
    upgradeable_findings,
)
from kubectl_olm.subjects.operators.rollback import swap_csv_stages
from kubectl_olm.subjects.operators.subject import OperatorSubject, new_goal, propose, reader_for_proposal


@dataclass(frozen=True, kw_only=True)
class HopRequest:
    subscription: Ref
    options: Options
    soak: float
    was_automatic: bool  # when the command began


def propose_hop(
    cluster: ClusterWriter, request: HopRequest, plan_name: str, findings: Iterable[Finding], *, is_end: bool
) -> Proposal:
    """Checks a waiting InstallPlan, and proposes to approve it.

    `is_end` says that OLM has no hop after this one, so the Subscription may be Automatic again.
    """
    ref = request.subscription
    reader = reader_for_proposal(cluster, ref.namespace)
    operator, plan_ref = Operator.read(reader, ref), INSTALL_PLAN.ref(plan_name, ref.namespace)
    plan = reader.current(plan_ref)
    new = planned_csvs(plan).get(str(operator.status.get("currentCSV")))
    if not (plan and new and operator.pending):
        raise OlmError(f"{plan_ref} no longer awaits approval", "run the command again", code=Code.PLAN_STALE)
    old = operator.csv
    old_objects = ThreadPoolExecutor(1).submit(read_bundle_objects, cluster, [Ref.of(old)] if old else [])
    assessment, bundle = Assessor(reader, operator.group).assess_install_plan(operator, plan)
    start = _starting_baseline(cluster, reader, operator, request)
    start = replace(start, bundle_objects=tuple(old_objects.result()))
    baseline = _hop_baseline(reader, operator, start, plan, bundle)

    operation = Operation.UPGRADE if old else Operation.INSTALL
    goal = new_goal(ref, operation, operator.version, new.properties.version)
    goal.steps = in_sequence(
        hold_steps(operator.subscription, operator.channel_name),
        *_migration_stages(assessment.migrations),
        *_approval_stages(reader, plan, new),
        [TRACK.step(ref, new.name, "check that its status names the new CSV")],
        _soak_steps(CSV.ref(new.name, ref.namespace), request.soak),
        [release_step(ref)] if is_end and baseline.was_automatic else [],
    )
    goal.findings = [
        *findings,
        *map(_unchecked_as_error, assessment.findings),
        *state_findings(operator),
        *(reader.answer(lambda snapshot: list(upgradeable_findings(snapshot, old))) if old else ()),
        *owner_findings_for(goal.steps, operator.subscription),
    ]
    return propose(reader, goal, baseline, request.options)


def _migration_stages(crds: Collection[Ref]) -> Iterator[list[Step]]:
    """Frees these CRDs of the stored versions that the new bundle drops."""
    yield [Step(MIGRATE, crd, "write each of its objects again, unchanged") for crd in crds]
    yield [Step(TRIM_VERSIONS, crd, "status.storedVersions keeps only the present one") for crd in crds]


def _approval_stages(reader: Reader, plan: Obj, own: Planned) -> Iterator[list[Step]]:
    """Approves the InstallPlan, waits for each of its CSVs, and tries their conversion webhooks."""
    namespace, planned = namespace_of(plan), planned_csvs(plan)
    bundles = list(filter(None, (planned_bundle(reader, plan, name) for name in planned)))
    adopted = (ref for bundle in bundles for ref in as_olm_writes(reader.cluster, bundle, namespace))
    yield [APPROVE.step(Ref.of(plan), f"installs {join(planned)}", adopted)]

    def wait_for(csv: Planned, **args: str) -> Step:
        ref = CSV.ref(csv.name, namespace)
        return WAIT.step(ref, "runs", "until it is healthy", **args, replaces=csv.replaces)

    others = (csv for csv in planned.values() if csv.name != own.name)
    yield [wait_for(own, installPlan=name_of(plan)), *map(wait_for, others)]
    yield [
        Step(READ_VERSIONS, kinds.CRD.ref(name), "its objects must be readable in each")
        for bundle in bundles
        for name, crd in bundle.crds.items()
        if is_converted_by_webhook(crd)
    ]


def _soak_steps(csv: Ref, seconds: float) -> list[Step]:
    return (
        [SOAK.step(csv, "runs", f"it must stay healthy for {seconds:g}s", lasts=seconds)] if seconds else []
    )


def _unchecked_as_error(finding: Finding) -> Finding:
    """`operator plan` only warns of what it could not read. An InstallPlan is never approved unchecked."""
    is_unchecked = finding.code in (Code.MANIFESTS_UNKNOWN, Code.CANNOT_READ)
    return replace(finding, severity=Severity.ERROR) if is_unchecked else finding


def _hop_baseline(
    reader: Reader, operator: Operator, start: OperatorBaseline, plan: Obj, bundle: Bundle | None
) -> OperatorBaseline:
    """Adds all that the InstallPlan will overwrite or create, for the rollback."""
    new = str(operator.status["currentCSV"])
    crds = {ref: reader.snapshot().get(ref) for ref in map(kinds.CRD.ref, bundle.crds if bundle else ())}
    written = read_planned_objects(reader, plan, [new])
    objects = {Ref.of(obj): obj for obj in (*start.bundle_objects, *filter(None, written.values()))}
    created = (ref for ref, live in (crds | written).items() if not live and not ref.namespace)
    return replace(
        start,
        crds=tuple(filter(None, crds.values())),
        bundle_objects=tuple(objects.values()),
        created=(*start.created, *created),
        new_csv=new,
        install_plan=name_of(plan),
        other_csvs=tuple(name for name in planned_csvs(plan) if name != new),
    )


def _starting_baseline(
    cluster: ClusterWriter, reader: Reader, operator: Operator, request: HopRequest
) -> OperatorBaseline:
    """The operator now, or before the preparation that has just run, so that one rollback undoes both."""
    subject = OperatorSubject(operator.ref)
    now = OperatorBaseline(
        subscription=operator.subscription, csv=operator.csv, was_automatic=request.was_automatic
    )
    last = latest_in_effect(subject.own_runs(runs_in(reader.snapshot()))[-1:])
    if last is None or last.operation != Operation.PREPARE or last.from_version != operator.version:
        return now
    try:
        checkpoint = load_checkpoint(cluster, last, subject)
    except UnreadableRunError:  # a rollback then leads to the prepared Subscription
        return now
    if any(step.action is RELEASE for step in checkpoint.plan.steps):  # that preparation was a whole command
        return now
    earlier = OperatorBaseline.of(checkpoint)
    was_automatic = earlier.was_automatic or request.was_automatic
    return replace(
        now, subscription=earlier.subscription, created=earlier.created, was_automatic=was_automatic
    )


def propose_preparation(
    cluster: ClusterWriter, request: HopRequest, channel: str, *, is_end: bool
) -> Proposal:
    """Proposes to make the Subscription Manual, set its channel, and have OLM make a new InstallPlan.

    `is_end` says that OLM has no hop in that channel, so the Subscription may be Automatic again.
    """
    ref = request.subscription
    reader = reader_for_proposal(cluster, ref.namespace)
    operator = Operator.read(reader, ref)
    baseline = _starting_baseline(cluster, reader, operator, request)
    stages = [hold_steps(operator.subscription, channel)]
    if operator.has_failed_plan and operator.incoming_csv:  # OLM creates the CSV first, and leaves it behind
        objects = read_bundle_objects(cluster, list(map(Ref.of, operator.csvs[1:])))
        baseline = replace(baseline, bundle_objects=tuple(objects), new_csv=name_of(operator.incoming_csv))
        stages += reader.answer(lambda snapshot: list(swap_csv_stages(snapshot, baseline, ref)))
        stages.append([WAIT.step(Ref.of(operator.csv or {}), "runs", "until it is healthy")])
    running = name_of(operator.csv) if operator.csv else None
    reason = "delete any waiting InstallPlan, so that OLM makes a new one"
    stages.append([TRACK.step(ref, running, reason, resolve_again=True)])
    if is_end and request.was_automatic:
        stages.append([release_step(ref)])
    goal = new_goal(ref, Operation.PREPARE, operator.version, None)
    goal.steps = in_sequence(*stages)
    goal.findings = list(owner_findings_for(goal.steps, operator.subscription))
    if operator.is_automatic and not is_end:
        goal.findings += delayed_neighbour_findings(operator.snapshot, ref)
    return propose(reader, goal, baseline, request.options)
