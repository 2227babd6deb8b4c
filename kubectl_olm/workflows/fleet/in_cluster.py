"""What the Job of `render --job` does. Each of its pods learns from the record of runs where it stands."""

from collections.abc import Callable
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.engine.history.run import State
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.objects import Obj, dig
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest, propose_release, require_installed
from kubectl_olm.subjects.runs import interrupted_upgrade, resume_proposal
from kubectl_olm.workflows.fleet.report import state_after

_PASSING = (
    Code.INTERRUPTED,
    Code.UNREACHABLE,
    Code.LOCKED,
    Code.LOCK_LOST,
    Code.PLAN_STALE,
    Code.NOT_RECORDED,
)
_MOST_FINDINGS = 3  # a termination message holds 4 KiB


def job_proposer(cluster: ClusterWriter, request: ReleaseRequest, reason: str) -> Callable[[], Proposal]:
    """`reason` marks the attempts of this Job."""
    runs = runs_in(read_history(cluster))
    for run in runs:
        is_ours = any(each.reason == reason for each in run.all_attempts)
        if is_ours and run.state in (State.ROLLED_BACK, State.FAILED):
            message = (
                f"{run} of this Job ended as {run.state}, and is not tried again: {run.error or 'by hand'}"
            )
            raise OlmError(message, "mend the cause, then delete the Job and apply it again")
    if interrupted_upgrade(runs, request.tag):
        return partial(_resumed, cluster, request.tag)
    return lambda: require_installed(propose_release(cluster, request))


def _resumed(cluster: ClusterWriter, tag: str) -> Proposal:
    proposal = resume_proposal(cluster)
    if not (proposal and proposal.run and proposal.run.to_version == tag):
        raise OlmError("another run has acted in the meantime", code=Code.PLAN_STALE)
    return proposal


def is_worth_another_pod(result: Obj) -> bool:
    if "run" in result:
        return bool(result["run"]["state"] == State.INTERRUPTED)
    return all(each["code"] in _PASSING for each in result["findings"] if each["severity"] == "error")


def termination_message(result: Obj, tag: str) -> Obj:
    problems = [each for each in result["findings"] if each["severity"] == "error"][:_MOST_FINDINGS]
    findings = [{"code": each["code"], "message": one_line(each["message"], 500)} for each in problems]
    return {"state": state_after(result), "to": tag, "run": dig(result, "run", "id"), "findings": findings}
