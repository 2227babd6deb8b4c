"""What the Job of `render --job` does. Each of its pods learns from the record of runs where it stands."""

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.engine.history.run import State
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.kube.finding import errors
from kubectl_olm.kube.objects import Obj
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest
from kubectl_olm.workflows.fleet.report import ClusterState
from kubectl_olm.workflows.fleet.upgrade import state_after
from kubectl_olm.workflows.olm_release import upgrade_olm
from kubectl_olm.workflows.recovery import interrupted_upgrade, resume_run
from kubectl_olm.workflows.run import Invocation, RunResult

_TRANSIENT = (
    *(Code.INTERRUPTED, Code.UNREACHABLE, Code.LOCKED),
    *(Code.LOCK_LOST, Code.PLAN_STALE, Code.NOT_RECORDED),
)
_MOST_FINDINGS = 3  # a termination message holds 4 KiB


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


def has_arrived(result: RunResult) -> bool:
    return state_after(result) in (ClusterState.UPGRADED, ClusterState.UP_TO_DATE)


def is_worth_another_pod(result: RunResult) -> bool:
    if result.run:
        return result.run.state is State.INTERRUPTED
    return all(each.code in _TRANSIENT for each in errors(result.findings))


def termination_message(result: RunResult, tag: str) -> Obj:
    problems = errors(result.findings)[:_MOST_FINDINGS]
    findings = [{"code": each.code, "message": one_line(each.message, 500)} for each in problems]
    return {
        "state": state_after(result),
        "to": tag,
        "run": result.run and result.run.id,
        "findings": findings,
    }
