"""Every way that one operator can take through the stages of a cluster upgrade, if it were alone."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import networkx as nx

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.catalog_reader import CatalogUnreadableError
from kubectl_olm.catalogs.graph import Entry, Graph
from kubectl_olm.catalogs.resolver import in_order_of_preference
from kubectl_olm.doctor.readiness.operator_version import OperatorVersion
from kubectl_olm.doctor.readiness.stages import Stage
from kubectl_olm.kube.finding import Finding, error
from kubectl_olm.kube.ref import Ref

# What a step costs, in order of weight: it comes before a move; early; it switches; it is not OLM's choice.
_BEFORE_A_MOVE, _A_STAGE_EARLIER, _SWITCH, _UNUSUAL = 10**15, 10**10, 10**6, 10**3


class Position(NamedTuple):
    stage: int
    csv: str
    channel: str  # empty if the Subscription names none


_END = Position(-1, "", "")


@dataclass(frozen=True)
class Step:
    """A hop, or with no `entry` a switch of channel."""

    to: Position
    version: str
    cost: int
    entry: Entry | None = None
    is_passed_over: bool = False  # by OLM, unless a pin makes it stop there


class OperatorPaths:
    def __init__(self, stages: list[Stage], catalog: Ref, package: str, *, is_pinned: bool = False) -> None:
        self.stages, self.catalog, self.package, self.is_pinned = stages, catalog, package, is_pinned
        self.versions: dict[str, OperatorVersion] = {}  # by CSV, as far as each is known
        self.numbers: dict[str, str] = {}  # the same CSVs' version numbers
        self.unreadable: dict[int, CatalogUnreadableError] = {}  # by stage
        self.graphs = [self._read_graph(at) for at in range(len(stages))]
        self._preferred = cache(self._read_channel)
        self._onward = cache(lambda at: list(self._hops_from(at)))
        self._with_a_way_forward: set[tuple[Position, bool]] = set()
        self._ways: nx.DiGraph[Position] = nx.DiGraph()  # backwards, from _END
        self._costs: dict[Position, float] = {}
        self.forget()

    def forget(self) -> None:
        """After more has become known of a version."""
        self.steps_from = cache(lambda at: list(self._steps_from(at)))
        self._ways, self._costs = nx.DiGraph(), {}

    def meet(self, entry: Entry) -> None:
        self.numbers.setdefault(entry.name, entry.version)
        self.versions.setdefault(
            entry.name, OperatorVersion.listed(entry.properties.max_openshift, entry.min_kubernetes)
        )

    def cost_from(self, start: Position) -> float:
        """Of the cheapest way to an end. Infinite if there is none."""
        if start not in self._ways:
            self._ways.add_nodes_from([_END, start])
            seen, positions = {start, _END}, [start]
            for at in positions:  # which grows meanwhile
                ways: dict[Position, int] = {each.to: each.cost for each in self.steps_from(at)}
                if at.stage == len(self.stages) - 1:
                    ways = {_END: 0} if self.is_an_end(at) else ways
                elif not self.obstacle(at):
                    ways[at._replace(stage=at.stage + 1)] = 0
                self._ways.add_weighted_edges_from((to, at, cost) for to, cost in ways.items())
                positions += (to for to in ways if to not in seen)
                seen.update(ways)
            self._costs = nx.single_source_dijkstra_path_length(self._ways, _END)
        return self._costs.get(start, math.inf)

    def reached(self) -> list[Position]:
        """From the positions whose cost has been asked for."""
        return [each for each in self._ways if each != _END]

    def is_an_end(self, at: Position) -> bool:
        """In the last stage: its catalog lists it, so it is no worse off for a neighbour that holds it."""
        if self.is_pinned or self.catalog not in self.stages[-1].readers or at.stage in self.unreadable:
            return True
        return self._is_listed(at) and self._has_a_way_forward(at, may_switch=False)

    def obstacle(self, at: Position) -> Finding | None:
        """Why the cluster cannot make its next move with the operator there."""
        after, stage, catalog = at._replace(stage=at.stage + 1), self.stages[at.stage + 1], self.catalog.name
        for problem in stage.errors_of(self.versions[at.csv], arrives=True):
            return problem
        if self.catalog not in stage.new_catalogs or after.stage in self.unreadable:
            return None
        where, graph = f"catalog {catalog} of {stage.name}", self.graphs[after.stage]
        if graph is None:
            return error(Code.WRONG_PACKAGE, one_line(f"{where} has no package {self.package}"))
        if at.channel and at.channel not in graph.channels:
            message = f"{where} has no channel {at.channel}; it has {join(graph.channels)}"
            return error(Code.WRONG_CHANNEL, one_line(message))
        try:
            for channel in [at.channel] if at.channel else graph.channels:
                if not self._preferred(after.stage, channel):
                    in_order_of_preference(graph.entries_of(channel))  # to learn what is wrong with it
        except OlmError as flaw:
            return error(Code.RESOLUTION_FAILED, f"in {where}, {flaw.message}")
        if not self._has_a_way_forward(after, may_switch=True):
            message = f"in {where} no edge leads on from {self.numbers[at.csv]}, so it would never be updated"
            return error(Code.NO_UPGRADE_PATH, one_line(message))
        return None

    def _steps_from(self, at: Position) -> Iterator[Step]:
        stage, later = self.stages[at.stage], len(self.stages) - 1 - at.stage
        cost = 1 + (_BEFORE_A_MOVE + later * _A_STAGE_EARLIER) * bool(later)
        for rank, entry in enumerate(() if self.is_pinned else self._onward(at)):
            if not stage.errors_of(self.versions[entry.name], arrives=False):
                yield Step(
                    at._replace(csv=entry.name),
                    entry.version,
                    cost + _UNUSUAL * bool(rank),
                    entry,
                    bool(rank),
                )
        for to in self._switches(at):
            is_default = (graph := self.graphs[at.stage]) and to.channel == graph.default_channel
            yield Step(to, self.numbers[at.csv], cost + _SWITCH + _UNUSUAL * (not is_default))

    def _hops_from(self, at: Position) -> Iterator[Entry]:
        """The hops that OLM could take, its own choice first."""
        graph, seen = self.graphs[at.stage], {at.csv}
        for channel in [at.channel] if at.channel or not graph else graph.channels:
            for entry in self._preferred(at.stage, channel):
                is_open = entry.name not in seen and not entry.properties.is_barred
                if is_open and entry.upgrades_from(at.csv, self.numbers[at.csv]):
                    seen.add(entry.name)
                    self.meet(entry)
                    yield entry

    def _switches(self, at: Position) -> Iterator[Position]:
        """Into each channel that lists its version, or has an edge from it."""
        graph = self.graphs[at.stage]
        for channel in graph.channels if graph and at.channel else ():
            to = at._replace(channel=channel)
            if to != at and self._preferred(at.stage, channel) and (self._is_listed(to) or self._onward(to)):
                yield to

    def _is_listed(self, at: Position) -> bool:
        entries = graph.entries if (graph := self.graphs[at.stage]) else ()
        return any(each.name == at.csv and at.channel in ("", each.channel) for each in entries)

    def _has_a_way_forward(self, start: Position, *, may_switch: bool) -> bool:
        """Whether edges lead from there to the head of a channel."""
        came_from, stack = {start: _END}, [start]
        while stack:
            at = stack.pop()
            if (at, may_switch) in self._with_a_way_forward or self._is_a_head(at):
                while at != _END:
                    self._with_a_way_forward.add((at, may_switch))
                    at = came_from[at]
                return True
            hops = [Position(at.stage, each.name, at.channel) for each in self._onward(at)]
            new = [
                to for to in (*(self._switches(at) if may_switch else ()), *hops[::-1]) if to not in came_from
            ]
            came_from |= dict.fromkeys(new, at)
            stack += new
        return False

    def _is_a_head(self, at: Position) -> bool:
        channels = [at.channel] if at.channel or not (graph := self.graphs[at.stage]) else graph.channels
        return any(head.name == at.csv for each in channels for head in self._preferred(at.stage, each)[:1])

    def _read_channel(self, stage: int, channel: str) -> list[Entry]:
        """Nothing of a malformed one."""
        with suppress(OlmError):
            return in_order_of_preference(graph.entries_of(channel)) if (graph := self.graphs[stage]) else []
        return []

    def _read_graph(self, at: int) -> Graph | None:
        try:
            return self.stages[at].graphs(self.catalog, [self.package])[self.package]
        except CatalogUnreadableError as problem:
            self.unreadable[at] = problem
            return None
