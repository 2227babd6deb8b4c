"""Puts the hops of a namespace's operators in order, one InstallPlan after another.

OLM would move all that can move at once. Here each operator goes alone, with the others pinned, unless a
dependency ties them: so one failure undoes as little as possible.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import combinations, islice

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError
from kubectl_olm.catalogs.resolution import (
    Choice,
    NamespaceState,
    Resolution,
    Resolver,
    Subscribed,
    UnsatisfiableError,
)
from kubectl_olm.catalogs.resolver import successors
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, error
from kubectl_olm.kube.objects import Obj, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.kinds import CATALOG
from kubectl_olm.olm.operators import Operator, OperatorNamespace
from kubectl_olm.olm.properties import properties_of
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.checks.preconditions import blocking_neighbour_findings
from kubectl_olm.subjects.operators.path import Destination, Hop, UpgradePath, find_path

_MOST_COMBINATIONS = 500  # of operators that may be tied; after these, only all of them together are tried


@dataclass(frozen=True, kw_only=True)
class JointHop:
    """What one InstallPlan holds. Mostly that is one operator's hop."""

    lead: Ref  # the Subscription in whose history the run is kept
    hops: Mapping[Ref, Hop]  # by Subscription; empty if only OLM can tell the lead's
    dependencies: tuple[Hop, ...] = ()  # new ones

    @property
    def csv_names(self) -> set[str]:
        return {hop.name for hop in self.hops.values()}

    def is_waiting_in(self, namespace: OperatorNamespace) -> bool:
        """Whether OLM has made this very InstallPlan."""
        lead = namespace.operator(self.lead)
        if not (lead.pending and self.hops and lead.channel_name == self.hops[self.lead].channel):
            return False
        return namespace.subscribed_csvs(lead.unfinished_plan or {}).keys() == self.csv_names


@dataclass(frozen=True, kw_only=True)
class Schedule:
    namespace: OperatorNamespace  # as if each Subscription had its new catalog already
    paths: Mapping[Ref, UpgradePath]
    new_catalogs: Mapping[Ref, Ref]  # by Subscription
    joint_hops: tuple[JointHop, ...]
    pins: Mapping[Ref, str] = field(default_factory=dict)  # the versions that the first of them needs
    blockers: tuple[Finding, ...] = ()  # Subscriptions that stop OLM from resolving


