"""What the engine must be told about the thing that it changes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.actions.action import Action
from kubectl_olm.engine.actions.apply import APPLY
from kubectl_olm.engine.actions.bookkeeping import CONVERT_TO_SSA, RESTORE_OWNERSHIP, STRIP_ANNOTATION
from kubectl_olm.engine.actions.prune import PRUNE
from kubectl_olm.engine.actions.replace_crd import REPLACE_CRD
from kubectl_olm.engine.actions.wait import WAIT
from kubectl_olm.engine.history.checkpoint import Checkpoint
from kubectl_olm.engine.history.run import Run
from kubectl_olm.engine.plan import Options, Plan, Step
from kubectl_olm.engine.planning.planner import plan_toward
from kubectl_olm.engine.planning.undo import undo_goal
from kubectl_olm.engine.running.context import RunContext
from kubectl_olm.engine.running.waiting import Wait
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_refs
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.belonging import foreign_objects, is_disposable
from kubectl_olm.manifests.graph import EdgeRule

# Makes the condition that a wait step names, for one run.
NamedCondition = Callable[[Step, RunContext], Wait]


@dataclass(frozen=True)
class Stage:
    """Steps before or after a plan's own. They are made anew for each attempt, and are not journalled."""

    title: str | None
    steps: tuple[Step, ...]
    is_advisory: bool = field(default=False, kw_only=True)  # its failure is only a warning


class Subject(ABC):
    """Something with a history of its own. The defaults suit plain Kubernetes objects."""

    key: str
    title: str  # in a plan's headline
    where_to_look = "'kubectl olm history --all' shows what was done"  # after a rollback has failed
    # In the order that a plan lists them, where the graph leaves a choice.
    actions: tuple[Action, ...] = (
        STRIP_ANNOTATION,
        CONVERT_TO_SSA,
        REPLACE_CRD,
        APPLY,
        RESTORE_OWNERSHIP,
        PRUNE,
        WAIT,
    )
    conditions: ClassVar[Mapping[str, NamedCondition]] = {}
    edge_rules: tuple[EdgeRule, ...] = ()
    storeless_apis: tuple[str, ...] = ()  # they list objects in every namespace, but keep none

    def action(self, name: str) -> Action:
        return {action.name: action for action in self.actions}[name]

    def write_action(self, content: Obj) -> Action:
        return REPLACE_CRD if kinds.CRD.matches(Ref.of(content)) else APPLY

    def step_order(self, steps: list[Step], objects: Mapping[Ref, Obj]) -> Iterable[tuple[Step, Step]]:
        """Pairs of a step and a later one, beyond what the graph demands."""
        return ()

    def foreign_objects(self, snapshot: Snapshot, ours: Collection[Ref]) -> dict[Ref, Obj]:
        """Those of the snapshot that somebody else would miss."""
        return foreign_objects(snapshot, ours)

    def is_disposable(self, obj: Obj) -> bool:
        """Whether nobody would miss it if its owner went. `obj` has only its metadata."""
        return is_disposable(obj)

    def made_for(self, obj: Obj) -> Ref | None:
        """The object with which a controller deletes this one, where no owner reference can say so."""
        return None

    def has_run_time_objects(self, ref: Ref) -> bool:
        """Whether a controller makes objects for this one, in any namespace, which must go with it."""
        return False

    def loss_code(self, holder: Ref, held: Collection[Ref]) -> Code:
        """What --allow must name before a CRD or a namespace is deleted with these in it."""
        return Code.DATA_LOSS if kinds.CRD.matches(holder) else Code.NAMESPACE_NOT_EMPTY

    def propose_undo(self, cluster: ClusterWriter, checkpoint: Checkpoint, options: Options) -> Plan:
        reader = Reader(cluster, checkpoint.plan.namespace, lenient=True)
        goal = undo_goal(cluster, reader, checkpoint.plan, options)
        return reader.answer(lambda snapshot: plan_toward(goal, snapshot, options))

    def observed(self, namespace: str) -> tuple[Ref, ...]:
        """What its conditions look at. A ref with no name stands for all of that kind."""
        return ()

    def observe(self, reader: Reader, namespace: str) -> None:
        read_refs(reader, self.observed(namespace))

    def own_runs(self, runs: Iterable[Run]) -> list[Run]:
        return [run for run in runs if run.subject == self.key]

    def what_a_resume_leaves(self, checkpoint: Checkpoint) -> Iterable[Finding]:
        """Where a run is one of several that its command would have made."""
        return ()

    def is_held_up_by(self, unfinished: Run) -> bool:
        return True

    def was_unwell(self, checkpoint: Checkpoint) -> bool:
        return False

    def own_pods(self, snapshot: Snapshot) -> set[Ref]:
        """Its pods, and whatever else a failure of theirs is reported on."""
        return set()

    def prelude(self, checkpoint: Checkpoint, plan: Plan) -> list[Stage]:
        """What comes before the first step of `plan`: the checkpoint's own, or its rollback."""
        return []

    def gates(self, checkpoint: Checkpoint, plan: Plan) -> list[Stage]:
        """What must hold after its last."""
        return []

    @abstractmethod
    def closing_words(self, snapshot: Snapshot, run: Run) -> str:
        """What is there after a run that succeeded or was rolled back. The snapshot is a fresh one."""

    def nothing_to_do(self, plan: Plan) -> tuple[str, list[Finding]]:
        """What to say of a plan with no steps, and the errors that make that a failure."""
        return "every object is as it should be.", []
