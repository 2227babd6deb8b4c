"""Predicts what OLM's resolver makes of a whole namespace: who moves, what is added, or who is in the way."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line, some
from kubectl_olm.catalogs.catalog_reader import CatalogUnreadableError
from kubectl_olm.catalogs.constraints import UnknownConstraintError, predicate_of
from kubectl_olm.catalogs.graph import Catalogs, Entry, Graph
from kubectl_olm.catalogs.resolver import in_order_of_preference
from kubectl_olm.catalogs.solver import Budget, DeadEnd, Demand, Search
from kubectl_olm.kube.errors import NotRecordedError
from kubectl_olm.kube.objects import Obj, annotations_of, dig, is_deleting, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.csvs import phase_of, version_of
from kubectl_olm.olm.kinds import CATALOG, CSV, SUBSCRIPTION
from kubectl_olm.olm.operators import OperatorNamespace
from kubectl_olm.olm.pins import pin_ref
from kubectl_olm.olm.properties import (
    PROPERTIES,
    BundleProperties,
    Constraint,
    Gvk,
    Need,
    PackageRange,
    properties_of,
)
from kubectl_olm.olm.ranges import is_range

_FAIL_FORWARD = "TechPreviewUnsafeFailForward"
_MOST_REASONS = 6
_STEPS_OF_A_RANGE, _STEPS_OF_A_CONSTRAINT = 4, 15  # to test one bundle


@dataclass(frozen=True, kw_only=True)
class Choice:
    """A bundle that OLM would install."""

    catalog: Ref
    entry: Entry


@dataclass(frozen=True, kw_only=True)
class Subscribed:
    """What the resolver knows of a Subscription."""

    ref: Ref
    package: str
    catalog: Ref
    channel: str  # empty if it names none
    csv: str | None  # the installed CSV's name
    starting_csv: str = ""


@dataclass(frozen=True, kw_only=True)
class Resolution:
    hops: Mapping[Ref, Choice]  # by Subscription: those that move, or are first installed
    dependencies: tuple[Choice, ...]  # new ones


@dataclass(frozen=True, kw_only=True)
class NamespaceState:
    """The resolver's input. It is immutable, so that a planner can simulate."""

    csvs: Mapping[str, BundleProperties]  # installed, by name
    subscriptions: tuple[Subscribed, ...]

    @classmethod
    def of(cls, namespace: OperatorNamespace) -> "NamespaceState":
        """As it will be once the hops under way have ended, and the temporary pins are gone."""
        temporary = {each.ref.name for each in namespace.pins if not each.is_lasting}
        found = {name_of(each): each for each in namespace.snapshot.all(CSV, namespace.name)}
        fails_forward = dig(namespace.group, "spec", "upgradeStrategy") == _FAIL_FORWARD
        gone = temporary | _replaced(found, fails_forward=fails_forward)
        kept = {name: csv for name, csv in found.items() if name not in gone and not is_deleting(csv)}
        subscriptions = tuple(
            Subscribed(
                ref=each.ref,
                package=each.package_name,
                catalog=each.catalog_ref,
                channel=each.channel_name,
                csv=next((name for name in each.csv_names if name in kept), None),
                starting_csv=str(each.spec.get("startingCSV") or ""),
            )
            for each in namespace.operators
        )
        packages = {each.csv: each.package for each in subscriptions}
        csvs = {name: _as_resolved(csv, packages.get(name, "")) for name, csv in kept.items()}
        return cls(csvs=csvs, subscriptions=subscriptions)

    def pinned(self, versions: Mapping[Ref, str]) -> "NamespaceState":
        """With a temporary pin for each of these Subscriptions."""
        pins = {
            pin_ref(each.ref, is_lasting=False).name: BundleProperties(
                needs=(PackageRange(each.package, versions[each.ref]),)
            )
            for each in self.subscriptions
            if each.ref in versions
        }
        return replace(self, csvs={**self.csvs, **pins})

    def after(self, resolution: Resolution) -> "NamespaceState":
        """Once that is installed. OLM makes a Subscription for each new dependency."""
        hops = resolution.hops
        old = {each.csv for each in self.subscriptions if each.ref in hops}
        csvs = {name: each for name, each in self.csvs.items() if name not in old}
        csvs |= {
            each.entry.name: each.entry.properties for each in (*hops.values(), *resolution.dependencies)
        }
        moved = (
            replace(each, csv=hops[each.ref].entry.name) if each.ref in hops else each
            for each in self.subscriptions
        )
        namespace = self.subscriptions[0].ref.namespace if self.subscriptions else ""
        generated = (_generated(each, namespace) for each in resolution.dependencies)
        return NamespaceState(csvs=csvs, subscriptions=(*moved, *generated))


