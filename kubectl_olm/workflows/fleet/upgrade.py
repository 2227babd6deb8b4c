"""Upgrading OLM on a fleet: plan everywhere, ask once, upgrade the canaries, soak, then the rest."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError, as_error
from kubectl_olm.base.text import join
from kubectl_olm.engine.history.run import State
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.running.runner import Events
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.finding import Finding, Severity, error, errors, warning
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.health.status import Status, read_status, wait_for_status
from kubectl_olm.subjects.olm_release.subject import UNHEALTHY_CODES
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest, SavedPlan
from kubectl_olm.workflows.fleet.clusters import Fleet, Member
from kubectl_olm.workflows.fleet.report import ClusterState, Report, file_of
from kubectl_olm.workflows.fleet.waves import (
    LOOKS_AFTER_THE_SOAK,
    PAUSE,
    PLAN_SECONDS,
    FleetResult,
    Rollout,
    roll_out,
)
from kubectl_olm.workflows.olm_release import plan_olm, run_saved_plan
from kubectl_olm.workflows.recovery import interrupted_upgrade, recorded_runs, resume_run, roll_back_olm
from kubectl_olm.workflows.run import Invocation, Reporter, RunRequest, RunResult, User, without_raising


@dataclass(frozen=True, kw_only=True)
class FleetUpgrade:
    """It is pickled for each child process, where `user` and `reporter` serve that cluster's runs."""

    release: ReleaseRequest
    run: RunRequest
    canaries: int
    soak: float
    plans: Path  # the folder for each cluster's saved plan
    user: User
    reporter: Reporter


def plan_fleet(fleet: Fleet, release: ReleaseRequest, seconds: float) -> list[Report]:
    return fleet.read_all("Planning", partial(_plan, release, None), seconds)


def upgrade_fleet(
    fleet: Fleet, upgrade: FleetUpgrade, user: User, show: Callable[[list[Report], list[str]], None]
) -> FleetResult:
    """`show` gets each cluster's plan, and the contexts in the order of their upgrade."""
    planned = fleet.read_all("Planning", partial(_plan, upgrade.release, upgrade.plans), PLAN_SECONDS)
    queue = [] if fleet.was_stopped else upgrade_order(planned, upgrade.release.tag)
    show(planned, queue)
    rollout = Rollout(
        choose_canaries=lambda reports: reports[: upgrade.canaries],
        change=partial(_upgrade, upgrade),
        check=partial(_check_after_the_soak, upgrade),
        soak=upgrade.soak,
        dry_run=upgrade.run.dry_run,
    )
    return roll_out(fleet, planned, queue, rollout, user)


def upgrade_order(reports: list[Report], tag: str) -> list[str]:
    """The contexts to upgrade. One that is half done is at risk already, so it goes first.

    One at that version, whose plan only takes its fields over, would prove nothing as a canary.
    """
    planned = [each for each in reports if each.state is ClusterState.PLANNED]
    planned.sort(key=lambda each: (not each.run, each.version == tag, each.context))
    return [each.context for each in planned]


def state_after(result: RunResult) -> ClusterState:
    codes = {each.code for each in errors(result.findings)}
    if result.run and result.run.state is State.ROLLED_BACK:
        return ClusterState.ROLLED_BACK
    if result.run:
        has_succeeded = result.run.state is State.SUCCEEDED and not codes
        return ClusterState.UPGRADED if has_succeeded else ClusterState.FAILED
    if codes:
        return ClusterState.UNREACHABLE if Code.UNREACHABLE in codes else ClusterState.REFUSED
    return ClusterState.PLANNED if result.proposal and result.proposal.plan.steps else ClusterState.UP_TO_DATE


# The rest runs in a child process, on one cluster.


def _plan(release: ReleaseRequest, plans: Path | None, member: Member) -> Report:
    """Without `plans` it is only shown, and whoever runs it may have other RBAC permissions."""
    try:
        proposal = plan_olm(member.cluster, release, plans and _plan_file(plans, member))
    except Exception as problem:
        state = ClusterState.REFUSED if _was_reached(member) else ClusterState.UNREACHABLE
        return Report(context=member.context, state=state, findings=(Finding.of(as_error(problem)),))
    plan, state = proposal.plan, state_after(RunResult(proposal=proposal))
    report = Report(context=member.context, state=state, version=plan.from_version)
    is_unfinished = any(each.code is Code.UNFINISHED_RUN for each in errors(plan.findings))
    if is_unfinished and (run := interrupted_upgrade(runs_in(read_history(member.cluster)), release.tag)):
        return replace(
            report,
            state=ClusterState.PLANNED,
            version=run.from_version,
            findings=(warning(Code.UNFINISHED_RUN, f"{run.activity} is unfinished, and will be resumed"),),
            steps=run.total_steps - len(run.steps),
            run=run.id,
        )
    if plan.operation is not Operation.UPGRADE and not plan.blocked:
        refusal = error(Code.NOT_INSTALLED, "OLM is not installed, so there is nothing to upgrade")
        return replace(report, state=ClusterState.REFUSED, findings=(refusal,))
    # A run makes errors of these, and that must be known before the question.
    grave = (Code.PERMISSION_DENIED,) * bool(plans) if plan.steps else UNHEALTHY_CODES
    findings = tuple(
        replace(each, severity=Severity.ERROR) if each.code in grave else each for each in plan.findings
    )
    if errors(findings) and state.is_good:
        state = ClusterState.REFUSED if plan.steps else ClusterState.UNHEALTHY
        return replace(report, findings=findings, state=state)
    return replace(report, findings=findings, steps=len(plan.steps))


