"""Predicts what OLM's resolver makes of a whole namespace: who moves, what is added, or who is in the way."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line, some
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError
from kubectl_olm.catalogs.constraints import Constraint, UnknownConstraintError
from kubectl_olm.catalogs.graph import Entry, Graph
from kubectl_olm.catalogs.resolver import in_order_of_preference
from kubectl_olm.catalogs.solver import DeadEnd, Demand, Search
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
    Gvk,
    PackageRange,
    Requirement,
    properties_of,
)

_FAIL_FORWARD = "TechPreviewUnsafeFailForward"
_MOST_REASONS = 6
_Need = Requirement | Constraint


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
                requires=frozenset([PackageRange(each.package, versions[each.ref])])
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

    @cached_property
    def claims(self) -> list[Hashable]:
        """A namespace has one bundle of a package, and one provider of an API."""
        return [self.properties.package or self, *sorted(self.properties.provides)]


class Resolver:
    """Reads a catalog only when the answer depends on it, and raises CatalogUnreadableError if it cannot.

    An OlmError with the code PATH_UNKNOWN means that OLM may well have an answer, but we have none.
    """

    def __init__(self, catalogs: CatalogReader, scope: CatalogScope, namespace: OperatorNamespace) -> None:
        self._catalogs, self._scope, self._namespace = catalogs, scope, namespace
        self._channel = cache(self._read_channel)
        self._providers = cache(self._read_providers)
        self._why_unusable = cache(
            partial(scope.why_unusable, namespace=namespace.name, group=namespace.group)
        )

    def resolve(self, state: NamespaceState) -> Resolution:
        installed = {name: _Bundle(name, each) for name, each in state.csvs.items()}
        subscribed = {each.csv for each in state.subscriptions}
        staying = [each for name, each in installed.items() if name not in subscribed]
        limits = defaultdict(list)
        for bundle in staying:
            for need in bundle.properties.requires:
                if isinstance(need, PackageRange):
                    limits[need.package].append((bundle.name, need))
        try:
            subscriptions = {
                each: self._subscription(each, installed.get(each.csv or ""), limits[each.package])
                for each in state.subscriptions
            }
            search = Search(cache(partial(self._needs_of, list(installed.values()))))
            met = search.solve([*(_one_of([each], None) for each in staying), *subscriptions.values()])
        except UnknownConstraintError as problem:
            message = one_line(f"an olm.constraint cannot be evaluated: {problem}")
            raise OlmError(message, code=Code.PATH_UNKNOWN) from problem
        if isinstance(met, DeadEnd):
            raise _explained(met)
        taken = {each: met[demand] for each, demand in subscriptions.items()}
        own = set(taken.values())
        return Resolution(
            # A skipRange may include its own bundle, and OLM then stays there.
            hops={each.ref: to.choice for each, to in taken.items() if to.choice and to.name != each.csv},
            dependencies=tuple(
                each.choice for each in dict.fromkeys(met.values()) if each.choice and each not in own
            ),
        )

    def _subscription(
        self, subscribed: Subscribed, current: _Bundle | None, limits: list[tuple[str, PackageRange]]
    ) -> Demand[_Bundle]:
        """`limits` is what the CSVs that must stay, such as pins, require of its package."""
        if why := self._why_unusable(subscribed.catalog):
            raise UnsatisfiableError(f"Subscription {subscribed.ref.name} cannot be resolved: {why}")
        options = [current] if current else []
        if not (current and any(need.versions == current.properties.version for _, need in limits)):
            options = [*self._upgrades(subscribed, current), *options]
        allowed = [each for each in options if all(each.properties.meets(need) for _, need in limits)]
        return _one_of(allowed, _Options(subscribed, options, limits))

    def _upgrades(self, subscribed: Subscribed, current: _Bundle | None) -> list[_Bundle]:
        catalog, package, channel = subscribed.catalog, subscribed.package, subscribed.channel
        graph = self._graph(catalog, package)
        starting = "" if current else subscribed.starting_csv
        channels = [each for each in (graph.channels if graph else ()) if channel in ("", each)]
        if not graph or not channels:
            lack = f"channel {channel} of package {package}" if graph else f"package {package}"
            raise UnsatisfiableError(
                f"catalog {catalog.path} has no {lack}, which Subscription {subscribed.ref.name} names"
            )
        if starting:  # which may be one that the channel skips
            entries = (each for name in channels for each in graph.entries_of(name) if each.name == starting)
            return [_offered(catalog, each) for each in entries if not each.properties.is_barred]
        return [
            each
            for name in channels
            for each in self._channel(catalog, package, name)
            if not current
            or (each.choice and each.choice.entry.upgrades_from(current.name, current.properties.version))
        ]

    def _needs_of(self, installed: list[_Bundle], bundle: _Bundle) -> list[Demand[_Bundle]]:
        properties = bundle.properties
        needs: list[_Need] = [*sorted(properties.requires, key=str), *map(Constraint, properties.constraints)]
        return [self._need(installed, bundle, each) for each in needs]

    def _need(self, installed: list[_Bundle], owner: _Bundle, need: _Need) -> Demand[_Bundle]:
        meets = _predicate(need)

        def accepts(bundle: _Bundle) -> bool:
            return meets(bundle.properties)

        def candidates() -> Iterator[_Bundle]:
            yield from filter(accepts, installed)
            own = owner.choice.catalog if owner.choice else None
            yield from self._providers(own, need) if own else ()
            for catalog in self._visible:
                yield from self._providers(catalog, need) if catalog != own else ()

        claim = need.package if isinstance(need, PackageRange) else need if isinstance(need, Gvk) else None
        return Demand(reason=need, candidates=candidates, accepts=accepts, claim=claim, owner=owner)

    @cached_property
    def _visible(self) -> list[Ref]:
        found = self._scope.visible_from(self._namespace.name, self._namespace.group)
        if found is None:
            why = "the CatalogSources could not all be listed"
            raise CatalogUnreadableError(CATALOG.ref("*", self._namespace.name), why)
        return found

    def _read_providers(self, catalog: Ref, need: _Need) -> list[_Bundle]:
        """Default channels first, then by package, by channel, and from the head down."""
        providers = set(self._catalogs.index(catalog).providers(need))
        graphs = self._catalogs.graphs(catalog, {each.package for each in providers})
        channels = {
            (each.channel != graph.default_channel, package, each.channel)
            for package, graph in graphs.items()
            if graph
            for each in graph.entries
            if each.properties in providers
        }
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
        return [_offered(catalog, each) for each in entries if not each.properties.is_barred]

    def _graph(self, catalog: Ref, package: str) -> Graph | None:
        """The first question to a catalog is for all that the namespace takes from it."""
        return self._catalogs.graphs(catalog, [package, *self._unread.pop(catalog, ())])[package]

    @cached_property
    def _unread(self) -> dict[Ref, list[str]]:
        packages = defaultdict(list)
        for operator in self._namespace.operators:
            packages[operator.catalog_ref].append(operator.package_name)
        return packages


def _offered(catalog: Ref, entry: Entry) -> _Bundle:
    return _Bundle(entry.name, entry.properties, Choice(catalog=catalog, entry=entry))


def _predicate(need: _Need) -> Callable[[BundleProperties], bool]:
    return _constraint(need) if isinstance(need, Constraint) else lambda bundle: bundle.meets(need)


@cache
def _constraint(constraint: Constraint) -> Callable[[BundleProperties], bool]:
    return cache(constraint.predicate())


@dataclass(frozen=True)
class _Options:
    """What a Subscription could have, were it not for the limits."""

    subscribed: Subscribed
    bundles: list[_Bundle]
    limits: list[tuple[str, PackageRange]]


def _one_of(bundles: list[_Bundle], reason: _Options | None) -> Demand[_Bundle]:
    claims = {each.claims[0] for each in bundles}
    claim = claims.pop() if len(claims) == 1 else None
    return Demand(reason=reason, candidates=lambda: bundles, accepts=bundles.__contains__, claim=claim)


def _explained(proof: DeadEnd[_Bundle]) -> UnsatisfiableError:
    reasons, blockers = list[str](), list[str]()
    for dead_end in proof.with_causes():
        demand, others = dead_end.demand, dead_end.bundles - {dead_end.demand.owner}
        blockers += (each.name for each in dead_end.bundles if not each.choice)
        if isinstance(options := demand.reason, _Options):
            blockers += (name for name, _ in options.limits)
            reasons += (f"{name} needs {need}" for name, need in options.limits)
            if not any(demand.candidates()):
                names = list(dict.fromkeys(each.name for each in options.bundles))
                having = f"only {some(names, 4)}" if names else "no bundle"
                reasons.append(f"Subscription {options.subscribed.ref.name} can have {having}")
        elif demand.owner:
            is_missing = not (others or dead_end.causes or dead_end.clashes)
            reasons.append(
                f"{demand.owner.name} needs {demand.reason}{', which no catalog has' * is_missing}"
            )
        if not demand.owner and others and not (dead_end.causes or dead_end.clashes):
            reasons += (f"{each.name} is of package {demand.claim} too" for each in others)
        reasons += (
            f"{one.name} and {other.name} both provide {claim}"
            for one, other, claim in dead_end.clashes
            if isinstance(claim, Gvk)
        )
    unique = list(dict.fromkeys(reasons))
    more = [f"and {len(unique) - _MOST_REASONS} more"] if len(unique) > _MOST_REASONS else []
    return UnsatisfiableError("; ".join(unique[:_MOST_REASONS] + more), sorted(set(blockers)))