class Scheduler:
    def __init__(
        self,
        cluster: ClusterReader,
        catalogs: CatalogReader,
        scope: CatalogScope,
        namespace: OperatorNamespace,
        goals: Mapping[Ref, Destination],
        *,
        takes_others: bool,
    ) -> None:
        """With `takes_others`, operators that have no goal go as OLM takes them. Else they stay."""
        self._cluster, self._catalogs, self._scope, self._goals = cluster, catalogs, scope, goals
        named = {
            ref: self._catalog_named(to.catalog, namespace, ref) for ref, to in goals.items() if to.catalog
        }
        self._new_catalogs = {
            ref: catalog for ref, catalog in named.items() if catalog != namespace.operator(ref).catalog_ref
        }
        self._namespace = namespace.assuming(
            _with_catalog(namespace.operator(ref).subscription, each)
            for ref, each in self._new_catalogs.items()
        )
        self._resolver = Resolver(catalogs, scope, self._namespace)
        self._others = {each.ref for each in namespace.operators} - goals.keys()
        self._free = self._others if takes_others else set()
        self._held_back: dict[Ref, dict[tuple[str, str], str]] = defaultdict(dict)
        self._ways_on: dict[Ref, str] = {}

    def schedule(self) -> Schedule:
        namespace = self._namespace
        staying = [each for each in namespace.operators if not self._switches_channel(each)]
        blockers = tuple(blocking_neighbour_findings(staying, namespace.group, self._catalogs, self._scope))
        state = self._starting_state({each.ref for each in blockers})
        paths = {ref: self._path(ref) for ref in self._goals}
        while (joint_hops := self._simulate(state, paths)) is None:
            pass  # it has changed a path
        joint_hops += (JointHop(lead=ref, hops={}) for ref, path in paths.items() if self._is_open(ref, path))
        # Without pins, OLM may yet replace the InstallPlan that waits. But it may be unable to make it again.
        is_planned = not joint_hops or (
            joint_hops[0].is_waiting_in(namespace)
            and bool(blockers or not all(hop.entry for hop in joint_hops[0].hops.values()))
        )
        return Schedule(
            namespace=namespace,
            paths=paths,
            new_catalogs=self._new_catalogs,
            joint_hops=tuple(joint_hops),
            pins={} if is_planned else self._pins(state, joint_hops[0]),
            blockers=blockers,
        )

    def _catalog_named(self, text: str, namespace: OperatorNamespace, subscription: Ref) -> Ref:
        place, _, name = text.rpartition("/")
        visible = self._scope.visible_from(namespace.name, namespace.group)
        if place or visible is None:
            return CATALOG.ref(name, place or namespace.operator(subscription).catalog_ref.namespace)
        if len(found := [each for each in visible if each.name == name]) != 1:
            how_many = "several catalogs" if found else "no catalog"
            message = one_line(f"OLM uses {how_many} named {name} for namespace {namespace.name}")
            fix = f"name one of these: {join(each.path for each in found or visible)}" if visible else None
            raise OlmError(message, fix, code=Code.WRONG_CATALOG)
        return found[0]

    def _switches_channel(self, operator: Operator) -> bool:
        return self._goals.get(operator.ref, Destination()).channel not in (None, operator.channel_name)

    def _path(self, ref: Ref) -> UpgradePath:
        operator, to = self._namespace.operator(ref), self._goals[ref]
        path = find_path(operator, self._catalogs, self._cluster, to, self._scope, self._held_back[ref])
        if ref in self._new_catalogs and path.graph and not (path.hops or path.has_more):
            names = {each.name for each in path.graph.entries_of(path.channel or path.graph.default_channel)}
            if operator.csv and name_of(operator.csv) not in names:
                message = (
                    f"catalog {operator.catalog_ref.path} has neither {operator.version} nor an edge from it"
                )
                return replace(path, findings=(error(Code.NO_UPGRADE_PATH, message, ref),))
        findings = (
            replace(each, fix=self._ways_on.get(ref, each.fix)) if each.code is Code.NO_UPGRADE_PATH else each
            for each in path.findings
        )
        return replace(path, findings=tuple(findings))

    def _is_open(self, ref: Ref, path: UpgradePath) -> bool:
        """Whether there is reason to wait for a hop that an unreadable catalog does not show."""
        operator, to = self._namespace.operator(ref), self._goals[ref]
        must_replan = operator.needs_new_plan or operator.needs_hold or path.channel != operator.channel_name
        return not (path.is_complete or path.hops) and bool(to.version or must_replan)

    def _starting_state(self, blockers: Collection[Ref | None]) -> NamespaceState:
        """With each goal where its path starts, and without the blockers, which have their own findings."""
        state = NamespaceState.of(self._namespace)
        csvs, subscriptions = dict(state.csvs), []
        for each in (each for each in state.subscriptions if each.ref not in blockers):
            operator = self._namespace.operator(each.ref)
            if each.ref in self._goals and operator.csv and operator.incoming_csv:
                csvs = {name: found for name, found in csvs.items() if name not in operator.csv_names}
                csvs[name_of(operator.csv)] = replace(properties_of(operator.csv), package=each.package)
                each = replace(each, csv=name_of(operator.csv))
            subscriptions.append(each)
        return NamespaceState(csvs=csvs, subscriptions=tuple(subscriptions))

    def _simulate(self, state: NamespaceState, paths: dict[Ref, UpgradePath]) -> list[JointHop] | None:
        """Returns the InstallPlans in order. Where all are stuck, it changes `paths` and returns None."""
        taken, done = dict.fromkeys(paths, 0), list[JointHop]()
        while upcoming := {
            ref: path.hops[taken[ref]] for ref, path in paths.items() if path.hops[taken[ref] :]
        }:
            if (found := self._first_that_resolves(state, upcoming)) is None:
                self._change_paths(state, paths, {ref: taken[ref] for ref in upcoming})
                return None
            joint, state = found
            done.append(joint if done else self._as_olm_has_it(joint))
            taken |= {ref: taken[ref] + 1 for ref in joint.hops if ref in upcoming}
        return done

    def _change_paths(
        self, state: NamespaceState, paths: dict[Ref, UpgradePath], stuck: Mapping[Ref, int]
    ) -> None:
        """One takes a shorter hop if it can, which may free the others. Else each gives up its next hop."""
        for ref, taken in stuck.items():
            path, before = paths[ref], dict(self._held_back[ref])
            while path.hops[taken:] and path.hops[:taken] == paths[ref].hops[:taken]:
                if not self._is_held_back(state, ref, path.hops[taken]):
                    paths[ref] = path
                    return
                path = self._path(ref)
            self._held_back[ref] = before
        for ref, taken in stuck.items():
            self._is_held_back(state, ref, hop := paths[ref].hops[taken])
            self._note_way_on(state, ref, hop)
            paths[ref] = self._path(ref)

    def _is_held_back(self, state: NamespaceState, ref: Ref, hop: Hop) -> bool:
        """If so, it notes who stands in the way."""
        try:
            self._resolve(state, {ref: hop}, self._free)
        except UnsatisfiableError as problem:
            self._held_back[ref][hop.replaces, hop.version] = f"is held back: {problem.message}"
            return True
        return False

    def _first_that_resolves(
        self, state: NamespaceState, upcoming: Mapping[Ref, Hop]
    ) -> tuple[JointHop, NamespaceState] | None:
        for group in _smallest_first(list(upcoming)):
            wanted = {ref: upcoming[ref] for ref in group}
            with suppress(UnsatisfiableError):
                return self._resolve(state, wanted, self._free)
        return None

    def _resolve(
        self, state: NamespaceState, wanted: Mapping[Ref, Hop], free: Collection[Ref]
    ) -> tuple[JointHop, NamespaceState]:
        """What OLM would do with all but the `free` pinned. What is unknown is left to its InstallPlan."""
        state = _in_channels(state, wanted)
        staying = {each.ref: each.csv for each in state.subscriptions if each.csv and each.ref not in free}
        versions = {ref: state.csvs[csv].version for ref, csv in staying.items()}
        pinned = state.pinned(versions | {ref: hop.version for ref, hop in wanted.items()})
        resolution = self._predict(pinned) if all(hop.entry for hop in wanted.values()) else None
        if resolution is None:
            known = {
                ref: Choice(catalog=hop.catalog, entry=hop.entry) for ref, hop in wanted.items() if hop.entry
            }
            resolution = Resolution(hops=known, dependencies=())
        before = {each.ref: each for each in state.subscriptions}
        others = {
            ref: Hop.to(choice.entry, choice.catalog, before[ref].channel, before[ref].csv or "")
            for ref, choice in resolution.hops.items()
            if ref not in wanted
        }
        added = tuple(
            Hop.to(each.entry, each.catalog, each.entry.channel) for each in resolution.dependencies
        )
        joint = JointHop(lead=next(iter(wanted)), hops={**wanted, **others}, dependencies=added)
        return joint, state.after(resolution)

    def _predict(self, state: NamespaceState) -> Resolution | None:
        """None if a catalog cannot be read, or a constraint cannot be evaluated."""
        try:
            return self._resolver.resolve(state)
        except OlmError as problem:
            if isinstance(problem, CatalogUnreadableError) or problem.code is Code.PATH_UNKNOWN:
                return None
            raise

    def _as_olm_has_it(self, joint: JointHop) -> JointHop:
        """The InstallPlan that waits tells more than a prediction, if it moves nobody who should stay."""
        namespace = self._namespace
        lead = namespace.operator(joint.lead)
        if not (lead.pending and (plan := lead.unfinished_plan)):
            return joint
        planned, subscribed = namespace.planned_csvs(plan), namespace.subscribed_csvs(plan)
        extra = {name: each for name, each in subscribed.items() if name not in joint.csv_names}
        may_move = all(each.ref in self._free or not each.csv for each in extra.values())
        if not (may_move and joint.csv_names <= planned.keys()) or joint.hops.keys() & {
            each.ref for each in extra.values()
        }:
            return joint
        predicted = {hop.name: hop for hop in joint.dependencies}
        hops = {each.ref: Hop.planned(planned[name], each) for name, each in extra.items()}
        added = (
            predicted.get(name) or Hop.planned(each, lead)
            for name, each in planned.items()
            if name not in subscribed
        )
        return replace(joint, hops={**joint.hops, **hops}, dependencies=tuple(added))

    def _note_way_on(self, state: NamespaceState, ref: Ref, hop: Hop) -> None:
        """The command that takes along those who stand in the way of that hop, if they can move."""
        everybody = {each.ref for each in state.subscriptions}
        with suppress(UnsatisfiableError):
            needed = self._resolve(state, {ref: hop}, everybody)[0].hops
            for other in [each for each in needed if each != ref]:  # keep only those that must move
                with suppress(UnsatisfiableError):
                    needed = self._resolve(state, {ref: hop}, needed.keys() - {other})[0].hops
            if needed.keys() <= self._others | {ref}:
                names = (f"{each.name}={to.version}" for each, to in needed.items() if each != ref)
                together = command("operator plan", replace(ref, name=f"{ref.name}={hop.version}"), *names)
                self._ways_on.setdefault(ref, f"move them together: {together}")

    def _pins(self, state: NamespaceState, joint: JointHop) -> dict[Ref, str]:
        """As few kinds as will do: none, those for the others, or those and the hop's own."""
        state = _in_channels(state, joint.hops)
        moving = {joint.lead, *joint.hops, *self._free}
        others = pins_to_hold(
            [each for each in self._namespace.operators if each.ref not in moving], self._catalogs
        )
        for pins in ({}, others):
            if self._surely_gives(state.pinned(pins), joint):
                return pins
        jumps = {ref: hop.version for ref, hop in joint.hops.items() if hop.entry}
        is_unknown = not self._surely_gives(state.pinned(others | jumps), joint)
        return others | {
            ref: version for ref, version in jumps.items() if not is_unknown or joint.hops[ref].is_passed_over
        }

    def _surely_gives(self, state: NamespaceState, joint: JointHop) -> bool:
        """Where two Subscriptions' wishes conflict, OLM lets either win. So both orders must agree."""
        for each in (state, replace(state, subscriptions=state.subscriptions[::-1])):
            try:
                resolution = self._predict(each)
            except UnsatisfiableError:
                return False
            if not resolution or {to.entry.name for to in resolution.hops.values()} != joint.csv_names:
                return False
        return bool(joint.hops)


