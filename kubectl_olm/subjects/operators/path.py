"""Predicts the hops that OLM will take, from an operator's installed version to the one that is asked for."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError
from kubectl_olm.catalogs.graph import Entry, Graph
from kubectl_olm.catalogs.resolver import DependencyIndex, in_order_of_preference, successors
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.finding import Finding, error, errors, info, warning
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.approval import is_held_at_manual
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.csvs import version_of
from kubectl_olm.olm.install_plans import Planned
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.packages import read_packages
from kubectl_olm.olm.ranges import is_newer, parsed
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.subject import run_to_roll_back

# Why other operators rule out a hop, by the CSV that it starts from and the version that it leads to.
HeldBack = Mapping[tuple[str, str], str]
_KEPT_PARTS = {"minor": 1, "patch": 2}  # of the version that runs


@dataclass(frozen=True, kw_only=True)
class Destination:
    version: str | None = None  # None is as far as OLM goes
    limit: str | None = None  # "minor" or "patch": the highest version that changes no more than that
    channel: str | None = None  # None is the Subscription's
    catalog: str | None = None  # [NAMESPACE/]NAME; None is the Subscription's

    # Exactly these hops, each a version and its channel. None is the channel of the hop before.
    stops: tuple[tuple[str, str | None], ...] = ()

    @classmethod
    def of(cls, to: str | None) -> "Destination":
        """Of a version, head, minor or patch, each with any @CHANNEL; or of several versions with commas."""
        parts = [each.partition("@") for each in (to or "head").split(",")]
        stops = tuple((version.removeprefix("v"), channel or None) for version, _, channel in parts)
        (version, _), channel = stops[-1], next((each for _, each in reversed(stops) if each), None)
        if version in _KEPT_PARTS and not stops[1:]:
            return cls(limit=version, channel=channel)
        return cls(
            version=None if stops == (("head", channel),) else version,
            channel=channel,
            stops=stops if stops[1:] else (),
        )

    @classmethod
    def along(cls, hops: "Sequence[Hop]", version: str, channel: str) -> "Destination":
        """One for which exactly these hops are found. It names each only where they are not OLM's own."""
        stops = [(each.version, each.channel or None) for each in hops]
        stops += [(version, channel or None)] * bool(hops and hops[-1].channel != channel)
        is_usual = not stops[1:] or all(each.channel == channel and not each.is_passed_over for each in hops)
        return cls(version=version, channel=channel or None, stops=() if is_usual else tuple(stops))

    def text(self, channel: str) -> str:
        """What `of` reads, for a Subscription that is in that channel."""
        words = []
        for version, own in self.stops or [(self.version or self.limit or "head", self.channel)]:
            words.append(version + (f"@{own}" if own and own != channel else ""))
            channel = own or channel
        return ",".join(words)

    def is_within_limit(self, start: str | None, version: str) -> bool:
        old, new, kept = parsed(start or ""), parsed(version), _KEPT_PARTS[str(self.limit)]
        return bool(old and new and new > old and new.to_tuple()[:kept] == old.to_tuple()[:kept])


@dataclass(frozen=True, kw_only=True)
class Hop:
    name: str  # of the CSV
    version: str
    catalog: Ref
    channel: str  # as the Subscription must name it
    replaces: str = ""  # the CSV that runs before it
    entry: Entry | None = None  # None if the catalog cannot be read, or no longer has it
    is_passed_over: bool = False  # by OLM, unless a pin makes it stop there

    @classmethod
    def to(cls, entry: Entry, catalog: Ref, channel: str, replaces: str = "") -> "Hop":
        return cls(
            name=entry.name,
            version=entry.version,
            catalog=catalog,
            channel=channel,
            replaces=replaces,
            entry=entry,
        )

    @classmethod
    def planned(cls, csv: Planned, operator: Operator) -> "Hop":
        """Of a CSV in that operator's InstallPlan."""
        version, channel = csv.properties.version, operator.channel_name
        return cls(
            name=csv.name,
            version=version,
            catalog=operator.catalog_ref,
            channel=channel,
            replaces=csv.replaces,
        )


