"""Compares two CRDs, version by version.

An object passes between the old and new schema of its own version, and to that of a new storage version.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from kubectl_olm.kube.crds import (
    is_converted_by_webhook,
    listed_version,
    schemas,
    served_versions,
    storage_version,
)
from kubectl_olm.kube.kinds import CRD
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at
from kubectl_olm.manifests.crd_safety.compare import SchemaChange, schema_changes
from kubectl_olm.manifests.field_change import FieldPath, path_text
from kubectl_olm.manifests.schema import OPEN

_JUDGED_ELSEWHERE = ("scope", "versions", "preserveUnknownFields", "served", "storage", "schema")
_ONLY_SHOWN = ("additionalPrinterColumns", "deprecated", "deprecationWarning")
_FREE_TO_ADD = {"shortNames", "categories", "selectableFields", "scale"}


@dataclass(frozen=True, kw_only=True)
class Transition:
    version: str  # of the new schema
    old: Obj
    new: Obj
    changes: list[SchemaChange]
    is_converted: bool  # by a webhook, so the objects that we read have another shape


@dataclass(frozen=True)
class _Same:
    """A schema as a key. One plan asks about the same two many times, and never edits them."""

    schema: Obj

    def __hash__(self) -> int:
        return id(self.schema)


@lru_cache(maxsize=32)
def _compared(old: _Same, new: _Same) -> list[SchemaChange]:
    return list(schema_changes(old.schema, new.schema))


def is_comparable(old: Obj, new: Obj) -> bool:
    """A v1beta1 CRD has its schema elsewhere, and prunes by other rules."""
    return {old["apiVersion"], new["apiVersion"]} == {CRD.api_version}


def transitions(old: Obj, new: Obj) -> Iterator[Transition]:
    if not is_comparable(old, new):
        return
    before, after, read = schemas(old), schemas(new), listed_version(old)
    if dig(old, "spec", "preserveUnknownFields") and not dig(new, "spec", "preserveUnknownFields"):
        before = {name: {OPEN: True} for name in before}
    in_use = {*served_versions(new), storage_version(new), storage_version(old)}
    pairs = [(name, name) for name in before if name in after and name in in_use]
    if storage_version(new) not in (storage_version(old), read):
        pairs.append((str(read), str(storage_version(new))))
    for source, target in pairs:
        # The old CRD converted what we read; the new one converts from there on.
        is_converted = is_converted_by_webhook(old if source == target else new) and target != read
        if changes := _compared(_Same(before[source]), _Same(after[target])):
            yield Transition(
                version=target,
                old=before[source],
                new=after[target],
                changes=changes,
                is_converted=is_converted,
            )


def narrowings(old: Obj, new: Obj) -> list[SchemaChange]:
    """The schema changes that may harm existing objects, which must therefore be read."""
    visible = (each for each in transitions(old, new) if not each.is_converted)
    return [change for each in visible for change in each.changes if change.is_known]


def unchecked_changes(old: Obj, new: Obj) -> Iterator[str]:
    """What changes that no comparator knows, or that the objects cannot show."""
    if not is_comparable(old, new):
        yield "everything, since only v1 CRDs can be compared"
        return
    kept = set(served_versions(old)) & set(served_versions(new))
    before, after = (dict(_settings(_spec(crd, kept))) for crd in (old, new))
    for path in {**before, **after}:
        if before.get(path) != after.get(path) and (path in before or _FREE_TO_ADD.isdisjoint(path)):
            yield path_text(path)
    for each in transitions(old, new):
        if each.is_converted:
            yield f"the schema of {each.version}, to which a webhook converts"
            continue
        is_stored = each.version in list_at(old, "status", "storedVersions")
        if is_stored and each.version not in served_versions(old):
            yield f"the schema of {each.version}, whose stored fields may not all be served"
        for change in each.changes:
            if not change.is_known:
                yield f"{change.keyword} of {path_text(change.path) or 'the object'}"


def _spec(crd: Obj, versions: set[str]) -> Obj:
    """With the API server's defaults. Where a conversion webhook runs is for its installer to fill in."""
    spec, names = crd["spec"], map_at(crd, "spec", "names")
    return {
        **spec,
        "names": {"singular": names["kind"].lower(), "listKind": f"{names['kind']}List", **names},
        "conversion": dig(spec, "conversion", "strategy") or "None",
        **{f"versions[{each['name']}]": each for each in spec["versions"] if each["name"] in versions},
    }


def _settings(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, list):
        yield from (((*path, f"[{item}]"), item) for item in value)
    elif isinstance(value, dict) and (value or path[-1] == "subresources"):
        for key in value:
            if key not in (*_JUDGED_ELSEWHERE, *_ONLY_SHOWN):
                yield from _settings(value[key], (*path, key))
    else:
        yield path, value