def pins_to_hold(operators: list[Operator], catalogs: CatalogReader) -> dict[Ref, str]:
    """The version to pin each at, for those that OLM may move."""
    return {
        each.ref: version
        for each in operators
        if each.csvs and not each.pin and _may_move(each, catalogs)
        for version in [properties_of(each.csvs[0]).version]
    }


def pins_for_install(
    namespace: OperatorNamespace, new: Subscribed, catalogs: CatalogReader, scope: CatalogScope
) -> dict[Ref, str]:
    """Those that keep the others where they are while an operator is installed beside them.

    If it cannot be installed so, there are none, and its InstallPlan shows who would have to move.
    """
    if not (pins := pins_to_hold(namespace.operators, catalogs)):
        return {}
    state = NamespaceState.of(namespace)
    try:
        Resolver(catalogs, scope, namespace).resolve(
            replace(state, subscriptions=(*state.subscriptions, new)).pinned(pins)
        )
    except OlmError as problem:
        return {} if isinstance(problem, UnsatisfiableError) else pins
    return pins


def _may_move(operator: Operator, catalogs: CatalogReader) -> bool:
    newest = operator.csvs[0]
    with suppress(OlmError):  # its catalog cannot be read, or its channel is malformed
        graph = catalogs.graphs(operator.catalog_ref, [operator.package_name])[operator.package_name]
        start = name_of(newest), properties_of(newest).version
        onward = successors(graph, operator.channel_name, *start) if graph else ()
        return any(each.name != start[0] for each in onward)
    return operator.status.get("state") != "AtLatestKnown"


def _smallest_first(refs: list[Ref]) -> Iterator[tuple[Ref, ...]]:
    yield from ((ref,) for ref in refs)
    several = (group for size in range(2, len(refs)) for group in combinations(refs, size))
    yield from islice(several, _MOST_COMBINATIONS)
    if len(refs) > 1:
        yield tuple(refs)


def _in_channels(state: NamespaceState, hops: Mapping[Ref, Hop]) -> NamespaceState:
    subscriptions = (
        replace(each, channel=hops[each.ref].channel) if each.ref in hops else each
        for each in state.subscriptions
    )
    return replace(state, subscriptions=tuple(subscriptions))


def _with_catalog(subscription: Obj, catalog: Ref) -> Obj:
    source = {"source": catalog.name, "sourceNamespace": catalog.namespace}
    return subscription | {"spec": subscription["spec"] | source}
