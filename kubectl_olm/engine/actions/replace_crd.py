"""The action that gives a CRD a new schema, once the objects that it holds are seen to fit."""

from collections.abc import Iterable

from kubectl_olm.engine.actions.apply import Apply
from kubectl_olm.engine.plan import Plan, Step
from kubectl_olm.engine.running.context import RunContext
from kubectl_olm.kube.finding import Finding, errors
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import Obj, condition, is_deleting, is_true
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_custom_resources
from kubectl_olm.manifests.crd_safety import crd_findings, narrowings


class ReplaceCrd(Apply):
    name = "replace-crd"

    def guard(self, step: Step, plan: Plan, reader: Reader) -> Iterable[Finding]:
        old, new = reader.current(step.ref), step.content or {}
        if old is None or is_deleting(old) or not narrowings(old, new):
            return ()
        read_custom_resources(reader, [old])
        return errors(crd_findings(reader.snapshot(), old, new, dict.fromkeys(plan.deleted)))

    def run(self, step: Step, context: RunContext) -> None:
        def amiss(crd: Obj | None) -> str | None:
            if is_true(crd, "Established"):
                return None
            return f"not served yet ({quoted(condition(crd, 'NamesAccepted'))})"

        if amiss(self.write(step, context)):
            context.waiter.poll(step.ref, lambda: amiss(context.cluster.get(step.ref)))


REPLACE_CRD = ReplaceCrd()
