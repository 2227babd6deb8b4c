"""Takes operators along their planned paths, or installs one, as a sequence of runs.

A hop approves one InstallPlan. Where OLM has not made the right one, a preparation comes first: it makes
the Subscription Manual, switches its channel or catalog, sets pins, and has OLM plan afresh.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.catalogs.bundle_checks import images_of
from kubectl_olm.catalogs.bundles import planned_bundle
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.finding import Finding, RefusedError, error, errors, raise_first_error, warning
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.approval import is_held_at_manual, stays_manual
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.operators import Operator, OperatorNamespace
from kubectl_olm.olm.ranges import is_newer
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.checks.mirrored_images import missing_image_findings
from kubectl_olm.subjects.operators.cure import BrokenOperators
from kubectl_olm.subjects.operators.hop import HopRequest, Preparation, propose_hop, propose_preparation
from kubectl_olm.subjects.operators.install import NewSubscription, propose_subscription
from kubectl_olm.subjects.operators.path import Destination
from kubectl_olm.subjects.operators.plan import OperatorPlan
from kubectl_olm.subjects.operators.saved_plan import SavedOperatorPlan
from kubectl_olm.subjects.operators.schedule import Schedule, Scheduler
from kubectl_olm.subjects.operators.subject import propose_operator_rollback, unused_preparation
from kubectl_olm.workflows.run import Invocation, RunResult
from kubectl_olm.workflows.sequence import RunSequence

_POLL_SECONDS = 0.2
Proposers = Iterator[Callable[[], Proposal]]


class OperatorUpgrade:
    def __init__(
        self, invocation: Invocation, catalogs: CatalogReader, options: Options, soak: float
    ) -> None:
        self._invocation, self._cluster, self._catalogs = invocation, invocation.cluster, catalogs
        self._options, self._soak = options, soak
        self._scope = CatalogScope(invocation.cluster)
        self._begun: list[Ref] = []  # the Subscriptions that a run was proposed for, in order
        self._to_hide: list[Ref] = []  # for the latest schedule
        self._starting_csvs: Mapping[Ref, str] = {}

    def upgrade(self, plans: list[OperatorPlan], saved: SavedOperatorPlan | None = None) -> list[RunResult]:
        runs = self.upgrading(plans, {})
        if saved:
            runs = (partial(saved.vetted, self._cluster, propose) for propose in runs)
        return self.run(runs, shown=[each for plan in plans for each in plan.findings])

    def upgrading(self, plans: list[OperatorPlan], starting_csvs: Mapping[Ref, str]) -> Proposers:
        """The hop that reaches one of `starting_csvs` also writes that into its Subscription."""
        self._starting_csvs = starting_csvs
        goals: dict[str, dict[Ref, Destination]] = defaultdict(dict)
        for plan in (each for each in plans if not errors(each.path.findings)):
            goals[plan.operator.ref.namespace][plan.operator.ref] = plan.destination
        for namespace in dict.fromkeys([plan.operator.ref.namespace for plan in plans if plan.has_work]):
            yield from self._runs_toward(goals[namespace])

    def installing(self, wanted: NewSubscription) -> Proposers:
        """One run subscribes, and a second approves OLM's InstallPlan."""
        ref = Ref.of(wanted.manifest)
        yield self.begin(
            ref, partial(propose_subscription, self._cluster, self._catalogs, wanted, self._options)
        )
        operator = self._await_install_plan(ref)
        request = HopRequest(
            subscription=ref,
            install_plan=name_of(operator.unfinished_plan or {}),
            soak=self._soak,
            findings=list(self._missing_images(operator)),
            is_end=wanted.choice.is_head,
        )
        yield partial(propose_hop, self._cluster, request, self._options)

    def begin(self, subscription: Ref, propose: Callable[[], Proposal]) -> Callable[[], Proposal]:
        self._begun.append(subscription)
        return propose

    def run(self, proposers: Proposers, shown: Iterable[Finding] | None) -> list[RunResult]:
        sequence = RunSequence(self._invocation, shown)
        sequence.run_all(proposers)
        if not any(each.run for each in sequence.results):
            return sequence.results
        last = sequence.results[-1]
        if last.has_failed and self._must_undo_preparation(self._begun[-1], sequence.results):
            options = Options(allow=(Code.MANAGED_ELSEWHERE,))
            sequence.run_unasked(partial(propose_operator_rollback, self._cluster, self._begun[-1], options))
        with suppress(OlmError):  # the runs' own results must not be lost with the connection
            for ref in (
                each for each in dict.fromkeys(self._begun) if is_held_at_manual(self._cluster.get(each))
            ):
                sequence.add(stays_manual(ref, self._read(ref).version))
        if last.has_failed and not last.run:  # else that run's verdict is the last word
            self._invocation.reporter.stopped_short(errors(last.findings)[0])
        return sequence.results

    def _must_undo_preparation(self, ref: Ref, results: list[RunResult]) -> bool:
        """Only this command's own. Even with --no-rollback, it must leave no pin behind."""
        unused = unused_preparation(runs_in(read_history(self._cluster)), ref)
        if not unused or all(unused.id != each.run.id for each in results if each.run):
            return False
        with suppress(OlmError):
            return self._invocation.request.roll_back or self._read(ref).namespace.has_temporary_pins
        return True

    def _runs_toward(self, goals: Mapping[Ref, Destination]) -> Proposers:
        """The runs of one namespace. Each hop is scheduled anew, from what the one before it has left."""
        schedule = self._schedule(goals)
        first = [each.lead for each in schedule.joint_hops[:1]]
        # OLM resolves nothing while one Subscription names a catalog that is gone.
        for ref in (each for each in schedule.new_catalogs if each not in first and first):
            yield self._preparation(ref, schedule, is_last=False)
        while (schedule := self._schedule(goals)).joint_hops:
            lead = schedule.joint_hops[0].lead
            if self._needs_preparation(schedule):
                yield self._preparation(lead, schedule, is_last=False)
            if not schedule.joint_hops[0].is_waiting_in(schedule.namespace):
                namespace = self._await_install_plan(lead).namespace
                if not schedule.joint_hops[0].is_waiting_in(namespace):
                    # OLM has made another InstallPlan than was predicted. Now it is known whom to pin.
                    if not (schedule := self._schedule(goals)).joint_hops:
                        break
                    if self._needs_preparation(schedule):
                        yield self._preparation(schedule.joint_hops[0].lead, schedule, is_last=False)
            yield self._hop(schedule, goals)
        for ref, path in schedule.paths.items():
            operator = schedule.namespace.operator(ref)
            is_moved = ref in schedule.new_catalogs or path.channel != operator.channel_name
            if is_moved or operator.has_old_catalog_plan or path.restores_automatic(operator):
                yield self._preparation(ref, schedule, is_last=True)

    def _schedule(self, goals: Mapping[Ref, Destination]) -> Schedule:
        namespace = OperatorNamespace.read(reader := Reader(self._cluster, lenient=True), next(iter(goals)))
        if Code.CSV_NOT_SUCCEEDED in self._options.allow:
            broken = BrokenOperators.among(reader, map(namespace.operator, goals))
            namespace, self._to_hide = broken.as_resolved(namespace), broken.to_hide
        takes_others = Code.OTHER_OPERATORS in self._options.allow
        cluster, catalogs = self._cluster, self._catalogs
        schedule = Scheduler(
            cluster, catalogs, self._scope, namespace, goals, takes_others=takes_others
        ).schedule()
        raise_first_error(each for path in schedule.paths.values() for each in path.findings)
        return schedule

    def _needs_preparation(self, schedule: Schedule) -> bool:
        joint, namespace = schedule.joint_hops[0], schedule.namespace
        if joint.is_waiting_in(namespace):
            return not schedule.pins.items() <= {(pin.subscription, pin.version) for pin in namespace.pins}
        lead, hop = namespace.operator(joint.lead), joint.hops.get(joint.lead)
        is_moved = (
            joint.lead in schedule.new_catalogs
            or (hop or schedule.paths[joint.lead]).channel != lead.channel_name
        )
        is_in_the_way = lead.pending or lead.needs_new_plan or namespace.has_temporary_pins
        # OLM would approve an Automatic Subscription's next plan by itself, unchecked.
        return bool(schedule.pins or self._to_hide or is_moved or is_in_the_way or lead.needs_hold)

    def _preparation(self, ref: Ref, schedule: Schedule, *, is_last: bool) -> Callable[[], Proposal]:
        self._begun.append(ref)
        path, joint = (
            schedule.paths[ref],
            next((each for each in schedule.joint_hops[:1] if each.lead == ref), None),
        )
        preparation = Preparation(
            subscription=ref,
            channel=path.hops[0].channel if path.hops else path.channel,
            catalog=schedule.new_catalogs.get(ref),
            pins=schedule.pins if joint else {},
            to_hide=self._to_hide if joint else (),
            expected=joint.csv_names if joint else set(),
            is_end=is_last and not path.has_more,
        )
        return partial(propose_preparation, self._cluster, preparation, self._options)

    def _hop(self, schedule: Schedule, goals: Mapping[Ref, Destination]) -> Callable[[], Proposal]:
        """Of the InstallPlan that OLM really has made."""
        joint = schedule.joint_hops[0]
        self._begun.append(ref := joint.lead)
        operator, path = self._await_install_plan(ref), schedule.paths[ref]
        assert operator.pending
        version, goal, findings = operator.pending.properties.version, goals[ref].version, []
        if goal and is_newer(version, goal) and all(hop.version != version for hop in path.hops):
            findings.append(error(Code.NO_UPGRADE_PATH, f"OLM goes to {version} next, past {goal}", ref))
        elif path.hops and version != path.hops[0].version:
            message = f"OLM goes to {version} next, where its catalog suggests {path.hops[0].version}"
            findings.append(warning(Code.PATH_UNKNOWN, message, ref))
        findings += self._missing_images(operator)
        is_at_head = (
            path.is_complete and not path.has_more and [hop.version for hop in path.hops] == [version]
        )
        request = HopRequest(
            subscription=ref,
            install_plan=name_of(operator.unfinished_plan or {}),
            soak=self._soak,
            asked_for={hop.name for each, hop in joint.hops.items() if each in goals},
            findings=findings,
            starting_csvs=self._starting_csvs,
            # Once every Subscription is Automatic, OLM would take the other hops unchecked.
            is_end=is_at_head and len(schedule.joint_hops) == 1,
        )
        return partial(propose_hop, self._cluster, request, self._options)

    def _missing_images(self, operator: Operator) -> Iterator[Finding]:
        """The real InstallPlan may name images that the plan could not know."""
        reader, plan = Reader(self._cluster, lenient=True), operator.unfinished_plan or {}
        names = operator.namespace.planned_csvs(plan) if self._catalogs.uses_mirrors else ()
        images = {name: sorted(images_of(planned_bundle(reader, plan, name))) for name in names}
        for findings in missing_image_findings(self._cluster, self._catalogs, images).values():
            yield from findings

    def _read(self, ref: Ref) -> Operator:
        return Operator.read(Reader(self._cluster, lenient=True), ref)

    def _await_install_plan(self, ref: Ref) -> Operator:
        """Waits until OLM has made an InstallPlan."""
        if (operator := self._read(ref)).pending:
            return operator
        clock = self._cluster.clock
        deadline = clock.monotonic() + self._invocation.request.timeout
        with self._invocation.reporter.progress() as events:
            while not operator.pending:
                said = [
                    quoted(each) for each in operator.failed_conditions if "Deprecated" not in each["type"]
                ]
                events.waiting("OLM's InstallPlan", join(said) or "it has made none yet")
                if clock.monotonic() > deadline or operator.failed_condition("BundleUnpackFailed"):
                    message = f"OLM has made no InstallPlan for {ref}"
                    raise RefusedError(error(Code.TIMED_OUT, message, ref, command("doctor", ref), said))
                clock.wait(_POLL_SECONDS)
                operator = self._read(ref)
        return operator
