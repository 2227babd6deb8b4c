"""Repairs as a subject, so that one neither hides nor ends another's unfinished run."""

from typing import ClassVar

from kubectl_olm.engine.actions.wait import WAIT
from kubectl_olm.engine.history.run import Run, State
from kubectl_olm.engine.model import Checkpoint, Operation, Plan, RunContext, Stage, Step
from kubectl_olm.engine.running.waiting import Wait
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.changes.conditions import components_ready
from kubectl_olm.olm.changes.subject import OlmSubject
from kubectl_olm.olm.health.components import COMPONENT_NAMES
from kubectl_olm.olm.health.packages_api import certificate_ref
from kubectl_olm.olm.kinds import PACKAGES_API
from kubectl_olm.subjects.repair.adopt import ADOPT


def _api_answers(step: Step, context: RunContext) -> Wait:
    return Wait("a new certificate", lambda snapshot: components_ready(snapshot, COMPONENT_NAMES[2:]))


class Repair(OlmSubject):
    key = "repair"
    actions = (*OlmSubject.actions, ADOPT)
    conditions: ClassVar = {"api-answers": _api_answers}

    def gates(self, checkpoint: Checkpoint, plan: Plan) -> list[Stage]:
        """A new certificate takes OLM a while; the other repairs show at once."""
        if (
            plan.operation is Operation.ROLLBACK
            or certificate_ref(plan.namespace) not in checkpoint.plan.deleted
        ):
            return []
        return [
            Stage(
                None, (WAIT.step(PACKAGES_API, "api-answers", "its certificate is gone"),), is_advisory=True
            )
        ]

    def closing_words(self, snapshot: Snapshot, run: Run) -> str:
        return "the repairs are made." if run.state is State.SUCCEEDED else "its changes are undone."


REPAIR = Repair()
