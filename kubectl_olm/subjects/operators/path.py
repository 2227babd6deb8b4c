"""The hops that OLM will take, from where an operator stands to where the admin wants it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError
from kubectl_olm.catalogs.graph import Entry, Graph
from kubectl_olm.catalogs.resolver import hops_from, in_order_of_preference
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.finding import Finding, error, errors, warning
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.approval import is_held_at_manual
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.csvs import version_of
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.packages import read_packages
from kubectl_olm.olm.properties import BundleProperties, Requirement, properties_of
from kubectl_olm.olm.ranges import is_newer
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.subject import run_to_roll_back


@dataclass(frozen=True, kw_only=True)
class Destination:
    version: str | None = None  # None is as far as OLM goes
    channel: str | None = None


@dataclass(frozen=True, kw_only=True)
class Hop:
    name: str  # of the CSV
    version: str
    channel: str  # as the Subscription must name it
    entry: Entry | None = None  # None if only the InstallPlan tells of it


@dataclass(frozen=True, kw_only=True)
class UpgradePath:
    hops: tuple[Hop, ...] = ()
    channel: str  # where it ends
    head: str | None = None  # that channel's version
    is_complete: bool = True  # else more hops may follow
    has_more: bool = False  # OLM has a hop beyond the last
    findings: tuple[Finding, ...] = ()
    graph: Graph | None = None

    def moves(self, operator: Operator) -> bool:
        return bool(self.hops) or self.channel != operator.channel_name or not self.is_complete

    def restores_automatic(self, operator: Operator) -> bool:
        """Whether it ends where a Subscription that an earlier command left Manual is Automatic again."""
        return is_held_at_manual(operator.subscription) and not (self.has_more or errors(self.findings))


def read_graphs(
    catalogs: CatalogReader, operators: Iterable[Operator]
) -> dict[tuple[Ref, str], Graph | None]:
    """Each catalog streams past once, for all its packages."""
    wanted = defaultdict(set)
    for operator in operators:
        wanted[operator.catalog_ref].add(operator.package_name)

    def read(catalog: Ref) -> dict[tuple[Ref, str], Graph | None]:
        with suppress(CatalogUnreadableError):
            return {
                (catalog, name): graph for name, graph in catalogs.graphs(catalog, wanted[catalog]).items()
            }
        return {}

    return {key: graph for graphs in workers.map(read, wanted) for key, graph in graphs.items()}


def find_path(
    operator: Operator,
    catalogs: CatalogReader,
    cluster: ClusterReader,
    to: Destination,
    scope: CatalogScope | None = None,
) -> UpgradePath:
    """Callers that ask about many operators share a `scope`."""
    channel = operator.channel_name if to.channel is None else to.channel
    scope, doctor = scope or CatalogScope(cluster), command("doctor", operator.ref)
    if why := scope.why_unusable(operator.catalog_ref, operator.ref.namespace, operator.group):
        unusable = error(Code.WRONG_CATALOG, one_line(why), operator.ref, doctor)
        return UpgradePath(channel=channel, findings=(unusable,))
    try:
        graph = catalogs.graphs(operator.catalog_ref, [operator.package_name])[operator.package_name]
    except CatalogUnreadableError as problem:
        return _without_graph(operator, cluster, replace(to, channel=channel), problem)
    try:
        if graph is None:
            message = f"catalog {operator.catalog_ref.path} has no package {operator.package_name}"
            raise OlmError(message, doctor, code=Code.WRONG_PACKAGE)
        supply = DependencyIndex(operator, catalogs, scope)
        if channel and channel not in graph.channels:
            offered = join(graph.channels) or "none"
            message = f"package {operator.package_name} has no channel {channel}; it has {offered}"
            fix = _through_a_channel(operator, graph, supply, to.version)
            raise OlmError(message, fix, code=Code.WRONG_CHANNEL)
        path = _by_graph(operator, graph, supply, to.version, channel)
        if not errors(path.findings):
            return path
        fix = _through_a_channel(operator, graph, supply, to.version) if to.version else None
        fix = fix or _by_rollback(operator, cluster, to.version)
        return replace(path, findings=tuple(replace(each, fix=fix) for each in path.findings))
    except OlmError as problem:
        if problem.code not in (Code.WRONG_PACKAGE, Code.WRONG_CHANNEL, Code.RESOLUTION_FAILED):
            raise
        return UpgradePath(channel=channel, findings=(replace(Finding.of(problem), ref=operator.ref),))


def _through_a_channel(
    operator: Operator, graph: Graph, supply: "DependencyIndex", goal: str | None
) -> str | None:
    """The plan into the first channel that really leads there."""
    for channel in graph.channels:
        with suppress(OlmError):  # it is malformed
            if not errors(_by_graph(operator, graph, supply, goal, channel).findings):
                flags = [*([f"--to={goal}"] if goal else []), f"--channel={channel}"]
                return command("operator plan", operator.ref, *flags)
    return None


def _by_rollback(operator: Operator, cluster: ClusterReader, goal: str | None) -> str | None:
    """Only a hop that we made has a checkpoint."""
    if not (goal and is_newer(operator.version or "", goal)):
        return None
    with suppress(OlmError):  # the record of runs may not be read
        run = run_to_roll_back(runs_in(read_history(cluster)), operator.ref)
        if run and run.from_version and run.to_version == operator.version:
            return f"to go back to {run.from_version}: {command('operator rollback', operator.ref)}"
    return None


class DependencyIndex:
    """Whether OLM could find what a bundle depends on. What cannot be read is taken to have it."""

    def __init__(self, operator: Operator, catalogs: CatalogReader, scope: CatalogScope) -> None:
        self._operator, self._catalogs, self._scope = operator, catalogs, scope
        self.barred: dict[str, str] = {}  # why, by version

    def is_installable(self, entry: Entry) -> bool:
        if entry.properties.is_barred:
            self.barred[entry.version] = "is barred by the property olm.deprecated"
        elif unmet := sorted(str(need) for need in entry.properties.requires if not self._meets(need)):
            self.barred[entry.version] = f"needs {join(unmet)}, which no catalog has"
        return entry.version not in self.barred

    def _meets(self, need: Requirement) -> bool:
        with suppress(OlmError):
            return any(each.meets(need) for each in self._on_offer())
        return True

    def _on_offer(self) -> Iterator[BundleProperties]:
        operator = self._operator
        yield from map(properties_of, operator.other_csvs)
        yield from self._catalogs.all_properties(operator.catalog_ref)
        if (visible := self._scope.visible_from(operator.ref.namespace, operator.group)) is None:
            raise OlmError("not all catalogs are known")
        for catalog in visible:
            yield from self._catalogs.all_properties(catalog)


def _by_graph(
    operator: Operator, graph: Graph, supply: DependencyIndex, goal: str | None, channel: str
) -> UpgradePath:
    preferred = in_order_of_preference(graph.entries_of(channel or graph.default_channel))
    head = preferred[0].version if preferred else None
    ways = list(_ways(operator, graph, supply, channel))
    # A plan that was made before the catalog moved on can still be approved.
    ways += (
        [[_pending_hop(operator)]] if operator.pending and goal and channel == operator.channel_name else []
    )
    path, start = UpgradePath(channel=channel, head=head, graph=graph), operator.version
    if goal is None and ways:
        path = replace(path, hops=tuple(ways[0]))
    elif way := next((way for way in ways if goal in [hop.version for hop in way]), None):
        path = replace(path, hops=tuple(way[: [hop.version for hop in way].index(str(goal)) + 1]))
    elif not (ways and goal == start):
        return replace(path, findings=(_out_of_reach(operator, graph, ways, supply, goal or head, channel),))
    places = [(name_of(operator.csv), start)] if operator.csv else []
    name, end = [(None, None), *places, *((hop.name, hop.version) for hop in path.hops)][-1]
    beyond = hops_from(graph, channel, str(name), str(end), supply.is_installable)
    path = replace(path, has_more=bool(beyond))
    findings = list(_deprecations(operator, graph, path))
    if goal is None and beyond:
        message = f"the channel leads in a circle: from {end}, OLM would go back to {beyond[0].version}"
        findings.append(warning(Code.NO_UPGRADE_PATH, message, operator.ref, "have the catalog corrected"))
    elif goal is None and head and end and is_newer(head, end):
        message = (
            f"OLM goes no further than {end}, though the channel's head is {head}: {_obstacles(supply, end)}"
        )
        findings.append(warning(Code.NO_UPGRADE_PATH, one_line(message), operator.ref))
    return replace(path, findings=tuple(findings))


def _ways(operator: Operator, graph: Graph, supply: DependencyIndex, channel: str) -> Iterator[list[Hop]]:
    """Into another channel there is one from each version on the present one's way that has an edge there."""

    def onward(within: str, name: str, version: str) -> list[Hop]:
        entries = hops_from(graph, within, name, version, supply.is_installable)
        return [Hop(name=each.name, version=each.version, channel=within, entry=each) for each in entries]

    present, way = operator.channel_name, list[Hop]()
    if operator.csv:
        name, version = name_of(operator.csv), version_of(operator.csv)
    elif operator.pending:
        way = [_pending_hop(operator)]
        name, version = way[0].name, way[0].version
    elif first := _first_entry(operator, graph, present) if operator.has_old_catalog_plan else None:
        way = [Hop(name=first.name, version=first.version, channel=present, entry=first)]
        name, version = first.name, first.version
    else:
        yield []
        return
    if channel == present:
        yield way + onward(channel, name, version)
        return
    ahead = onward(present, name, version)
    for done, place in enumerate([(name, version), *((hop.name, hop.version) for hop in ahead)]):
        rest = onward(channel, *place)
        if rest or any(each.name == place[0] for each in graph.entries_of(channel)):
            yield way + ahead[:done] + rest


