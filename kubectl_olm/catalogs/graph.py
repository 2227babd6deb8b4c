"""What a catalog says of a package, without its manifests: the channels, and the upgrade edges in them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from kubectl_olm.catalogs.constraints import predicate_of
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.properties import BundleProperties, Gvk, Need, PackageRange
from kubectl_olm.olm.ranges import includes


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A bundle's place in one channel."""

    name: str
    channel: str
    properties: BundleProperties
    replaces: str = ""
    skips: tuple[str, ...] = ()
    skip_range: str = ""
    deprecation: str = ""
    image: str = ""  # the bundle's
    related_images: tuple[str, ...] = ()  # gRPC does not serve these
    min_kubernetes: str = field(default="", compare=False)  # nor this, which its CSV has too

    @property
    def version(self) -> str:
        return self.properties.version

    def upgrades_from(self, name: str, version: str) -> bool:
        """Whether it replaces or skips that CSV. Its skipRange may include itself; OLM then stays there."""
        return name in (self.replaces, *self.skips) or includes(self.skip_range, version)


@dataclass(frozen=True, kw_only=True)
class Graph:
    """One package's upgrade graph."""

    default_channel: str
    entries: tuple[Entry, ...]
    deprecations: Mapping[str, str] = field(default_factory=dict)  # by channel; "" is the whole package

    @property
    def channels(self) -> list[str]:
        """In the order that OLM tries them for a Subscription that names none."""
        names = {each.channel for each in self.entries}
        return sorted(names, key=lambda name: (name != self.default_channel, name))

    def entries_of(self, channel: str) -> list[Entry]:
        return [each for each in self.entries if each.channel == channel]


class BundleIndex:
    """Finds the bundles that meet a dependency, among those of a catalog or of a namespace."""

    def __init__(self, bundles: Iterable[BundleProperties]) -> None:
        self.bundles = list(dict.fromkeys(bundles))
        self._by_key: dict[object, list[BundleProperties]] = defaultdict(list)  # by package, and by API
        self.found: dict[Need, list[BundleProperties]] = {}
        for bundle in self.bundles:
            for key in (bundle.package, *bundle.provides):
                self._by_key[key].append(bundle)

    def candidates(self, need: Need) -> list[BundleProperties]:
        """The bundles that must be tested."""
        if isinstance(need, PackageRange):
            return self._by_key.get(need.package, [])
        return self._by_key.get(need, []) if isinstance(need, Gvk) else self.bundles

    def providers(self, need: Need) -> list[BundleProperties]:
        if need not in self.found:
            self.found[need] = list(filter(predicate_of(need), self.candidates(need)))
        return self.found[need]


class Catalogs(Protocol):
    """What the resolver asks. Both raise CatalogUnreadableError for a catalog that cannot be read."""

    def graphs(self, catalog: Ref, packages: Collection[str]) -> dict[str, Graph | None]: ...

    def index(self, catalog: Ref) -> BundleIndex: ...


class CatalogContents(Protocol):
    """A catalog, from files or over gRPC."""

    def graphs(self, packages: Collection[str]) -> dict[str, Graph]:
        """The graph of each of these packages that it has."""

    def all_properties(self) -> Iterator[BundleProperties]:
        """The properties of every bundle in it."""

    def manifests(self, entry: Entry) -> list[Obj]:
        """The manifests that it has of a bundle. Most catalogs leave them in the bundle's image."""
