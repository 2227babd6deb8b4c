"""What a catalog says of one package, without its manifests."""

import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Protocol

from kubectl_olm.catalogs.ranges import includes
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at

MAX_OPENSHIFT = "olm.maxOpenShiftVersion"


@dataclass(frozen=True, order=True)
class Gvk:
    group: str
    kind: str
    version: str

    @classmethod
    def of(cls, value: Obj) -> "Gvk":
        return cls(*(str(value.get(key) or "") for key in ("group", "kind", "version")))

    def __str__(self) -> str:
        return f"API {self.kind} in {self.group}/{self.version}"


@dataclass(frozen=True, order=True)
class PackageRange:
    package: str
    versions: str

    def __str__(self) -> str:
        return f"package {self.package} {self.versions}".strip()


Requirement = Gvk | PackageRange


def max_openshift_of(values: Iterable[str]) -> str:
    """Empty only if there is no such property. An empty value, or two, give what is no version."""
    return " and ".join(value.strip('"') or '""' for value in values)


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What OLM's resolver knows of a bundle, installed or not."""

    package: str = ""
    version: str = ""
    provides: frozenset[Gvk] = frozenset()
    requires: frozenset[Requirement] = frozenset()
    is_barred: bool = False  # by the old property olm.deprecated
    has_constraint: bool = False  # of the type olm.constraint, which is not evaluated here
    max_openshift: str = ""  # as it is written, valid or not

    @classmethod
    def of(cls, properties: Iterable[Obj]) -> "Traits":
        values: dict[object, list[Obj]] = {}
        limits = []
        for each in properties:
            values.setdefault(str(dig(each, "type")), []).append(map_at(each, "value"))
            limits += [str(each.get("value"))] if dig(each, "type") == MAX_OPENSHIFT else []
        own = values.get("olm.package", [{}])[0]
        ranges = (
            PackageRange(str(each.get("packageName")), str(each.get("versionRange")))
            for each in values.get("olm.package.required", ())
        )
        return cls(
            package=str(own.get("packageName") or ""),
            version=str(own.get("version") or ""),
            provides=frozenset(map(Gvk.of, values.get("olm.gvk", ()))),
            requires=frozenset([*map(Gvk.of, values.get("olm.gvk.required", ())), *ranges]),
            is_barred="olm.deprecated" in values,
            has_constraint="olm.constraint" in values,
            max_openshift=max_openshift_of(limits),
        )

    def properties(self) -> list[Obj]:
        """What `of` makes these of."""
        values: list[tuple[str, object]] = [
            ("olm.package", {"packageName": self.package, "version": self.version})
        ]
        values += (("olm.gvk", asdict(each)) for each in sorted(self.provides))
        values += (
            ("olm.gvk.required", asdict(each))
            if isinstance(each, Gvk)
            else ("olm.package.required", {"packageName": each.package, "versionRange": each.versions})
            for each in sorted(self.requires, key=str)
        )
        marks = {"olm.deprecated": self.is_barred, "olm.constraint": self.has_constraint}
        values += (pair for pair in (marks | {MAX_OPENSHIFT: self.max_openshift}).items() if pair[1])
        return [{"type": kind, "value": value} for kind, value in values]

    @classmethod
    def of_text(cls, text: object) -> "Traits":
        """As OLM notes them on a CSV, and in an InstallPlan. A number keeps its text: 4.20 is not 4.2."""
        with suppress(ValueError, RecursionError):
            return cls.of(list_at(json.loads(str(text), parse_float=str), "properties"))
        return cls()

    def meets(self, need: Requirement) -> bool:
        if isinstance(need, Gvk):
            return need in self.provides
        return need.package == self.package and includes(need.versions, self.version)


@dataclass(frozen=True, kw_only=True)
class Entry:
    """A bundle's place in one channel."""

    name: str
    channel: str
    traits: Traits
    replaces: str = ""
    skips: tuple[str, ...] = ()
    skip_range: str = ""
    deprecation: str = ""

    @property
    def version(self) -> str:
        return self.traits.version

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

    def supplies(self) -> Iterator[Traits]:
        """Of all its bundles."""

    def manifests(self, entry: Entry) -> list[Obj]:
        """As many as it has. They are mostly in the bundle's image."""
