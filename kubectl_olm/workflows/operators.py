"""Planning, upgrading, installing, rolling back, pinning and removing operators."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum
from functools import partial
from pathlib import Path

from kubectl_olm.base.errors import OlmError, UsageError
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.engine.history.run import Run, State
from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import errors
from kubectl_olm.kube.objects import Obj, is_deleting
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.health.operators import is_healthy
from kubectl_olm.olm.kinds import SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.subscriptions import find_subscription, subscription_named
from kubectl_olm.subjects.operators.hop import propose_pin
from kubectl_olm.subjects.operators.install import NewSubscription, choose_bundle
from kubectl_olm.subjects.operators.path import Destination
from kubectl_olm.subjects.operators.plan import OperatorPlan, findings_of, plan_upgrades
from kubectl_olm.subjects.operators.saved_plan import SavedOperatorPlan, save_plans
from kubectl_olm.subjects.operators.subject import (
    OperatorSubject,
    find_operator_to_roll_back,
    propose_operator_rollback,
)
from kubectl_olm.subjects.operators.uninstall import UninstallRequest, propose_operator_uninstall
from kubectl_olm.workflows.operator_upgrade import OperatorUpgrade
from kubectl_olm.workflows.run import Invocation, RunResult, run_once


@dataclass(frozen=True, kw_only=True)
class UpgradeRequest:
    named: Mapping[str, Destination]  # by [NAMESPACE/]NAME, of a Subscription or its package
    of_all: Destination | None  # for every operator of `namespace`, or of every namespace
    namespace: str | None
    saved: SavedOperatorPlan | None = None  # in place of those three
    options: Options
    soak: float = 0
    diff: bool = False


class Ending(StrEnum):
    """What an upgrade has done to one operator."""

    UPGRADED = "upgraded"
    INSTALLED = "installed"
    CONFIGURED = "configured"
    REFUSED = "refused"
    UNCHANGED = "unchanged"
    NOT_STARTED = "not-started"
    STOPPED = "stopped"  # short of where it was to go
    ROLLED_BACK = "rolled-back"  # its last hop
    FAILED = "failed"


@dataclass(frozen=True)
class OperatorOutcome:
    plan: OperatorPlan
    ending: Ending
    version: str | None  # that runs now; None if that could not be read
    is_healthy: bool | None

    def document_keys(self) -> Obj:
        """Those that it adds to its plan's document."""
        return {"result": self.ending.value, "installed": self.version, "healthy": self.is_healthy}


@dataclass(frozen=True)
class UpgradeResult:
    plans: list[OperatorPlan]
    runs: list[RunResult]
    outcomes: list[OperatorOutcome]  # empty if nothing was changed

    @property
    def has_failed(self) -> bool:
        return bool(errors(findings_of(self.plans))) or any(each.has_failed for each in self.runs)


def plan_operators(
    cluster: ClusterReader,
    catalogs: CatalogReader,
    request: UpgradeRequest,
    *,
    will_run: bool = False,
    save_to: Path | None = None,
) -> list[OperatorPlan]:
    if saved := request.saved:
        saved.check_cluster(cluster)
    goals = saved.goals if saved else find_goals(cluster, request)
    is_all = saved.is_of_all if saved else request.of_all is not None
    plans = plan_upgrades(
        cluster, catalogs, goals, request.options, diff=request.diff, will_run=will_run, is_all=is_all
    )
    if saved:
        saved.check_plans(plans)
    if save_to:
        save_plans(cluster, plans, request.options, save_to, is_all=is_all)
    return plans


def upgrade_operators(
    invocation: Invocation,
    catalogs: CatalogReader,
    request: UpgradeRequest,
    show: Callable[[list[OperatorPlan]], None],
) -> UpgradeResult:
    """Plans and shows every path, then takes them one run at a time, until one fails."""
    show(plans := plan_operators(invocation.cluster, catalogs, request, will_run=True))
    if errors(findings := findings_of(plans)):
        invocation.reporter.refused(findings, is_first=True)
        return UpgradeResult(plans, [], [])
    runs = OperatorUpgrade(invocation, catalogs, request.options, request.soak).upgrade(plans, request.saved)
    if not runs:
        invocation.reporter.nothing_to_do(why_nothing_to_do(plans), is_healthy=True)
    has_changed = any(each.run for each in runs)
    return UpgradeResult(plans, runs, read_outcomes(invocation.cluster, plans, runs) if has_changed else [])


def why_nothing_to_do(plans: list[OperatorPlan]) -> str:
    if len(plans) == 1:
        return f"{plans[0].operator.ref.name} stays at {plans[0].operator.version}."
    return "every operator stays where it is." if plans else "no operator is installed."


