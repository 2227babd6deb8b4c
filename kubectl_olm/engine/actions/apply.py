"""The action that makes an object what the plan says, and keeps what others have edited meanwhile."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.retry import retry
from kubectl_olm.engine.actions.action import Action, Needs, escalation, permits
from kubectl_olm.engine.actions.bookkeeping import entries_patch
from kubectl_olm.engine.plan import Plan, Step
from kubectl_olm.engine.running.context import RunContext
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import LAST_APPLIED, Obj, annotations_of, field_entries, is_deleting, labels_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests import ownership
from kubectl_olm.manifests.merge import local_edits, merge, pending_changes
from kubectl_olm.manifests.normalize import without_server_fields
from kubectl_olm.manifests.schema import schema_for, without_unknown_fields

_SCHEMA_LAG = 10.0  # for every API server to serve a CRD's new schema


def server_dry_run(cluster: ClusterWriter, live: Obj, content: Obj) -> Obj:
    """What the server would store. A patch of whole fields shows it what conversion and apply would leave."""
    own = without_server_fields(live)
    fields = {f"/{key}": content.get(key) for key in {*own, *content} - {"apiVersion", "kind", "metadata"}}
    for marks, read in (("labels", labels_of), ("annotations", annotations_of)):
        added = {
            key: value for key, value in read(live).items() if key not in read(own) and key != LAST_APPLIED
        }
        fields[f"/metadata/{marks}"] = added | read(content)
    patch = [{"op": "add", "path": path, "value": value} for path, value in fields.items()]
    return cluster.patch(Ref.of(live), patch, dry_run=True)


def as_admitted(cluster: ClusterWriter, live: Obj, contents: Iterable[Obj]) -> list[Obj]:
    """What admission makes of these. A webhook may rewrite an object at every write, and that is no edit."""
    admitted = []
    for content in contents:
        with suppress(ApiError):
            admitted.append(server_dry_run(cluster, live, without_server_fields(content)))
    return admitted


class Apply(Action):
    name = "apply"
    writes = True

    def run(self, step: Step, context: RunContext) -> None:
        self.write(step, context)

    def write(self, step: Step, context: RunContext) -> Obj:
        schema = schema_for(context.plan.new_crds, step.ref)

        def lags(problem: OlmError, failures: int) -> bool:
            if schema is None or not isinstance(problem, ApiError) or problem.is_admission:
                return False
            return problem.is_unknown_field or problem.status in (404, 422)

        change = partial(_apply, step, context, schema)
        retry(lambda: context.update(step.ref, change), lags, _SCHEMA_LAG, context.cluster.clock)
        return context.replies[step.ref]

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        live, content = cluster.get(step.ref), step.content or {}
        if live is None or is_deleting(live):
            cluster.apply(content, dry_run=True)
        else:
            server_dry_run(cluster, live, content)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> Needs:
        # A rollback deletes what the run has created.
        verbs = ("patch",) if step.ref in plan.before else ("create", "patch", "delete")
        return permits(step, kind, *verbs) | escalation(step.content or {}, plan)


def _apply(step: Step, context: RunContext, schema: Obj | None, live: Obj | None) -> Obj:
    cluster, content = context.cluster, step.content or {}
    if is_deleting(live):
        context.waiter.poll(
            step.ref, lambda: "still being deleted" if is_deleting(cluster.get(step.ref)) else None
        )
        live = None
    if live is None:
        live = cluster.apply(content)
    elif pending_changes(live, content := _with_later_edits(step, context, live, schema), schema):
        if (entries := ownership.claiming(live, content)) is not None:
            live = cluster.patch(step.ref, entries_patch(live, entries))
        body = ownership.our_share(live, content)
        unchanged = {"resourceVersion": live["metadata"]["resourceVersion"]}
        live = cluster.apply(body | {"metadata": body["metadata"] | unchanged})
    genuine = [each for each in field_entries(live) if each.get("manager") != ownership.INVENTED_MANAGER]
    return live if genuine == field_entries(live) else cluster.patch(step.ref, entries_patch(live, genuine))


def _with_later_edits(step: Step, context: RunContext, live: Obj, schema: Obj | None) -> Obj:
    """Hours may pass between a plan and its resume."""
    content = step.content or {}
    bases = [
        without_unknown_fields(each, schema) for each in (context.plan.before.get(step.ref), content) if each
    ]
    merged = merge(content, local_edits(live, bases, schema))
    if merged.conflicts:
        merged = merge(content, local_edits(live, bases + as_admitted(context.cluster, live, bases), schema))
    for conflict in merged.conflicts:
        message = f"it was edited during the run, at {conflict.describe('the plan', 'the target')}"
        raise OlmError(message, code=Code.CHANGED_MEANWHILE)
    return merged.content


APPLY = Apply()