def _first_entry(operator: Operator, graph: Graph, channel: str) -> Entry | None:
    """What OLM installs where nothing is installed yet."""
    entries = graph.entries_of(channel or graph.default_channel)
    if starting := operator.spec.get("startingCSV"):
        return next((each for each in entries if each.name == starting), None)
    return next(iter(in_order_of_preference(entries)), None)


def _pending_hop(operator: Operator) -> Hop:
    assert operator.pending
    return Hop(
        name=operator.pending.name, version=operator.pending.properties.version, channel=operator.channel_name
    )


def _obstacles(supply: DependencyIndex, version: object) -> str:
    return (
        "; ".join(f"{each} {why}" for each, why in supply.barred.items())
        or f"no edge leads on from {version}"
    )


def _out_of_reach(
    operator: Operator,
    graph: Graph,
    ways: list[list[Hop]],
    supply: DependencyIndex,
    goal: str | None,
    channel: str,
) -> Finding:
    start, reachable = operator.version, list(dict.fromkeys(hop.version for way in ways for hop in way))
    homes = [each.channel for each in graph.entries if each.version == goal]
    if start and is_newer(start, str(goal)):
        why = "OLM never goes back"
    elif not ways:
        why = f"channel {channel} has no edge from {start}, nor from a version on its way"
    elif not homes:
        why = "the catalog has no such version"
    elif channel and channel not in homes:
        why = f"it is in channel {join(homes)}"
    elif goal in supply.barred:
        why = f"it {supply.barred[str(goal)]}"
    elif any(is_newer(each, str(goal)) for each in reachable):
        why = "OLM jumps over it"
    else:
        why = _obstacles(supply, [start, *reachable][-1])
    message = f"{goal} cannot be reached from {start}: {why}. "
    message += f"OLM can stop at {join(reachable)}" if reachable else "There is no other version to go to"
    return error(Code.NO_UPGRADE_PATH, one_line(message, 2000), operator.ref)


