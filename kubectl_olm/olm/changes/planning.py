"""What every plan for OLM's own objects allows for: their order, and what OLM created at run time."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from itertools import product

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.engine.model import Operation, Plan, Step
from kubectl_olm.engine.planning.ordering import is_on_generated_object
from kubectl_olm.engine.planning.planner import Goal, plan_toward
from kubectl_olm.engine.planning.undo import edit_conflict
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import is_crd_or_namespace
from kubectl_olm.kube.finding import Loss, LossKind, error, warning
from kubectl_olm.kube.health.rollout import pods_of
from kubectl_olm.kube.images import Image
from kubectl_olm.kube.objects import Obj, finalizers_of, list_at, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.graph import Edges, of_kind
from kubectl_olm.olm.addon import OLM, deployment_specs, is_made_by_olm, olm_owner, pod_specs
from kubectl_olm.olm.changes.actions import OLM_PRUNE, REMOVE_FINALIZER, ROLL_DEPLOYMENT
from kubectl_olm.olm.controllers import Controller, controller_role, is_stuck, main_container, own_controllers
from kubectl_olm.olm.kinds import (
    CATALOG,
    CSV,
    CSV_FINALIZER,
    OLM_GROUP,
    OPERATOR_GROUP,
    PACKAGES_API,
    PACKAGESERVER,
)
from kubectl_olm.olm.ownership import leftovers
from kubectl_olm.olm.versions.release import known_facts


def plan_olm(goal: Goal, snapshot: Snapshot, options: Options) -> Plan:
    server = [kinds.DEPLOYMENT.ref(PACKAGESERVER, goal.namespace), PACKAGES_API]
    goal = replace(
        goal,
        contents=dict(goal.contents),
        steps=list(goal.steps),
        findings=list(goal.findings),
        context={ref: obj for ref in server if (obj := snapshot.get(ref))},
    )
    if is_stuck(snapshot):  # rolling a CSV that is right already writes nothing but its phase
        reason = "olm-operator does not replace its unready pods unless it is told to install the CSV again"
        goal.forced = {CSV.ref(PACKAGESERVER, goal.namespace): reason}
    for ref in list(filter(OPERATOR_GROUP.matches, goal.contents)):
        if snapshot.lacks(ref) and (
            others := list(map(name_of, snapshot.all(OPERATOR_GROUP, ref.namespace)))
        ):
            _settle_second_group(goal, ref, others, options)
    return plan_toward(goal, snapshot, options)


def _settle_second_group(goal: Goal, ref: Ref, others: list[str], options: Options) -> None:
    message = f"{ref} would stand beside your {join(others)}, and OLM runs no operator where there are two"
    if goal.operation is Operation.ROLLBACK:
        fix = "leave it out with --on-conflict keep, or make it with --allow edited-since"
        lost = [Loss(LossKind.EDIT, ref, detail=other) for other in others]
        goal.findings.append(edit_conflict(message, lost, options, fix))
    elif options.on_conflict:
        goal.findings.append(warning(Code.CONFLICT, message, ref))
    else:
        fix = "leave it out with --on-conflict keep, or make it with --on-conflict release"
        goal.findings.append(error(Code.CONFLICT, message, ref, fix))
    if options.on_conflict == "keep":
        del goal.contents[ref]
        goal.steps = [step for step in goal.steps if step.ref != ref]
        goal.findings[-1] = replace(goal.findings[-1], message=f"{message}; it is left out")


def controller_edges(ref: Ref, objects: Mapping[Ref, Obj]) -> Edges:
    role = controller_role(objects[ref])
    if role is None:
        return
    served = CSV if role is Controller.OLM else CATALOG
    yield from ((ref, each) for each in of_kind(objects, served))
    for other, obj in objects.items():
        # Accounts, policies, certificates: whatever plain object stands beside it, its pods may need.
        beside = other.namespace == ref.namespace and other.group != OLM_GROUP and not pod_specs(obj)
        if kinds.CRD.matches(other) or (beside and not is_made_by_olm(obj)):
            yield other, ref


def ownership_edges(ref: Ref, objects: Mapping[Ref, Obj]) -> Edges:
    if owner := olm_owner(objects[ref]):
        yield owner, ref
    if CSV.matches(ref):
        yield from ((group, ref) for group in of_kind(objects, OPERATOR_GROUP, ref.namespace))
        for name in deployment_specs(objects[ref]):
            yield ref, kinds.DEPLOYMENT.ref(name, ref.namespace)
        for api in list_at(objects[ref], "spec", "apiservicedefinitions", "owned"):
            service = kinds.API_SERVICE.ref(f"{api.get('version')}.{api.get('group')}")
            yield kinds.DEPLOYMENT.ref(str(api.get("deploymentName")), ref.namespace), service


def removal_order(steps: list[Step], objects: Mapping[Ref, Obj]) -> Iterator[tuple[Step, Step]]:
    prunes = [step for step in steps if step.action.deletes]
    leftovers = [step for step in prunes if is_on_generated_object(OLM, step, objects)]
    finalizers = [step for step in steps if step.action is REMOVE_FINALIZER]
    csvs = [step for step in prunes if CSV.matches(step.ref) and step not in leftovers]
    controllers = [
        step
        for step in steps
        if (step in prunes or step.action is ROLL_DEPLOYMENT)
        and controller_role(objects.get(step.ref, {"kind": ""}))
    ]
    # A running controller would make its leftovers, and put its finalizer, straight back.
    yield from product([*controllers, *csvs], [*leftovers, *finalizers])
    yield from product(leftovers, finalizers)
    # Kubernetes rewrites an aggregated role when its parts go, and so makes it again if it has just gone too.
    aggregated = [step for step in leftovers if "aggregationRule" in objects.get(step.ref, ())]
    yield from product(aggregated, (step for step in leftovers if step not in aggregated))
    # A finalizer blocks the deletion of its CRD, and a dead APIService that of any namespace.
    yield from product([*leftovers, *finalizers], (step for step in prunes if is_crd_or_namespace(step.ref)))


EDGE_RULES = (controller_edges, ownership_edges)


def finalizer_in_play(snapshot: Snapshot) -> bool:
    """Whether a CSV has OLM's finalizer, or a controller may yet add it."""
    if any(CSV_FINALIZER in finalizers_of(csv) for csv in snapshot.all(CSV)):
        return True
    facts = known_facts()
    operator = own_controllers(snapshot).get(Controller.OLM)
    specs = [*pod_specs(operator), *(pod["spec"] for pod in pods_of(snapshot, operator))] if operator else []
    versions = (facts.version_of(Image.parse(str(main_container(spec).get("image")))) for spec in specs)
    return any(version is None or facts.clears_finalizer(version) for version in versions)


def finalizer_removal(namespace: str, reason: str) -> Step:
    reason += f" {CSV_FINALIZER}, so it comes off every CSV"
    return Step(REMOVE_FINALIZER, CSV.ref(PACKAGESERVER, namespace), reason, all_matching=True)


def cleanup_steps(snapshot: Snapshot, namespace: str, owners: Collection[Ref] | None) -> Iterator[Step]:
    for ref in leftovers(snapshot, owners):
        if ref != PACKAGES_API:
            yield Step(OLM_PRUNE, ref, "OLM made it at run time, and nothing would collect it")
    if own_controllers(snapshot) or snapshot.get(PACKAGES_API):
        reason = "left behind, it would block every namespace deletion"
        yield Step(OLM_PRUNE, PACKAGES_API, reason, all_matching=True)
    if finalizer_in_play(snapshot):
        yield finalizer_removal(namespace, "no controller is left to clear")
