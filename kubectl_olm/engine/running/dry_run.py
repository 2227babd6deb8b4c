"""Has the API server check each step, admission included, without storing anything.

Dry runs do not chain: none sees an earlier conversion, a new namespace or a new schema. A refusal
that only such an earlier step would cure is reported as unchecked, not as a failure.
"""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import partial

from kubectl_olm.engine.history.lock import HISTORY_NAMESPACE, NAMESPACE_OBJECT, lease_object
from kubectl_olm.engine.history.run import Actor
from kubectl_olm.engine.history.store import first_record, runs_in
from kubectl_olm.engine.model import Plan, Step
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter, on_conflict
from kubectl_olm.kube.crds import defining, schemas
from kubectl_olm.kube.errors import ApiError, ignoring
from kubectl_olm.kube.objects import Obj, dig
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.crd_safety.validation import fits_schema


@dataclass(frozen=True)
class Check:
    """One result of a dry run. `passed` is None for what could not be checked."""

    id: str  # the step's, or what else was checked
    ref: Ref
    _: KW_ONLY
    passed: bool | None
    detail: str = ""

    def document(self) -> Obj:
        return {"id": self.id, "object": self.ref.document(), "passed": self.passed, "detail": self.detail}


def dry_run(cluster: ClusterWriter, proposal: Proposal) -> list[Check]:
    plan = proposal.plan
    for crd in plan.new_crds:
        cluster.learn(crd)

    def of_step(name: str, step: Step) -> Callable[[], Check]:
        send = partial(on_conflict, cluster, partial(step.action.dry_run, step, cluster))
        return partial(_check, name, step.ref, send, partial(_needed_earlier_step, plan, step))

    tasks = [of_step(step.id, step) for step in plan.steps]
    if proposal.run is None:
        tasks += _checkpoint_tasks(cluster, proposal)
        tasks += (of_step(step.action.name, step) for step in proposal.prelude_steps)
    return list(workers.map(lambda task: task(), tasks))


def _checkpoint_tasks(cluster: ClusterWriter, proposal: Proposal) -> Iterator[Callable[[], Check]]:
    _, objects = first_record(proposal.checkpoint, runs_in(proposal.snapshot), Actor("", ""), cluster.now())
    for obj in [NAMESPACE_OBJECT] if proposal.is_first_run else (lease_object("dry run", 0), *objects):
        send = partial(cluster.create, obj, dry_run=True)
        yield partial(_check, "checkpoint", Ref.of(obj), send, lambda _: None)
    for obj in objects if proposal.is_first_run else ():
        why = f"Namespace {HISTORY_NAMESPACE} does not exist yet"
        yield partial(Check, "checkpoint", Ref.of(obj), passed=None, detail=why)


def _check(
    name: str, ref: Ref, send: Callable[[], object], needed_earlier_step: Callable[[ApiError], str | None]
) -> Check:
    try:
        with ignoring(409):  # it exists already: validation and admission come before that is found
            send()
    except ApiError as problem:
        if "does not support dry run" in problem.message:
            return Check(name, ref, passed=None, detail=problem.message)
        reason = None if problem.is_admission else needed_earlier_step(problem)
        return Check(name, ref, passed=None if reason else False, detail=reason or problem.message)
    return Check(name, ref, passed=True)


def _needed_earlier_step(plan: Plan, step: Step, problem: ApiError) -> str | None:
    created = plan.written.keys() - plan.before.keys()
    crd = defining(plan.new_crds, step.ref)
    if problem.status == 404:
        role = dig(step.content, "roleRef", "name")
        needed = [step.ref, kinds.NAMESPACE.ref(step.ref.namespace), kinds.CLUSTER_ROLE.ref(str(role))]
        needed = needed[step.action.writes :] + ([Ref.of(crd)] if crd else [])
        return next((f"{ref} does not exist yet" for ref in needed if ref in created), None)
    if crd and (problem.is_unknown_field or problem.status == 422) and _fits(step.content, crd):
        return f"it needs the new schema of {Ref.of(crd).name}, which a dry run does not see"
    return None


def _fits(content: Obj | None, crd: Obj) -> bool:
    schema = schemas(crd).get(Ref.of(content).version) if content and "kind" in content else None
    return not schema or fits_schema(content, schema)