def _replaced(csvs: Mapping[str, Obj], *, fails_forward: bool) -> set[str]:
    """The CSVs that a newer one takes over from. Behind a Failed one they stay, unless OLM fails forward."""
    older = {name: str(dig(csv, "spec", "replaces")) for name, csv in csvs.items()}
    replaced: set[str] = set()
    for name in csvs.keys() - older.values():
        if fails_forward or phase_of(csvs[name]) != "Failed":
            earlier = older[name]
            while earlier in csvs and earlier not in replaced:
                replaced.add(earlier)
                earlier = older[earlier]
    return replaced


def _as_resolved(csv: Obj, package: str) -> BundleProperties:
    """The resolver reads the APIs in a CSV's spec only for want of the annotation."""
    noted = annotations_of(csv).get(PROPERTIES)
    found = BundleProperties.of_text(noted) if noted else properties_of(csv)
    return replace(found, package=found.package or package, version=version_of(csv))


def _generated(choice: Choice, namespace: str) -> Subscribed:
    entry, catalog = choice.entry, choice.catalog
    name = "-".join((entry.properties.package, entry.channel, catalog.name, catalog.namespace))
    return Subscribed(
        ref=SUBSCRIPTION.ref(name, namespace),
        package=entry.properties.package,
        catalog=catalog,
        channel=entry.channel,
        csv=entry.name,
        starting_csv=entry.name,
    )


class UnsatisfiableError(OlmError):
    """OLM would report ResolutionFailed, and move nothing in the namespace."""

    def __init__(self, message: str, blockers: Iterable[str] = ()) -> None:
        super().__init__(one_line(message, 2000), code=Code.RESOLUTION_FAILED)
        self.blockers = tuple(blockers)  # the installed CSVs and pins that are part of the conflict


@dataclass(frozen=True, eq=False)
class _Bundle:
    name: str
    properties: BundleProperties
    choice: Choice | None = None  # None if it is installed
    is_skipped: bool = False  # only a startingCSV leads to it, and it meets no dependency

    @cached_property
    def claims(self) -> list[Hashable]:
        """A namespace has one bundle of a package, and one provider of an API."""
        return [self.properties.package or self, *sorted(self.properties.provides)]


@dataclass(frozen=True)
class _Wish:
    """A Subscription, with its installed CSV."""

    subscribed: Subscribed
    current: _Bundle | None
    limits: list[tuple[str, PackageRange]]  # on its package, from the CSVs that must stay, such as pins

    @property
    def is_held(self) -> bool:
        version = self.current.properties.version if self.current else None
        return any(need.versions == version for _, need in self.limits)

    def allows(self, bundle: _Bundle) -> bool:
        return all(bundle.properties.meets(need) for _, need in self.limits)

    def in_words(self, csv: str, limit: PackageRange) -> str:
        """A temporary pin is not named, since it may exist only in a simulation."""
        ref = self.subscribed.ref
        if csv == pin_ref(ref, is_lasting=True).name:
            return f"{ref.name} is pinned at {limit.versions}"
        if csv == pin_ref(ref, is_lasting=False).name:
            stays = self.current and self.current.properties.version == limit.versions
            return f"{ref.name} is to {'stay at' if stays else 'go to'} {limit.versions}"
        return f"{csv} needs {limit}"


