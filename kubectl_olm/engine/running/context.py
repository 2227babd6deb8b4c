"""What the steps of one attempt share."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from kubectl_olm.engine.history.checkpoint import Checkpoint
from kubectl_olm.engine.plan import Operation, Plan
from kubectl_olm.engine.running.sparing import Sparing
from kubectl_olm.engine.running.waiting import Waiter
from kubectl_olm.kube.cluster import ClusterWriter, on_conflict
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref


@dataclass(frozen=True, kw_only=True)
class RunContext:
    cluster: ClusterWriter  # refuses to write once the lock is lost
    checkpoint: Checkpoint
    plan: Plan  # the checkpoint's own, or its rollback
    accepted: Collection[str]  # digests of the losses that the admin has been shown
    waiter: Waiter
    sparing: Sparing
    note: Callable[[Finding], None]  # tells the admin now, and adds it to the outcome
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
