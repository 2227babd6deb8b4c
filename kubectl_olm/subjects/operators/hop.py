"""Proposes one run of an upgrade: a hop, which approves one InstallPlan, or what comes before one."""

from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.catalogs.bundles import Bundle, planned_bundle
from kubectl_olm.engine.actions.wait import WAIT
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
from kubectl_olm.kube.finding import Finding, Severity, error
from kubectl_olm.kube.objects import Obj, dig, list_at, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.approval import chose_automatic, is_held_at_manual
from kubectl_olm.olm.health.operators import is_healthy, read_deployments
from kubectl_olm.olm.install_plans import Planned, planned_csvs
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.other_owners import GITOPS_TOOLS, other_owner
from kubectl_olm.subjects.operators.actions.crd import MIGRATE, READ_VERSIONS, TRIM_VERSIONS
from kubectl_olm.subjects.operators.actions.install_plan import APPROVE
from kubectl_olm.subjects.operators.actions.pins import temporary_pin_steps
from kubectl_olm.subjects.operators.actions.subscription import (
    RELEASE,
    SET,
    hold_steps,
    owner_findings_for,
    release_step,
)
from kubectl_olm.subjects.operators.actions.track import TRACK
from kubectl_olm.subjects.operators.baseline import (
    OperatorBaseline,
    read_bundle_objects,
    read_planned_objects,
)
from kubectl_olm.subjects.operators.checks.assessment import (
    Assessor,
    companion_finding,
    unreadable_plan_finding,
)
from kubectl_olm.subjects.operators.checks.live_objects import as_olm_writes
from kubectl_olm.subjects.operators.checks.preconditions import (
    delayed_neighbour_findings,
    owner_findings,
    upgradeable_findings,
)
from kubectl_olm.subjects.operators.configuring import config_stages, new_csv_config_waits, soak_steps
from kubectl_olm.subjects.operators.cure import BrokenOperators, hiding_steps
from kubectl_olm.subjects.operators.pinning import add_pin, remove_pins
from kubectl_olm.subjects.operators.rollback import swap_csv_stages
from kubectl_olm.subjects.operators.subject import OperatorSubject, new_goal, propose, reader_for_proposal


@dataclass(frozen=True, kw_only=True)
class HopRequest:
    subscription: Ref  # that leads the run
    install_plan: str
    soak: float
    is_end: bool  # OLM has no hop after this one, so the Subscription may be Automatic again
    asked_for: Collection[str] = ()  # other CSVs that the user has asked for too
    findings: Collection[Finding] = ()
    starting_csvs: Mapping[Ref, str] = field(default_factory=dict)  # to note in each that reaches its own


def propose_hop(cluster: ClusterWriter, request: HopRequest, options: Options) -> Proposal:
    """Checks and checkpoints every operator in a waiting InstallPlan, and proposes to approve it."""
    ref, namespace = request.subscription, request.subscription.namespace
    reader = reader_for_proposal(cluster, namespace)
    lead, plan_ref = Operator.read(reader, ref), INSTALL_PLAN.ref(request.install_plan, namespace)
    plan = reader.current(plan_ref)
    if not (plan and lead.pending and lead.pending.name in planned_csvs(plan)):
        raise OlmError(f"{plan_ref} no longer awaits approval", "run the command again", code=Code.PLAN_STALE)
    broken = BrokenOperators.among(reader, lead.namespace.subscribed_csvs(plan).values())
    version, lead = lead.pending.properties.version, broken.as_resolved(lead.namespace).operator(ref)
    members = _members(reader, lead, plan)
    with ThreadPoolExecutor(len(members)) as threads:
        old_objects = {
            each.ref: threads.submit(read_bundle_objects, cluster, each.old_csvs) for each in members
        }
        assessor = Assessor(reader, lead.group)
        assessments = [assessor.assess_csv(each.csv.name, each.csv.replaces, each.bundle) for each in members]
    baselines = {
        each.ref: broken.noted_in(_baseline(reader, each, plan, old_objects[each.ref].result()), each.ref)
        for each in members
    }
    baseline = _with_preparation(reader, lead, baselines.pop(ref))

    operation = Operation.UPGRADE if lead.csv else Operation.INSTALL
    goal = new_goal(ref, operation, lead.version, version)
    goal.steps = in_sequence(
        hold_steps(lead, lead.channel_name),
        *_migration_stages([crd for each in assessments for crd in each.migrations]),
        *_approval_stages(cluster, plan, members, broken),
        [TRACK.step(each.ref, each.csv.name, "check that its status names the new CSV") for each in members],
        reader.answer(
            lambda snapshot: [
                step
                for each in members
                if each.operator and each.bundle
                for step in new_csv_config_waits(snapshot, each.operator, each.bundle.csv)
            ]
        ),
        [step for each in members for step in soak_steps(CSV.ref(each.csv.name, namespace), request.soak)],
        *broken.finishing_stages(),
        [
            SET.step(each.ref, "its startingCSV is the version that runs", startingCSV=each.csv.name)
            for each in members
            if request.starting_csvs.get(each.ref) == each.csv.name
        ],
        # Before the pins go, so that OLM approves the neighbours' InstallPlan by itself again.
        _release_steps(lead, baseline) if request.is_end and not options.approve_only else [],
        temporary_pin_steps(lead.namespace, {}),
    )
    goal.findings = [
        *request.findings,
        *(_unchecked_as_error(finding) for each in reversed(assessments) for finding in each.findings),
        *(
            finding
            for each in members
            for finding in _member_findings(reader, each, request, broken, options)
        ),
        *owner_findings_for(goal.steps, lead.subscription, options),
        *(_owned_object_findings([baseline, *baselines.values()]) if options.approve_only else ()),
    ]
    return propose(reader, goal, replace(baseline, companions=baselines), options)