def _plan_file(plans: Path, member: Member) -> Path:
    return file_of(plans, member.context, ".plan.yaml")


def _was_reached(member: Member) -> bool:
    try:
        return bool(member.cluster.kubernetes_version())
    except OlmError:
        return False


def _upgrade(upgrade: FleetUpgrade, planned: Report, member: Member) -> Report:
    """Runs exactly the plan that was shown, or resumes the run that was named."""
    release, invocation = upgrade.release, _invocation(upgrade, member)

    def run() -> RunResult:
        if planned.run:
            return resume_run(invocation, planned.run, release.tag)
        saved = SavedPlan.read(_plan_file(upgrade.plans, member), None)
        return run_saved_plan(invocation, saved, release.source, check_images=release.check_images)

    result = without_raising(run, upgrade.reporter)
    is_stale = any(each.code is Code.PLAN_STALE for each in result.findings)
    if is_stale and (now := _plan(release, None, member)).state is ClusterState.UP_TO_DATE:
        return now  # as when another context has led to this cluster
    return _report_after(result, planned, member)


def _invocation(upgrade: FleetUpgrade, member: Member) -> Invocation:
    return Invocation(member.cluster, upgrade.run, upgrade.user, upgrade.reporter)


def _report_after(result: RunResult, before: Report, member: Member) -> Report:
    """The version is what the cluster says now."""
    report = replace(before, state=state_after(result), findings=result.findings)
    if not (run := result.run):
        return report
    if run.state is State.ROLLED_BACK and not result.has_failed:
        cause = error(Code.INTERRUPTED, f"run {run.id} was rolled back: {run.error}")
        report = replace(report, findings=(*report.findings, cause))
    with suppress(OlmError):
        now = read_status(member.cluster, member.namespace)[0]
        return replace(report, version=now.installation.version, run=run.id, unhealthy=_unhealthy(now))
    return replace(report, version=None, run=run.id)


def _unhealthy(status: Status) -> frozenset[Ref]:
    catalogs = (each.ref for each in status.catalogs if not each.ready)
    return frozenset((*catalogs, *(status.operators.unhealthy if status.operators else ())))


def _check_after_the_soak(upgrade: FleetUpgrade, upgraded: Report, member: Member) -> Report:
    """A canary that has gone bad is rolled back, unless somebody else has changed it since."""
    for look in range(LOOKS_AFTER_THE_SOAK):
        member.cluster.clock.wait(PAUSE * bool(look))
        version, cause = _look_at(member, upgrade.release.tag, upgraded.unhealthy)
        if cause is None:
            return upgraded
    failure = error(Code.SOAK_FAILED, f"it is unhealthy after the soak: {cause}")
    failed = replace(upgraded, state=ClusterState.FAILED, findings=(failure,), version=version)
    latest = []
    with suppress(OlmError):
        latest = [(each.id, each.state) for each in recorded_runs(member.cluster)[-1:]]
    if not upgrade.run.roll_back or latest != [(upgraded.run, State.SUCCEEDED)]:
        return failed
    roll_back = partial(roll_back_olm, _invocation(upgrade, member), Options())
    result = without_raising(roll_back, upgrade.reporter)
    undone = _report_after(replace(result, new_findings=(failure, *result.new_findings)), failed, member)
    return undone if undone.state is ClusterState.ROLLED_BACK else replace(undone, state=ClusterState.FAILED)


def _look_at(member: Member, tag: str, unhealthy_before: frozenset[Ref]) -> tuple[str | None, str | None]:
    """OLM's version, and what is wrong, if anything is."""
    try:
        status, _, more = wait_for_status(member.cluster, member.namespace, tag, 0, Events())
    except OlmError as problem:
        return None, problem.message
    causes = [each.message for each in errors([*status.findings, *more])]
    if broken := _unhealthy(status) - unhealthy_before:
        causes.append(f"{join(sorted(broken))} no longer work")
    return status.installation.version, next(iter(causes), None if status.healthy else "not healthy")
