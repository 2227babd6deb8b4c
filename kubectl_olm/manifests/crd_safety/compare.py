"""Walks two schemas side by side, and leaves out only the changes that are known to be harmless."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from kubectl_olm.kube.crds import CEL_RULES, LIST_KEYS, LIST_TYPE
from kubectl_olm.kube.objects import Obj, list_at, map_at
from kubectl_olm.manifests.field_change import FieldPath
from kubectl_olm.manifests.schema import OPEN, child_schema

INT_OR_STRING = "x-kubernetes-int-or-string"

EACH = "*"  # in a path: every item of a list, or value of a map
DROPPED = "properties"  # the keyword of a change that drops the field
_STRUCTURE = ("properties", "additionalProperties", "items", OPEN)
_ENVELOPE = {"apiVersion": "string", "kind": "string", "metadata": "object"}


def _never(old: Any, new: Any) -> bool:
    return False


def _is_set(old: Any, new: Any) -> bool:
    return bool(new)


def _rises(old: float | None, new: float | None) -> bool:
    return new is not None and (old is None or new > old)


def _falls(old: float | None, new: float | None) -> bool:
    return new is not None and (old is None or new < old)


def _gains(old: list[Any] | None, new: list[Any] | None) -> bool:
    return any(each not in (old or ()) for each in new or ())


def _loses_choices(old: list[Any] | None, new: list[Any] | None) -> bool:
    return bool(new) and (not old or _gains(new, old))


def _gains_rules(old: list[Any] | None, new: list[Any] | None) -> bool:
    """A reworded message is no new rule."""
    return _gains(*([each.get("rule") for each in side or ()] for side in (old, new)))


# For each keyword: can its change matter to an existing object?
# Each gets the keyword's two values, which differ. None is an absent keyword.
COMPARATORS: dict[str, Callable[[Any, Any], bool]] = {
    # The map type only says how server-side apply merges.
    **dict.fromkeys(("description", "title", "example", "externalDocs", "x-kubernetes-map-type"), _never),
    **dict.fromkeys(("minimum", "minLength", "minItems", "minProperties"), _rises),
    **dict.fromkeys(("maximum", "maxLength", "maxItems", "maxProperties"), _falls),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum", "multipleOf", "pattern", "format"), _is_set),
    **dict.fromkeys(("oneOf", INT_OR_STRING, LIST_KEYS), _is_set),
    **dict.fromkeys(("required", "allOf"), _gains),
    **dict.fromkeys(("enum", "anyOf"), _loses_choices),
    "not": lambda old, new: new is not None,
    "type": lambda old, new: bool(new) and (old, new) != ("integer", "number"),
    "nullable": lambda old, new: bool(old),
    "default": lambda old, new: (old, new) not in ((None, ""), ("", None)),  # Go reads both as ""
    LIST_TYPE: lambda old, new: new in ("map", "set"),
    CEL_RULES: _gains_rules,
}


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
    was, now = old["properties"], new["properties"]
    for key in {**was, **now, EACH: None}:
        if was.get(key) and was[key] == now.get(key):  # as most of a large schema is
            continue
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