@dataclass(frozen=True)
class _Member:
    """One operator of an InstallPlan."""

    ref: Ref  # its Subscription
    operator: Operator | None  # None for a new dependency, whose Subscription the InstallPlan makes
    csv: Planned
    bundle: Bundle | None  # None if it cannot be read

    @property
    def old_csvs(self) -> list[Ref]:
        return [Ref.of(self.operator.csv)] if self.operator and self.operator.csv else []


def _members(reader: Reader, lead: Operator, plan: Obj) -> list[_Member]:
    """The lead is last, since the others' CRDs may serve what its manifests use."""
    namespace, subscribed = namespace_of(plan), lead.namespace.subscribed_csvs(plan)
    generated = {
        step.get("resolving"): dig(step, "resource", "name")
        for step in list_at(plan, "status", "plan")
        if dig(step, "resource", "kind") == SUBSCRIPTION.name
    }
    members = []
    for name, csv in sorted(planned_csvs(plan).items()):
        operator = subscribed.get(name)
        ref = operator.ref if operator else SUBSCRIPTION.ref(str(generated.get(name) or name), namespace)
        members.append(_Member(ref, operator, csv, planned_bundle(reader, plan, name)))
    return sorted(members, key=lambda each: (each.ref == lead.ref, each.operator is not None))


def _member_findings(
    reader: Reader, member: _Member, request: HopRequest, broken: BrokenOperators, options: Options
) -> Iterator[Finding]:
    operator, csv = member.operator, member.csv
    if member.ref != request.subscription and csv.name not in request.asked_for:
        yield companion_finding(csv.name, csv.replaces, member.ref if operator else None)
    if member.bundle is None:
        yield _unchecked_as_error(unreadable_plan_finding(csv.name))
    if operator is None:
        return
    if operator.pin:
        yield error(
            Code.PINNED,
            f"{member.ref} is pinned, and this InstallPlan would move it all the same",
            member.ref,
        )
    yield from reader.answer(
        lambda snapshot: broken.findings(
            OlmSnapshot.of(snapshot).operator(operator.subscription), csv.properties.version, options
        )
    )
    yield from owner_findings(operator.subscription, edits_it=False)
    if old := operator.csv:
        yield from reader.answer(lambda snapshot: list(upgradeable_findings(snapshot, old)))


def _owned_object_findings(baselines: list[OperatorBaseline]) -> Iterator[Finding]:
    """A CRD or another object of a bundle may be in Git too. A rollback cannot leave it as the hop has."""
    for obj in (obj for each in baselines for obj in (*each.crds, *each.bundle_objects)):
        if (owner := other_owner([obj])) and owner[0] in GITOPS_TOOLS:
            tool, ref, _ = owner
            message = f"a rollback of this hop would have to write {ref}, which {tool} applies"
            yield error(Code.MANAGED_ELSEWHERE, message, ref, "leave it to OLM; or --allow managed-elsewhere")