@dataclass(frozen=True, kw_only=True)
class UpgradePath:
    hops: tuple[Hop, ...] = ()
    channel: str  # in which it ends
    head: str | None = None  # the version of that channel's head
    is_complete: bool = True  # False if the catalog cannot be read, so that more hops may be needed
    has_more: bool = False  # OLM has a hop beyond the last
    findings: tuple[Finding, ...] = ()
    graph: Graph | None = None

    def moves(self, operator: Operator) -> bool:
        """Whether it changes the operator's version or channel, or may."""
        return bool(self.hops) or self.channel != operator.channel_name or not self.is_complete

    def restores_automatic(self, operator: Operator) -> bool:
        """Whether a Subscription that an earlier command left Manual becomes Automatic again at its end."""
        return is_held_at_manual(operator.subscription) and not (self.has_more or errors(self.findings))


def find_path(
    operator: Operator,
    catalogs: CatalogReader,
    cluster: ClusterReader,
    to: Destination,
    scope: CatalogScope | None = None,
    held_back: HeldBack | None = None,
) -> UpgradePath:
    """Finds the path, or says in its findings why there is none. Share a `scope` among many operators."""
    channel = operator.channel_name if to.channel is None else to.channel
    scope, doctor = scope or CatalogScope(cluster), command("doctor", operator.ref)

    def no_path(code: Code, message: str, fix: str | None) -> UpgradePath:
        return UpgradePath(channel=channel, findings=(error(code, message, operator.ref, fix),))

    if why := scope.why_unusable(operator.catalog_ref, operator.ref.namespace, operator.group):
        return no_path(Code.WRONG_CATALOG, one_line(why), doctor)
    try:
        graph = catalogs.graphs(operator.catalog_ref, [operator.package_name])[operator.package_name]
    except CatalogUnreadableError as problem:
        return _path_without_graph(operator, cluster, to, channel, problem)
    if graph is None:
        message = f"catalog {operator.catalog_ref.path} has no package {operator.package_name}"
        return no_path(Code.WRONG_PACKAGE, message, doctor)
    search = _GraphSearch(
        operator, graph, DependencyIndex(operator, catalogs, scope), held_back or {}, to.version
    )
    if channel and channel not in graph.channels:
        offered = join(graph.channels) or "none"
        message = f"package {operator.package_name} has no channel {channel}; it has {offered}"
        return no_path(Code.WRONG_CHANNEL, message, search.suggest_channel())
    try:
        path = search.highest_within(to, channel) if to.limit else search.path_into(channel, to.stops)
    except OlmError as problem:
        if problem.code is not Code.RESOLUTION_FAILED:  # which means a malformed channel
            raise
        return no_path(problem.code, problem.message, problem.fix)
    if not errors(path.findings):
        return path
    fix = (
        (search.suggest_channel() or _suggest_rollback(operator, cluster, to.version)) if to.version else None
    )
    return replace(path, findings=tuple(replace(each, fix=fix) for each in path.findings))


