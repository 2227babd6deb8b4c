"""The actions that write an object: its content by server-side apply, and its field managers."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from itertools import product

from kubectl_olm.base.clock import retry
from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.model import Action, Plan, RequiredPermissions, RunContext, Step, step_permissions
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import EVERYTHING, ClusterWriter, Permission
from kubectl_olm.kube.errors import ApiError, ignoring
from kubectl_olm.kube.finding import Finding, errors
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import (
    LAST_APPLIED,
    Obj,
    annotations_of,
    condition,
    dig,
    field_entries,
    is_deleting,
    is_true,
    labels_of,
    list_at,
)
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_custom_resources
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests import ownership
from kubectl_olm.manifests.crd_safety import crd_findings, narrowings
from kubectl_olm.manifests.merge import local_edits, merge, pending_changes
from kubectl_olm.manifests.normalize import without_server_fields
from kubectl_olm.manifests.schema import schema_for, without_unknown_fields

_SCHEMA_LAG = 10.0  # for every API server to serve a CRD's new schema


def entries_patch(live: Obj, entries: list[Obj]) -> list[Obj]:
    """A JSON Patch that sets managedFields, or fails with a 409 after a race. `[{}]` clears the list."""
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

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return step_permissions(step, kind, "patch") | escalation(plan.before[step.ref], plan)


class ConvertToSsa(Action):
    """Takes over the installer's fields, so that server-side apply can remove them later."""

    name = "convert-to-ssa"
    summary = "take their fields over"

    def run(self, step: Step, context: RunContext) -> None:
        def convert(live: Obj | None) -> Obj | None:
            entries = ownership.converted(live or {}, (*step.managers, ownership.INVENTED_MANAGER))
            if live and entries is not None:
                return context.cluster.patch(step.ref, entries_patch(live, entries))
            return live

        context.update(step.ref, convert)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        if live := cluster.get(step.ref):
            entries = ownership.converted(live, step.managers) or []
            cluster.patch(step.ref, entries_patch(live, entries), dry_run=True)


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
        annotation = annotations_of(step.content).get(LAST_APPLIED)
        cluster.patch(step.ref, _annotation_patch(annotation), dry_run=True)


STRIP_ANNOTATION, CONVERT_TO_SSA, RESTORE_OWNERSHIP = StripAnnotation(), ConvertToSsa(), RestoreOwnership()


def escalation(obj: Obj, plan: Plan) -> RequiredPermissions:
    """What it takes to write a role or a binding: all that it grants, or the verb escalate or bind."""
    ref, granted = Ref.of(obj), dig(obj, "roleRef")
    if ref.group != kinds.ROLE.group:
        return {}
    kind = kinds.ROLE if (granted or obj)["kind"] == kinds.ROLE.name else kinds.CLUSTER_ROLE
    role_ref = kind.ref(granted["name"] if granted else ref.name, ref.namespace)
    planned = (step.content for step in plan.steps if step.ref == role_ref and step.content)
    role = next(planned, plan.before.get(role_ref))
    held = [
        Permission(group, resource, verb, ref.namespace)
        for rule in list_at(role, "rules")
        for group, resource in product(list_at(rule, "apiGroups"), list_at(rule, "resources"))
        for verb in list_at(rule, "verbs")
    ]
    special_verb = "bind" if granted else "escalate"
    special = Permission(kind.group, kind.plural, special_verb, ref.namespace, role_ref.name)
    return {special: tuple(held) or (EVERYTHING,)}


def server_dry_run(cluster: ClusterWriter, live: Obj, content: Obj) -> Obj:
    """What the server would store. A patch of whole fields shows it what conversion and apply would leave."""
    own = without_server_fields(cluster.addon, live)
    fields = {f"/{key}": content.get(key) for key in {*own, *content} - {"apiVersion", "kind", "metadata"}}
    for section, read in (("labels", labels_of), ("annotations", annotations_of)):
        added = {
            key: value for key, value in read(live).items() if key not in read(own) and key != LAST_APPLIED
        }
        fields[f"/metadata/{section}"] = added | read(content)
    patch = [{"op": "add", "path": path, "value": value} for path, value in fields.items()]
    return cluster.patch(Ref.of(live), patch, dry_run=True)


