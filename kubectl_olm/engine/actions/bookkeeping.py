"""The actions that change who owns an object's fields, and none of its content."""

from kubectl_olm.engine.actions.action import Action, Needs, escalation, permits
from kubectl_olm.engine.plan import Plan, Step
from kubectl_olm.engine.running.context import RunContext
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import LAST_APPLIED, Obj, annotations_of, field_entries
from kubectl_olm.manifests import ownership


def entries_patch(live: Obj, entries: list[Obj]) -> list[Obj]:
    """Setting the resourceVersion makes a race a 409. One empty entry is how the list is cleared."""
    return [
        {"op": "replace", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]},
        {"op": "add", "path": "/metadata/managedFields", "value": entries or [{}]},
    ]


def _annotation_patch(value: str | None) -> Obj:
    return {"metadata": {"annotations": {LAST_APPLIED: value}}}


class StripAnnotation(Action):
    name = "strip-annotation"
    summary = "remove the last-applied annotation"

    def run(self, step: Step, context: RunContext) -> None:
        with ignoring(404):
            context.replies[step.ref] = context.cluster.patch(step.ref, _annotation_patch(None))

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        with ignoring(404):
            cluster.patch(step.ref, _annotation_patch(None), dry_run=True)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> Needs:
        return permits(step, kind, "patch") | escalation(plan.before[step.ref], plan)


class ConvertToSsa(Action):
    name = "convert-to-ssa"
    summary = "take their fields over"

    def run(self, step: Step, context: RunContext) -> None:
        def convert(live: Obj | None) -> Obj | None:
            entries = ownership.converted(live or {}, (*step.managers, ownership.INVENTED_MANAGER))
            return (
                context.cluster.patch(step.ref, entries_patch(live, entries))
                if live and entries is not None
                else live
            )

        context.update(step.ref, convert)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        if live := cluster.get(step.ref):
            cluster.patch(
                step.ref, entries_patch(live, ownership.converted(live, step.managers) or []), dry_run=True
            )


class RestoreOwnership(Action):
    name = "restore-ownership"
    summary = "put field managers and annotations back"

    def run(self, step: Step, context: RunContext) -> None:
        def restore(live: Obj | None) -> Obj | None:
            annotation = annotations_of(step.content).get(LAST_APPLIED)
            if live and annotations_of(live).get(LAST_APPLIED) != annotation:
                live = context.cluster.patch(step.ref, _annotation_patch(annotation))
            entries = ownership.restored(live or {}, step.content or {})
            if live and not ownership.same_entries(entries, field_entries(live)):
                return context.cluster.patch(step.ref, entries_patch(live, entries))
            return live

        context.update(step.ref, restore)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        cluster.patch(
            step.ref, _annotation_patch(annotations_of(step.content).get(LAST_APPLIED)), dry_run=True
        )


STRIP_ANNOTATION, CONVERT_TO_SSA, RESTORE_OWNERSHIP = StripAnnotation(), ConvertToSsa(), RestoreOwnership()
