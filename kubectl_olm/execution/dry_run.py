"""Has the API server check each step, admission included, without storing anything.

Dry runs do not chain: none sees an earlier conversion, a new namespace or a new schema. A refusal
that only such an earlier step would cure is reported as unchecked, not as a failure.
"""

from collections.abc import Callable
from functools import partial

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.errors import ApiError
from kubectl_olm.cluster.reader import workers
from kubectl_olm.execution.lock import LOCK, NAMESPACE_OBJECT, lease_object
from kubectl_olm.execution.writes import annotation_patch, entries_patch, new_crds, server_dry_run
from kubectl_olm.model import kinds
from kubectl_olm.model.crds import defining
from kubectl_olm.model.objects import LAST_APPLIED, Obj, annotations_of, dig, is_deleting, listed
from kubectl_olm.model.plan import WRITES, Action, Plan, Step
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.run import Check
from kubectl_olm.planning import ownership


def dry_run(api: Api, plan: Plan, checkpoint_objects: list[Obj], probes: list[Obj]) -> list[Check]:
    for crd in new_crds(plan):
        api.learn(crd)
    tasks = [partial(_step_check, api, plan, step) for step in plan.steps]
    if api.get(kinds.NAMESPACE.ref(LOCK.namespace)):
        for obj in (lease_object("dry run", 0), *checkpoint_objects):
            send = api.create if obj["kind"] == kinds.LEASE.name else api.apply
            tasks.append(
                partial(_check, "checkpoint", Ref.of(obj), partial(send, obj, dry_run=True), lambda _: None)
            )
    else:
        create = partial(api.create, NAMESPACE_OBJECT, dry_run=True)
        tasks.append(partial(_check, "checkpoint", Ref.of(NAMESPACE_OBJECT), create, lambda _: None))
        why = f"Namespace {LOCK.namespace} does not exist yet"
        tasks += (partial(Check, "checkpoint", Ref.of(obj), None, why) for obj in checkpoint_objects)
    tasks += (
        partial(_check, "image check", Ref.of(pod), partial(api.create, pod, dry_run=True), lambda _: None)
        for pod in probes
    )
    return list(workers.map(lambda task: task(), tasks))


def _check(
    subject: str, ref: Ref, send: Callable[[], object], excuse: Callable[[ApiError], str | None]
) -> Check:
    try:
        send()
    except ApiError as problem:
        if problem.status == 409:  # it exists already: validation and admission come before that is found
            return Check(subject, ref, True)
        if "does not support dry run" in problem.message:
            return Check(subject, ref, None, problem.message)
        reason = None if problem.is_admission else excuse(problem)
        return Check(subject, ref, None if reason else False, reason or problem.message)
    return Check(subject, ref, True)


def _step_check(api: Api, plan: Plan, step: Step) -> Check:
    send = partial(api.client.on_conflict, lambda: _send(api, step))
    return _check(step.id, step.ref, send, partial(_excuse, plan, step))


def _send(api: Api, step: Step) -> None:
    live = api.get(step.ref)
    if step.action is Action.PRUNE:
        api.delete(step.ref, dry_run=True)
    elif step.action in WRITES and step.content:
        _write(api, None if is_deleting(live) else live, step.content)
    elif live is None:
        if step.action is Action.RESTORE_OWNERSHIP:
            raise ApiError(404, "not found")
    elif step.action is Action.CONVERT_TO_SSA:
        api.patch(step.ref, entries_patch(live, ownership.converted(live, step.managers) or []), dry_run=True)
    elif step.action is Action.REMOVE_FINALIZER:
        api.patch(step.ref, {"metadata": {"finalizers": None}}, dry_run=True)
    else:
        api.patch(step.ref, annotation_patch(annotations_of(step.content).get(LAST_APPLIED)), dry_run=True)


def _write(api: Api, live: Obj | None, content: Obj) -> None:
    if live is None:
        api.apply(content, dry_run=True)
    else:
        server_dry_run(api, live, content)


def _excuse(plan: Plan, step: Step, problem: ApiError) -> str | None:
    created = {each.ref for each in plan.steps if each.action in WRITES and each.ref not in plan.before}
    crd = defining(new_crds(plan), step.ref)
    if problem.status == 404:
        role = dig(step.content, "roleRef", "name")
        needed = [step.ref, kinds.NAMESPACE.ref(step.ref.namespace), kinds.CLUSTER_ROLE.ref(str(role))]
        needed = needed[step.action in WRITES :] + ([Ref.of(crd)] if crd else [])
        return next((f"{ref} does not exist yet" for ref in needed if ref in created), None)
    if crd and (problem.is_unknown_field or problem.status == 422) and _fits(step.content, crd):
        return f"it needs the new schema of {Ref.of(crd).name}, which a dry run does not see"
    return None


def _fits(content: Obj | None, crd: Obj) -> bool:
    from jsonschema import Draft4Validator

    version = Ref.of(content).version if content and "kind" in content else None
    schemas = [
        dig(each, "schema", "openAPIV3Schema")
        for each in listed(crd, "spec", "versions")
        if each["name"] == version
    ]
    return all(
        error.instance is None for schema in schemas for error in Draft4Validator(schema).iter_errors(content)
    )
