"""What must come before what among OLM's objects, and among the steps on them."""

from collections.abc import Iterator, Mapping
from itertools import product

from kubectl_olm.engine.plan import Step
from kubectl_olm.engine.planning.ordering import is_leftover
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import is_holder
from kubectl_olm.kube.objects import Obj, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.workloads import deployment_specs, pod_specs
from kubectl_olm.manifests.graph import Edges, of_kind
from kubectl_olm.olm.changes.removal import REMOVE_FINALIZER
from kubectl_olm.olm.changes.roll import ROLL_DEPLOYMENT
from kubectl_olm.olm.controllers import Controller, controller_role
from kubectl_olm.olm.kinds import CATALOG, CSV, OLM_GROUP, OPERATOR_GROUP
from kubectl_olm.olm.labels import is_made_by_olm, olm_owner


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
        yield from (
            (ref, kinds.DEPLOYMENT.ref(name, ref.namespace)) for name in deployment_specs(objects[ref])
        )
        for api in list_at(objects[ref], "spec", "apiservicedefinitions", "owned"):
            service = kinds.API_SERVICE.ref(f"{api.get('version')}.{api.get('group')}")
            yield kinds.DEPLOYMENT.ref(str(api.get("deploymentName")), ref.namespace), service


def removal_order(steps: list[Step], objects: Mapping[Ref, Obj]) -> Iterator[tuple[Step, Step]]:
    prunes = [step for step in steps if step.action.deletes]
    leftovers = [step for step in prunes if is_leftover(step, objects)]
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
    yield from product([*leftovers, *finalizers], (step for step in prunes if is_holder(step.ref)))


EDGE_RULES = (controller_edges, ownership_edges)
