"""Which run `operator rollback` means."""

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.history.run import Run, latest_in_effect
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.recovery import propose_rollback
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.subscriptions import find_subscription
from kubectl_olm.subjects.operators.subject import KEY_PREFIX, OperatorSubject


def subject_to_roll_back(cluster: ClusterReader, name: str, namespace: str | None) -> Ref:
    """After a removal only the record of runs knows the operator."""
    try:
        return find_subscription(cluster, name, namespace)
    except OlmError as problem:
        if problem.code is not Code.NO_SUBSCRIPTION:
            raise
        runs = (run for run in runs_in(read_history(cluster)) if run.subject.startswith(KEY_PREFIX))
        refs = {OperatorSubject.of(run).ref for run in runs}
        named = [ref for ref in refs if ref.name == name and namespace in (None, ref.namespace)]
        if len(named) != 1:
            raise
        return named[0]


def run_to_roll_back(runs: list[Run], ref: Ref) -> Run | None:
    own = OperatorSubject(ref).own_runs(runs)
    # The run after a preparation has its way back too.
    whole = [run for run in own if run.operation != Operation.PREPARE or run is own[-1] or run.unfinished]
    return latest_in_effect(whole)


def rollback_of(cluster: ClusterWriter, ref: Ref, options: Options) -> Proposal:
    history, subject = read_history(cluster), OperatorSubject(ref)
    if (run := run_to_roll_back(runs_in(history), ref)) is None:
        message = f"there is no run of {ref.name} to roll back; only what kubectl olm did has a checkpoint"
        raise OlmError(message, "'kubectl olm history --all' lists the runs", code=Code.NO_RUN)
    return propose_rollback(cluster, history, run, subject, options)