def _migration_stages(crds: Collection[Ref]) -> Iterator[list[Step]]:
    """Frees these CRDs of the stored versions that the new bundle drops."""
    yield [Step(MIGRATE, crd, "write each of its objects again, unchanged") for crd in crds]
    yield [Step(TRIM_VERSIONS, crd, "status.storedVersions keeps only the present one") for crd in crds]


def _approval_stages(
    cluster: ClusterWriter, plan: Obj, members: list[_Member], broken: BrokenOperators
) -> Iterator[list[Step]]:
    """Approves the InstallPlan, waits for each of its CSVs, and tries their conversion webhooks."""
    namespace, bundles = namespace_of(plan), [each.bundle for each in members if each.bundle]
    adopted = (ref for bundle in bundles for ref in as_olm_writes(cluster, bundle, namespace))
    yield [APPROVE.step(Ref.of(plan), f"installs {join(planned_csvs(plan))}", adopted, broken.all_replaced)]
    yield [step for each in members for step in broken.marking_steps(each.ref, each.csv.name, name_of(plan))]
    yield [
        WAIT.step(
            CSV.ref(each.csv.name, namespace),
            "runs",
            "until it is healthy",
            installPlan=name_of(plan),
            replaces=None if broken.replaced(each.ref) else each.csv.replaces,
        )
        for each in members
    ]
    yield [
        Step(READ_VERSIONS, kinds.CRD.ref(name), "its objects must be readable in each")
        for bundle in bundles
        for name, crd in bundle.crds.items()
        if is_converted_by_webhook(crd)
    ]


def _release_steps(operator: Operator, baseline: OperatorBaseline) -> list[Step]:
    is_held = operator.needs_hold or not operator.is_automatic
    return [release_step(operator.ref)] if baseline.was_automatic and is_held else []


def _unchecked_as_error(finding: Finding) -> Finding:
    """`operator plan` only warns of what it could not read. An InstallPlan is never approved unchecked."""
    is_unchecked = finding.code in (Code.MANIFESTS_UNKNOWN, Code.CANNOT_READ)
    return replace(finding, severity=Severity.ERROR) if is_unchecked else finding


def _baseline(reader: Reader, member: _Member, plan: Obj, old_objects: list[Obj]) -> OperatorBaseline:
    """All that the InstallPlan will overwrite or create for one operator."""
    refs = map(kinds.CRD.ref, member.bundle.crds if member.bundle else ())
    crds = {ref: reader.current(ref) for ref in refs}
    written = read_planned_objects(reader, plan, [member.csv.name])
    objects = {Ref.of(obj): obj for obj in (*old_objects, *filter(None, written.values()))}
    return OperatorBaseline(
        subscription=member.operator.subscription if member.operator else None,
        csv=member.operator.csv if member.operator else None,
        crds=tuple(filter(None, crds.values())),
        bundle_objects=tuple(objects.values()),
        created=tuple(ref for ref, live in (crds | written).items() if not live and not ref.namespace),
        new_csv=member.csv.name,
        install_plan=name_of(plan),
    )


def _with_preparation(reader: Reader, operator: Operator, now: OperatorBaseline) -> OperatorBaseline:
    """Goes back to before the preparation that has just run, so that one rollback undoes both."""
    is_held = operator.needs_hold or is_held_at_manual(operator.subscription)
    subject, now = OperatorSubject(operator.ref), replace(now, was_automatic=is_held)
    last = latest_in_effect(subject.own_runs(runs_in(reader.snapshot()))[-1:])
    if last is None or last.operation != Operation.PREPARE or last.from_version != operator.version:
        return now
    try:
        checkpoint = load_checkpoint(reader.cluster, last, subject)
    except UnreadableRunError:  # a rollback then leads to the prepared Subscription
        return now
    if any(step.action is RELEASE for step in checkpoint.plan.steps):  # that preparation was a whole command
        return now
    earlier = OperatorBaseline.of(checkpoint)
    return replace(
        now,
        subscription=earlier.subscription,
        created=(*earlier.created, *now.created),
        was_automatic=earlier.was_automatic or is_held,
        leaves_catalog=earlier.leaves_catalog or now.leaves_catalog,
    )


