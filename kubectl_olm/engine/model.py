"""The engine's types: a plan of steps, the action of a step, and the subject that they change.

They share a module because each refers to the others.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum
from typing import ClassVar

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.history.run import Run
from kubectl_olm.engine.running.waiting import Wait, Waiter
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter, Permission, on_conflict
from kubectl_olm.kube.finding import Finding, Loss, apply_overrides, errors
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_refs
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.manifests.graph import EdgeRule
from kubectl_olm.manifests.user_data import foreign_objects, is_disposable

API_VERSION = "kubectl-olm/v1"
# Each RBAC permission that is needed, with those that together are enough in its place.
RequiredPermissions = dict[Permission, tuple[Permission, ...]]


@dataclass(frozen=True)
class Step:
    """One action on one object, as data: why it is needed, and which steps come first."""

    action: Action
    ref: Ref
    reason: str
    _: KW_ONLY
    needs: tuple[str, ...] = ()
    content: Obj | None = None  # what the object should be afterwards
    managers: tuple[str, ...] = ()  # convert-to-ssa: the field managers whose fields we take over
    all_matching: bool = False  # acts on all objects like `ref`, as they are when the step runs
    if_unused: bool = False  # prune: keep a CRD or namespace that is not empty
    args: Obj = field(default_factory=dict)  # whatever else its action needs, as JSON
    changes: tuple[FieldChange, ...] = field(default=(), compare=False)
    id_includes_group: bool = False  # another API group has an object of the same kind and name

    @property
    def id(self) -> str:
        group = f".{self.ref.group}" if self.id_includes_group and self.ref.group else ""
        return f"{self.action}:{self.ref.kind}{group}/{self.ref.path}"

    def document(self) -> Obj:
        return {
            "id": self.id,
            "action": self.action.name,
            "object": self.ref.document(),
            "needs": list(self.needs),
            "reason": self.reason,
        } | ({"changes": list(map(str, self.changes))} if self.changes else {})


def with_unique_ids(steps: Collection[Step]) -> tuple[Step, ...]:
    names = Counter((ref.kind, ref.path) for ref in {step.ref for step in steps})
    return tuple(replace(step, id_includes_group=names[step.ref.kind, step.ref.path] > 1) for step in steps)


class Operation(StrEnum):
    INSTALL = "install"
    UPGRADE = "upgrade"
    UNINSTALL = "uninstall"
    FIX = "fix"
    PREPARE = "prepare"  # for a run that can be planned only afterwards
    CONFIGURE = "configure"
    PIN = "pin"
    UNPIN = "unpin"
    ROLLBACK = "rollback"


@dataclass(frozen=True, kw_only=True)
class Plan:
    subject: Subject
    operation: Operation
    from_version: str | None
    to_version: str | None
    namespace: str
    steps: tuple[Step, ...]
    findings: tuple[Finding, ...] = ()
    options: Options = field(default_factory=Options)
    before: Mapping[Ref, Obj] = field(default_factory=dict)  # live objects, as planned against
    contents: Mapping[Ref, Obj] = field(default_factory=dict)  # what each should be, written or not
    checksums: Mapping[str, str] = field(default_factory=dict)  # of the target's files
    edges: tuple[tuple[Ref, Ref], ...] = ()
    expected_losses: frozenset[Loss] = frozenset()  # of the subject's own objects; no finding lists them

    @property
    def losses(self) -> set[Loss]:
        """What the admin accepts by running it."""
        return {*self.expected_losses, *(loss for finding in self.findings for loss in finding.losses)}

    @property
    def written(self) -> dict[Ref, Obj]:
        return {step.ref: step.content for step in self.steps if step.action.writes and step.content}

    @property
    def deleted(self) -> set[Ref]:
        return {step.ref for step in self.steps if step.action.deletes}

    @property
    def new_crds(self) -> list[Obj]:
        return [content for ref, content in self.written.items() if kinds.CRD.matches(ref)]

    def with_findings(self, *findings: Finding) -> Plan:
        return replace(self, findings=apply_overrides([*self.findings, *findings]))

    @property
    def blocked(self) -> bool:
        return bool(errors(self.findings))

    @property
    def reversible(self) -> bool:
        return all(finding.code not in (Code.ROLLBACK_LIMITED, Code.ONE_WAY) for finding in self.findings)


@dataclass(frozen=True)
class Checkpoint:
    """All that is needed to finish or undo a run from another machine."""

    plan: Plan  # with the objects as they were
    baseline: Obj  # what else the subject wants to remember, as JSON


@dataclass(frozen=True, kw_only=True)
class RunContext:
    """What the steps of one attempt share."""

    cluster: ClusterWriter  # refuses to write once the lock is lost
    checkpoint: Checkpoint
    plan: Plan  # the checkpoint's own, or its rollback
    accepted: Collection[str]  # digests of the losses that the admin has been shown
    waiter: Waiter
    propagation_policy: Callable[[Step], str]  # for a step that deletes its object
    note: Callable[[Finding], None]  # shows a finding now, and adds it to the outcome
    replies: dict[Ref, Obj] = field(default_factory=dict)  # saves a read between two steps on one object

    @property
    def is_undoing(self) -> bool:
        return self.plan.operation is Operation.ROLLBACK

    def update(self, ref: Ref, change: Callable[[Obj | None], Obj | None]) -> None:
        """A read-modify-write. `change` writes, and returns the server's reply."""

        def attempt() -> None:
            if result := change(self.replies.pop(ref, None) or self.cluster.get(ref)):
                self.replies[ref] = result

        on_conflict(self.cluster, attempt)


