"""A bundle's properties: its package and version, and the APIs and packages that it provides or requires."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, replace

from kubectl_olm.base.text import one_line
from kubectl_olm.kube.objects import Obj, annotations_of, dig, list_at, map_at
from kubectl_olm.olm.csvs import version_of
from kubectl_olm.olm.ranges import includes

PROPERTIES = "operatorframework.io/properties"
MAX_OPENSHIFT = "olm.maxOpenShiftVersion"
LABEL = "olm.label"
NEED_TYPES = ("olm.gvk.required", "olm.package.required", "olm.label.required", "olm.constraint")
# These have a field of their own in BundleProperties, or are never served to OLM's resolver.
NOT_AMONG_OTHERS = {
    *("olm.package", "olm.gvk", "olm.deprecated", MAX_OPENSHIFT, *NEED_TYPES),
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


@dataclass(frozen=True)
class Label:
    text: str

    def __str__(self) -> str:
        return f"a bundle with the label {self.text}"


@dataclass(frozen=True)
class Constraint:
    text: str  # the value of an olm.constraint, as JSON

    def __str__(self) -> str:
        message = dig(json.loads(self.text), "failureMessage")
        return f"a bundle that meets its olm.constraint{f' ({one_line(message)})' if message else ''}"


Requirement = Gvk | PackageRange
Need = Requirement | Label | Constraint


def need_of(kind: str, value: object) -> Need:
    """What a property of one of NEED_TYPES asks for."""
    if kind == "olm.gvk.required":
        return Gvk.of(map_at(value))
    if kind == "olm.package.required":
        return PackageRange(str(dig(value, "packageName")), str(dig(value, "versionRange")))
    if kind == "olm.label.required":
        return Label(str(dig(value, "label")))
    return Constraint(json.dumps(value, sort_keys=True))


def _as_property(need: Need) -> tuple[str, object]:
    if isinstance(need, Gvk):
        return "olm.gvk.required", asdict(need)
    if isinstance(need, PackageRange):
        return "olm.package.required", {"packageName": need.package, "versionRange": need.versions}
    if isinstance(need, Label):
        return "olm.label.required", {"label": need.text}
    return "olm.constraint", json.loads(need.text)


def max_openshift_of(values: Iterable[str]) -> str:
    """Empty only if there is no such property. An empty value, or two, give what is no version."""
    return " and ".join(value.strip('"') or '""' for value in values)


@dataclass(frozen=True, kw_only=True)
class BundleProperties:
    """What OLM's resolver knows of a bundle, installed or not."""

    package: str = ""
    version: str = ""
    provides: frozenset[Gvk] = frozenset()
    needs: tuple[Need, ...] = ()  # as it lists them, which is the order in which OLM meets them
    is_barred: bool = False  # by the old property olm.deprecated
    max_openshift: str = ""  # as it is written, valid or not
    others: frozenset[tuple[str, str]] = frozenset()  # each type with its value as JSON, for constraints

    @property
    def requires(self) -> frozenset[Requirement]:
        return frozenset(each for each in self.needs if isinstance(each, Requirement))

    @property
    def constraints(self) -> list[Constraint]:
        return [each for each in self.needs if isinstance(each, Constraint)]

    @classmethod
    def of(cls, properties: Iterable[Obj]) -> "BundleProperties":
        values: dict[object, list[Obj]] = {}
        limits, needs, others = [], [], set()
        for each in properties:
            values.setdefault(str(dig(each, "type")), []).append(map_at(each, "value"))
            limits += [str(each.get("value"))] if dig(each, "type") == MAX_OPENSHIFT else []
            if (kind := str(dig(each, "type"))) in NEED_TYPES:
                needs.append(need_of(kind, each.get("value")))
            elif kind not in NOT_AMONG_OTHERS:
                others.add((kind, json.dumps(dig(each, "value"), sort_keys=True)))
        own = values.get("olm.package", [{}])[0]
        return cls(
            package=str(own.get("packageName") or ""),
            version=str(own.get("version") or ""),
            provides=frozenset(map(Gvk.of, values.get("olm.gvk", ()))),
            needs=tuple(dict.fromkeys(needs)),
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
        values += map(_as_property, self.needs)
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

    def meets(self, need: Requirement | Label) -> bool:
        if isinstance(need, Label):
            return (LABEL, json.dumps({"label": need.text})) in self.others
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
        needs=tuple(dict.fromkeys([*noted.needs, *apis("required")])),
    )
