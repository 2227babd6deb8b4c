"""The action that writes a controller's Deployment, or packageserver's CSV, and waits for its new pods."""

from collections.abc import Collection

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.actions.apply import Apply
from kubectl_olm.engine.plan import Plan, Step
from kubectl_olm.engine.running.context import RunContext
from kubectl_olm.engine.running.waiting import Pending, Wait
from kubectl_olm.kube import kinds
from kubectl_olm.kube.errors import ApiError, ignoring
from kubectl_olm.kube.finding import warning
from kubectl_olm.kube.objects import dig
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.kube.workloads import deployment_specs
from kubectl_olm.olm.changes.baseline import Baseline
from kubectl_olm.olm.changes.conditions import csv_rolled, deployment_rolled
from kubectl_olm.olm.changes.nudge import reinstall
from kubectl_olm.olm.controllers import Controller, controller_role
from kubectl_olm.olm.health.installation import own_image
from kubectl_olm.olm.health.packageserver import holds_up_its_csv, is_stuck
from kubectl_olm.olm.kinds import CSV, PACKAGESERVER

_REINSTALL_EVERY = 10.0


class RollDeployment(Apply):
    name = "roll-deployment"

    def run(self, step: Step, context: RunContext) -> None:
        watched = Baseline.of(context.checkpoint).watched_parts(context.plan)
        if not kinds.DEPLOYMENT.matches(step.ref):
            self._roll_csv(step, context, watched)
            return
        self.write(step, context)
        if controller_role(step.content or {}) in (None, *watched):
            context.waiter.until(Wait(step.ref, lambda snapshot: deployment_rolled(snapshot, step.ref)))
        if PACKAGESERVER in watched and _leaves_a_reinstall_due(step, context.plan):
            _reinstall(CSV.ref(PACKAGESERVER, step.ref.namespace), context)

    def _roll_csv(self, step: Step, context: RunContext, watched: Collection[str]) -> None:
        cluster = context.cluster
        refs = [
            kinds.DEPLOYMENT.ref(name, step.ref.namespace) for name in deployment_specs(step.content or {})
        ]
        generations: dict[Ref, object] = {
            ref: dig(cluster.get(ref), "metadata", "generation") for ref in refs
        }
        csv = self.write(step, context)
        if deployment_specs(csv) == deployment_specs(context.plan.before.get(step.ref) or {"kind": ""}):
            generations.clear()
        told_at: float | None = None

        def rolled(snapshot: Snapshot) -> Pending | None:
            nonlocal told_at
            # At first not every difference shows. Later, telling it again and again would be a loop.
            if (holds_up_its_csv(snapshot) and told_at is None) or (
                is_stuck(snapshot) and cluster.clock.monotonic() > (told_at or 0) + _REINSTALL_EVERY
            ):
                told_at = cluster.clock.monotonic()
                _reinstall(step.ref, context)
            told_at = told_at or 0
            return csv_rolled(snapshot, csv, generations) if PACKAGESERVER in watched else None

        context.waiter.until(Wait(step.ref, rolled))


def _leaves_a_reinstall_due(step: Step, plan: Plan) -> bool:
    """Another olm-operator soon installs packageserver again. Begun now, the run sees how that ends."""
    is_another = own_image(step.content) != own_image(plan.before.get(step.ref))
    is_rolled = CSV.ref(PACKAGESERVER, step.ref.namespace) in plan.written
    return controller_role(step.content or {}) is Controller.OLM and is_another and not is_rolled


def _reinstall(csv: Ref, context: RunContext) -> None:
    try:
        with ignoring(404):
            reinstall(csv, context.cluster)
    except ApiError as problem:
        message = f"olm-operator could not be told to install {csv} again: {problem}"
        context.note(warning(Code.PACKAGESERVER_STUCK, message, csv))


ROLL_DEPLOYMENT = RollDeployment()
