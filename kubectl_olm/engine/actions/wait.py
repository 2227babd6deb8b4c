"""The action that waits for one of the subject's named conditions."""

from kubectl_olm.engine.model import Action, Plan, RequiredPermissions, RunContext, Step
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.ref import Ref


class WaitFor(Action):
    is_restorable = False

    def __init__(self, name: str) -> None:
        self.name = name

    def step(self, ref: Ref, condition: str, reason: str, *after: Step, **args: object) -> Step:
        needs = tuple(each.id for each in after)
        return Step(self, ref, reason, needs=needs, args={"condition": condition, **args})

    def run(self, step: Step, context: RunContext) -> None:
        wait = context.plan.subject.conditions[step.args["condition"]](step, context)
        context.waiter.until(wait)
        if wait.success:
            context.note(wait.success)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        """It sends nothing."""

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return {}


WAIT, SOAK = WaitFor("wait"), WaitFor("soak")  # two names, since a step's id is its action and object