class Resolver:
    """Reads a catalog only when the answer depends on it, and raises CatalogUnreadableError if it cannot.

    An OlmError with the code PATH_UNKNOWN means that OLM may well have an answer, but we have none.
    """

    def __init__(self, catalogs: Catalogs, scope: CatalogScope, namespace: OperatorNamespace) -> None:
        self._catalogs, self._scope, self._namespace = catalogs, scope, namespace
        self._budget = Budget()
        self._channel = cache(self._read_channel)
        self._providers = cache(self._read_providers)
        self._why_unusable = cache(
            partial(scope.why_unusable, namespace=namespace.name, group=namespace.group)
        )

    def resolve(self, state: NamespaceState) -> Resolution:
        """Of two Subscriptions that cannot both have their best, the earlier wins. In OLM either may."""
        installed = {name: _Bundle(name, each) for name, each in state.csvs.items()}
        by_claim: dict[Hashable, list[_Bundle]] = defaultdict(list)
        for bundle in installed.values():
            for claim in (None, *bundle.claims):
                by_claim[claim].append(bundle)
        subscribed = {each.csv for each in state.subscriptions}
        staying = [each for name, each in installed.items() if name not in subscribed]
        limits = defaultdict(list)
        for bundle in staying:
            for need in bundle.properties.needs:
                if isinstance(need, PackageRange):
                    limits[need.package].append((bundle.name, need))
        wishes = [
            _Wish(each, installed.get(each.csv or ""), limits[each.package]) for each in state.subscriptions
        ]
        for each in state.subscriptions:
            if why := self._why_unusable(each.catalog):
                raise UnsatisfiableError(f"Subscription {each.ref.name} cannot be resolved: {why}")
        self._read_graphs(each.subscribed for each in wishes if not each.is_held)
        demands = {each.subscribed: self._demand_of(each) for each in wishes}
        self._budget = Budget()
        search = Search(cache(partial(self._demands_of, by_claim)), self._budget)
        try:
            met = search.solve([*(_one_of([each], None) for each in staying), *demands.values()])
        except UnknownConstraintError as problem:
            message = one_line(f"an olm.constraint cannot be evaluated: {problem}")
            raise OlmError(message, code=Code.PATH_UNKNOWN) from problem
        if isinstance(met, DeadEnd):
            raise _explained(met)
        taken = {each: met[demand] for each, demand in demands.items()}
        own = set(taken.values())
        return Resolution(
            # A skipRange may include its own bundle, and OLM then stays there.
            hops={each.ref: to.choice for each, to in taken.items() if to.choice and to.name != each.csv},
            dependencies=tuple(
                each.choice for each in dict.fromkeys(met.values()) if each.choice and each not in own
            ),
        )

    def read_dependencies(self, state: NamespaceState) -> None:
        """Reads all that any later prediction here may need, so that a snapshot records it."""
        catalogs = {each.catalog for each in state.subscriptions}
        packages = {each.package for each in state.subscriptions}
        bundles = list(state.csvs.values())
        for each in state.subscriptions:
            with suppress(CatalogUnreadableError):
                graph = self._graph(each.catalog, each.package)
                bundles += (entry.properties for entry in (graph.entries if graph else ()))
        seen: set[Need] = set()
        for bundle in bundles:  # which grows meanwhile
            for need in (
                each for each in bundle.needs if each not in seen and _claim_of(each) not in packages
            ):
                seen.add(need)
                for catalog in catalogs.union(self._visible or ()):
                    with suppress(CatalogUnreadableError, UnknownConstraintError, UnsatisfiableError):
                        bundles += (each.properties for each in self._providers(catalog, need))

    def _demand_of(self, wish: _Wish) -> Demand[_Bundle]:
        options = [*(() if wish.is_held else self._upgrades(wish)), *filter(None, [wish.current])]
        return _one_of(list(filter(wish.allows, options)), (wish, options))

    def _upgrades(self, wish: _Wish) -> list[_Bundle]:
        subscribed, current = wish.subscribed, wish.current
        catalog, package, channel = subscribed.catalog, subscribed.package, subscribed.channel
        graph = self._graph(catalog, package)
        channels = [each for each in (graph.channels if graph else ()) if channel in ("", each)]
        if not graph or not channels:
            lack = f"channel {channel} of package {package}" if graph else f"package {package}"
            raise UnsatisfiableError(
                f"catalog {catalog.path} has no {lack}, which Subscription {subscribed.ref.name} names"
            )
        if subscribed.starting_csv and not current:
            entries = (each for name in channels for each in graph.entries_of(name))
            return [self._starting(catalog, each) for each in entries if each.name == subscribed.starting_csv]
        return [
            each
            for name in channels
            for each in self._channel(catalog, package, name)
            if not current
            or (each.choice and each.choice.entry.upgrades_from(current.name, current.properties.version))
        ]

    def _starting(self, catalog: Ref, entry: Entry) -> _Bundle:
        with suppress(UnsatisfiableError):  # OLM does not sort the channel for a startingCSV
            for each in self._channel(catalog, entry.properties.package, entry.channel):
                if each.name == entry.name:
                    return each
        return replace(_offered(catalog, entry), is_skipped=True)

    def _demands_of(
        self, installed: Mapping[Hashable, list[_Bundle]], owner: _Bundle
    ) -> list[Demand[_Bundle]]:
        if owner.properties.is_barred:  # even if it is installed
            return [replace(_one_of([], None), owner=owner)]
        return [self._dependency(installed[_claim_of(each)], owner, each) for each in owner.properties.needs]

    def _dependency(self, installed: list[_Bundle], owner: _Bundle, need: Need) -> Demand[_Bundle]:
        if isinstance(need, PackageRange) and not is_range(need.versions):
            raise UnsatisfiableError(f"{owner.name} needs {need}, which is no valid range")
        meets = predicate_of(need)

        def accepts(bundle: _Bundle) -> bool:
            return not bundle.is_skipped and meets(bundle.properties)

        def candidates() -> Iterator[_Bundle]:
            yield from filter(accepts, installed)
            own = owner.choice.catalog if owner.choice else None
            yield from self._providers(own, need) if own else ()
            if self._visible is None:
                why = "the CatalogSources could not all be listed"
                raise CatalogUnreadableError(CATALOG.ref("*", self._namespace.name), why)
            for catalog in self._visible:
                yield from self._providers(catalog, need) if catalog != own else ()

        return Demand(reason=need, candidates=candidates, accepts=accepts, claim=_claim_of(need), owner=owner)

    @cached_property
    def _visible(self) -> list[Ref] | None:
        return self._scope.visible_from(self._namespace.name, self._namespace.group)

    def _read_providers(self, catalog: Ref, need: Need) -> list[_Bundle]:
        """Default channels first, then by package, by channel, and from the head down."""
        index = self._catalogs.index(catalog)
        cost = _STEPS_OF_A_CONSTRAINT if isinstance(need, Constraint) else _STEPS_OF_A_RANGE
        self._budget.spend(cost * len(index.candidates(need)))
        providers = set(index.providers(need))
        channels = set()
        for package, graph in self._catalogs.graphs(catalog, {each.package for each in providers}).items():
            if not (graph and graph.entries):  # as older snapshots record a dependency
                raise CatalogUnreadableError(catalog, NotRecordedError.REASON)
            names = {each.channel for each in graph.entries if each.properties in providers}
            channels |= {(name != graph.default_channel, package, name) for name in names}
        return [
            each
            for _, package, channel in sorted(channels)
            for each in self._channel(catalog, package, channel)
            if each.properties in providers
        ]

    def _read_channel(self, catalog: Ref, package: str, channel: str) -> list[_Bundle]:
        graph = self._graph(catalog, package)
        try:
            entries = in_order_of_preference(graph.entries_of(channel) if graph else [])
        except OlmError as problem:
            raise UnsatisfiableError(problem.message) from problem
        return [_offered(catalog, each) for each in entries]

    def _read_graphs(self, subscriptions: Iterable[Subscribed]) -> None:
        """Over one connection to each catalog."""
        packages = defaultdict(set)
        for each in subscriptions:
            packages[each.catalog].add(each.package)
        for catalog, names in packages.items():
            self._catalogs.graphs(catalog, names)

    def _graph(self, catalog: Ref, package: str) -> Graph | None:
        return self._catalogs.graphs(catalog, [package])[package]


