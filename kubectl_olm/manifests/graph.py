"""The dependency graph. Edges come from what objects say, so a new object needs no new code."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING

from kubectl_olm.kube import kinds
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.objects import Obj, dig, list_at
from kubectl_olm.kube.ref import Ref

Edges = Iterator[tuple[Ref, Ref]]
EdgeRule = Callable[[Ref, Mapping[Ref, Obj]], Edges]  # gives the edges that one object accounts for
if TYPE_CHECKING:
    import networkx as nx

    Graph = nx.DiGraph[Ref]


def build_graph(addon: Addon, objects: Mapping[Ref, Obj], more_rules: Iterable[EdgeRule]) -> "Graph":
    """An edge leads from an object to one that needs it."""
    import networkx as nx  # it takes longer than all the reads of `status`, which needs no graph

    graph: Graph = nx.DiGraph()
    graph.add_nodes_from(sorted(objects))
    rules: list[EdgeRule] = [_containment, partial(_access, addon), _policies, *more_rules]
    for ref in sorted(objects):
        for rule in rules:
            graph.add_edges_from(edge for edge in rule(ref, objects) if all(end in objects for end in edge))
    graph.remove_edges_from(list(nx.selfloop_edges(graph)))
    return graph


def of_kind(objects: Iterable[Ref], kind: kinds.Kind, namespace: str | None = None) -> list[Ref]:
    return [ref for ref in objects if kind.matches(ref) and namespace in (None, ref.namespace)]


def _containment(ref: Ref, objects: Mapping[Ref, Obj]) -> Edges:
    yield kinds.NAMESPACE.ref(ref.namespace), ref
    if kinds.CRD.matches(ref):
        yield from ((ref, each) for each in of_kind(objects, defined_kind(objects[ref])))


def _access(addon: Addon, ref: Ref, objects: Mapping[Ref, Obj]) -> Edges:
    role = dig(objects[ref], "roleRef")
    if not role:
        return
    kind = kinds.ROLE if role["kind"] == kinds.ROLE.name else kinds.CLUSTER_ROLE
    yield kind.ref(role["name"], ref.namespace), ref
    for subject in list_at(objects[ref], "subjects"):
        account = kinds.SERVICE_ACCOUNT.ref(subject.get("name", ""), subject.get("namespace", ""))
        yield account, ref
        for workload in objects if not addon.is_generated(objects[ref]) else ():
            names = (pod.get("serviceAccountName") for pod in addon.pod_specs(objects[workload]))
            if workload.namespace == account.namespace and account.name in names:
                yield ref, workload


def _policies(ref: Ref, objects: Mapping[Ref, Obj]) -> Edges:
    if denies_traffic(objects[ref]):
        neighbours = of_kind(objects, kinds.NETWORK_POLICY, ref.namespace)
        yield from ((each, ref) for each in neighbours if not denies_traffic(objects[each]))


def denies_traffic(obj: Obj) -> bool:
    allows = list_at(obj, "spec", "ingress") or list_at(obj, "spec", "egress")
    return obj["kind"] == kinds.NETWORK_POLICY.name and not allows
