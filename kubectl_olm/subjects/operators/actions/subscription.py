"""The actions that change a Subscription's spec."""

from collections.abc import Iterable, Iterator

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, some
from kubectl_olm.engine.model import (
    Action,
    RunContext,
    Step,
)
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.finding import Finding, error
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.olm.approval import (
    is_automatic,
    record_of_choice,
    was_made_manual_by_others,
)
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.subscription_config import config_changes, config_of
from kubectl_olm.subjects.operators.actions.track import TRACK
from kubectl_olm.subjects.operators.checks.preconditions import owner_findings


class SetSubscription(Action):
    """Patches a Subscription's spec.

    HOLD makes it Manual for a while, or sets its source, and RELEASE makes it Automatic. SET is for good.
    """

    is_restorable = False

    def __init__(self, name: str) -> None:
        self.name = name

    def step(self, ref: Ref, reason: str, **spec: str | None) -> Step:
        return Step(self, ref, reason, args=spec)

    def run(self, step: Step, context: RunContext) -> None:
        self._write(step, context.cluster, dry_run=False)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        with ignoring(404):  # an earlier step restores it
            self._write(step, cluster, dry_run=True)

    def _write(self, step: Step, cluster: ClusterWriter, *, dry_run: bool) -> None:
        """Writes the approval and the annotation with the user's choice at once. A later choice wins."""
        live, spec = cluster.get(step.ref), dict(step.args)
        change, approval = {"spec": spec}, spec.get("installPlanApproval")
        if approval == "Automatic":
            change["metadata"] = record_of_choice(None)
            if live and was_made_manual_by_others(live):
                del spec["installPlanApproval"]
        elif approval and self is SET:
            change["metadata"] = record_of_choice(None)
        elif approval and is_automatic(live):
            change["metadata"] = record_of_choice("Automatic")
        cluster.patch(step.ref, change, dry_run=dry_run)


class Configure(Action):
    """Replaces a Subscription's `spec.config`."""

    name = "configure"
    is_restorable = False

    def step(self, ref: Ref, config: Obj, changes: list[FieldChange]) -> Step:
        reason = f"changes {some([each.where for each in changes], 3)}"
        return Step(self, ref, reason, args={"config": config}, changes=tuple(changes))

    def run(self, step: Step, context: RunContext) -> None:
        def configure(live: Obj | None) -> Obj:
            known = (step.args["config"], config_of(context.plan.before[step.ref]))
            if live is None or all(config_changes(live, each) for each in known):
                raise OlmError("its config is no longer as it was planned", code=Code.CHANGED_MEANWHILE)
            return self._write(step, context.cluster, live, dry_run=False)

        context.update(step.ref, configure)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        if live := cluster.get(step.ref):
            self._write(step, cluster, live, dry_run=True)

    def _write(self, step: Step, cluster: ClusterWriter, live: Obj, *, dry_run: bool) -> Obj:
        values = {
            "/metadata/resourceVersion": live["metadata"]["resourceVersion"],
            "/spec/config": step.args["config"],
        }
        patch = [{"op": "add", "path": path, "value": value} for path, value in values.items()]
        stored = cluster.patch(step.ref, patch, dry_run=dry_run)
        if dropped := [each.where for each in config_changes(stored, step.args["config"])]:
            raise OlmError(f"the API server does not keep {some(dropped, 3)}", "correct that in its file")
        return stored


HOLD, RELEASE, SET = SetSubscription("hold"), SetSubscription("release"), SetSubscription("set")
CONFIGURE = Configure()


def owner_findings_for(steps: Iterable[Step], subscription: Obj, options: Options) -> Iterator[Finding]:
    """Checks these steps against a tool that manages the Subscription. A write to its status is no edit."""
    ref = Ref.of(subscription)
    edits = [step.reason for step in steps if step.ref == ref and step.action is not TRACK]
    if edits and options.approve_only:
        message = f"this needs a change of {ref} ({join(edits)}), which --approve-only rules out"
        yield error(Code.NOT_APPLIED, message, ref, "make that change in its file, and have it applied")
    else:
        yield from owner_findings(subscription, edits_it=bool(edits))


def hold_steps(operator: Operator, channel: str, catalog: Ref | None = None) -> list[Step]:
    """Sets approval, channel and catalog in one write, so that OLM never follows a new one unasked."""
    spec, reasons = dict[str, str | None](), []
    if operator.channel_name != channel:
        spec["channel"] = channel or None
        reasons.append(f"channel {operator.channel_name or '(default)'} -> {channel or '(default)'}")
    if catalog and catalog != operator.catalog_ref:
        spec |= {"source": catalog.name, "sourceNamespace": catalog.namespace}
        reasons.append(f"catalog {operator.catalog_ref.path} -> {catalog.path}")
    if operator.needs_hold:
        spec["installPlanApproval"] = "Manual"
        reasons.append("approval Automatic -> Manual")
    return [HOLD.step(operator.ref, join(reasons), **spec)] if spec else []


def release_step(subscription: Ref) -> Step:
    return RELEASE.step(subscription, "approval Manual -> Automatic", installPlanApproval="Automatic")
