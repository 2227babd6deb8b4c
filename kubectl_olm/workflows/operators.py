"""Planning, upgrading, installing, rolling back and removing an operator."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError, UsageError
from kubectl_olm.base.text import join
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.engine.history.run import State
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, RefusedError, error, errors, raise_first_error, warning
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.olm.approval import chose_automatic, is_held_at_manual, stays_manual
from kubectl_olm.olm.kinds import SUBSCRIPTION
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.ranges import is_newer
from kubectl_olm.olm.subscriptions import command, find_subscription
from kubectl_olm.subjects.operators.hop import HopRequest, propose_hop, propose_preparation
from kubectl_olm.subjects.operators.install import choose_bundle, propose_subscription
from kubectl_olm.subjects.operators.path import Destination, UpgradePath, find_path
from kubectl_olm.subjects.operators.plan import OperatorPlan, is_pending, plan_operator_upgrade
from kubectl_olm.subjects.operators.subject import (
    OperatorSubject,
    find_operator_to_roll_back,
    propose_operator_rollback,
)
from kubectl_olm.subjects.operators.uninstall import UninstallRequest, propose_operator_uninstall
from kubectl_olm.workflows.run import Invocation, RunResult, run_once
from kubectl_olm.workflows.sequence import RunSequence

_POLL_SECONDS = 0.3


@dataclass(frozen=True, kw_only=True)
class OperatorRequest:
    name: str  # of its Subscription, or of its package
    namespace: str | None
    options: Options
    to: Destination
    soak: float
    diff: bool


def plan_operator(
    cluster: ClusterReader, catalogs: CatalogReader, request: OperatorRequest, *, will_run: bool = False
) -> OperatorPlan:
    ref = find_subscription(cluster, request.name, request.namespace)
    return plan_operator_upgrade(
        cluster, catalogs, ref, request.to, request.options, diff=request.diff, will_run=will_run
    )


def upgrade_operator(
    invocation: Invocation,
    catalogs: CatalogReader,
    request: OperatorRequest,
    show: Callable[[OperatorPlan], None],
) -> tuple[OperatorPlan, list[RunResult]]:
    """Plans and shows the whole path, then takes it one run at a time."""
    show(plan := plan_operator(invocation.cluster, catalogs, request, will_run=True))
    operator = plan.operator
    if errors(plan.findings):
        invocation.reporter.refused(plan.findings, is_first=True)
        return plan, []
    hop = HopRequest(
        subscription=operator.ref,
        options=request.options,
        soak=request.soak,
        was_automatic=chose_automatic(operator.subscription),
    )
    upgrade = OperatorUpgrade(invocation, catalogs, hop)
    results = upgrade.run(upgrade.runs_along(plan, request.to), shown=plan.findings)
    if not results:
        invocation.reporter.nothing_to_do(
            f"{operator.ref.name} stays at {operator.version}.", is_healthy=True
        )
    return plan, results


def install_operator(
    invocation: Invocation,
    catalogs: CatalogReader,
    request: OperatorRequest,
    *,
    catalog: str | None,
    watch: str | None,
    automatic: bool,
) -> tuple[str | None, list[RunResult]]:
    """One run subscribes, and a second approves OLM's InstallPlan. Also returns the chosen version."""
    cluster, ref = invocation.cluster, SUBSCRIPTION.ref(request.name, request.namespace or "")
    choice = choose_bundle(cluster, catalogs, ref.name, ref.namespace, catalog, request.to)
    if automatic and not choice.is_head:
        raise UsageError(f"with --automatic, OLM would leave {choice.version} at once")
    hop = HopRequest(subscription=ref, options=request.options, soak=request.soak, was_automatic=automatic)
    upgrade = OperatorUpgrade(invocation, catalogs, hop)
    subscribe = partial(propose_subscription, cluster, catalogs, choice, hop, watch)
    return choice.version, upgrade.run(upgrade.runs_of_install(subscribe), shown=None)


def roll_back_operator(invocation: Invocation, request: OperatorRequest) -> RunResult:
    ref = find_operator_to_roll_back(invocation.cluster, request.name, request.namespace)
    propose = partial(propose_operator_rollback, invocation.cluster, ref, request.options)
    return run_once(invocation, propose(), propose)


def uninstall_operator(
    invocation: Invocation, request: OperatorRequest, *, delete_operands: bool, delete_crds: bool
) -> RunResult:
    removal = UninstallRequest(
        subscription=find_subscription(invocation.cluster, request.name, request.namespace),
        options=request.options,
        delete_operands=delete_operands,
        delete_crds=delete_crds,
    )
    propose = partial(propose_operator_uninstall, invocation.cluster, removal)
    return run_once(invocation, propose(), propose)


