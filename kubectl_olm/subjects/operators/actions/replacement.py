"""The actions that take a CSV through its replacement, where OLM would not."""

from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.model import Action, Plan, RequiredPermissions, RunContext, Step, step_permissions
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, annotations_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import is_outgoing, phase_of
from kubectl_olm.olm.health.broken import HIDDEN_PROPERTIES, is_hidden
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN
from kubectl_olm.olm.properties import PROPERTIES


class _PatchCsv(Action):
    """Patches a CSV as it has just been read, if it is there and `change` has a patch for it."""

    is_restorable = False
    subresource = ""

    def change(self, step: Step, live: Obj) -> Obj | None:
        raise NotImplementedError

    def run(self, step: Step, context: RunContext) -> None:
        context.update(step.ref, lambda live: self._write(step, live, context.cluster, dry_run=False))
        context.replies.pop(step.ref, None)  # OLM writes it next

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        with ignoring(409):
            self._write(step, cluster.get(step.ref), cluster, dry_run=True)

    def _write(self, step: Step, live: Obj | None, cluster: ClusterWriter, *, dry_run: bool) -> None:
        if live and (patch := self.change(step, live)):
            metadata = patch.get("metadata", {}) | {"resourceVersion": live["metadata"]["resourceVersion"]}
            with ignoring(404):
                cluster.patch(step.ref, patch | {"metadata": metadata}, self.subresource, dry_run=dry_run)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        plural = f"{kind.plural}/{self.subresource}" if self.subresource else kind.plural
        return step_permissions(step, replace(kind, plural=plural), "patch")


class MarkReplacing(_PatchCsv):
    """A new CSV stays Pending until the old one is Replacing, and OLM moves only a Succeeded one there."""

    name = "mark-replacing"
    subresource = "status"

    def step(self, old: Ref, new: str, install_plan: str) -> Step:
        reason = f"{new} waits for that, and OLM does it only to a healthy CSV"
        return Step(self, old, reason, args={"by": new, "installPlan": install_plan})

    def run(self, step: Step, context: RunContext) -> None:
        """Waits for the new CSV: OLM never takes a CSV out of Replacing, even if no other comes."""
        cluster, new = context.cluster, CSV.ref(step.args["by"], step.ref.namespace)

        def look() -> str | None:
            plan = cluster.get(ref := INSTALL_PLAN.ref(step.args["installPlan"], step.ref.namespace))
            if cluster.get(new):
                return None
            if plan is None or phase_of(plan) == "Failed":
                raise OlmError(f"{ref} has not created {new.name}", code=Code.INSTALL_PLAN_FAILED)
            return f"OLM has not created {new.name} yet"

        context.waiter.poll(step.ref, look)
        super().run(step, context)

    def change(self, step: Step, live: Obj) -> Obj | None:
        message = f"being replaced by csv: {step.args['by']}; requested by kubectl-olm"
        status = {"phase": "Replacing", "reason": "BeingReplaced", "message": message}
        return None if is_outgoing(live) else {"status": status}


class Suspend(_PatchCsv):
    """Gives a CSV the one status at which olm-operator leaves it alone, until it is restored.

    Where an OperatorGroup fails forward, a Replacing CSV that has lost its successor crashes olm-operator.
    """

    name = "suspend"
    subresource = "status"

    def change(self, step: Step, live: Obj) -> Obj | None:
        message = "suspended by kubectl-olm, which is rolling its upgrade back"
        status = {"phase": "Failed", "reason": "InstallComponentFailedNoRetry", "message": message}
        return None if phase_of(live) == "Deleting" else {"status": status}


class Hide(_PatchCsv):
    """Empties the properties of a Replacing CSV, since the resolver fails on two CSVs of one package.

    Deleting it would do that too, but its pod may be the only one that works, and needs its roles.
    """

    name = "hide"

    def change(self, step: Step, live: Obj) -> Obj | None:
        hidden = {
            HIDDEN_PROPERTIES: annotations_of(live).get(PROPERTIES, ""),
            PROPERTIES: '{"properties":[]}',
        }
        return None if is_hidden(live) else {"metadata": {"annotations": hidden}}


class Unhide(_PatchCsv):
    name = "unhide"

    def change(self, step: Step, live: Obj) -> Obj | None:
        shown = {PROPERTIES: annotations_of(live).get(HIDDEN_PROPERTIES) or None, HIDDEN_PROPERTIES: None}
        return {"metadata": {"annotations": shown}} if is_hidden(live) else None


class FinishReplacing(_PatchCsv):
    """Has OLM delete a Replacing CSV, which it does by itself only if the very next one has succeeded.

    The approval has answered for what goes with it.
    """

    name = "finish-replacing"
    subresource = "status"

    def run(self, step: Step, context: RunContext) -> None:
        super().run(step, context)
        context.waiter.poll(step.ref, lambda: "being deleted" if context.cluster.get(step.ref) else None)

    def change(self, step: Step, live: Obj) -> Obj | None:
        status = {"phase": "Deleting", "reason": "Replaced", "message": "requested by kubectl-olm"}
        return {"status": status} if phase_of(live) == "Replacing" else None


MARK_REPLACING, FINISH_REPLACING, SUSPEND = MarkReplacing(), FinishReplacing(), Suspend()
HIDE, UNHIDE = Hide(), Unhide()
