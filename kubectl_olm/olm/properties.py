"""A bundle's properties: its package and version, and the APIs and packages that it provides or requires."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from kubectl_olm.kube.objects import Obj, annotations_of, dig, list_at, map_at
from kubectl_olm.olm.csvs import version_of
from kubectl_olm.olm.ranges import includes

PROPERTIES = "operatorframework.io/properties"
MAX_OPENSHIFT = "olm.maxOpenShiftVersion"
CONSTRAINT = "olm.constraint"
# These have a field of their own in BundleProperties, or are never served to OLM's resolver.
NOT_AMONG_OTHERS = {
    *("olm.package", "olm.package.required", "olm.gvk", "olm.gvk.required", "olm.deprecated", MAX_OPENSHIFT),
    *("olm.bundle.object", "olm.csv.metadata"),
}


class WrittenFloat(float):
    """A JSON number that prints as it was written, since OpenShift 4.20 is not 4.2."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __str__(self) -> str:
        return self._text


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
class BundleProperties:
    """What OLM's resolver knows of a bundle, installed or not."""

    package: str = ""
    version: str = ""
    provides: frozenset[Gvk] = frozenset()
    requires: frozenset[Requirement] = frozenset()
    is_barred: bool = False  # by the old property olm.deprecated
    max_openshift: str = ""  # as it is written, valid or not
    others: frozenset[tuple[str, str]] = frozenset()  # each type with its value as JSON, for constraints

    @property
    def constraints(self) -> list[str]:
        return sorted(value for kind, value in self.others if kind == CONSTRAINT)

    @classmethod
    def of(cls, properties: Iterable[Obj]) -> "BundleProperties":
        values: dict[object, list[Obj]] = {}
        limits, others = [], set()
        for each in properties:
            values.setdefault(str(dig(each, "type")), []).append(map_at(each, "value"))
            limits += [str(each.get("value"))] if dig(each, "type") == MAX_OPENSHIFT else []
            if (kind := str(dig(each, "type"))) not in NOT_AMONG_OTHERS:
                others.add((kind, json.dumps(dig(each, "value"), sort_keys=True)))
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
            max_openshift=max_openshift_of(limits),
            others=frozenset(others),
        )

    def as_list(self) -> list[Obj]:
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
        marks = {"olm.deprecated": self.is_barred, MAX_OPENSHIFT: self.max_openshift}
        values += (pair for pair in marks.items() if pair[1])
        values += ((kind, json.loads(value)) for kind, value in sorted(self.others))
        return [{"type": kind, "value": value} for kind, value in values]

    @classmethod
    def of_text(cls, text: object) -> "BundleProperties":
        """As OLM notes them on a CSV, and in an InstallPlan."""
        with suppress(ValueError, RecursionError):
            return cls.of(list_at(json.loads(str(text), parse_float=WrittenFloat), "properties"))
        return cls()

    def meets(self, need: Requirement) -> bool:
        if isinstance(need, Gvk):
            return need in self.provides
        return need.package == self.package and includes(need.versions, self.version)


def properties_of(csv: Obj) -> BundleProperties:
    """What OLM has noted on it, and what it says itself."""

    def apis(relation: str) -> Iterator[Gvk]:
        for each in list_at(csv, "spec", "customresourcedefinitions", relation):
            yield Gvk.of(map_at(each) | {"group": str(dig(each, "name")).partition(".")[2]})
        yield from (Gvk.of(map_at(each)) for each in list_at(csv, "spec", "apiservicedefinitions", relation))

    noted = BundleProperties.of_text(annotations_of(csv).get(PROPERTIES))
    return replace(
        noted,
        version=version_of(csv),
        provides=noted.provides.union(apis("owned")),
        requires=noted.requires.union(apis("required")),
    )
