"""The steps that change an object in place. Each reads what is there, so each is safe to run twice."""

from collections.abc import Callable
from contextlib import suppress

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.errors import ApiError
from kubectl_olm.cluster.retry import retry
from kubectl_olm.execution.waiting import Waiter
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.objects import LAST_APPLIED, Obj, annotations_of, field_entries, is_deleting, labels_of
from kubectl_olm.model.plan import Plan, Step
from kubectl_olm.model.ref import Ref
from kubectl_olm.planning import ownership
from kubectl_olm.planning.essence import as_written
from kubectl_olm.planning.merge import local_edits, merge
from kubectl_olm.planning.schema import pruned, schema_for
from kubectl_olm.planning.steps import write_step

_SCHEMA_LAG = 10.0  # for every API server to serve a CRD's new schema


def annotation_patch(value: str | None) -> Obj:
    return {"metadata": {"annotations": {LAST_APPLIED: value}}}


def entries_patch(live: Obj, entries: list[Obj]) -> list[Obj]:
    """Setting the resourceVersion makes a race a 409. One empty entry is how the list is cleared."""
    return [
        {"op": "replace", "path": "/metadata/resourceVersion", "value": live["metadata"]["resourceVersion"]},
        {"op": "add", "path": "/metadata/managedFields", "value": entries or [{}]},
    ]


def server_dry_run(api: Api, live: Obj, content: Obj) -> Obj:
    """What the server would store. A patch of whole fields shows it what conversion and apply would leave."""
    own = as_written(live)
    fields = {f"/{key}": content.get(key) for key in {*own, *content} - {"apiVersion", "kind", "metadata"}}
    for field, read in (("labels", labels_of), ("annotations", annotations_of)):
        added = {
            key: value for key, value in read(live).items() if key not in read(own) and key != LAST_APPLIED
        }
        fields[f"/metadata/{field}"] = added | read(content)
    patch = [{"op": "add", "path": path, "value": value} for path, value in fields.items()]
    return api.patch(Ref.of(live), patch, dry_run=True)


def as_admitted(api: Api, live: Obj, contents: list[Obj]) -> list[Obj]:
    """What admission makes of these. A webhook may rewrite an object at every write, and that is no edit."""
    admitted = []
    for content in contents:
        with suppress(ApiError):
            admitted.append(server_dry_run(api, live, as_written(content)))
    return admitted


def new_crds(plan: Plan) -> list[Obj]:
    return [
        step.content
        for step in plan.steps
        if kinds.CRD.matches(step.ref) and step.content and "spec" in step.content
    ]


class Writes:
    def __init__(self, api: Api, plan: Plan, waiter: Waiter) -> None:
        self._api, self._plan, self._waiter = api, plan, waiter
        self._replies: dict[Ref, Obj] = {}  # saves a read between two steps on one object

    def strip(self, step: Step) -> None:
        try:
            self._replies[step.ref] = self._api.patch(step.ref, annotation_patch(None))
        except ApiError as problem:
            if problem.status != 404:
                raise

    def convert(self, step: Step) -> None:
        def change(live: Obj | None) -> Obj | None:
            entries = ownership.converted(live or {}, (*step.managers, ownership.INVENTED_MANAGER))
            return live if live is None or entries is None else self._set_entries(live, entries)

        self._update(step.ref, change)

    def restore_ownership(self, step: Step) -> None:
        def change(live: Obj | None) -> Obj | None:
            annotation = annotations_of(step.content).get(LAST_APPLIED)
            if live and annotations_of(live).get(LAST_APPLIED) != annotation:
                live = self._api.patch(step.ref, annotation_patch(annotation))
            entries = ownership.restored(live or {}, step.content or {})
            return (
                self._set_entries(live, entries)
                if live and not ownership.same_entries(entries, field_entries(live))
                else live
            )

        self._update(step.ref, change)

    def write(self, step: Step) -> Obj:
        schema = schema_for(new_crds(self._plan), step.ref)

        def lags(problem: OlmError, failures: int) -> bool:
            stale = isinstance(problem, ApiError) and (
                problem.is_unknown_field or problem.status in (404, 422)
            )
            return stale and schema is not None and not getattr(problem, "is_admission", False)

        retry(lambda: self._update(step.ref, lambda live: self._apply(step, live, schema)), lags, _SCHEMA_LAG)
        return self._replies[step.ref]

    def _apply(self, step: Step, live: Obj | None, schema: Obj | None) -> Obj:
        content = step.content or {}
        if is_deleting(live):
            self._waiter.poll(
                step.ref, lambda: "still being deleted" if is_deleting(self._api.get(step.ref)) else None
            )
            live = None
        if live is None:
            live = self._api.apply(content)
        elif write_step(live, content := self._with_later_edits(step, live, schema), schema, ""):
            if (entries := ownership.claiming(live, content)) is not None:
                live = self._set_entries(live, entries)
            body = ownership.our_share(live, content)
            guard = {"resourceVersion": live["metadata"]["resourceVersion"]}
            live = self._api.apply(body | {"metadata": body["metadata"] | guard})
        genuine = [
            entry for entry in field_entries(live) if entry.get("manager") != ownership.INVENTED_MANAGER
        ]
        return live if genuine == field_entries(live) else self._set_entries(live, genuine)

    def _with_later_edits(self, step: Step, live: Obj, schema: Obj | None) -> Obj:
        """Hours may pass between a plan and its resume."""
        bases = [pruned(each, schema) for each in (self._plan.before.get(step.ref), step.content) if each]
        merged = merge(step.content or {}, local_edits(live, bases, schema))
        if merged.conflicts:
            bases += as_admitted(self._api, live, bases)
            merged = merge(step.content or {}, local_edits(live, bases, schema))
        for conflict in merged.conflicts:
            message = f"it was edited during the run, at {conflict.describe('the plan', 'the target')}"
            raise OlmError(message, code="changed-meanwhile")
        return merged.content

    def _set_entries(self, live: Obj, entries: list[Obj]) -> Obj:
        return self._api.patch(Ref.of(live), entries_patch(live, entries))

    def _update(self, ref: Ref, change: Callable[[Obj | None], Obj | None]) -> None:
        def attempt() -> None:
            if result := change(self._replies.pop(ref, None) or self._api.get(ref)):
                self._replies[ref] = result

        self._api.client.on_conflict(attempt)
