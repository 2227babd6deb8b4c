"""`resume`, `rollback` and `history`: which recorded run each means, and whose subject it is."""

from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.engine.history.formats import UnreadableRunError
from kubectl_olm.engine.history.run import Run, State, latest_in_effect, unfinished_runs
from kubectl_olm.engine.history.store import load_checkpoint, read_history, runs_in
from kubectl_olm.engine.model import Operation, Subject
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.recovery import propose_resume, propose_rollback
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter
from kubectl_olm.kube.finding import info, warning
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.locate import locate
from kubectl_olm.olm.other_owners import refuse_openshift
from kubectl_olm.subjects.olm_release.subject import OLM_RELEASE
from kubectl_olm.subjects.operators.subject import KEY_PREFIX, OperatorSubject
from kubectl_olm.subjects.repair import REPAIR
from kubectl_olm.workflows.run import Invocation, RunResult, run_once

_SUBJECTS = {subject.key: subject for subject in (OLM_RELEASE, REPAIR)}


def resume(invocation: Invocation, allow: tuple[str, ...]) -> RunResult | None:
    """Finishes the newest unfinished run. None if there is none."""
    propose = partial(_propose_resume, invocation.cluster, allow)
    return run_once(invocation, proposal, propose) if (proposal := propose()) else None


def resume_run(invocation: Invocation, run_id: str, tag: str) -> RunResult:
    """Finishes that `interrupted_upgrade`, and no other run."""

    def propose() -> Proposal:
        run = interrupted_upgrade(runs_in(read_history(invocation.cluster)), tag)
        proposal = _propose_resume(invocation.cluster, ())
        if not (run and proposal and proposal.run and run.id == proposal.run.id == run_id):
            message = "another run has acted in the meantime"
            raise OlmError(message, "run the command again", code=Code.PLAN_STALE)
        return proposal

    return run_once(invocation, propose(), propose)


def roll_back_olm(invocation: Invocation, options: Options) -> RunResult:
    propose = partial(_propose_rollback, invocation.cluster, options)
    return run_once(invocation, propose(), propose)


def recorded_runs(cluster: ClusterReader, run_id: str | None = None, *, of_all: bool = False) -> list[Run]:
    """That one run, else those of OLM itself and its repairs, or `of_all` subjects."""
    runs = runs_in(read_history(cluster))
    runs = [each for each in runs if (each.id == run_id if run_id else of_all or _is_about_olm(each))]
    if run_id and not runs:
        raise OlmError(f"there is no run {run_id}", "'kubectl olm history' lists the runs", code=Code.NO_RUN)
    return runs


def _is_about_olm(run: Run) -> bool:
    return run.subject in (OLM_RELEASE.key, REPAIR.key)


def _propose_resume(cluster: ClusterWriter, allow: tuple[str, ...]) -> Proposal | None:
    """Of the newest unfinished run that can be read, else of a preparation that no hop has followed."""
    history, unreadable = _history(cluster), list[UnreadableRunError]()
    runs = runs_in(history)
    last = {key: run for run in runs for key in (run.subject, *run.companions)}.values()
    prepared = [run for run in last if (run.operation, run.state) == (Operation.PREPARE, State.SUCCEEDED)]
    for run in (*reversed(unfinished_runs(runs)), *prepared):
        try:
            subject = _subject_of(run)
            if not run.rolling_back and subject.is_undone_by_resume(load_checkpoint(cluster, run, subject)):
                why = info(Code.INTERRUPTED, f"{run} only prepared a hop, so it is undone, with its pins")
                options = Options(allow=(*allow, Code.MANAGED_ELSEWHERE))
                return propose_rollback(cluster, history, run, subject, options).with_findings([why])
            if not run.unfinished:
                continue
            proposal = propose_resume(cluster, history, run, subject, allow)
        except UnreadableRunError as problem:
            unreadable += [problem] * run.unfinished
            continue
        left = () if run.rolling_back else subject.left_after_resume(proposal.checkpoint)
        passed_over = (warning(each.code, each.message, None, each.fix) for each in unreadable)
        return proposal.with_findings([*left, *passed_over])
    if unreadable:
        raise unreadable[0]
    return None


def _propose_rollback(cluster: ClusterWriter, options: Options) -> Proposal:
    """An unfinished run comes first, even from under a later repair: it is the one that `status` names."""
    history = _history(cluster)
    runs = list(filter(_is_about_olm, runs_in(history)))
    run, newest = latest_in_effect(unfinished_runs(runs) or runs), latest_in_effect(runs_in(history))
    instead = f"to undo {newest}: {newest.undo_command}" if newest and not _is_about_olm(newest) else None
    if run is None:
        message = f"there is no run{' of OLM itself' if instead else ''} to roll back"
        raise OlmError(message, instead or "'kubectl olm history' lists the runs", code=Code.NO_RUN)
    proposal = propose_rollback(cluster, history, run, _subject_of(run), options)
    message = f"THIS ROLLS BACK OLM ITSELF, {run}. The newest run changed an operator, and is not undone"
    return proposal.with_findings([warning(Code.ABOUT_OLM, message, None, instead)] if instead else [])


def _history(cluster: ClusterWriter) -> Snapshot:
    history = read_history(cluster)
    if not runs_in(history):
        refuse_openshift(locate(Reader(cluster), None))
    return history


def _subject_of(run: Run) -> Subject:
    if run.subject.startswith(KEY_PREFIX):
        return OperatorSubject.of(run)
    if run.subject not in _SUBJECTS:
        raise UnreadableRunError(
            f"{run} changed {one_line(run.subject)}, which this version does not know",
            "use a newer kubectl-olm",
        )
    return _SUBJECTS[run.subject]


def interrupted_upgrade(runs: list[Run], tag: str) -> Run | None:
    """The run that may be resumed with nobody asked: this very upgrade, and nothing else unfinished."""
    match unfinished_runs(runs):
        case [run] if (run.subject, run.operation, run.to_version) == (
            OLM_RELEASE.key,
            Operation.UPGRADE,
            tag,
        ):
            return None if run.state is State.FAILED else run
    return None
