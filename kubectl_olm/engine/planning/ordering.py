"""Gives steps the graph's edges, and puts them in running order."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise, product

from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.model import Step, Subject, with_unique_ids
from kubectl_olm.kube import kinds
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.crds import is_crd_or_namespace
from kubectl_olm.kube.objects import Obj, grouped
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.graph import build_graph


def in_order(
    subject: Subject, steps: Collection[Step], objects: Mapping[Ref, Obj]
) -> tuple[tuple[Step, ...], tuple[tuple[Ref, Ref], ...]]:
    """Returns the steps with their needs, and the edges between the objects."""
    import networkx as nx

    graph = build_graph(subject.addon, objects, subject.edge_rules)
    by_id = {step.id: step for step in with_unique_ids(steps)}
    ranked = sorted(by_id.values(), key=lambda step: (subject.actions.index(step.action), step.ref))
    order: nx.DiGraph[str] = nx.DiGraph()
    order.add_nodes_from(step.id for step in ranked)
    order.add_edges_from((need, step.id) for step in ranked for need in step.needs)
    if nx.is_directed_acyclic_graph(graph):
        later = {ref: nx.descendants(graph, ref) for ref in graph}
        pairs = (*_rules(subject.addon, ranked, later, objects), *subject.step_order(ranked, objects))
        order.add_edges_from((first.id, then.id) for first, then in pairs if first is not then)
    if not (nx.is_directed_acyclic_graph(graph) and nx.is_directed_acyclic_graph(order)):
        raise OlmError("the release's objects depend on each other in a circle, so they have no safe order")
    order = nx.transitive_reduction(order)
    position = {step.id: index for index, step in enumerate(ranked)}
    running_order = nx.lexicographical_topological_sort(order, key=position.__getitem__)
    ordered = (replace(by_id[each], needs=tuple(sorted(order.predecessors(each)))) for each in running_order)
    return tuple(ordered), tuple(sorted(nx.transitive_reduction(graph).edges))


def _rules(
    addon: Addon, steps: list[Step], later: Mapping[Ref, set[Ref]], objects: Mapping[Ref, Obj]
) -> Iterator[tuple[Step, Step]]:
    single = (step for step in steps if not step.all_matching and step.action.is_restorable)
    for same_object in grouped(single, lambda step: [step.ref]).values():
        yield from pairwise(same_object)
    writes = [step for step in steps if step.action.writes]
    prunes = [step for step in steps if step.action.deletes]
    yield from (
        (first, then) for first, then in product(writes, writes) if then.ref in later.get(first.ref, ())
    )
    for write, prune in product(writes, prunes):
        # An old release's pods may not start under the newer one's policies; all else goes once it is unused.
        early = kinds.NETWORK_POLICY.matches(prune.ref) and bool(addon.deployment_specs(write.content or {}))
        if early or not kinds.NETWORK_POLICY.matches(prune.ref) or kinds.NETWORK_POLICY.matches(write.ref):
            yield (prune, write) if early else (write, prune)
    own = [step for step in prunes if not is_on_generated_object(addon, step, objects)]
    yield from ((first, then) for first, then in product(own, own) if first.ref in later.get(then.ref, ()))
    holders = [step for step in own if is_crd_or_namespace(step.ref)]
    yield from ((crd, then) for crd, then in product(holders, holders) if crd.ref.kind < then.ref.kind)


def is_on_generated_object(addon: Addon, step: Step, objects: Mapping[Ref, Obj]) -> bool:
    """Whether a controller made the step's object, so that only the subject knows when it may go."""
    return step.all_matching or (step.ref in objects and addon.is_generated(objects[step.ref]))


def in_sequence(*stages: Iterable[Step]) -> list[Step]:
    """The steps of one stage run side by side, once those of the one before are done."""
    steps: list[Step] = []
    needs: tuple[str, ...] = ()
    filled = list(filter(None, map(list, stages)))
    unique = iter(with_unique_ids([step for stage in filled for step in stage]))
    for stage in ([next(unique) for _ in each] for each in filled):
        steps += (replace(step, needs=needs) for step in stage)
        needs = tuple(step.id for step in stage)
    return steps
