"""Seeded random upgrade graphs that opm accepts, as the blobs of a file-based catalog."""

import base64
import json
import random

from kubectl_olm.olm.kinds import CSV
from tests.support.operators import make

_RANGES = (
    *(
        ">={low} <{high}",
        "<{high}",
        ">= {low} <= {high}",
        ">{low} <{high} || {low}",
        "{major}.x",
        ">={major}.{minor}.x <{high}",
    ),
    "!={low} <{high}",
)


def bare_csv(name, version, namespace=""):
    spec = {"displayName": name, "version": version, "install": {"strategy": "deployment"}}
    return make(CSV, name, namespace, spec=spec)


def bundle_blob(package, name, version, *more):
    manifest = base64.b64encode(json.dumps(bare_csv(name, version)).encode()).decode()
    properties = [
        {"type": "olm.package", "value": {"packageName": package, "version": version}},
        {"type": "olm.bundle.object", "value": {"data": manifest}},
        *more,
    ]
    return {"schema": "olm.bundle", "package": package, "name": name, "image": "", "properties": properties}


def random_package(package, seed):
    """Returns the blobs, and the versions. Some are out of order, barred, or need what nobody has."""
    chance = random.Random(seed)
    versions = sorted({(chance.randint(0, 2), chance.randint(0, 3), chance.randint(0, 1)) for _ in range(7)})
    versions = [".".join(map(str, each)) + chance.choice(["", "", "", "-rc.1"]) for each in versions]
    if chance.random() < 0.2:
        versions[-2:] = versions[:-3:-1]
    names = {version: f"{package}.v{version}" for version in versions}
    split = chance.randint(1, len(versions) - 1)
    members = {"stable": versions[: chance.randint(split, len(versions))], "fast": versions[split:]}
    blobs = [{"schema": "olm.package", "name": package, "defaultChannel": "stable"}]
    for channel, own in members.items():
        outside = versions[chance.randrange(split)] if channel == "fast" and chance.random() < 0.8 else None
        entries = _entries(chance, own, outside, versions, names)
        blobs.append({"schema": "olm.channel", "package": package, "name": channel, "entries": entries})
    traps = [
        {"type": "olm.deprecated", "value": {}},
        {"type": "olm.package.required", "value": {"packageName": "absent", "versionRange": ">0.0.0"}},
        {"type": "olm.gvk.required", "value": {"group": "absent.example", "kind": "Absent", "version": "v1"}},
    ]
    for version, name in names.items():
        blobs.append(bundle_blob(package, name, version, *chance.sample(traps, k=chance.random() < 0.08)))
    return blobs, versions


def _entries(chance, own, outside, versions, names):
    entries, last, skipped = [], outside, []
    for version in own:
        entry = {"name": names[version]} | ({"replaces": names[last]} if last else {})
        if version not in (own[0], own[-1]) and chance.random() < 0.2:  # a side branch, which the next skips
            entries.append(entry)
            skipped.append(names[version])
            continue
        if skipped:
            entry["skips"], skipped = skipped, []
        if chance.random() < 0.35:
            low = chance.choice(versions[: versions.index(version) + 1])
            major, minor, _ = low.split(".", 2)
            entry["skipRange"] = chance.choice(_RANGES).format(
                low=low, high=version, major=major, minor=minor
            )
        entries.append(entry)
        last = version
    return entries


def cel(rule):
    return {"cel": {"rule": rule}}


def compound(kind, *parts):
    return {kind: {"constraints": parts}}


def has_property(kind, test):
    return cel(f'properties.exists(p, p.type == "{kind}" && {test})')


_API = {"group": "db.example", "kind": "Database", "version": "v1"}
_CERTIFIED = has_property("certified", "p.value == true")
_DB = {"package": {"packageName": "db", "versionRange": ">=2.0.0"}}
_ABSENT = {"package": {"packageName": "absent", "versionRange": ">0.0.0"}}
PROVIDER = bundle_blob(
    "db",
    "db.v2.1.0",
    "2.1.0",
    {"type": "olm.gvk", "value": _API},
    {"type": "certified", "value": True},
    {"type": "limits", "value": {"nodes": 3, "ratio": 1.5, "engine": "v14.02"}},
)
# Each olm.constraint, and whether OLM finds it met by PROVIDER.
CONSTRAINTS = {
    "gvk": ({"gvk": _API}, True),
    "other-gvk": ({"gvk": _API | {"version": "v2"}}, False),
    "package": (_DB, True),
    "newer-package": ({"package": {"packageName": "db", "versionRange": ">=3.0.0"}}, False),
    "all": (compound("all", _DB, _CERTIFIED), True),
    "all-but-one": (compound("all", _DB, _ABSENT), False),
    "any": (compound("any", _ABSENT, _CERTIFIED), True),
    "any-of-none": (compound("any"), False),
    "not": (compound("all", _DB, compound("not", _ABSENT)), True),
    "not-either": (compound("all", _DB, compound("not", _ABSENT, _CERTIFIED)), False),
    "cel": (_CERTIFIED, True),
    "text-is-no-bool": (has_property("certified", 'p.value == "true"'), False),
    "numbers-are-doubles": (has_property("limits", "p.value.nodes / 2.0 == p.value.ratio"), True),
    "an-int-compares": (has_property("limits", "p.value.nodes == 3"), True),
    "semver": (has_property("limits", 'semver_compare(p.value.engine, "14.2.0") == 0'), True),
    "semver-of-a-number": (has_property("limits", "semver_compare(p.value.ratio, p.value.nodes) < 0"), True),
    "semver-too-old": (has_property("limits", 'semver_compare(p.value.engine, "14.10") >= 0'), False),
    "no-semver": (has_property("limits", 'semver_compare(p.value.engine, "new") != 0'), False),
    "exists-outweighs-errors": (cel('properties.exists(p, p.value.kind == "Database")'), True),
    "an-error-is-no-match": (cel('!properties.exists(p, p.value.absent == "x")'), False),
}


def constrained_package(package, constraint):
    """Its version 2.0.0 has the constraint."""
    first, second = (f"{package}.v{number}.0.0" for number in (1, 2))
    entries = [{"name": first}, {"name": second, "replaces": first}]
    return [
        *package_with(package, entries),
        bundle_blob(package, first, "1.0.0"),
        bundle_blob(package, second, "2.0.0", {"type": "olm.constraint", "value": constraint}),
    ]


def package_with(package, entries):
    return [
        {"schema": "olm.package", "name": package, "defaultChannel": "stable"},
        {"schema": "olm.channel", "package": package, "name": "stable", "entries": entries},
    ]
