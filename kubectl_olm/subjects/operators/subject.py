"""An operator as a subject: one for each Subscription."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from typing import ClassVar

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.actions.apply import APPLY, REPLACE_CRD
from kubectl_olm.engine.actions.prune import PRUNE
from kubectl_olm.engine.actions.wait import SOAK, WAIT
from kubectl_olm.engine.history.run import Run
from kubectl_olm.engine.model import Checkpoint, Operation, Plan, Stage, Step
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.finding import Finding, info
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.approval import left_manual
from kubectl_olm.olm.changes.subject import TendedByOlm
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.actions.conversion import READ_VERSIONS
from kubectl_olm.subjects.operators.actions.install_plan import APPROVE, WITHDRAW
from kubectl_olm.subjects.operators.actions.removal import FORGET, REMOVE_CSV
from kubectl_olm.subjects.operators.actions.restore import RESTORE
from kubectl_olm.subjects.operators.actions.storage import MIGRATE, TRIM_VERSIONS
from kubectl_olm.subjects.operators.actions.subscription import HOLD, RELEASE, TRACK
from kubectl_olm.subjects.operators.baseline import Before
from kubectl_olm.subjects.operators.conditions import csv_runs, is_gone, runs
from kubectl_olm.subjects.operators.undo import plan_operator_undo

KEY_PREFIX = "operator/"


class OperatorSubject(TendedByOlm):
    actions = (
        *(HOLD, WITHDRAW, MIGRATE, TRIM_VERSIONS, REPLACE_CRD, APPLY, APPROVE, REMOVE_CSV, RESTORE),
        *(WAIT, READ_VERSIONS, TRACK, SOAK, PRUNE, FORGET, RELEASE),
    )
    conditions: ClassVar = {"runs": runs, "gone": is_gone}

    def __init__(self, subscription: Ref) -> None:
        self.ref, self.title, self.key = subscription, subscription.name, KEY_PREFIX + subscription.path
        self.where_to_look = f"'{command('doctor', subscription)}' shows where it stands"

    @classmethod
    def of(cls, run: Run) -> "OperatorSubject":
        namespace, _, name = run.subject.removeprefix(KEY_PREFIX).partition("/")
        return cls(SUBSCRIPTION.ref(name, namespace))

    def step_order(self, steps: list[Step], objects: Mapping[Ref, Obj]) -> Iterable[tuple[Step, Step]]:
        """The planner's own writes come once OLM is held, and before all else."""
        writes = [step for step in steps if step.action.writes]
        for write, other in product(writes, (step for step in steps if not step.action.writes)):
            yield (other, write) if other.action in (HOLD, WITHDRAW) else (write, other)

    def propose_undo(self, cluster: ClusterWriter, checkpoint: Checkpoint, options: Options) -> Plan:
        return plan_operator_undo(cluster, checkpoint, self.ref, options)

    def observed(self, namespace: str) -> tuple[Ref, ...]:
        listed = (CSV, kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD)
        return self.ref, *(kind.ref("", namespace) for kind in listed)

    def is_held_up_by(self, unfinished: Run) -> bool:
        """One team's trouble is not another's."""
        return unfinished.subject == self.key or not unfinished.subject.startswith(KEY_PREFIX)

    def gates(self, checkpoint: Checkpoint, plan: Plan) -> list[Stage]:
        """A resumed run may have done its waiting long ago."""
        again = (
            WAIT.step(step.ref, "runs", step.reason)
            for step in checkpoint.plan.steps
            if step.action is WAIT
            and step.args["condition"] == "runs"
            and plan.operation is not Operation.ROLLBACK
        )
        return [Stage(None, tuple(again))]

    def what_a_resume_leaves(self, checkpoint: Checkpoint) -> Iterator[Finding]:
        plan, ref = checkpoint.plan, self.ref
        if plan.operation is Operation.UNINSTALL or any(step.action is RELEASE for step in plan.steps):
            return
        if Before.of(checkpoint).was_automatic:
            yield left_manual(ref, "since its command was interrupted")
        message = "this finishes only the run that was under way, and takes no further hop"
        yield info(Code.INTERRUPTED, message, None, f"to see what is left: {command('operator plan', ref)}")

    def closing_words(self, snapshot: Snapshot, run: Run) -> str:
        where = f"in namespace {self.ref.namespace}"
        if (subscription := snapshot.get(self.ref)) is None:
            return f"{self.title} is not installed {where}."
        operator = Operator(OlmSnapshot.of(snapshot), subscription)
        follows = f"channel {operator.channel_name}" if operator.channel_name else "its default channel"
        follows += f", with {'Automatic' if operator.is_automatic else 'Manual'} approval"
        if operator.csv is None:
            return f"{self.title} is subscribed {where} to {follows}; no version runs yet."
        pending = csv_runs(snapshot, Ref.of(operator.csv))
        health = f"is not healthy ({pending.detail})" if pending else "is running and healthy"
        return f"{self.title} {operator.version} {health} {where}, on {follows}."
