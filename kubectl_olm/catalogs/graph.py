"""What a catalog says of one package, without its manifests."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from kubectl_olm.kube.objects import Obj
from kubectl_olm.olm.properties import BundleProperties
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

    @property
    def version(self) -> str:
        return self.properties.version

    def succeeds(self, name: str, version: str) -> bool:
        """Its skipRange may take in itself, and then OLM stays where it is."""
        return name in (self.replaces, *self.skips) or includes(self.skip_range, version)


@dataclass(frozen=True, kw_only=True)
class Graph:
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


class CatalogContents(Protocol):
    def graphs(self, packages: Collection[str]) -> dict[str, Graph]:
        """Of those that it has."""

    def all_properties(self) -> Iterator[BundleProperties]:
        """Of all its bundles."""

    def manifests(self, entry: Entry) -> list[Obj]:
        """As many as it has. They are mostly in the bundle's image."""