def find_goals(cluster: ClusterReader, request: UpgradeRequest) -> dict[Ref, Destination]:
    reader, goals = Reader(cluster, lenient=True), dict[Ref, Destination]()
    if to := request.of_all:
        reader.items(SUBSCRIPTION, request.namespace or "")
        every = reader.snapshot().strict().all(SUBSCRIPTION, request.namespace)
        return dict.fromkeys(sorted(Ref.of(each) for each in every if not is_deleting(each)), to)
    for text, to in request.named.items():
        place, _, name = text.rpartition("/")
        find = partial(
            subscription_named,
            name=name,
            namespace=place or request.namespace,
            home=cluster.address.namespace,
        )
        if (ref := Ref.of(reader.answer(find))) in goals:
            raise UsageError(f"{ref} is named twice")
        goals[ref] = to
    return goals


def read_outcomes(
    cluster: ClusterReader, plans: list[OperatorPlan], results: list[RunResult]
) -> list[OperatorOutcome]:
    """After any run, the versions and their health come from a fresh read."""
    runs = list({each.run.id: each.run for each in results if each.run}.values())
    readers = {each.operator.ref.namespace: Reader(cluster, lenient=True) for each in plans}
    outcomes = []
    for plan in plans:
        operator, ref = plan.operator, plan.operator.ref
        if plan.stays and not runs:
            now: tuple[str | None, bool | None] = operator.version, is_healthy(operator)
        else:
            now = read_version_and_health(readers[ref.namespace], ref)
        outcomes.append(
            OperatorOutcome(plan, _ending(plan, OperatorSubject(ref).own_runs(runs), now[0]), *now)
        )
    return outcomes


def read_version_and_health(reader: Reader, ref: Ref) -> tuple[str | None, bool | None]:
    """Both are None if it is gone, or cannot be read."""
    with suppress(OlmError):
        operator = Operator.read(reader, ref)
        return operator.version, reader.answer(partial(_is_healthy, operator))
    return None, None


def _ending(plan: OperatorPlan, own: list[Run], version: str | None) -> Ending:
    if any(each.unfinished for each in own):
        return Ending.FAILED
    if any(each.state is State.ROLLED_BACK and each.operation != Operation.PREPARE for each in own):
        return Ending.ROLLED_BACK
    if not any(each.state is State.SUCCEEDED for each in own):
        if errors(plan.findings):
            return Ending.REFUSED
        return Ending.NOT_STARTED if plan.has_work else Ending.UNCHANGED
    if not version or plan.to not in (None, version):
        return Ending.STOPPED
    if plan.stays:
        return Ending.CONFIGURED
    return Ending.UPGRADED if plan.operator.version else Ending.INSTALLED


def _is_healthy(operator: Operator, snapshot: Snapshot) -> bool:
    return is_healthy(Operator(OlmSnapshot.of(snapshot), operator.subscription))


@dataclass(frozen=True, kw_only=True)
class InstallRequest:
    subscription: Ref  # it is named after its package
    to: Destination
    watch: str | None
    is_automatic: bool
    options: Options
    soak: float


def install_operator(
    invocation: Invocation, catalogs: CatalogReader, request: InstallRequest
) -> tuple[str | None, list[RunResult]]:
    """Also returns the chosen version."""
    cluster, ref = invocation.cluster, request.subscription
    choice = choose_bundle(cluster, catalogs, ref.name, ref.namespace, request.to.catalog, request.to)
    if request.is_automatic and not choice.is_head:
        raise UsageError(f"with --automatic, OLM would leave {choice.version} at once")
    wanted = NewSubscription.to(choice, ref.namespace, request.watch, is_automatic=request.is_automatic)
    upgrade = OperatorUpgrade(invocation, catalogs, request.options, request.soak)
    return choice.version, upgrade.run(upgrade.installing(wanted), shown=None)


def roll_back_operator(
    invocation: Invocation, name: str, namespace: str | None, options: Options
) -> RunResult:
    ref = find_operator_to_roll_back(invocation.cluster, name, namespace)
    propose = partial(propose_operator_rollback, invocation.cluster, ref, options)
    return run_once(invocation, propose(), propose)


def pin_operator(
    invocation: Invocation, name: str, namespace: str | None, operation: Operation, options: Options
) -> RunResult:
    """`operation` is PIN or UNPIN."""
    ref = find_subscription(invocation.cluster, name, namespace)
    propose = partial(propose_pin, invocation.cluster, ref, operation, options)
    return run_once(invocation, propose(), propose)


def uninstall_operator(invocation: Invocation, request: UninstallRequest) -> RunResult:
    propose = partial(propose_operator_uninstall, invocation.cluster, request)
    return run_once(invocation, propose(), propose)