@dataclass(frozen=True)
class _GraphSearch:
    operator: Operator
    graph: Graph
    dependencies: DependencyIndex
    held_back: HeldBack
    target: str | None  # a version; None is as far as OLM goes

    @property
    def _obstacles(self) -> dict[str, str]:
        """Why a version could not be taken."""
        return {version: why for (_, version), why in self.held_back.items()} | self.dependencies.obstacles

    def path_into(self, channel: str, stops: Sequence[tuple[str, str | None]] = ()) -> UpgradePath:
        operator, graph, target = self.operator, self.graph, self.target
        preferred = in_order_of_preference(graph.entries_of(channel or graph.default_channel))
        path = UpgradePath(channel=channel, head=preferred[0].version if preferred else None, graph=graph)
        candidates = [first + self._hops_from(channel, *start) for first, start in self._starts(channel)]
        if target and self._up_to_target(candidates) is None:
            candidates += self._every_path(channel)
        pending = operator.pending if channel == operator.channel_name else None
        if pending and target and (pending.replaces, pending.properties.version) not in self.held_back:
            # An InstallPlan that was made before the catalog changed can still be approved.
            candidates.append([Hop.planned(pending, operator)])
        hops = self._through(stops) if stops else self._up_to_target(candidates)
        if not isinstance(hops, list):
            return replace(path, findings=(hops or self._unreachable(path, candidates),))
        end = hops[-1].version if hops else operator.version
        last = hops[-1].name if hops else operator.csv and name_of(operator.csv)
        beyond = self._hops_from(channel, last, end) if last and end else []
        path = replace(
            path, hops=tuple(hops), has_more=bool(beyond) or any(old == last for old, _ in self.held_back)
        )
        return replace(path, findings=(*self._deprecations(path), *self._warnings(path, end, beyond)))

    def _through(self, stops: Sequence[tuple[str, str | None]]) -> list[Hop] | Finding:
        """The hops to those that are still ahead. A version that is named again only switches the channel."""
        operator, hops = self.operator, list[Hop]()
        name, version, channel = (
            name_of(operator.csv) if operator.csv else "",
            operator.version or "",
            operator.channel_name,
        )
        versions = [each for each, _ in stops]
        passed = versions.index(version) + 1 if version in versions else 0
        for at, (to, own) in enumerate(stops):
            channel = own or channel
            if at < passed or to == version:
                continue
            onward = (each[-1] for each in self._longer([], channel, name, version))
            if not (hop := next((each for each in onward if each.version == to), None)):
                why = self._obstacles.get(
                    to, f"has no edge from {version} in channel {channel or '(default)'}"
                )
                return error(Code.NO_UPGRADE_PATH, one_line(f"{to} {why}", 2000), operator.ref)
            hops.append(hop)
            name, version = hop.name, hop.version
        return hops

    def highest_within(self, to: Destination, channel: str) -> UpgradePath:
        start = self.operator.version
        reachable = [hops[-1].version for hops in self._every_path(channel) if hops]
        versions = [each for each in reachable if to.is_within_limit(start, each)]
        target = max(versions, key=lambda each: parsed(each) or 0, default=start)
        path = replace(self, target=target).path_into(channel)
        obstacles = self._obstacles.items()
        if higher := [f"{each} {why}" for each, why in obstacles if to.is_within_limit(target, each)]:
            stop = warning(
                Code.NO_UPGRADE_PATH,
                one_line(f"it stops at {target}: {'; '.join(higher)}", 2000),
                self.operator.ref,
            )
            return replace(path, findings=(*path.findings, stop))
        return path

    def suggest_channel(self) -> str | None:
        """The `operator plan` command for the first channel that leads to the target."""
        for channel in self.graph.channels:
            with suppress(OlmError):  # it is malformed
                if not errors(self.path_into(channel).findings):
                    flags = [f"--to={self.target}"] if self.target else []
                    return command("operator plan", self.operator.ref, *flags, f"--channel={channel}")
        return None

    def _starts(self, channel: str) -> Iterator[tuple[list[Hop], tuple[str, str]]]:
        """Where the path can enter `channel`: the hops before that, and the CSV and version there."""
        operator, present = self.operator, self.operator.channel_name
        if operator.csv:
            first, start = [], (name_of(operator.csv), version_of(operator.csv))
        elif install := self._first_install():
            first, start = [install], (install.name, install.version)
        else:
            first, start = [], ("", "")
        if channel == present or not start[0]:
            yield first, start
            return
        ahead = self._hops_from(present, *start)
        for done, (name, version) in enumerate([start, *((hop.name, hop.version) for hop in ahead)]):
            is_member = any(each.name == name for each in self.graph.entries_of(channel))
            if is_member or self._hops_from(channel, name, version):
                yield first + ahead[:done], (name, version)

    def _every_path(self, channel: str) -> Iterator[list[Hop]]:
        """One to each version that an edge leads to. Each follows OLM's own choice as far as it can."""
        for first, start in self._starts(channel):
            seen, stack = {start[0]}, self._longer(first, channel, *start)
            while stack:
                if (hop := (hops := stack.pop())[-1]).name not in seen:
                    seen.add(hop.name)
                    yield hops
                    stack += self._longer(hops, channel, hop.name, hop.version)

    def _longer(self, hops: list[Hop], channel: str, name: str, version: str) -> list[list[Hop]]:
        """`hops` with each that can come next. OLM's own choice is last."""
        onward = enumerate(self._onward(channel, name, version))
        return [[*hops, replace(hop, is_passed_over=bool(rank))] for rank, hop in onward][::-1]

    def _onward(self, channel: str, name: str, version: str) -> Iterator[Hop]:
        """The hops that OLM could take from a CSV, its own choice first."""
        for entry in successors(self.graph, channel, name, version) if name else ():
            if (name, entry.version) not in self.held_back and self.dependencies.is_installable(entry):
                yield Hop.to(entry, self.operator.catalog_ref, channel, name)

    def _first_install(self) -> Hop | None:
        """What OLM installs for a Subscription that has no CSV yet."""
        operator = self.operator
        entries = self.graph.entries_of(operator.channel_name or self.graph.default_channel)
        if pending := operator.pending:
            entry = next((each for each in entries if each.name == pending.name), None)
            return replace(Hop.planned(pending, operator), entry=entry)
        if not operator.has_old_catalog_plan:
            return None
        starting = operator.spec.get("startingCSV")
        choices = (
            [each for each in entries if each.name == starting]
            if starting
            else in_order_of_preference(entries)
        )
        return Hop.to(choices[0], operator.catalog_ref, operator.channel_name) if choices else None

    def _hops_from(self, channel: str, name: str, version: str) -> list[Hop]:
        """All that OLM would take from a CSV. A skipRange can form a cycle; the list stops short of it."""
        hops, seen = [], {name}
        while (hop := next(self._onward(channel, name, version), None)) and hop.name not in seen:
            hops.append(hop)
            seen.add(hop.name)
            name, version = hop.name, hop.version
        return hops

    def _up_to_target(self, candidates: list[list[Hop]]) -> list[Hop] | None:
        """The first candidate that stops at the target, cut off there."""
        for hops in candidates:
            if self.target is None:
                return hops
            if self.target in (versions := [hop.version for hop in hops]):
                return hops[: versions.index(self.target) + 1]
        return [] if candidates and self.target == self.operator.version else None

    def _unreachable(self, path: UpgradePath, candidates: list[list[Hop]]) -> Finding:
        start, target, channel = self.operator.version, str(self.target or path.head), path.channel
        found = {hop.version for hops in candidates for hop in hops}
        reachable = sorted(found, key=lambda each: parsed(each) or parsed("0.0.0") or 0)
        skipped = {
            name
            for each in self.graph.entries_of(channel or self.graph.default_channel)
            for name in each.skips
        }
        its_channels = [each.channel for each in self.graph.entries if each.version == target]
        if start and is_newer(start, target):
            why = "OLM never goes back"
        elif not candidates:
            why = f"channel {channel} has no edge{_from(start)}, nor from a version on its way"
        elif not its_channels:
            why = "the catalog has no such version"
        elif channel and channel not in its_channels:
            why = f"it is in channel {join(its_channels)}"
        elif target in self._obstacles:
            why = f"it {self._obstacles[target]}"
        elif any(each.version == target and each.name in skipped for each in self.graph.entries):
            why = "a later entry skips it, and OLM upgrades to no version that is skipped"
        elif any(is_newer(each, target) for each in reachable):
            why = "no edge leads to it"
        else:
            why = self._why_it_ends_at([start, *reachable][-1])
        message = f"{target} cannot be reached{_from(start)}: {why}. "
        message += f"It can go to {join(reachable)}" if reachable else "There is no other version to go to"
        return error(Code.NO_UPGRADE_PATH, one_line(message, 2000), self.operator.ref)

    def _warnings(self, path: UpgradePath, end: str | None, beyond: list[Hop]) -> Iterator[Finding]:
        ref, head = self.operator.ref, path.head
        if self.target is None and beyond:
            message = f"the channel leads in a circle: from {end}, OLM would go back to {beyond[0].version}"
            yield warning(Code.NO_UPGRADE_PATH, message, ref, "have the catalog corrected")
        elif self.target is None and head and end and is_newer(head, end):
            message = f"OLM goes no further than {end}, though the channel's head is {head}"
            yield warning(Code.NO_UPGRADE_PATH, one_line(f"{message}: {self._why_it_ends_at(end)}"), ref)
        for hop in path.hops:
            if hop.is_passed_over:
                yield info(
                    Code.PINNED,
                    f"OLM would jump over {hop.name}, so a temporary pin makes it choose that",
                    ref,
                )
            if why := self.dependencies.unknown.get(hop.version):
                message = f"whether OLM can meet the olm.constraint of {hop.version} is unknown, since {why}"
                yield warning(Code.PATH_UNKNOWN, one_line(message), ref)

    def _why_it_ends_at(self, version: str | None) -> str:
        ahead = {
            each: why
            for each, why in self._obstacles.items()
            if not is_newer(version or "", each) and each != version
        }
        obstacles = (f"{each} {why}" for each, why in ahead.items())
        return "; ".join(obstacles) or (f"no edge leads on from {version}" if version else "no version runs")

    def _deprecations(self, path: UpgradePath) -> Iterator[Finding]:
        operator, graph = self.operator, self.graph
        channel = path.channel or graph.default_channel
        names = {*operator.csv_names[-1:], *(hop.name for hop in path.hops[-1:])}
        notes = {f"package {operator.package_name}": graph.deprecations.get("")}
        notes |= {f"channel {channel}": graph.deprecations.get(channel)}
        notes |= {f"version {each.version}": each.deprecation for each in graph.entries if each.name in names}
        for what, note in notes.items():
            if note:
                yield warning(Code.DEPRECATED, one_line(f"{what} is deprecated: {note}"), operator.ref)


