"""The dependency graph. Edges come from what objects say, so a new object needs no new code."""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING

import networkx as nx

from kubectl_olm.model import kinds
from kubectl_olm.model.crds import defined_kind
from kubectl_olm.model.objects import Obj, dig, listed
from kubectl_olm.model.olm_labels import is_made_by_olm, olm_owner
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.workloads import Controller, controller_role, deployment_specs, pod_specs

Edges = Iterator[tuple[Ref, Ref]]
if TYPE_CHECKING:
    Graph = nx.DiGraph[Ref]


def build_graph(objects: Mapping[Ref, Obj]) -> "Graph":
    """An edge leads from an object to one that needs it."""
    graph: Graph = nx.DiGraph()
    graph.add_nodes_from(sorted(objects))
    for ref in sorted(objects):
        for rule in (_containment, _access, _controllers, _ownership, _policies):
            graph.add_edges_from(edge for edge in rule(ref, objects) if all(end in objects for end in edge))
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return graph


def _of_kind(objects: Iterable[Ref], kind: kinds.Kind, namespace: str | None = None) -> list[Ref]:
    return [ref for ref in objects if kind.matches(ref) and namespace in (None, ref.namespace)]


def _containment(ref: Ref, objects: Mapping[Ref, Obj]) -> Edges:
    yield kinds.NAMESPACE.ref(ref.namespace), ref
    if kinds.CRD.matches(ref):
        yield from ((ref, each) for each in _of_kind(objects, defined_kind(objects[ref])))


def _access(ref: Ref, objects: Mapping[Ref, Obj]) -> Edges:
    role = dig(objects[ref], "roleRef")
    if not role:
        return
    kind = kinds.ROLE if role["kind"] == kinds.ROLE.name else kinds.CLUSTER_ROLE
    yield kind.ref(role["name"], ref.namespace), ref
    for subject in listed(objects[ref], "subjects"):
        account = kinds.SERVICE_ACCOUNT.ref(subject.get("name", ""), subject.get("namespace", ""))
        yield account, ref
        for workload in objects if not is_made_by_olm(objects[ref]) else ():
            names = (pod.get("serviceAccountName") for pod in pod_specs(objects[workload]))
            if workload.namespace == account.namespace and account.name in names:
                yield ref, workload


def _controllers(ref: Ref, objects: Mapping[Ref, Obj]) -> Edges:
    role = controller_role(objects[ref])
    if role is None:
        return
    served = kinds.CSV if role is Controller.OLM else kinds.CATALOG
    yield from ((ref, each) for each in _of_kind(objects, served))
    for other, obj in objects.items():
        # Accounts, policies, certificates: whatever plain object stands beside it, its pods may need.
        beside = other.namespace == ref.namespace and other.group != kinds.OLM_GROUP and not pod_specs(obj)
        if kinds.CRD.matches(other) or (beside and not is_made_by_olm(obj)):
            yield other, ref


def _ownership(ref: Ref, objects: Mapping[Ref, Obj]) -> Edges:
    if owner := olm_owner(objects[ref]):
        yield owner, ref
    if kinds.CSV.matches(ref):
        yield from ((group, ref) for group in _of_kind(objects, kinds.OPERATOR_GROUP, ref.namespace))
        yield from (
            (ref, kinds.DEPLOYMENT.ref(name, ref.namespace)) for name in deployment_specs(objects[ref])
        )
        for api in listed(objects[ref], "spec", "apiservicedefinitions", "owned"):
            service = kinds.API_SERVICE.ref(f"{api.get('version')}.{api.get('group')}")
            yield kinds.DEPLOYMENT.ref(str(api.get("deploymentName")), ref.namespace), service


def _policies(ref: Ref, objects: Mapping[Ref, Obj]) -> Edges:
    if denies_traffic(objects[ref]):
        neighbours = _of_kind(objects, kinds.NETWORK_POLICY, ref.namespace)
        yield from ((each, ref) for each in neighbours if not denies_traffic(objects[each]))


def denies_traffic(obj: Obj) -> bool:
    allows = listed(obj, "spec", "ingress") or listed(obj, "spec", "egress")
    return obj["kind"] == kinds.NETWORK_POLICY.name and not allows
