"""Tells the engine how to run, resume and roll back a change to one Subscription's operator."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import ClassVar

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.actions.apply import APPLY, REPLACE_CRD
from kubectl_olm.engine.actions.prune import PRUNE
from kubectl_olm.engine.actions.wait import SOAK, WAIT
from kubectl_olm.engine.history.run import Run, State, latest_in_effect
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.engine.model import Checkpoint, Operation, Plan, Stage, Step
from kubectl_olm.engine.planning.planner import Goal, plan_toward
from kubectl_olm.engine.proposal import Proposal, proposal_from, read_for_proposal
from kubectl_olm.engine.recovery import propose_rollback
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter
from kubectl_olm.kube.finding import Finding, info
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.approval import left_manual
from kubectl_olm.olm.changes.subject import OlmManagedSubject
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot
from kubectl_olm.olm.pins import is_pin
from kubectl_olm.olm.subscriptions import command, find_subscription
from kubectl_olm.subjects.operators.actions.crd import MIGRATE, READ_VERSIONS, TRIM_VERSIONS
from kubectl_olm.subjects.operators.actions.csv import FORGET, REMOVE_CSV, RESTORE
from kubectl_olm.subjects.operators.actions.install_plan import APPROVE, WITHDRAW
from kubectl_olm.subjects.operators.actions.pins import PIN, UNPIN
from kubectl_olm.subjects.operators.actions.replacement import (
    FINISH_REPLACING,
    HIDE,
    MARK_REPLACING,
    SUSPEND,
    UNHIDE,
)
from kubectl_olm.subjects.operators.actions.subscription import CONFIGURE, HOLD, RELEASE, SET
from kubectl_olm.subjects.operators.actions.track import TRACK
from kubectl_olm.subjects.operators.baseline import OperatorBaseline
from kubectl_olm.subjects.operators.conditions import csv_runs, is_configured, is_gone, is_reinstalled, runs
from kubectl_olm.subjects.operators.rollback import install_in_progress, plan_rollback

KEY_PREFIX = "operator/"


class OperatorSubject(OlmManagedSubject):
    actions = (
        *(
            HOLD,
            SET,
            CONFIGURE,
            WITHDRAW,
            HIDE,
            PIN,
            MIGRATE,
            TRIM_VERSIONS,
            REPLACE_CRD,
            APPLY,
            APPROVE,
            MARK_REPLACING,
        ),
        *(SUSPEND, REMOVE_CSV, RESTORE, UNHIDE),
        *(WAIT, READ_VERSIONS, TRACK, SOAK, FINISH_REPLACING, PRUNE, FORGET, RELEASE, UNPIN),
    )
    conditions: ClassVar = {
        "runs": runs,
        "reinstalled": is_reinstalled,
        "configured": is_configured,
        "gone": is_gone,
    }

    def __init__(self, subscription: Ref) -> None:
        self.ref, self.title, self.key = subscription, subscription.name, KEY_PREFIX + subscription.path
        self.where_to_look = f"'{command('doctor', subscription)}' shows where it stands"

    @classmethod
    def of(cls, run: Run) -> "OperatorSubject":
        return cls(_subscription_of(run.subject))

    def step_order(self, steps: list[Step], objects: Mapping[Ref, Obj]) -> Iterable[tuple[Step, Step]]:
        """Puts the planner's writes after the steps that stop OLM, and before all others."""
        writes = [step for step in steps if step.action.writes]
        for write, other in product(writes, (step for step in steps if not step.action.writes)):
            is_early = other.action in (HOLD, WITHDRAW) or (other.action is PIN and not other.args["lasting"])
            yield (other, write) if is_early else (write, other)

    def propose_undo(self, cluster: ClusterWriter, checkpoint: Checkpoint, options: Options) -> Plan:
        return plan_rollback(cluster, checkpoint, self.ref, options)

    def still_changing(self, cluster: ClusterReader, checkpoint: Checkpoint) -> str | None:
        return install_in_progress(cluster, checkpoint, self.ref.namespace)

    def observed(self, namespace: str) -> tuple[Ref, ...]:
        listed = (CSV, kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD)
        return self.ref, *(kind.ref("", namespace) for kind in listed)

    def is_blocked_by(self, unfinished: Run) -> bool:
        """An unfinished run blocks this operator, unless it is an operator's of another namespace."""
        return (
            not unfinished.subject.startswith(KEY_PREFIX)
            or self.of(unfinished).ref.namespace == self.ref.namespace
        )

    def is_disposable(self, obj: Obj) -> bool:
        return is_pin(obj) or super().is_disposable(obj)

    def companions(self, checkpoint: Checkpoint) -> tuple[str, ...]:
        return tuple(OperatorSubject(ref).key for ref in OperatorBaseline.of(checkpoint).companions)

    def is_undone_by_resume(self, checkpoint: Checkpoint) -> bool:
        """A preparation that pins or hides a CSV: the hop that would end that needs its command."""
        plan = checkpoint.plan
        return plan.operation is Operation.PREPARE and any(step.action in (PIN, HIDE) for step in plan.steps)

    def gates(self, checkpoint: Checkpoint, plan: Plan) -> list[Stage]:
        """Repeats the health checks at the end, since a resumed run may have passed them long ago."""
        again = (
            WAIT.step(step.ref, "runs", step.reason)
            for step in checkpoint.plan.steps
            if step.action is WAIT
            and step.args["condition"] == "runs"
            and plan.operation is not Operation.ROLLBACK
        )
        return [Stage(None, tuple(again))]

    def left_after_resume(self, checkpoint: Checkpoint) -> Iterator[Finding]:
        plan, ref = checkpoint.plan, self.ref
        is_whole = plan.operation in (
            Operation.UNINSTALL,
            Operation.CONFIGURE,
            Operation.PIN,
            Operation.UNPIN,
        )
        if is_whole or any(step.action is RELEASE for step in plan.steps):
            return
        if OperatorBaseline.of(checkpoint).was_automatic:
            yield left_manual(ref, "since its command was interrupted")
        message = "this finishes only the run that was under way, and takes no further hop"
        yield info(Code.INTERRUPTED, message, None, f"to see what is left: {command('operator plan', ref)}")

    def final_summary(self, snapshot: Snapshot, run: Run) -> str:
        seen = OlmSnapshot.of(snapshot)
        return " ".join(_summary(seen, ref) for ref in (self.ref, *map(_subscription_of, run.companions)))