class OperatorUpgrade:
    """An upgrade or an install as a sequence of runs.

    A hop approves one InstallPlan. Where OLM has none that fits, a preparation comes first: it makes the
    Subscription Manual, switches its channel, or deletes a stale InstallPlan.
    """

    def __init__(self, invocation: Invocation, catalogs: CatalogReader, request: HopRequest) -> None:
        self._invocation, self._catalogs, self._request = invocation, catalogs, request
        self._cluster, self._ref = invocation.cluster, request.subscription

    def run(
        self, proposers: Iterable[Callable[[], Proposal]], shown: Iterable[Finding] | None
    ) -> list[RunResult]:
        sequence = RunSequence(self._invocation, shown)
        sequence.run_all(proposers)
        if not any(each.run for each in sequence.results):
            return sequence.results
        last = sequence.results[-1]
        if last.has_failed and self._invocation.request.roll_back and self._has_unused_preparation():
            options = Options(allow=(Code.MANAGED_ELSEWHERE,))
            sequence.run_unasked(partial(propose_operator_rollback, self._cluster, self._ref, options))
        with suppress(OlmError):  # the runs' own results must not be lost with the connection
            if is_held_at_manual(self._cluster.get(self._ref)):
                sequence.add(stays_manual(self._ref, self._read_operator().version))
        if last.has_failed and not last.run:  # else that run's verdict is the last word
            self._invocation.reporter.stopped_short(errors(last.findings)[0])
        return sequence.results

    def runs_along(self, plan: OperatorPlan, to: Destination) -> Iterator[Callable[[], Proposal]]:
        operator, path = plan.operator, plan.path
        to = replace(to, version=plan.to)  # the head that was shown, wherever the catalog moves meanwhile
        # OLM would approve an Automatic Subscription's next plan by itself, unchecked.
        must_prepare = operator.needs_new_plan or (operator.is_automatic and not operator.pending)
        has_work = plan.has_work
        while has_work:
            channel = path.hops[0].channel if path.hops else path.channel
            prepare = partial(propose_preparation, self._cluster, self._request, channel, is_end=False)
            if path.is_complete and not path.hops:
                yield partial(prepare, is_end=not path.has_more)
                return
            if must_prepare or channel != operator.channel_name:
                yield prepare
            elif not (path.hops or to.version):
                return  # nothing says that there is more
            operator = self._await_install_plan()
            if path.hops and not is_pending(operator, path.hops[0]):  # if it is stale, the next is right
                yield prepare
                operator = self._await_install_plan()
            yield self._hop(operator, path, to)
            operator, must_prepare = self._read_operator(), False
            path = find_path(operator, self._catalogs, self._cluster, to)
            raise_first_error(path.findings)
            has_work = path.moves(operator) or path.restores_automatic(operator)

    def runs_of_install(self, subscribe: Callable[[], Proposal]) -> Iterator[Callable[[], Proposal]]:
        yield subscribe
        name = name_of(self._await_install_plan().unfinished_plan or {})
        yield partial(propose_hop, self._cluster, self._request, name, (), is_end=True)

    def _has_unused_preparation(self) -> bool:
        last = OperatorSubject(self._ref).own_runs(runs_in(read_history(self._cluster)))[-1:]
        return any((run.operation, run.state) == (Operation.PREPARE, State.SUCCEEDED) for run in last)

    def _hop(self, operator: Operator, expected: UpgradePath, to: Destination) -> Callable[[], Proposal]:
        assert operator.pending
        version, findings = operator.pending.properties.version, []
        path = expected if expected.is_complete else find_path(operator, self._catalogs, self._cluster, to)
        is_end = path.is_complete and not path.has_more and [hop.version for hop in path.hops] == [version]
        is_expected = any(hop.version == version for hop in expected.hops)
        if to.version and is_newer(version, to.version) and not is_expected:
            message = f"OLM goes to {version} next, past {to.version}"
            findings.append(error(Code.NO_UPGRADE_PATH, message, self._ref))
        elif expected.hops and version != expected.hops[0].version:
            message = f"OLM goes to {version} next, where its catalog suggests {expected.hops[0].version}"
            findings.append(warning(Code.PATH_UNKNOWN, message, self._ref))
        name = name_of(operator.unfinished_plan or {})
        return partial(propose_hop, self._cluster, self._request, name, findings, is_end=is_end)

    def _read_operator(self) -> Operator:
        return Operator.read(Reader(self._cluster, lenient=True), self._ref)

    def _await_install_plan(self) -> Operator:
        """Waits until OLM has made an InstallPlan."""
        if (operator := self._read_operator()).pending:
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
                    message = f"OLM has made no InstallPlan for {self._ref}"
                    fix = command("doctor", self._ref)
                    raise RefusedError(error(Code.TIMED_OUT, message, self._ref, fix, said))
                clock.wait(_POLL_SECONDS)
                operator = self._read_operator()
        return operator