def _offered(catalog: Ref, entry: Entry) -> _Bundle:
    return _Bundle(entry.name, entry.properties, Choice(catalog=catalog, entry=entry))


def _claim_of(need: Need) -> Hashable:
    return need.package if isinstance(need, PackageRange) else need if isinstance(need, Gvk) else None


def _one_of(bundles: list[_Bundle], reason: object) -> Demand[_Bundle]:
    claims = {each.claims[0] for each in bundles}
    claim = claims.pop() if len(claims) == 1 else None
    return Demand(reason=reason, candidates=lambda: bundles, accepts=bundles.__contains__, claim=claim)


def _explained(proof: DeadEnd[_Bundle]) -> UnsatisfiableError:
    dead_ends = proof.with_causes()
    blockers = {bundle.name for each in dead_ends for bundle in each.bundles if not bundle.choice}
    wishes = (each.demand.reason[0] for each in dead_ends if isinstance(each.demand.reason, tuple))
    blockers |= {name for wish in wishes for name, _ in wish.limits}
    reasons = list(dict.fromkeys(reason for each in dead_ends for reason in _reasons(each)))
    more = [f"and {len(reasons) - _MOST_REASONS} more"] if len(reasons) > _MOST_REASONS else []
    return UnsatisfiableError("; ".join(reasons[:_MOST_REASONS] + more), sorted(blockers))


def _who_has_it(dead_end: DeadEnd[_Bundle]) -> str:
    if holder := dead_end.holder:
        return f", for which {holder.name} does not count, since its channel skips it" * holder.is_skipped
    if not (first := next(iter(dead_end.demand.candidates()), None)):
        return ", which no catalog has"
    return "" if isinstance(dead_end.demand.reason, PackageRange) else f" (as in {first.name})"


def _reasons(dead_end: DeadEnd[_Bundle]) -> Iterator[str]:
    demand, owner = dead_end.demand, dead_end.demand.owner
    if isinstance(demand.reason, tuple):
        wish, options = demand.reason
        yield from (wish.in_words(name, need) for name, need in wish.limits)
        if not any(demand.candidates()) or not (wish.limits or wish.current):
            names = list(dict.fromkeys(each.name for each in options))
            having = f"only {some(names, 4)}" if names else "no bundle"
            yield f"Subscription {wish.subscribed.ref.name} can have {having}"
    elif owner and demand.reason:
        yield f"{owner.name} needs {demand.reason}{_who_has_it(dead_end)}"
    elif owner:
        yield f"{owner.name} is barred by the property olm.deprecated"
    if dead_end.holder and not owner:
        first = next(iter(demand.candidates()))
        yield f"{first.name} and {dead_end.holder.name} are both of package {demand.claim}"
    for one, other, claim in dead_end.clashes:
        if isinstance(claim, Gvk):
            yield f"{one.name} and {other.name} both provide {claim}"
