"""Gives steps the graph's edges, and puts them in running order."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise, product

import networkx as nx

from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.objects import Obj
from kubectl_olm.model.olm_labels import is_made_by_olm
from kubectl_olm.model.plan import WRITES, Action, Step
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.workloads import controller_role
from kubectl_olm.planning.graph import build_graph

_RANK = {action: rank for rank, action in enumerate(Action)}
Pairs = Iterable[tuple[Step, Step]]


def in_order(
    steps: Iterable[Step], objects: Mapping[Ref, Obj]
) -> tuple[tuple[Step, ...], tuple[tuple[Ref, Ref], ...]]:
    """Returns the steps with their needs, and the edges between the objects."""
    graph = build_graph(objects)
    by_id = {step.id: step for step in steps}
    ranked = sorted(by_id.values(), key=lambda step: (_RANK[step.action], step.ref))
    order: nx.DiGraph[str] = nx.DiGraph()
    order.add_nodes_from(step.id for step in ranked)
    if nx.is_directed_acyclic_graph(graph):
        later = {ref: nx.descendants(graph, ref) for ref in graph}
        order.add_edges_from(
            (first.id, then.id) for first, then in _rules(ranked, later, objects) if first is not then
        )
    if not (nx.is_directed_acyclic_graph(graph) and nx.is_directed_acyclic_graph(order)):
        raise OlmError("the release's objects depend on each other in a circle, so they have no safe order")
    order = nx.transitive_reduction(order)
    position = {step.id: index for index, step in enumerate(ranked)}
    running_order = nx.lexicographical_topological_sort(order, key=position.__getitem__)
    ordered = (replace(by_id[each], needs=tuple(sorted(order.predecessors(each)))) for each in running_order)
    return tuple(ordered), tuple(sorted(nx.transitive_reduction(graph).edges))


def _rules(
    steps: list[Step], later: Mapping[Ref, set[Ref]], objects: Mapping[Ref, Obj]
) -> Iterator[tuple[Step, Step]]:
    on_object: dict[Ref, list[Step]] = defaultdict(list)
    for step in steps:
        if not step.sweep and step.action is not Action.REMOVE_FINALIZER:
            on_object[step.ref].append(step)
    for same_object in on_object.values():
        yield from pairwise(same_object)
    writes = [step for step in steps if step.action in WRITES]
    prunes = [step for step in steps if step.action is Action.PRUNE]
    yield from (
        (first, then) for first, then in product(writes, writes) if then.ref in later.get(first.ref, ())
    )
    for write, prune in product(writes, prunes):
        # An old release's pods may not start under the newer one's policies; all else goes once it is unused.
        early = kinds.NETWORK_POLICY.matches(prune.ref) and write.action is Action.ROLL_DEPLOYMENT
        if early or not kinds.NETWORK_POLICY.matches(prune.ref) or kinds.NETWORK_POLICY.matches(write.ref):
            yield (prune, write) if early else (write, prune)
    yield from _removal_rules(steps, prunes, later, objects)


def _removal_rules(
    steps: list[Step], prunes: list[Step], later: Mapping[Ref, set[Ref]], objects: Mapping[Ref, Obj]
) -> Pairs:
    def is_leftover(step: Step) -> bool:
        return step.sweep or (step.ref in objects and is_made_by_olm(objects[step.ref]))

    leftovers = [step for step in prunes if is_leftover(step)]
    own = [step for step in prunes if not is_leftover(step)]
    holders = [step for step in own if kinds.CRD.matches(step.ref) or kinds.NAMESPACE.matches(step.ref)]
    finalizers = [step for step in steps if step.action is Action.REMOVE_FINALIZER]
    controllers = [
        step
        for step in steps
        if step.action in (Action.PRUNE, Action.ROLL_DEPLOYMENT)
        and controller_role(objects.get(step.ref, {"kind": ""}))
    ]
    yield from ((first, then) for first, then in product(own, own) if first.ref in later.get(then.ref, ()))
    # A running controller would make its leftovers, and put its finalizer, straight back.
    yield from product(controllers, [*leftovers, *finalizers])
    yield from product((step for step in own if kinds.CSV.matches(step.ref)), [*leftovers, *finalizers])
    yield from product(leftovers, finalizers)
    # A finalizer blocks the deletion of its CRD, and a dead APIService that of any namespace.
    yield from product([*leftovers, *finalizers], holders)
    yield from ((first, then) for first, then in product(holders, holders) if first.ref.kind < then.ref.kind)
