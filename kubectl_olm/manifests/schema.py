"""A CRD's schema: whether it is well formed, the fields that it drops, and those that it fills in."""

from collections.abc import Iterable, Iterator
from typing import Any

from kubectl_olm.kube.crds import CEL_RULES, LIST_KEYS, defining, schemas
from kubectl_olm.kube.objects import Obj, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldPath

OPEN = "x-kubernetes-preserve-unknown-fields"
_ENVELOPE = ("apiVersion", "kind", "metadata")
_JSON_TYPES = ("", "object", "array", "string", "integer", "number", "boolean")
_SUBSCHEMAS = ("items", "additionalProperties", "not", "allOf", "anyOf", "oneOf")
# What the API server demands of each keyword that the checks read.
_KEYWORD_TYPES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("properties", "items", "not"), dict),
    **dict.fromkeys(("enum", "allOf", "anyOf", "oneOf"), list),
    **dict.fromkeys(("minimum", "maximum", "multipleOf"), (int, float)),
    **dict.fromkeys(
        ("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"), int
    ),
    **dict.fromkeys(("pattern", "format"), str),
    "additionalProperties": (dict, bool),
}
_ITEM_TYPES = {"required": str, CEL_RULES: dict, LIST_KEYS: str}


def malformed_keyword(schema: Any, path: FieldPath = ()) -> FieldPath | None:
    """The first for which the API server would refuse the CRD. A keyword that is null counts as absent."""
    if not isinstance(schema, dict):
        return path
    for keyword, value in ((key, each) for key, each in schema.items() if each is not None):
        if not _is_valid(keyword, value):
            return *path, keyword
        if keyword == "properties":
            children = [((*path, name), child) for name, child in value.items()]
        elif keyword in _SUBSCHEMAS and not isinstance(value, bool):
            children = [((*path, keyword), each) for each in (value if isinstance(value, list) else [value])]
        else:
            continue
        if found := next(filter(None, (malformed_keyword(child, place) for place, child in children)), None):
            return found
    return None


def _is_valid(keyword: str, value: Any) -> bool:
    if keyword == "type":
        return value in _JSON_TYPES
    if keyword in _ITEM_TYPES:
        return isinstance(value, list) and all(isinstance(each, _ITEM_TYPES[keyword]) for each in value)
    return isinstance(value, _KEYWORD_TYPES.get(keyword, object))


def schema_for(crds: Iterable[Obj], ref: Ref) -> Obj | None:
    return schemas(defining(crds, ref)).get(ref.version)


def child_schema(schema: Obj, key: str) -> Obj | None:
    """None for a field that the schema would drop."""
    declared = map_at(schema, "properties").get(key, schema.get("additionalProperties"))
    if isinstance(declared, dict):
        return declared
    return {OPEN: True} if declared or schema.get(OPEN) else None


def unknown_fields(obj: Obj, schema: Obj) -> Iterator[tuple[FieldPath, Any]]:
    def walk(value: Any, node: Obj, path: FieldPath) -> Iterator[tuple[FieldPath, Any]]:
        if isinstance(value, list) and "items" in node:
            for index, item in enumerate(value):
                yield from walk(item, node["items"], (*path, f"[{index}]"))
        for key, child in value.items() if isinstance(value, dict) else ():
            if key in _ENVELOPE and (not path or node.get("x-kubernetes-embedded-resource")):
                continue
            inner = child_schema(node, key)
            yield from [((*path, key), child)] if inner is None else walk(child, inner, (*path, key))

    return walk(obj, schema, ())


def without_unknown_fields(obj: Obj, schema: Obj | None) -> Obj:
    """The object as the API server would store it. Server-side apply refuses unknown fields outright."""

    def without(value: Any, path: FieldPath) -> Any:
        key: Any = int(path[0][1:-1]) if isinstance(value, list) else path[0]
        copy = value.copy()
        if path[1:]:
            copy[key] = without(value[key], path[1:])
        else:
            del copy[key]
        return copy

    for path, _ in list(unknown_fields(obj, schema)) if schema else ():
        obj = without(obj, path)
    return obj


def without_schema_defaults(value: Obj, schema: Obj | None, unless_in: Obj | None = None) -> Obj:
    """Drops the fields that hold their default, except those that `unless_in` sets as well."""
    kept: Obj = {}
    for key, child in value.items():
        node, theirs = map_at(schema, "properties", key), map_at(unless_in).get(key)
        if theirs is None and "default" in node and node["default"] == child:
            continue
        if node and isinstance(child, dict):
            child = without_schema_defaults(child, node, theirs)
        elif "items" in node and isinstance(child, list) and unless_in is None:
            child = [
                without_schema_defaults(each, node["items"]) if isinstance(each, dict) else each
                for each in child
            ]
        kept[key] = child
    return kept
