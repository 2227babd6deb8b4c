"""Finds the fewest steps that take operators which depend on each other through a cluster upgrade.

It is an A* search, in which each operator's own cheapest way is the estimate. OLM's resolver judges each hop.
"""

import heapq
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.resolution import Choice, NamespaceState, Resolution, Resolver, UnsatisfiableError
from kubectl_olm.doctor.readiness.paths import OperatorPaths, Position, Step
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.pins import pin_ref

_MOST_WORK = 60_000  # operators, summed over the tries; some seconds

Steps = Mapping[Ref, Step]  # that are taken at once, by Subscription


@dataclass(frozen=True, kw_only=True)
class Point:
    """Where all of them stand, and how they came there."""

    stage: int = 0
    positions: Mapping[Ref, Position]
    state: NamespaceState
    cost: int = 0
    earlier: "Point | None" = None
    steps: Steps = field(default_factory=dict)  # from there; none if the cluster has moved
    dependencies: tuple[Choice, ...] = ()  # that those steps install
    new: frozenset[Ref] = frozenset()  # the dependencies of this stage, which its command cannot name

    def history(self) -> list["Point"]:
        points = [self]
        while points[-1].earlier:
            points.append(points[-1].earlier)
        return points[::-1]


class Search:
    def __init__(
        self,
        resolvers: list[Resolver],
        paths: dict[Ref, OperatorPaths],
        paths_of: Callable[[Choice], OperatorPaths],
    ) -> None:
        """There is a resolver for each stage. `paths_of` is for a new dependency."""
        self._resolvers, self.paths, self._paths_of = resolvers, paths, paths_of
        self._work = _MOST_WORK + 100 * len(paths)
        self.conflicts: dict[Ref, str] = {}  # why a hop of that operator was not possible

    def cheapest(self, start: Point) -> Point | None:
        """The first point of the last stage at which each may end. Raises if that cannot be told."""
        queue: list[tuple[float, int, Point, Steps | None]] = []  # with the steps to try from there
        order, seen, tried = count(0, -1), set(), set()

        def offer(point: Point, steps: Steps | None, estimate: float) -> None:
            key = id(point), frozenset(each.to for each in (steps or {}).values()), frozenset(steps or ())
            if estimate < math.inf and (steps is None or key not in tried):
                tried.add(key)
                heapq.heappush(queue, (estimate, next(order), point, steps))

        offer(start, None, self._estimate(start))
        kept = []  # so that no id is used twice
        while queue:
            estimate, _, point, steps = heapq.heappop(queue)
            if steps is not None:
                try:
                    if after := self._after(point, steps):
                        offer(after, None, self._estimate(after))
                except UnsatisfiableError as conflict:
                    # Only somebody who is part of the conflict can end it, by moving in the same InstallPlan.
                    for ref, step in self._steps_from(point, conflict):
                        if step.entry and ref not in steps:
                            offer(point, {**steps, ref: step}, estimate + self._detour(point, ref, step))
            elif (key := (frozenset(point.positions.items()), point.new)) not in seen:
                seen.add(key)
                kept.append(point)
                is_last = point.stage == len(self._resolvers) - 1
                if is_last and all(self.paths[ref].is_an_end(at) for ref, at in point.positions.items()):
                    return point
                for ref, step in self._steps_from(point):
                    offer(point, {ref: step}, estimate + self._detour(point, ref, step))
                if moved := self._moved(point):
                    offer(moved, None, self._estimate(moved))
        return None

    def onward(self, point: Point) -> Point:
        """As far as each gets in its channel, in the last stage."""
        seen = set(point.positions.items())
        with suppress(OlmError):  # the rest cannot be predicted
            while after := next(self._hops_from(point, seen), None):
                point = after
                seen.update(after.positions.items())
        return point

    def _hops_from(self, point: Point, seen: set[tuple[Ref, Position]]) -> Iterator[Point]:
        """All at once if they can, as OLM would take them. Else one, with those that it needs."""
        hops = [
            (ref, step) for ref, step in self._steps_from(point) if step.entry and (ref, step.to) not in seen
        ]
        best = dict(hops[::-1])
        groups = [dict(sorted(best.items())), *({ref: step} for ref, step in hops)] if hops else []
        for steps in groups:  # which grows meanwhile
            try:
                yield from filter(None, [self._after(point, steps)])
            except UnsatisfiableError as conflict:
                others = (
                    each
                    for each in self._steps_from(point, conflict)
                    if each in hops and each[0] not in steps
                )
                groups += (more for ref, step in others if (more := {**steps, ref: step}) not in groups)

    def _steps_from(
        self, point: Point, conflict: UnsatisfiableError | None = None
    ) -> Iterator[tuple[Ref, Step]]:
        for ref, at in point.positions.items():
            names = {at.csv, pin_ref(ref, is_lasting=False).name} if conflict else set()
            if ref not in point.new and (not conflict or names.intersection(conflict.blockers)):
                yield from ((ref, step) for step in self.paths[ref].steps_from(at))

    def _estimate(self, point: Point) -> float:
        return point.cost + sum(self.paths[ref].cost_from(at) for ref, at in point.positions.items())

    def _detour(self, point: Point, ref: Ref, step: Step) -> float:
        paths = self.paths[ref]
        return step.cost + paths.cost_from(step.to) - paths.cost_from(point.positions[ref])

    def _moved(self, point: Point) -> Point | None:
        stage = point.stage + 1
        if stage == len(self._resolvers) or any(
            self.paths[ref].obstacle(at) for ref, at in point.positions.items()
        ):
            return None
        positions = {ref: at._replace(stage=stage) for ref, at in point.positions.items()}
        return Point(stage=stage, positions=positions, state=point.state, cost=point.cost, earlier=point)

    def _after(self, point: Point, steps: Steps) -> Point | None:
        """None if a dependency that comes with them does not suit the cluster."""
        self._work -= len(point.positions)
        if self._work < 0:
            raise OlmError("there are too many combinations of versions to try", code=Code.PATH_UNKNOWN)
        channels = {ref: step.to.channel for ref, step in steps.items()}
        subscriptions = (
            replace(each, channel=channels.get(each.ref, each.channel)) for each in point.state.subscriptions
        )
        state = replace(point.state, subscriptions=tuple(subscriptions))
        resolution = self._resolve(point, state, steps)
        state, positions = (
            state.after(resolution),
            {**point.positions, **{ref: step.to for ref, step in steps.items()}},
        )
        added = state.subscriptions[len(point.state.subscriptions) :]
        for subscribed, choice in zip(added, resolution.dependencies, strict=True):
            paths = self.paths[subscribed.ref] = self._paths_of(choice)
            paths.meet(choice.entry)
            positions[subscribed.ref] = Position(point.stage, choice.entry.name, subscribed.channel)
            if unfit := paths.stages[point.stage].errors_of(paths.versions[choice.entry.name], arrives=False):
                self.conflicts |= dict.fromkeys(
                    steps, f"its dependency {choice.entry.name}: {unfit[0].message}"
                )
                return None
        return Point(
            stage=point.stage,
            positions=positions,
            state=state,
            cost=point.cost + sum(each.cost for each in steps.values()),
            earlier=point,
            steps=steps,
            dependencies=resolution.dependencies,
            new=point.new.union(each.ref for each in added),
        )

    def _resolve(self, point: Point, state: NamespaceState, steps: Steps) -> Resolution:
        hops = {
            ref: Choice(catalog=self.paths[ref].catalog, entry=step.entry)
            for ref, step in steps.items()
            if step.entry
        }
        is_alone = len(state.csvs) == 1 and not any(each.entry.properties.needs for each in hops.values())
        if is_alone or not hops:
            return Resolution(hops=hops, dependencies=())
        versions = {each.ref: state.csvs[each.csv].version for each in state.subscriptions if each.csv}
        try:
            pinned = state.pinned(versions | {ref: step.version for ref, step in steps.items()})
            return replace(self._resolvers[point.stage].resolve(pinned), hops=hops)
        except UnsatisfiableError as conflict:
            if len(steps) == 1:
                self.conflicts |= dict.fromkeys(steps, conflict.message)
            raise
