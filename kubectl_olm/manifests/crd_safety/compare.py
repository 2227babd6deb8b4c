"""Walks two schemas side by side, and leaves out only the changes that are known to be harmless."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_olm.kube.objects import Obj, list_at, map_at
from kubectl_olm.manifests.crd_safety.keywords import COMPARATORS
from kubectl_olm.manifests.field_change import FieldPath
from kubectl_olm.manifests.schema import OPEN, child_schema

EACH = "*"  # in a path: every item of a list, or value of a map
DROPPED = "properties"  # the keyword of a change that drops the field
_STRUCTURE = ("properties", "additionalProperties", "items", OPEN)
_ENVELOPE = {"apiVersion": "string", "kind": "string", "metadata": "object"}


@dataclass(frozen=True)
class SchemaChange:
    path: FieldPath
    keyword: str
    old: Obj  # the schemas of the field
    new: Obj

    @property
    def is_known(self) -> bool:
        return self.keyword == DROPPED or self.keyword in COMPARATORS


def schema_changes(old: Obj, new: Obj, path: FieldPath = ()) -> Iterator[SchemaChange]:
    if old == new:
        return
    old, new = _in_effect(old, path), _in_effect(new, path)
    for keyword in {**old, **new}:
        values, matters = (old.get(keyword), new.get(keyword)), COMPARATORS.get(keyword)
        if keyword not in _STRUCTURE and values[0] != values[1] and (not matters or matters(*values)):
            yield SchemaChange(path, keyword, old, new)
    for key in {**map_at(old, "properties"), **map_at(new, "properties"), EACH: None}:
        before, after = child_schema(old, key), child_schema(new, key)
        if before is not None and after is None:
            yield SchemaChange((*path, key), DROPPED, before, {})
        elif before is not None and after is not None:
            yield from schema_changes(before, after, (*path, key))
    if "items" in new:
        yield from schema_changes(map_at(old, "items") or {OPEN: True}, new["items"], (*path, EACH))


def _in_effect(schema: Obj, path: FieldPath) -> Obj:
    """The API server keeps the envelope whether it is declared or not, and defaults before it validates."""
    fields = dict(map_at(schema, "properties"))
    if not path or schema.get("x-kubernetes-embedded-resource"):
        fields |= {key: {"type": kind, **map_at(fields, key), OPEN: True} for key, kind in _ENVELOPE.items()}
    required = [name for name in list_at(schema, "required") if "default" not in map_at(fields, name)]
    return schema | {"properties": fields, "required": required}