class Action(ABC):
    """What a step does. Each action reads before it writes, so each is safe to run twice."""

    name: str  # stored in checkpoints, so it never changes
    writes = False  # the step's content is what the object should be afterwards
    deletes = False
    is_restorable = True  # a rollback puts the object back as the checkpoint has it
    summary: str | None = None  # shown for a group of such steps, if they change no content

    def guard(self, step: Step, plan: Plan, reader: Reader) -> Iterable[Finding]:
        """What the step would lose if it ran now. Asked just before it runs, and before a resume."""
        return ()

    def removes(self, step: Step, plan: Plan) -> Collection[Ref]:
        """The objects that go because of the step, whoever deletes them. Their dependents are spared."""
        return (step.ref,) if self.deletes else ()

    def may_remove(self, step: Step, plan: Plan) -> Collection[Ref]:
        """Objects of `keeps` that are deleted after all if a controller writes to them just then."""
        return ()

    def keeps(self, step: Step) -> Collection[Ref]:
        """Dependents of the removed objects that stay, since they get another owner anyway."""
        return [Ref.from_document(each) for each in step.args.get("spared", ())]

    @abstractmethod
    def run(self, step: Step, context: RunContext) -> None: ...

    @abstractmethod
    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        """Raises the ApiError that the real write would."""

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return step_permissions(step, kind, "patch")

    def __str__(self) -> str:
        return self.name


def step_permissions(step: Step, kind: Kind, *verbs: str) -> RequiredPermissions:
    """The RBAC permissions for these verbs on the step's object."""
    place = ("", "") if step.all_matching else (step.ref.namespace, step.ref.name)
    listing = ("list",) if step.all_matching else ()
    return {Permission(kind.group, kind.plural, verb, *place): () for verb in (*verbs, *listing)}


# Builds the wait that a step names, for one run.
NamedCondition = Callable[[Step, RunContext], Wait]


@dataclass(frozen=True)
class Stage:
    """Steps before or after a plan's own. They are made anew for each attempt, and are not journalled."""

    title: str | None
    steps: tuple[Step, ...]
    is_advisory: bool = field(default=False, kw_only=True)  # its failure is only a warning