def as_admitted(cluster: ClusterWriter, live: Obj, contents: Iterable[Obj]) -> list[Obj]:
    """The contents as mutating admission rewrites them. Such a change must not count as a user's edit."""
    admitted = []
    for content in contents:
        with suppress(ApiError):
            admitted.append(server_dry_run(cluster, live, without_server_fields(cluster.addon, content)))
    return admitted


class Apply(Action):
    """Makes an object what the plan says, and keeps what others have edited meanwhile."""

    name = "apply"
    writes = True

    def run(self, step: Step, context: RunContext) -> None:
        self.write(step, context)

    def write(self, step: Step, context: RunContext) -> Obj:
        schema = schema_for(context.plan.new_crds, step.ref)

        def is_schema_lag(problem: OlmError, failures: int) -> bool:
            if schema is None or not isinstance(problem, ApiError) or problem.is_admission:
                return False
            return problem.is_unknown_field or problem.status in (404, 422)

        change = partial(_apply, step, context, schema)
        retry(lambda: context.update(step.ref, change), is_schema_lag, _SCHEMA_LAG, context.cluster.clock)
        return context.replies[step.ref]

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        live, content = cluster.get(step.ref), step.content or {}
        if live is None or is_deleting(live):
            cluster.apply(content, dry_run=True)
        else:
            server_dry_run(cluster, live, content)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        # A rollback deletes what the run has created.
        verbs = ("patch",) if step.ref in plan.before else ("create", "patch", "delete")
        return step_permissions(step, kind, *verbs) | escalation(step.content or {}, plan)


def _apply(step: Step, context: RunContext, schema: Obj | None, live: Obj | None) -> Obj:
    cluster, content = context.cluster, step.content or {}
    if is_deleting(live):
        context.waiter.poll(
            step.ref, lambda: "still being deleted" if is_deleting(cluster.get(step.ref)) else None
        )
        live = None
    if live is None:
        live = cluster.apply(content)
    elif pending_changes(
        cluster.addon, live, content := _with_later_edits(step, context, live, schema), schema
    ):
        if (entries := ownership.claiming(cluster.addon, live, content)) is not None:
            live = cluster.patch(step.ref, entries_patch(live, entries))
        body = ownership.our_share(cluster.addon, live, content)
        unchanged = {"resourceVersion": live["metadata"]["resourceVersion"]}
        live = cluster.apply(body | {"metadata": body["metadata"] | unchanged})
    real_entries = [each for each in field_entries(live) if each.get("manager") != ownership.INVENTED_MANAGER]
    if real_entries == field_entries(live):
        return live
    return cluster.patch(step.ref, entries_patch(live, real_entries))


def _with_later_edits(step: Step, context: RunContext, live: Obj, schema: Obj | None) -> Obj:
    """The step's content, merged with edits made since the plan. Hours may pass before a resume."""
    cluster, content = context.cluster, step.content or {}
    bases = [
        without_unknown_fields(each, schema) for each in (context.plan.before.get(step.ref), content) if each
    ]
    merged = merge(cluster.addon, content, local_edits(cluster.addon, live, bases, schema))
    if merged.conflicts:
        bases += as_admitted(cluster, live, bases)
        merged = merge(cluster.addon, content, local_edits(cluster.addon, live, bases, schema))
    for conflict in merged.conflicts:
        message = f"it was edited during the run, at {conflict.describe('the plan', 'the target')}"
        raise OlmError(message, code=Code.CHANGED_MEANWHILE)
    return merged.content


APPLY = Apply()


class ReplaceCrd(Apply):
    """Gives a CRD a new schema, once its custom resources are seen to fit it."""

    name = "replace-crd"

    def guard(self, step: Step, plan: Plan, reader: Reader) -> Iterable[Finding]:
        old, new = reader.current(step.ref), step.content or {}
        if old is None or is_deleting(old) or not narrowings(old, new):
            return ()
        read_custom_resources(reader, [old])
        return errors(crd_findings(reader.snapshot(), old, new, dict.fromkeys(plan.deleted)))

    def run(self, step: Step, context: RunContext) -> None:
        def why_not_served(crd: Obj | None) -> str | None:
            if is_true(crd, "Established"):
                return None
            return f"not served yet ({quoted(condition(crd, 'NamesAccepted'))})"

        if why_not_served(self.write(step, context)):
            context.waiter.poll(step.ref, lambda: why_not_served(context.cluster.get(step.ref)))


REPLACE_CRD = ReplaceCrd()
