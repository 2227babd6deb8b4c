"""The action that makes OLM look at an object now, and not in some minutes."""

from collections.abc import Collection
from dataclasses import replace

from kubectl_olm.engine.actions.action import Action, Needs, permits
from kubectl_olm.engine.plan import Plan, Step
from kubectl_olm.engine.running.context import RunContext
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CSV

_TOUCHED = "kubectl-olm/nudge"


def reinstall(csv: Ref, cluster: ClusterWriter, *, dry_run: bool = False) -> None:
    """From Pending, olm-operator writes the Deployment without waiting for it. Deleting that is worse."""
    status = {"phase": "Pending", "reason": "NeedsReinstall", "message": "requested by kubectl-olm"}
    cluster.patch(csv, {"status": status}, "status", dry_run=dry_run)


def replaced_after(step: Step) -> list[Ref]:
    """The CSVs that OLM deletes in the upgrades that the step sets off."""
    return [CSV.ref(name, step.ref.namespace) for name in step.args.get("replaced", ())]


class Nudge(Action):
    """A CSV is installed again. Any other object gets an annotation, and loses it at once."""

    name = "nudge"
    is_restorable = False

    def removes(self, step: Step, plan: Plan) -> Collection[Ref]:
        return replaced_after(step)

    def run(self, step: Step, context: RunContext) -> None:
        self._send(step.ref, context.cluster, dry_run=False)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        self._send(step.ref, cluster, dry_run=True)

    def _send(self, ref: Ref, cluster: ClusterWriter, *, dry_run: bool) -> None:
        with ignoring(404):
            if CSV.matches(ref):
                reinstall(ref, cluster, dry_run=dry_run)
                return
            for value in ("true", None):
                cluster.patch(ref, {"metadata": {"annotations": {_TOUCHED: value}}}, dry_run=dry_run)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> Needs:
        return permits(
            step, replace(kind, plural=f"{kind.plural}/status") if CSV.matches(step.ref) else kind, "patch"
        )


NUDGE = Nudge()
