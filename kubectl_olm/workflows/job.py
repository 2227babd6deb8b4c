"""What the Jobs of `render` do. Each pod learns from the record of runs where it stands."""

from collections.abc import Callable
from dataclasses import dataclass

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError, as_error
from kubectl_olm.base.text import one_line
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.engine.history.run import Run, State, unfinished_runs
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.kube.finding import Finding, errors
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest
from kubectl_olm.subjects.operators.gitops.sync_plan import SyncPlan
from kubectl_olm.workflows.fleet.operators import state_after_sync
from kubectl_olm.workflows.fleet.report import ClusterState
from kubectl_olm.workflows.fleet.upgrade import state_after
from kubectl_olm.workflows.olm_release import upgrade_olm
from kubectl_olm.workflows.operator_sync import SyncRequest, SyncResult, live_state, sync_operators
from kubectl_olm.workflows.operators import Ending
from kubectl_olm.workflows.recovery import interrupted_upgrade, resume, resume_run
from kubectl_olm.workflows.run import Invocation, RunResult

_TRANSIENT = (
    *(Code.INTERRUPTED, Code.UNREACHABLE, Code.LOCKED),
    *(Code.LOCK_LOST, Code.PLAN_STALE, Code.NOT_RECORDED),
)
_MOST_FINDINGS, _MOST_OPERATORS = 3, 10  # a termination message holds 4 KiB
SYNC_REASON = "Job kubectl-olm-sync"  # marks its runs


@dataclass(frozen=True, kw_only=True)
class JobResult:
    state: ClusterState
    run: Run | None  # the last
    problems: list[Finding]
    more: Obj  # for the termination message

    @classmethod
    def of(cls, result: RunResult, **more: object) -> "JobResult":
        return cls(state=state_after(result), run=result.run, problems=errors(result.findings), more=more)

    @property
    def has_arrived(self) -> bool:
        return self.state in (ClusterState.UPGRADED, ClusterState.UP_TO_DATE)

    @property
    def is_worth_another_pod(self) -> bool:
        if self.run and self.run.state is not State.SUCCEEDED:
            return self.run.state is State.INTERRUPTED
        return all(each.code in _TRANSIENT for each in self.problems)

    def termination_message(self) -> Obj:
        findings = [
            {"code": each.code, "message": one_line(each.message, 500)}
            for each in self.problems[:_MOST_FINDINGS]
        ]
        return {"state": self.state, **self.more, "run": self.run and self.run.id, "findings": findings}


def upgrade_from_a_job(invocation: Invocation, request: ReleaseRequest) -> RunResult:
    """Upgrades or resumes, but never tries again after a rollback. Its reason marks this Job's attempts."""
    runs = runs_in(read_history(invocation.cluster))
    for run in runs:
        is_ours = any(each.reason == invocation.request.reason for each in run.all_attempts)
        if is_ours and run.state in (State.ROLLED_BACK, State.FAILED):
            message = (
                f"{run} of this Job ended as {run.state}, and is not tried again: {run.error or 'by hand'}"
            )
            raise OlmError(message, "fix the cause, then delete the Job and apply it again")
    if interrupted := interrupted_upgrade(runs, request.tag):
        return resume_run(invocation, interrupted.id, request.tag)
    return upgrade_olm(invocation, request)


def sync_from_a_job(
    invocation: Invocation,
    catalogs: Callable[[], CatalogReader],
    request: SyncRequest,
    linger: float,
    show: Callable[[SyncPlan], None],
) -> JobResult:
    """Finishes what a killed pod has left, and syncs. It syncs again if a Subscription has changed since.

    It stays for `linger` seconds at least, since a hook may start before its Subscriptions are applied.
    """
    cluster, results = invocation.cluster, list[SyncResult]()
    earliest_end = cluster.clock.monotonic() + linger

    def specs() -> dict[Ref, Obj]:
        return {each.ref: each.spec for each in live_state(cluster, request).operators}

    try:
        while _has_left_a_run(runs_in(read_history(cluster))) and (resumed := resume(invocation, ())):
            if not resumed.has_succeeded:
                return JobResult.of(resumed, operators={})
        seen = None
        while seen != (seen := specs()):
            results.append(sync_operators(invocation, catalogs(), request, show))
            cluster.clock.wait(max(0, earliest_end - cluster.clock.monotonic()))
    except Exception as problem:
        invocation.reporter.found(finding := Finding.of(as_error(problem)))
        return JobResult.of(RunResult(new_findings=(finding,)), operators={})
    runs, last = [run for each in results for run in each.runs], results[-1]
    changed = [
        outcome for each in results for outcome in each.outcomes if outcome.ending is not Ending.UNCHANGED
    ]
    return JobResult(
        state=state_after_sync(SyncResult(last.plan, runs, changed if runs else [])),
        run=next((each.run for each in reversed(runs) if each.run), None),
        problems=errors(SyncResult(last.plan, runs, []).findings),
        more={"operators": {each.plan.operator.ref.path: each.ending for each in changed[-_MOST_OPERATORS:]}},
    )


def _has_left_a_run(runs: list[Run]) -> bool:
    """An admin's own run is never resumed unasked, nor one that has failed."""
    left = unfinished_runs(runs)
    return bool(left) and all(each.reason == SYNC_REASON and each.state is not State.FAILED for each in left)