@dataclass(frozen=True, kw_only=True)
class Preparation:
    subscription: Ref
    channel: str
    catalog: Ref | None  # a new one
    pins: Mapping[Ref, str]  # the version for each Subscription
    to_hide: Collection[Ref] = ()  # the Replacing CSVs of stuck hops
    expected: Collection[str]  # the CSVs that OLM should then plan, if they are known
    is_end: bool  # OLM has no hop from there, so the Subscription may be Automatic again


def propose_preparation(cluster: ClusterWriter, preparation: Preparation, options: Options) -> Proposal:
    """Proposes to hold the Subscription, set its source and the pins, and have OLM make a new InstallPlan."""
    ref = preparation.subscription
    reader = reader_for_proposal(cluster, ref.namespace)
    broken = BrokenOperators.among(reader, [operator := Operator.read(reader, ref)])
    operator = broken.as_resolved(operator.namespace).operator(ref)
    now = OperatorBaseline(
        subscription=operator.subscription, csv=operator.csv, leaves_catalog=bool(preparation.catalog)
    )
    baseline = _with_preparation(reader, operator, broken.noted_in(now, ref))
    stages = [hold_steps(operator, preparation.channel, preparation.catalog)]
    if operator.has_failed_plan and operator.incoming_csv:  # OLM creates the CSV first, and leaves it behind
        objects = read_bundle_objects(cluster, list(map(Ref.of, operator.csvs[1:])))
        baseline = replace(baseline, bundle_objects=tuple(objects), new_csv=name_of(operator.incoming_csv))
        stages += reader.answer(lambda snapshot: list(swap_csv_stages(snapshot, baseline, ref)))
        stages.append([WAIT.step(Ref.of(operator.csv or {}), "runs", "until it is healthy")])
    reason = "delete any waiting InstallPlan, so that OLM makes a new one"
    goal = new_goal(ref, Operation.PREPARE, operator.version, None)
    goal.steps = in_sequence(
        *stages,
        temporary_pin_steps(operator.namespace, preparation.pins),
        hiding_steps(preparation.to_hide),
        [TRACK.step(ref, baseline.old_csv, reason, resolve_again=True, expected=preparation.expected)],
        _release_steps(operator, baseline) if preparation.is_end and not options.approve_only else [],
    )
    goal.findings = list(owner_findings_for(goal.steps, operator.subscription, options))
    if operator.needs_hold and not preparation.is_end:
        goal.findings += delayed_neighbour_findings(operator.snapshot, ref)
    return propose(reader, goal, baseline, options)


@dataclass(frozen=True, kw_only=True)
class Configuration:
    subscription: Ref
    config: Obj | None  # None leaves it as it is
    is_manual: bool  # for good; False leaves the approval as it is
    soak: float
    has_hops: bool  # after this run. They may be the cure of a version that no config makes healthy


def propose_configuration(cluster: ClusterWriter, wanted: Configuration, options: Options) -> Proposal:
    ref = wanted.subscription
    reader = reader_for_proposal(cluster, ref.namespace)
    operator = Operator.read(reader, ref)
    read_deployments(reader, ref.namespace)
    was_broken = not is_healthy(Operator(OlmSnapshot.of(reader.snapshot()), operator.subscription))
    stages = []
    if wanted.is_manual and chose_automatic(operator.subscription):
        stages.append([SET.step(ref, "approval Automatic -> Manual", installPlanApproval="Manual")])
    if wanted.config is not None:
        awaits_health = not (was_broken and wanted.has_hops)
        stages += config_stages(operator, wanted.config, wanted.soak, awaits_health=awaits_health)
    goal = new_goal(ref, Operation.CONFIGURE, operator.version, None)
    goal.steps = in_sequence(*stages)
    goal.findings = list(owner_findings_for(goal.steps, operator.subscription, options))
    baseline = OperatorBaseline(subscription=operator.subscription, was_broken=was_broken)
    return propose(reader, goal, baseline, options)


def propose_pin(cluster: ClusterWriter, ref: Ref, operation: Operation, options: Options) -> Proposal:
    """`operation` is PIN or UNPIN."""
    reader = reader_for_proposal(cluster, ref.namespace)
    operator = Operator.read(reader, ref)
    goal = new_goal(ref, operation, operator.version, None)
    if operation is Operation.PIN:
        add_pin(goal, operator, operator.version)
    else:
        remove_pins(goal, operator)
    pin = operator.pin.version if operator.pin else None
    return propose(reader, goal, OperatorBaseline(subscription=operator.subscription, pin=pin), options)
