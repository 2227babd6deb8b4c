"""What each operator must do before each move of the cluster, and afterwards; or why there is no way."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product

import networkx as nx

from kubectl_olm.base.codes import OVERRIDABLE, Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, one_line, some
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.catalog_reader import CatalogUnreadableError
from kubectl_olm.catalogs.resolution import NamespaceState, Resolver
from kubectl_olm.doctor.readiness.choices import obstacle_in_place, why_no_way
from kubectl_olm.doctor.readiness.operator_version import OperatorVersion
from kubectl_olm.doctor.readiness.paths import OperatorPaths, Position
from kubectl_olm.doctor.readiness.search import Point, Search
from kubectl_olm.doctor.readiness.stages import Stage
from kubectl_olm.kube.finding import Finding, error, errors, warning
from kubectl_olm.kube.objects import grouped, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.olm.operators import Operator, OperatorNamespace
from kubectl_olm.olm.properties import BundleProperties, Gvk, Need, PackageRange
from kubectl_olm.subjects.operators.checks.assessment import Assessor
from kubectl_olm.subjects.operators.path import Hop
from kubectl_olm.subjects.operators.plan import bundle_of

# The hop checks judge these by today's cluster. For a later stage, `Stage.errors_of` has done so.
_OF_TODAYS_CLUSTER = (Code.REQUIREMENTS_NOT_MET, Code.KIND_NOT_SERVED, Code.DRY_RUN_REFUSED)
_ANY = ("anything",)  # a label or a constraint may be met by any bundle


@dataclass(frozen=True, kw_only=True)
class ScheduledStep:
    subscription: Ref  # for a new dependency, that of the operator which brings it
    stage: int
    channel: str
    version: str
    hop: Hop | None = None  # None for a switch of channel
    is_dependency: bool = False


@dataclass(eq=False)
class OperatorSchedule:
    operator: Operator
    steps: list[ScheduledStep] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    exists: bool | None = True  # None if that cannot be told
    is_held_by_a_neighbour: bool = False  # it has a way, but for that one


class UpgradeScheduler:
    def __init__(self, reader: Reader, stages: list[Stage], operators: list[Operator]) -> None:
        self._reader, self.stages, self._scope = reader, stages, CatalogScope(reader.cluster)
        self.schedules = {each.ref: OperatorSchedule(each) for each in operators if each.csv}
        self.steps: list[ScheduledStep] = []  # of all, and of the dependencies that they bring, in order
        self._bundles: dict[tuple[Ref, str], Bundle | None] = {}
        self._dependency_paths = cache(lambda catalog, package: OperatorPaths(stages, catalog, package))
        for catalog, own in grouped(operators, lambda each: [each.catalog_ref]).items():
            for stage in stages:  # over one connection, or in one pass
                with suppress(CatalogUnreadableError):
                    stage.graphs(catalog, {each.package_name for each in own})

    def schedule(self) -> None:
        """Bundles are read only along the cheapest way. If one does not suit its stage, another is found."""
        by_namespace = grouped(
            (each.operator for each in self.schedules.values()), lambda each: [each.namespace]
        )
        waiting = [
            group for namespace, own in by_namespace.items() for group in self._tied_groups(namespace, own)
        ]
        while waiting:
            found = [(group, self._search(group)) for group in waiting]
            self._prefetch([step for _, steps in found for step in steps])
            waiting = []
            for group, steps in found:
                if self._has_learnt_of_an_obstacle(group, steps):
                    waiting.append(group)
                else:
                    self._record(group, steps)
        for own in by_namespace.values():
            self._spread_to_neighbours([self.schedules[each.ref] for each in own])

    def _tied_groups(self, namespace: OperatorNamespace, operators: list[Operator]) -> Iterator["_Group"]:
        """Operators are tied if any version of one needs, or provides too, what a version of another does."""
        state, pins = NamespaceState.of(namespace), {each.ref.name for each in namespace.pins}
        subscribed = {
            each.csv: each for each in state.subscriptions if each.csv and each.ref in self.schedules
        }
        paths = {each.ref: self._paths_of(each) for each in operators}
        claims: dict[str, set[Hashable]] = {}
        needs: dict[str, set[Need]] = {}
        for csv in (each for each in state.csvs if each not in pins):
            graphs = paths[subscribed[csv].ref].graphs if csv in subscribed else []
            versions = [
                state.csvs[csv],
                *(each.properties for graph in graphs if graph for each in graph.entries),
            ]
            claims[csv] = {claim for each in versions for claim in _claims(each)}
            needs[csv] = {need for each in versions for need in each.needs}
        ties, installed = nx.utils.UnionFind(list[Hashable](claims)), set[Hashable]().union(*claims.values())
        for csv in claims:
            ties.union(csv, *claims[csv], *self._needed(namespace, needs[csv], installed))
        if _ANY in set(ties):
            ties.union(*claims)
        for csvs in grouped(claims, lambda csv: [ties[csv]]).values():
            if own := tuple(subscribed[each] for each in csvs if each in subscribed):
                part = NamespaceState(csvs={each: state.csvs[each] for each in csvs}, subscriptions=own)
                yield _Group(namespace, part, {each.ref: paths[each.ref] for each in own})

    def _needed(
        self, namespace: OperatorNamespace, needs: set[Need], installed: set[Hashable]
    ) -> set[Hashable]:
        """With what the dependencies that are not installed would claim and need in turn."""
        found, queue = set[Hashable](), list(needs)
        for need in queue:  # which grows meanwhile
            claim = (
                ("package", need.package)
                if isinstance(need, PackageRange)
                else need
                if isinstance(need, Gvk)
                else _ANY
            )
            found.add(claim)
            if claim == _ANY or claim in installed:
                continue
            for catalog, stage in product(
                self._scope.visible_from(namespace.name, namespace.group) or (), self.stages
            ):
                with suppress(OlmError):
                    for bundle in stage.index(catalog).providers(need):
                        found.update(_claims(bundle))
                        queue += (each for each in bundle.needs if each not in queue)
        return found

    def _paths_of(self, operator: Operator) -> OperatorPaths:
        paths = OperatorPaths(
            self.stages, operator.catalog_ref, operator.package_name, is_pinned=bool(operator.pin)
        )
        for csv in operator.csvs:
            version = OperatorVersion.installed(csv, operator.namespace.steps_for(name_of(csv)))
            paths.versions[name_of(csv)], paths.numbers[name_of(csv)] = version, version.version
        return paths

    def _search(self, group: "_Group") -> list[ScheduledStep]:
        """One that has no way even alone stays where it is, and the others are scheduled around it."""
        positions = {}
        for each in group.state.subscriptions:
            schedule, paths, start = (
                self.schedules[each.ref],
                group.paths[each.ref],
                Position(0, str(each.csv), each.channel),
            )
            schedule.findings, schedule.exists = list(obstacle_in_place(paths, start)), True
            if paths.cost_from(start) < math.inf:
                positions[each.ref] = start
            else:
                schedule.exists = None if paths.unreadable else False
                schedule.findings += why_no_way(schedule.operator, paths, start, self._scope)
        if not positions:
            return []
        resolvers = [Resolver(stage, self._scope, group.namespace) for stage in self.stages]
        search = Search(
            resolvers,
            group.paths,
            lambda choice: self._dependency_paths(choice.catalog, choice.entry.properties.package),
        )
        try:
            end = search.cheapest(Point(positions=positions, state=group.state))
        except OlmError as problem:
            for schedule in (self.schedules[ref] for ref in positions):
                schedule.exists = None
                schedule.findings.append(
                    warning(Code.CANNOT_READ, f"its schedule is unknown: {problem.message}")
                )
            return []
        if end is None:
            self._blame_conflicts(group, positions, search.conflicts)
            return []
        end = search.onward(end)
        for ref in (
            each
            for each in positions
            if any(step.entry for step in group.paths[each].steps_from(end.positions[each]))
        ):
            if why := search.conflicts.get(ref):
                message = f"afterwards it stops at {group.paths[ref].numbers[end.positions[ref].csv]}: {why}"
                self.schedules[ref].findings.append(warning(Code.NO_UPGRADE_PATH, one_line(message, 2000)))
        return [step for point in end.history() for step in _steps_of(point, group.paths)]

    def _blame_conflicts(
        self, group: "_Group", positions: dict[Ref, Position], conflicts: dict[Ref, str]
    ) -> None:
        must_move = [ref for ref, start in positions.items() if group.paths[ref].cost_from(start)]
        for ref in positions:
            schedule = self.schedules[ref]
            schedule.exists, schedule.is_held_by_a_neighbour = False, ref not in must_move
            if ref in must_move:
                why = conflicts.get(ref) or next(
                    iter(conflicts.values()), "a dependency that it brings has no way"
                )
                fix = "remove or unpin the operator in the way, or wait for a version of it that allows this"
                schedule.findings.append(
                    error(Code.OTHER_OPERATORS, one_line(f"it cannot move: {why}", 2000), None, fix)
                )

    def _prefetch(self, steps: list[ScheduledStep]) -> None:
        hops = [(self.stages[each.stage].reader_of(each.hop.catalog), each.hop) for each in steps if each.hop]
        for reader, own in grouped(hops, lambda pair: [pair[0]]).items():
            reader.prefetch((hop.catalog, hop.entry) for _, hop in own if hop.entry)

    def _bundle_of(self, namespace: OperatorNamespace, stage: int, hop: Hop) -> Bundle | None:
        if (hop.catalog, hop.name) not in self._bundles:
            catalogs = self.stages[stage].reader_of(hop.catalog)
            self._bundles[hop.catalog, hop.name] = bundle_of(self._reader, catalogs, namespace, hop)
        return self._bundles[hop.catalog, hop.name]

    def _has_learnt_of_an_obstacle(self, group: "_Group", steps: list[ScheduledStep]) -> bool:
        has_learnt = False
        for step, hop in ((each, each.hop) for each in steps if each.hop):
            assert hop.entry
            paths = (
                self._dependency_paths(hop.catalog, hop.entry.properties.package)
                if step.is_dependency
                else group.paths[step.subscription]
            )
            if paths.versions[hop.name].is_only_listed and (
                bundle := self._bundle_of(group.namespace, step.stage, hop)
            ):
                paths.versions[hop.name] = version = OperatorVersion.offered(bundle, hop.entry.properties)
                later = self.stages[step.stage + 1 :]
                if self.stages[step.stage].errors_of(version, arrives=False) or any(
                    each.errors_of(version, arrives=True) for each in later
                ):
                    paths.forget()
                    has_learnt = True
        return has_learnt

    def _record(self, group: "_Group", steps: list[ScheduledStep]) -> None:
        """With the checks of `operator plan`, for the hops that must come before a move."""
        self.steps += steps
        last, assessor, unread = len(self.stages) - 1, None, defaultdict(list)
        for step in (each for each in steps if each.subscription in self.schedules):
            schedule, hop = self.schedules[step.subscription], step.hop
            schedule.steps += [] if step.is_dependency else [step]
            if not hop or step.stage == last:
                continue
            if not (bundle := self._bundle_of(group.namespace, step.stage, hop)):
                unread[step.subscription].append(hop.name)
            assessor = assessor or Assessor(self._reader_in(group.namespace), group.namespace.group)
            found = errors(assessor.assess_csv(hop.name, hop.replaces, bundle).findings)
            found = [each for each in found if not (step.stage and each.code in _OF_TODAYS_CLUSTER)]
            schedule.findings += found
            if any(each.code not in OVERRIDABLE for each in found):
                schedule.exists = False
        for ref, names in unread.items():
            message = (
                f"the manifests of {some(names, 3)} cannot be read, so only the catalog says that they suit"
            )
            self.schedules[ref].findings.append(warning(Code.MANIFESTS_UNKNOWN, one_line(message)))

    def _reader_in(self, namespace: OperatorNamespace) -> Reader:
        reader = Reader(self._reader.cluster, namespace.name, lenient=True)
        reader.items(CSV, namespace.name)
        return reader

    def _spread_to_neighbours(self, schedules: list[OperatorSchedule]) -> None:
        """OLM resolves a namespace as a whole, so one Subscription that it cannot resolve stops them all."""
        stopping = (Code.WRONG_PACKAGE, Code.WRONG_CHANNEL, Code.RESOLUTION_FAILED)
        culprits = [
            each
            for each in schedules
            if each.exists is False and any(found.code in stopping for found in each.findings)
        ]
        names = some([each.operator.ref.name for each in culprits], 5)
        unknown = {
            stage.name
            for catalog, stage in product({each.operator.catalog_ref for each in schedules}, self.stages)
            if catalog in stage.new_catalogs and stage.reader_of(catalog).failures
        }
        for schedule in schedules:
            if culprits and schedule not in culprits:
                message = f"after the move, OLM would resolve nothing in its namespace, because of {names}"
                schedule.findings.append(error(Code.RESOLUTION_FAILED, message))
                schedule.is_held_by_a_neighbour = (
                    schedule.exists is not False or schedule.is_held_by_a_neighbour
                )
                schedule.exists = False
            if unknown:
                schedule.findings.append(
                    warning(
                        Code.CANNOT_READ, f"a catalog of its namespace is unknown for {join(sorted(unknown))}"
                    )
                )
                schedule.exists = schedule.exists and None


@dataclass(frozen=True)
class _Group:
    namespace: OperatorNamespace
    state: NamespaceState  # of its members alone
    paths: dict[Ref, OperatorPaths]


def _claims(bundle: BundleProperties) -> list[Hashable]:
    return [*[("package", bundle.package)] * bool(bundle.package), *bundle.provides]


def _steps_of(point: Point, paths: dict[Ref, OperatorPaths]) -> Iterator[ScheduledStep]:
    for choice in point.dependencies:
        hop = Hop.to(choice.entry, choice.catalog, choice.entry.channel)
        yield ScheduledStep(
            subscription=next(iter(point.steps)),
            stage=point.stage,
            channel=hop.channel,
            version=hop.version,
            hop=hop,
            is_dependency=True,
        )
    for ref, step in point.steps.items():
        assert point.earlier
        old, channel = point.earlier.positions[ref].csv, step.to.channel
        own = Hop.to(step.entry, paths[ref].catalog, channel, old) if step.entry else None
        own = own and replace(own, is_passed_over=step.is_passed_over)
        yield ScheduledStep(
            subscription=ref, stage=point.stage, channel=channel, version=step.version, hop=own
        )