def _subscription_of(key: str) -> Ref:
    namespace, _, name = key.removeprefix(KEY_PREFIX).partition("/")
    return SUBSCRIPTION.ref(name, namespace)


def _summary(snapshot: OlmSnapshot, ref: Ref) -> str:
    where = f"in namespace {ref.namespace}"
    if (subscription := snapshot.get(ref)) is None:
        return f"{ref.name} is not installed {where}."
    operator = snapshot.operator(subscription)
    follows = f"channel {operator.channel_name}" if operator.channel_name else "its default channel"
    follows += f", with {'Automatic' if operator.is_automatic else 'Manual'} approval"
    if operator.csv is None:
        return f"{ref.name} is subscribed {where} to {follows}; no version runs yet."
    pending = csv_runs(snapshot, Ref.of(operator.csv))
    health = f"is not healthy ({pending.detail})" if pending else "is running and healthy"
    return (
        f"{ref.name} {operator.version} {health} {where}, on {follows}{', and pinned' * bool(operator.pin)}."
    )


def reader_for_proposal(cluster: ClusterReader, namespace: str) -> Reader:
    reader = Reader(cluster, namespace, lenient=True)
    read_for_proposal(reader)
    return reader


def new_goal(ref: Ref, operation: Operation, start: str | None, end: str | None) -> Goal:
    subject = OperatorSubject(ref)
    return Goal(
        subject=subject, operation=operation, from_version=start, to_version=end, namespace=ref.namespace
    )


def propose(reader: Reader, goal: Goal, baseline: OperatorBaseline, options: Options) -> Proposal:
    def proposal(snapshot: Snapshot) -> Proposal:
        plan = plan_toward(goal, snapshot, options)
        return proposal_from(reader.cluster, plan, baseline.document(), snapshot)

    return reader.answer(proposal)


def find_operator_to_roll_back(cluster: ClusterReader, name: str, namespace: str | None) -> Ref:
    """Finds its Subscription, or after an uninstall its runs in the history."""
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
    """The operator's last run that is in effect. A preparation is rolled back with the hop after it."""
    own = OperatorSubject(ref).own_runs(runs)
    candidates = [
        run for run in own if run.operation != Operation.PREPARE or run is own[-1] or run.unfinished
    ]
    return latest_in_effect(candidates)


def unused_preparation(runs: list[Run], ref: Ref) -> Run | None:
    """The operator's last run, if that is a preparation which no hop has followed."""
    last = OperatorSubject(ref).own_runs(runs)[-1:]
    return next(
        (run for run in last if (run.operation, run.state) == (Operation.PREPARE, State.SUCCEEDED)), None
    )


def propose_operator_rollback(cluster: ClusterWriter, ref: Ref, options: Options) -> Proposal:
    history = read_history(cluster)
    if (run := run_to_roll_back(runs_in(history), ref)) is None:
        message = f"there is no run of {ref.name} to roll back; only what kubectl olm did has a checkpoint"
        raise OlmError(message, "'kubectl olm history --all' lists the runs", code=Code.NO_RUN)
    return propose_rollback(cluster, history, run, OperatorSubject.of(run), options)
