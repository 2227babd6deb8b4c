"""`fleet operators diff` and `sync`: one set of files, for clusters at any versions."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.finding import Finding, RefusedError, error, errors
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.subjects.operators.gitops.sync_plan import SyncPlan
from kubectl_olm.subjects.operators.subject import run_to_roll_back
from kubectl_olm.workflows.fleet.clusters import Fleet, Member
from kubectl_olm.workflows.fleet.reading import FleetCatalogs
from kubectl_olm.workflows.fleet.report import ClusterState, Drift, Report
from kubectl_olm.workflows.fleet.waves import (
    LOOKS_AFTER_THE_SOAK,
    PAUSE,
    PLAN_SECONDS,
    FleetResult,
    Rollout,
    not_started,
    roll_out,
)
from kubectl_olm.workflows.operator_sync import SyncRequest, SyncResult, diff_operators, sync_operators
from kubectl_olm.workflows.operators import Ending, read_version_and_health, roll_back_operator
from kubectl_olm.workflows.run import Invocation, Reporter, RunRequest, User, without_raising


@dataclass(frozen=True, kw_only=True)
class FleetSync:
    """It is pickled for each child process, where `user` and `reporter` serve that cluster's runs."""

    request: SyncRequest
    catalogs: FleetCatalogs
    run: RunRequest
    canaries: int  # for each operator
    soak: float
    user: User
    reporter: Reporter


def diff_fleet(fleet: Fleet, request: SyncRequest, catalogs: FleetCatalogs, seconds: float) -> list[Report]:
    return fleet.read_all("Planning", partial(_plan, request, catalogs, will_run=False), seconds)


def sync_fleet(
    fleet: Fleet, sync: FleetSync, user: User, show: Callable[[list[Report], list[Report]], None]
) -> FleetResult:
    """`show` gets each cluster's plan, and the canaries."""
    planned = fleet.read_all(
        "Planning", partial(_plan, sync.request, sync.catalogs, will_run=True), PLAN_SECONDS
    )
    # Else each new attempt would take the next cluster for its canary, and fail there too.
    if failed := [
        each.context for each in planned if Code.ROLLED_BACK_BEFORE in {f.code for f in errors(each.findings)}
    ]:
        held = partial(replace, state=ClusterState.NOT_STARTED, findings=(not_started(failed),))
        planned = [held(each) if each.state is ClusterState.PLANNED else each for each in planned]
    queue = [each for each in planned if each.state is ClusterState.PLANNED and not fleet.was_stopped]
    rollout = Rollout(
        choose_canaries=partial(_canaries, sync.canaries),
        change=partial(_sync, sync),
        check=partial(_check_after_the_soak, sync),
        soak=sync.soak,
        dry_run=sync.run.dry_run,
    )
    show(planned, rollout.choose_canaries(queue))
    return roll_out(fleet, planned, [each.context for each in queue], rollout, user)


def _canaries(most: int, queue: list[Report]) -> list[Report]:
    """The first that change each operator. A cluster proves nothing of one that it leaves alone."""
    tried, canaries = Counter[Ref](), []
    for report in queue:
        changing = [each.ref for each in report.drift or () if each.has_work]
        if any(tried[ref] < most for ref in changing):
            tried.update(changing)
            canaries.append(report)
    return canaries


def state_after_sync(result: SyncResult) -> ClusterState:
    endings, codes = (
        {each.ending for each in result.outcomes},
        {each.code for each in errors(result.findings)},
    )
    if Ending.FAILED in endings:
        return ClusterState.FAILED
    if Ending.ROLLED_BACK in endings:
        return ClusterState.ROLLED_BACK
    if codes:
        return ClusterState.UNHEALTHY if codes == {Code.ALREADY_UNHEALTHY} else ClusterState.REFUSED
    if any(each.run for each in result.runs):
        return ClusterState.UPGRADED
    return ClusterState.PLANNED if result.plan.runnable else ClusterState.UP_TO_DATE


# The rest runs in a child process, on one cluster.


def _plan(request: SyncRequest, catalogs: FleetCatalogs, member: Member, *, will_run: bool) -> Report:
    reader, unknown = catalogs.of(member)
    plan = diff_operators(member.cluster, reader, request, will_run=will_run)
    return Report(
        context=member.context,
        state=state_after_sync(SyncResult(plan, [], [])),
        findings=plan.findings,
        drift=_drift(plan),
        unknown_catalogs=unknown,
    )


