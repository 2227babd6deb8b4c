"""A plan that is ready to be shown and run: a new change, what is left of one, or its rollback."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace

from kubectl_olm.base.text import redact
from kubectl_olm.engine.history.lock import HISTORY_NAMESPACE
from kubectl_olm.engine.history.run import Run, unfinished_finding
from kubectl_olm.engine.history.store import known_unfinished_runs, read_runs
from kubectl_olm.engine.model import Checkpoint, Operation, Plan, Stage, Step
from kubectl_olm.engine.planning.document import plan_document, staleness
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, Loss, LossKind, apply_overrides
from kubectl_olm.kube.objects import Obj, uid_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import CLUSTER_IDENTITY
from kubectl_olm.kube.snapshot import Snapshot


@dataclass(frozen=True, kw_only=True)
class Proposal:
    plan: Plan
    checkpoint: Checkpoint
    cluster: Obj  # its id, server and context, for the plan's document
    snapshot: Snapshot  # includes the run records
    run: Run | None = None  # the one that it finishes or undoes
    allow: tuple[str, ...] | None = None  # a resume's own --allow; the plan has that of the first attempt

    def document(self) -> Obj:
        return plan_document(self.plan, self.cluster)

    def with_findings(self, findings: Iterable[Finding]) -> "Proposal":
        return replace(self, plan=self.plan.with_findings(*findings))

    def accepting(self, losses: Iterable[Loss]) -> "Proposal":
        plan = replace(self.plan, expected_losses=self.plan.expected_losses.union(losses))
        checkpoint = self.checkpoint if self.run else replace(self.checkpoint, plan=plan)
        return replace(self, plan=plan, checkpoint=checkpoint)

    @property
    def is_idle(self) -> bool:
        """Whether there is nothing to run. A run with no steps still replaces an unfinished one."""
        supersedes = any(run.subject == self.plan.subject.key for run in known_unfinished_runs(self.snapshot))
        return not (self.run or self.plan.steps or self.plan.blocked or supersedes)

    @property
    def is_first_run(self) -> bool:
        return self.run is None and self.snapshot.lacks(kinds.NAMESPACE.ref(HISTORY_NAMESPACE))

    @property
    def prelude(self) -> list[Stage]:
        has_begun = self.run and self.run.steps and self.plan.operation is not Operation.ROLLBACK
        return [] if has_begun else self.plan.subject.prelude(self.checkpoint, self.plan)

    @property
    def prelude_steps(self) -> list[Step]:
        return [step for stage in self.prelude for step in stage.steps]

    def changes_since(self, shown: "Proposal") -> list[str]:
        """Why the admin's consent to `shown` does not cover this one."""
        if _position(self.run) != _position(shown.run):
            return ["another run has acted in the meantime"]
        # The steps of a rollback may differ: controllers go on acting on a half-done run.
        changed = [] if self.run else staleness(shown.document(), self.document())
        accepted = shown.plan.losses
        return changed or sorted(
            {
                f"{loss.ref} would be lost" if loss.kind is LossKind.OBJECT else finding.message
                for finding in self.plan.findings
                for loss in finding.losses
                if loss not in accepted
            }
        )


# Makes a proposal. `execute` calls it again once it holds the lock.
Proposer = Callable[[], Proposal | None]


def read_for_proposal(reader: Reader) -> None:
    reader.get(CLUSTER_IDENTITY, kinds.NAMESPACE.ref(HISTORY_NAMESPACE))
    read_runs(reader)


def proposal_from(cluster: ClusterReader, plan: Plan, baseline: Obj, snapshot: Snapshot) -> Proposal:
    unfinished = filter(plan.subject.is_blocked_by, known_unfinished_runs(snapshot))
    plan = plan.with_findings(*apply_overrides(map(unfinished_finding, unfinished), plan.options.allow))
    checkpoint, identity = Checkpoint(plan, baseline), cluster_of(cluster, snapshot)
    return Proposal(plan=plan, checkpoint=checkpoint, cluster=identity, snapshot=snapshot)


def cluster_of(cluster: ClusterReader, snapshot: Snapshot | None = None) -> Obj:
    server = redact(cluster.address.server)
    identity = uid_of(snapshot.get(CLUSTER_IDENTITY)) if snapshot else None
    return {"id": identity or server, "server": server, "context": cluster.address.context}


def _position(run: Run | None) -> object:
    """Changes when somebody acts on the run. It omits the state, which changes when a lock expires."""
    return run and (run.id, run.holder, run.rolling_back, run.unfinished)
