"""`operator diff` and `sync`: bringing operators to the versions that their files name."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, error, errors
from kubectl_olm.kube.objects import Obj, name_of
from kubectl_olm.olm.kinds import SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.other_owners import other_owner
from kubectl_olm.olm.subscriptions import read_subscriptions
from kubectl_olm.subjects.operators.gitops.files import Desired, DesiredState
from kubectl_olm.subjects.operators.gitops.sync_plan import SyncPlan, plan_sync
from kubectl_olm.subjects.operators.hop import Configuration, propose_configuration
from kubectl_olm.workflows.operator_upgrade import OperatorUpgrade, Proposers
from kubectl_olm.workflows.operators import Ending, OperatorOutcome, read_outcomes
from kubectl_olm.workflows.run import Invocation, RunResult

_POLL_SECONDS = 1.0


@dataclass(frozen=True, kw_only=True)
class SyncRequest:
    files: DesiredState | None  # None goes by the live Subscriptions
    namespace: str | None
    options: Options
    soak: float = 0
    diff: bool = False
    only_managed: bool = False  # of the live ones, those that a tool such as Flux applies


@dataclass(frozen=True)
class SyncResult:
    plan: SyncPlan
    runs: list[RunResult]
    outcomes: list[OperatorOutcome]  # one for each operator

    @property
    def findings(self) -> list[Finding]:
        return list(
            dict.fromkeys([*(each for run in self.runs for each in run.findings), *self.plan.findings])
        )

    @property
    def has_failed(self) -> bool:
        return bool(errors(self.findings))


def diff_operators(
    cluster: ClusterReader, catalogs: CatalogReader, request: SyncRequest, *, will_run: bool = False
) -> SyncPlan:
    state = request.files or live_state(cluster, request)
    return plan_sync(
        cluster,
        catalogs,
        state,
        request.options,
        namespace=request.namespace,
        diff=request.diff,
        will_run=will_run,
    )


def sync_operators(
    invocation: Invocation, catalogs: CatalogReader, request: SyncRequest, show: Callable[[SyncPlan], None]
) -> SyncResult:
    """An operator that is refused stops no other. After a run has failed, no other is begun."""
    cluster, reporter = invocation.cluster, invocation.reporter
    if request.options.approve_only:
        _await_first_install_plans(invocation, request)
    show(plan := diff_operators(cluster, catalogs, request, will_run=True))
    upgrade = OperatorUpgrade(invocation, catalogs, request.options, request.soak)
    runs = upgrade.run(_runs(upgrade, invocation, plan, request), shown=plan.findings)
    outcomes = read_outcomes(cluster, plan.plans, runs)
    short = [each for each in outcomes if each.ending in (Ending.NOT_STARTED, Ending.STOPPED)]
    if short and not (invocation.request.dry_run or any(each.has_failed for each in runs)):
        message = f"{short[0].plan.operator.ref} was changed meanwhile, and is not as its file says"
        reporter.found(finding := error(Code.CHANGED_MEANWHILE, message, None, "run the command again"))
        runs.append(RunResult(new_findings=(finding,)))
    if not runs and errors(plan.findings):
        reporter.refused(plan.findings, is_first=True)
    elif not runs:
        reporter.nothing_to_do(why_in_sync(plan), is_healthy=True)
    return SyncResult(plan, runs, outcomes)


def why_in_sync(plan: SyncPlan) -> str:
    return "every operator is as its file says." if plan.plans else "no Subscription names a version."


def _runs(
    upgrade: OperatorUpgrade, invocation: Invocation, plan: SyncPlan, request: SyncRequest
) -> Proposers:
    """The config comes before the hops, as it does when a GitOps tool applies the file."""
    existing = [each for each in plan.existing if each.has_work and not errors(each.findings)]
    for install in plan.first_installs:
        yield from upgrade.installing(install.subscription)
    for each in (each for each in existing if each.changes):
        spec = plan.desired[each.operator.ref].spec
        configuration = Configuration(
            subscription=each.operator.ref,
            config=spec.get("config"),
            is_manual=spec.get("installPlanApproval") == "Manual",
            soak=request.soak,
            has_hops=bool(each.hops),
        )
        propose = partial(propose_configuration, invocation.cluster, configuration, request.options)
        yield upgrade.begin(each.operator.ref, propose)
    moving = [replace(each, changes=()) for each in existing if not each.stays]
    is_ours = not request.options.approve_only
    ends = {
        each.operator.ref: plan.desired[each.operator.ref].csv
        for each in moving
        if is_ours and not each.is_managed_elsewhere
    }
    yield from upgrade.upgrading(moving, starting_csvs=ends)
    for install in plan.last_installs:
        yield from upgrade.installing(install.subscription)


def live_state(cluster: ClusterReader, request: SyncRequest) -> DesiredState:
    """In an Automatic one, startingCSV only tells where it once began."""

    def as_desired(operator: Operator) -> Desired:
        live = operator.subscription
        is_meant = not (operator.is_automatic and operator.csv)
        return Desired(live if is_meant else live | {"spec": operator.spec | {"startingCSV": None}})

    return DesiredState(list(map(as_desired, _live_operators(cluster, request))))


def _live_operators(cluster: ClusterReader, request: SyncRequest) -> list[Operator]:
    reader = read_subscriptions(cluster, request.namespace)
    snapshot = OlmSnapshot.of(reader.snapshot())
    snapshot.strict().all(SUBSCRIPTION, request.namespace)  # raises unless they are all
    operators = snapshot.operators(request.namespace)
    return [each for each in operators if not request.only_managed or other_owner([each.subscription])]


def _await_first_install_plans(invocation: Invocation, request: SyncRequest) -> None:
    """A Subscription that has only just been applied has no InstallPlan yet, and nothing to check."""
    cluster = invocation.cluster
    named = request.files and {each.ref for each in request.files.operators}

    def new_ones() -> Iterator[Obj]:
        for operator in _live_operators(cluster, request):
            has_answer = (
                operator.csvs
                or operator.status.get("installPlanRef")
                or operator.failed_condition("ResolutionFailed")
            )
            is_young = operator.snapshot.age_of(operator.subscription) < invocation.request.timeout
            if (
                is_young
                and not has_answer
                and operator.spec.get("startingCSV")
                and operator.ref in (named or [operator.ref])
            ):
                yield operator.subscription

    with invocation.reporter.progress() as events:
        while waiting := next(new_ones(), None):
            events.waiting("OLM's InstallPlan", f"it has made none for {name_of(waiting)} yet")
            cluster.clock.wait(_POLL_SECONDS)
