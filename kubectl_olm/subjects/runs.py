"""Which subject a recorded run belongs to, and which run `resume`, `rollback` and `history` mean."""

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.engine.history.formats import UnreadableRunError
from kubectl_olm.engine.history.run import Run, State, latest_in_effect, unfinished_runs
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.engine.model import Operation, Subject
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.recovery import propose_resume, propose_rollback
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.finding import warning
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.locate import locate
from kubectl_olm.olm.other_owners import refuse_openshift
from kubectl_olm.subjects.olm_release.subject import OLM_RELEASE
from kubectl_olm.subjects.operators.subject import KEY_PREFIX, OperatorSubject
from kubectl_olm.subjects.repair import REPAIR

_SUBJECTS = {subject.key: subject for subject in (OLM_RELEASE, REPAIR)}


def is_olms(run: Run) -> bool:
    return run.subject in (OLM_RELEASE.key, REPAIR.key)


def resume_proposal(cluster: ClusterWriter, allow: tuple[str, ...] = ()) -> Proposal | None:
    """Of the newest unfinished run that can be read."""
    history, unreadable = _history(cluster), list[UnreadableRunError]()
    for run in reversed(unfinished_runs(runs_in(history))):
        try:
            proposal = propose_resume(cluster, history, run, subject := _subject_of(run), allow)
        except UnreadableRunError as problem:
            unreadable.append(problem)
            continue
        left = () if run.rolling_back else subject.what_a_resume_leaves(proposal.checkpoint)
        passed_over = (warning(each.code, each.message, None, each.fix) for each in unreadable)
        return proposal.with_findings([*left, *passed_over])
    if unreadable:
        raise unreadable[0]
    return None


def rollback_proposal(cluster: ClusterWriter, options: Options) -> Proposal:
    """An unfinished run comes first, even from under a later repair: it is the one that `status` names."""
    history = _history(cluster)
    runs = list(filter(is_olms, runs_in(history)))
    run, newest = latest_in_effect(unfinished_runs(runs) or runs), latest_in_effect(runs_in(history))
    instead = f"to undo {newest}: {newest.undo_command}" if newest and not is_olms(newest) else None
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