def _suggest_rollback(operator: Operator, cluster: ClusterReader, target: str) -> str | None:
    """The `operator rollback` command, if the target is older and the last hop has a checkpoint."""
    if not is_newer(operator.version or "", target):
        return None
    with suppress(OlmError):  # the user may not read the history
        run = run_to_roll_back(runs_in(read_history(cluster)), operator.ref)
        if run and run.from_version and run.to_version == operator.version:
            return f"to go back to {run.from_version}: {command('operator rollback', operator.ref)}"
    return None


def _from(version: str | None) -> str:
    return f" from {version}" if version else ""


def _path_without_graph(
    operator: Operator, cluster: ClusterReader, to: Destination, channel: str, problem: OlmError
) -> UpgradePath:
    """With an unreadable catalog, only the waiting InstallPlan and the channel's head are known."""
    ref, start, head = operator.ref, operator.version, _head_in_package_manifest(operator, cluster, channel)
    pending, version = operator.pending if channel == operator.channel_name else None, to.version
    if to.limit:
        is_within = pending and to.is_within_limit(start, pending.properties.version)
        version = pending.properties.version if pending and is_within else start
    hops = (Hop.planned(pending, operator),) if pending and version != (start or "") else ()
    target, end = version or head, hops[-1].version if hops else start
    findings = []
    if deprecated := operator.failed_condition("Deprecated"):
        findings.append(warning(Code.DEPRECATED, one_line(deprecated.get("message")), ref))
    if version and end and is_newer(end, version):
        why = f"goes to {end} next" if hops else "never goes back"
        findings.append(
            error(Code.NO_UPGRADE_PATH, f"{version} cannot be reached{_from(start)}: OLM {why}", ref)
        )
    elif end != target or (to.limit and end != head):
        fix = f"ask for pods/portforward there, or give --read-catalog {operator.catalog_ref.name}=PATH"
        findings.append(
            warning(
                Code.PATH_UNKNOWN, f"the hops{f' after {end}' * bool(end)} are unknown: {problem}", ref, fix
            )
        )
    return UpgradePath(
        hops=hops,
        channel=channel,
        head=head,
        is_complete=end == target,
        has_more=target != head or not head,
        findings=tuple(findings),
    )


def _head_in_package_manifest(operator: Operator, cluster: ClusterReader, channel: str) -> str | None:
    with suppress(ApiError):
        for package in read_packages(cluster, operator.ref.namespace, "", operator.package_name):
            if package.catalog == operator.catalog_ref:
                name = channel or package.default_channel
                return next((each.version for each in package.channels if each.name == name), None)
    return None
