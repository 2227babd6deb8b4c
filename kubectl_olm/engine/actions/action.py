"""What every action has. Each reads what is there before it writes, so each is safe to run twice."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable
from itertools import product

from kubectl_olm.engine.plan import Plan, Step
from kubectl_olm.engine.running.context import RunContext
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, list_at
from kubectl_olm.kube.permission import EVERYTHING, Permission
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref

# A permission, and the ones that together would do in its place.
Needs = dict[Permission, tuple[Permission, ...]]


class Action(ABC):
    name: str  # stored in checkpoints, so it never changes
    writes = False  # the step's content is what the object should be afterwards
    deletes = False
    is_restorable = True  # a rollback puts the object back as the checkpoint has it
    summary: str | None = None  # of several such steps, if they change no content

    def guard(self, step: Step, plan: Plan, reader: Reader) -> Iterable[Finding]:
        """What the step would lose if it ran now. Asked just before it runs, and before a resume."""
        return ()

    def removes(self, step: Step, plan: Plan) -> Collection[Ref]:
        """The objects that go because of the step, whoever deletes them. Their dependents are spared."""
        return (step.ref,) if self.deletes else ()

    def may_remove(self, step: Step, plan: Plan) -> Collection[Ref]:
        """Those of `keeps` that go all the same if a controller writes to them at the wrong moment."""
        return ()

    def keeps(self, step: Step) -> Collection[Ref]:
        """Dependents of those that get another owner anyway."""
        return [Ref.from_document(each) for each in step.args.get("spared", ())]

    @abstractmethod
    def run(self, step: Step, context: RunContext) -> None: ...

    @abstractmethod
    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        """Raises the ApiError that the real write would."""

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> Needs:
        return permits(step, kind, "patch")

    def __str__(self) -> str:
        return self.name


def permits(step: Step, kind: Kind, *verbs: str) -> Needs:
    place = ("", "") if step.all_matching else (step.ref.namespace, step.ref.name)
    finding = ("list",) if step.all_matching else ()
    return {Permission(kind.group, kind.plural, verb, *place): () for verb in (*verbs, *finding)}


def escalation(obj: Obj, plan: Plan) -> Needs:
    """RBAC lets you write a role, or bind one, only if you hold all that it grants or a special verb."""
    ref, granted = Ref.of(obj), dig(obj, "roleRef")
    if ref.group != kinds.ROLE.group:
        return {}
    kind = kinds.ROLE if (granted or obj)["kind"] == kinds.ROLE.name else kinds.CLUSTER_ROLE
    role_ref = kind.ref(granted["name"] if granted else ref.name, ref.namespace)
    role = next(
        (step.content for step in plan.steps if step.ref == role_ref and step.content),
        plan.before.get(role_ref),
    )
    held = [
        Permission(group, resource, verb, ref.namespace)
        for rule in list_at(role, "rules")
        for group, resource, verb in product(
            *(list_at(rule, key) for key in ("apiGroups", "resources", "verbs"))
        )
    ]
    special = Permission(
        kind.group, kind.plural, "bind" if granted else "escalate", ref.namespace, role_ref.name
    )
    return {special: tuple(held) or (EVERYTHING,)}