def _drift(plan: SyncPlan) -> tuple[Drift, ...]:
    return tuple(
        Drift(each.operator.ref, each.operator.version, each.has_work, bool(errors(each.findings)), item)
        for each, item in zip(plan.plans, plan.document()["items"], strict=True)
    )


def _sync(sync: FleetSync, planned: Report, member: Member) -> Report:
    """Does only what was shown, and loses nothing that was not."""

    def work_of(drift: tuple[Drift, ...]) -> list[Obj]:
        keys = ("namespace", "name", "from", "to", "channel", "catalog", "changes")
        return [
            {key: each.item.get(key) for key in keys}
            | {"hops": [(hop["csv"], hop["with"]) for hop in each.item["hops"]]}
            for each in drift
            if each.has_work
        ]

    def refuse_if_changed(plan: SyncPlan) -> None:
        accepted = {loss for each in planned.findings for loss in each.losses}
        is_worse = errors(plan.findings) or any(
            loss not in accepted for each in plan.findings for loss in each.losses
        )
        # With no work left, another context has led to this cluster.
        if is_worse or work_of(_drift(plan)) not in ([], work_of(planned.drift or ())):
            message = "nothing was changed, since the cluster is no longer as planned"
            raise RefusedError(error(Code.PLAN_STALE, message, None, "run the command again"))

    try:
        result = sync_operators(
            _invocation(sync, member), sync.catalogs.of(member)[0], sync.request, refuse_if_changed
        )
    except RefusedError as problem:
        return replace(planned, state=ClusterState.REFUSED, findings=(problem.finding,))
    runs = [each.run.id for each in result.runs if each.run]
    drift = (
        replace(each, runs=outcome.version, ending=outcome.ending, item=each.item | outcome.document_keys())
        for each, outcome in zip(_drift(result.plan), result.outcomes, strict=True)
    )
    state, findings = state_after_sync(result), tuple(result.findings)
    return replace(
        planned, state=state, findings=findings, drift=tuple(drift), run=max(runs, key=int, default=None)
    )


def _invocation(sync: FleetSync, member: Member) -> Invocation:
    return Invocation(member.cluster, sync.run, sync.user, sync.reporter)


def _check_after_the_soak(sync: FleetSync, synced: Report, member: Member) -> Report:
    """The last run of an operator that has gone bad is rolled back, unless it is somebody else's."""
    cluster, changed = member.cluster, {each.ref: each for each in synced.drift or () if each.has_work}
    for look in range(LOOKS_AFTER_THE_SOAK):
        cluster.clock.wait(PAUSE * bool(look))
        bad = [
            ref
            for ref, each in changed.items()
            if read_version_and_health(Reader(cluster, lenient=True), ref) != (each.runs, True)
        ]
        if not bad:
            return synced
    findings: list[Finding] = [
        error(Code.SOAK_FAILED, f"{ref.name} is unhealthy after the soak", ref) for ref in bad
    ]
    for ref in reversed(bad):
        last, is_undone = run_to_roll_back(runs_in(read_history(cluster)), ref), False
        if sync.run.roll_back and last and int(last.id) <= int(synced.run or 0):
            roll_back = partial(
                roll_back_operator, _invocation(sync, member), ref.name, ref.namespace, Options()
            )
            result = without_raising(roll_back, sync.reporter)
            findings, is_undone = [*findings, *result.findings], result.has_succeeded
        ending, (version, is_well) = (
            Ending.ROLLED_BACK if is_undone else Ending.FAILED,
            read_version_and_health(Reader(cluster, lenient=True), ref),
        )
        keys = {"result": ending.value, "installed": version, "healthy": is_well}
        changed[ref] = replace(changed[ref], runs=version, ending=ending, item=changed[ref].item | keys)
    has_failed = any(each.ending is Ending.FAILED for each in changed.values())
    return replace(
        synced,
        state=ClusterState.FAILED if has_failed else ClusterState.ROLLED_BACK,
        findings=tuple(findings),
        drift=tuple(changed.get(each.ref, each) for each in synced.drift or ()),
    )