def _deprecations(operator: Operator, graph: Graph, path: UpgradePath) -> Iterator[Finding]:
    channel = path.channel or graph.default_channel
    names = {*operator.csv_names[-1:], *(hop.name for hop in path.hops[-1:])}
    notes = {f"package {operator.package_name}": graph.deprecations.get("")}
    notes |= {f"channel {channel}": graph.deprecations.get(channel)}
    notes |= {f"version {each.version}": each.deprecation for each in graph.entries if each.name in names}
    for what, note in notes.items():
        if note:
            yield warning(Code.DEPRECATED, one_line(f"{what} is deprecated: {note}"), operator.ref)


def _without_graph(
    operator: Operator, cluster: ClusterReader, to: Destination, problem: OlmError
) -> UpgradePath:
    channel, head = str(to.channel), None
    with suppress(ApiError):
        for package in read_packages(cluster, operator.ref.namespace, "", operator.package_name):
            heads = {each.name: each.version for each in package.channels}
            head = (
                heads.get(channel or package.default_channel)
                if package.catalog == operator.catalog_ref
                else head
            )
    goal, start, stays = to.version or head, operator.version, channel == operator.channel_name
    hops = (_pending_hop(operator),) if operator.pending and stays and to.version != (start or "") else ()
    end = hops[-1].version if hops else start
    is_complete = end == goal
    findings = [
        warning(Code.DEPRECATED, one_line(each.get("message")), operator.ref)
        for each in [operator.failed_condition("Deprecated")]
        if each
    ]
    if to.version and end and is_newer(end, to.version):
        why = f"goes to {end} next" if hops else "never goes back"
        message = f"{to.version} cannot be reached from {start}: OLM {why}"
        findings.append(error(Code.NO_UPGRADE_PATH, message, operator.ref))
    elif not is_complete:
        fix = f"ask for pods/portforward there, or give --read-catalog {operator.catalog_ref.name}=PATH"
        findings.append(
            warning(Code.PATH_UNKNOWN, f"the hops after {end} are unknown: {problem}", operator.ref, fix)
        )
    return UpgradePath(
        hops=hops,
        channel=channel,
        head=head,
        is_complete=is_complete,
        has_more=goal != head or not head,
        findings=tuple(findings),
    )