class Subject(ABC):
    """What a run changes, such as OLM or one operator. Each subject has its own history of runs.

    The defaults suit plain Kubernetes objects.
    """

    key: str  # names it in run records
    title: str  # in a plan's headline
    addon: Addon  # whose controllers act on its objects
    where_to_look = "'kubectl olm history --all' shows what was done"  # after a rollback has failed
    # In the order that a plan lists them, where the graph leaves a choice.
    actions: tuple[Action, ...]
    conditions: ClassVar[Mapping[str, NamedCondition]] = {}
    edge_rules: tuple[EdgeRule, ...] = ()
    virtual_apis: tuple[str, ...] = ()  # aggregated APIs that list objects, but store none

    def action(self, name: str) -> Action:
        return {action.name: action for action in self.actions}[name]

    def write_action(self, content: Obj) -> Action:
        return self.action("replace-crd" if kinds.CRD.matches(Ref.of(content)) else "apply")

    def step_order(self, steps: list[Step], objects: Mapping[Ref, Obj]) -> Iterable[tuple[Step, Step]]:
        """Pairs of a step and a later one, beyond what the graph demands."""
        return ()

    def foreign_objects(self, snapshot: Snapshot, ours: Collection[Ref]) -> dict[Ref, Obj]:
        """The snapshot's objects that users created: neither `ours`, nor made by a controller."""
        return foreign_objects(self.addon, snapshot, ours)

    def is_disposable(self, obj: Obj) -> bool:
        """Whether it may be deleted with its owner, since a controller recreates it. `obj` is metadata."""
        return is_disposable(self.addon, obj)

    def logical_owner(self, obj: Obj) -> Ref | None:
        """The object with which a controller deletes this one, although no owner reference says so."""
        return None

    def has_generated_objects(self, ref: Ref) -> bool:
        """Whether a controller makes objects for this one, in any namespace, which must go with it."""
        return False

    def loss_code(self, holder: Ref, held: Collection[Ref]) -> Code:
        """What --allow must name before a CRD or a namespace is deleted with these in it."""
        return Code.DATA_LOSS if kinds.CRD.matches(holder) else Code.NAMESPACE_NOT_EMPTY

    @abstractmethod
    def propose_undo(self, cluster: ClusterWriter, checkpoint: Checkpoint, options: Options) -> Plan:
        """Plans the rollback of a run. `planning.undo.undo_goal` gives the usual goal."""

    def still_changing(self, cluster: ClusterReader, checkpoint: Checkpoint) -> str | None:
        """What controllers are still doing because of a run. Its rollback waits a while for that to end."""
        return None

    def observed(self, namespace: str) -> tuple[Ref, ...]:
        """The objects that its waits watch. A ref with no name stands for all of that kind."""
        return ()

    def observe(self, reader: Reader, namespace: str) -> None:
        read_refs(reader, self.observed(namespace))

    def own_runs(self, runs: Iterable[Run]) -> list[Run]:
        return [run for run in runs if self.key in (run.subject, *run.companions)]

    def companions(self, checkpoint: Checkpoint) -> tuple[str, ...]:
        """The keys of other subjects that the run changes too."""
        return ()

    def is_undone_by_resume(self, checkpoint: Checkpoint) -> bool:
        """Whether the run is of use only to the command that began it, and must not be left in effect."""
        return False

    def left_after_resume(self, checkpoint: Checkpoint) -> Iterable[Finding]:
        """What is still to do after a resume, if the command would have made several runs."""
        return ()

    def is_blocked_by(self, unfinished: Run) -> bool:
        """Whether that run must be finished or rolled back before this subject may be changed."""
        return True

    def was_unhealthy(self, checkpoint: Checkpoint) -> bool:
        """Whether it was unhealthy before the run, so that its failing pods are no reason to give up."""
        return False

    def own_pods(self, snapshot: Snapshot) -> set[Ref]:
        """Its pods, and whatever else a failure of theirs is reported on."""
        return set()

    def prelude(self, checkpoint: Checkpoint, plan: Plan) -> list[Stage]:
        """The checks before the first step of `plan`, which is the checkpoint's own or its rollback."""
        return []

    def gates(self, checkpoint: Checkpoint, plan: Plan) -> list[Stage]:
        """The checks that must pass after the last step of `plan`."""
        return []

    @abstractmethod
    def final_summary(self, snapshot: Snapshot, run: Run) -> str:
        """Says what is installed after a run that succeeded or was rolled back, from a fresh snapshot."""

    def nothing_to_do(self, plan: Plan) -> tuple[str, list[Finding]]:
        """What to say of a plan with no steps, and the errors that make that a failure."""
        return "every object is as it should be.", []
