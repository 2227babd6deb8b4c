"""Whether replacing a CRD would hurt the objects that it holds."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kubectl_olm.model.crds import CEL_RULES, defined_kind, schemas, storage_version
from kubectl_olm.model.finding import Finding, Severity, error, info, warning
from kubectl_olm.model.objects import Obj, dig, listed, mapped
from kubectl_olm.model.plan import FieldPath, path_text
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.text import count, join
from kubectl_olm.planning.schema import OPEN, child_schema, unknown_fields, without_schema_defaults

_EACH = "*"
_LIST_TYPE, _LIST_KEYS = "x-kubernetes-list-type", "x-kubernetes-list-map-keys"
_BOUNDS = (
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "minProperties",
    "maxProperties",
)
_CONSTRAINTS = (
    "type",
    "enum",
    "pattern",
    "required",
    "anyOf",
    "oneOf",
    "allOf",
    "not",
    "multipleOf",
    *_BOUNDS,
)


@dataclass(frozen=True)
class Narrowing:
    path: FieldPath
    rules: Obj | None  # the new constraints; None where fields are dropped


def narrowings(old: Obj, new: Obj) -> list[Narrowing]:
    """Status is left out: controllers write it anew."""
    before, after = _spec_schemas(old, new)
    return (
        []
        if before == after
        else [each for each in _compare(before, after, ()) if each.path[:1] != ("status",)]
    )


def _spec_schemas(old: Obj, new: Obj) -> tuple[Obj, Obj]:
    stored = storage_version(old) or ""
    return schemas(old)[stored], schemas(new).get(stored) or schemas(new)[storage_version(new) or ""]


def _compare(old: Obj, new: Obj, path: FieldPath) -> Iterator[Narrowing]:
    if old == new:
        return
    rules = {key: new[key] for key in (*_CONSTRAINTS, CEL_RULES) if key in new and new[key] != old.get(key)}
    if "enum" in rules and "enum" in old and all(value in rules["enum"] for value in old["enum"]):
        del rules["enum"]
    needed = [name for name in rules.pop("required", []) if name not in listed(old, "required")]
    if needed := [name for name in needed if "default" not in mapped(new, "properties", name)]:
        rules["required"] = needed
    if new.get(_LIST_TYPE) in ("map", "set") and any(
        new.get(key) != old.get(key) for key in (_LIST_TYPE, _LIST_KEYS)
    ):
        rules[_LIST_KEYS] = listed(new, _LIST_KEYS)
    if rules:
        yield Narrowing(path, rules)
    if child_schema(old, _EACH) is not None and child_schema(new, _EACH) is None:
        yield Narrowing((*path, _EACH), None)
    for key in {**mapped(old, "properties"), **mapped(new, "properties")}:
        before, after = child_schema(old, key), child_schema(new, key)
        if before is not None and (path or key != "metadata"):
            inner = (*path, key)
            yield from [Narrowing(inner, None)] if after is None else _compare(before, after, inner)
    for key in ("items", "additionalProperties"):
        if isinstance(new.get(key), dict):
            yield from _compare(mapped(old, key) or {OPEN: True}, new[key], (*path, _EACH))


def crd_findings(
    snapshot: Snapshot, old: Obj, new: Obj, rewritten: Mapping[Ref, Obj | None]
) -> Iterator[Finding]:
    """`rewritten` has what the plan makes of an object, since only that must fit; None if it goes."""
    ref = Ref.of(old)
    if dig(old, "spec", "scope") != dig(new, "spec", "scope"):
        message = f"{ref} would change its scope from {old['spec']['scope']} to {new['spec']['scope']}"
        yield error("crd-scope", f"{message}, which Kubernetes forbids", ref, "choose another release")
    if dropped := [name for name in listed(old, "status", "storedVersions") if name not in schemas(new)]:
        message = (
            f"{ref} may have objects stored as {join(dropped)} (status.storedVersions), which it would drop"
        )
        fix = f"keep the present CRD with --skip {ref.kind}/{ref.name}, or migrate the stored objects first"
        yield error("stored-version-dropped", message, ref, fix)
    if storage_version(new) not in schemas(old):
        message = (
            f"{ref} starts to store version {storage_version(new)}, so a rollback cannot restore this CRD"
        )
        yield warning("rollback-limited", message, ref)
    if found := narrowings(old, new):
        yield from _effects(snapshot, old, new, found, rewritten)


def _effects(
    snapshot: Snapshot, old: Obj, new: Obj, found: list[Narrowing], rewritten: Mapping[Ref, Obj | None]
) -> Iterator[Finding]:
    ref, kind, (before, after) = Ref.of(old), defined_kind(old), _spec_schemas(old, new)
    fix = "change or remove those objects first, or accept it with --allow data-loss"
    if not snapshot.could_see(kind):
        message = (
            f"{ref} drops or tightens fields, and its objects could not be checked:"
            f" no list on {kind.resource}"
        )
        yield error(
            "data-loss", message, ref, "ask for that permission, or accept the risk with --allow data-loss"
        )
        return
    hurt: dict[Ref, list[str]] = {}
    unjudged: dict[Ref, None] = {}
    for live in snapshot.all(kind):
        obj = rewritten.get(Ref.of(live), live)
        if obj is None:
            continue
        obj = {key: value for key, value in obj.items() if key != "status"}
        data = unknown_fields(without_schema_defaults(obj, before), after)
        harms = [f"loses {path_text(path)}" for path, value in data if value not in (None, "", [], {})]
        for narrowing in found:
            for path, value in _values(obj, narrowing.path) if narrowing.rules else ():
                harms += [
                    f"turns invalid at {path_text(path)} ({why})" for why in _violations(value, narrowing)
                ]
                unjudged |= {Ref.of(live): None} if CEL_RULES in (narrowing.rules or {}) else {}
        if harms:
            hurt[Ref.of(live)] = harms
    if hurt:
        message = f"the new schema of {ref.name} hurts {count(len(hurt), 'object')}: "
        message += "; ".join(f"{each} {join(harms)}" for each, harms in hurt.items())
        yield Finding("data-loss", Severity.ERROR, message, ref, fix, affects=tuple(hurt))
    elif unjudged:
        message = f"{ref.name} gains CEL rules, which were not evaluated for {join(unjudged)}"
        yield warning("crd-rules-unchecked", message, ref)
    else:
        yield info(
            "crd-narrowed",
            f"{ref.name} drops or tightens {count(len(found), 'field')}; no object is hurt",
            ref,
        )


def _values(value: Any, pattern: FieldPath, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    if not pattern:
        yield from [] if value is None else [(path, value)]
    elif isinstance(value, list) and pattern[0] == _EACH:
        for index, item in enumerate(value):
            yield from _values(item, pattern[1:], (*path, f"[{index}]"))
    elif isinstance(value, dict):
        for key in value if pattern[0] == _EACH else pattern[:1]:
            yield from _values(value.get(key), pattern[1:], (*path, key))


def _violations(value: Any, narrowing: Narrowing) -> Iterator[str]:
    """Names the rule and not the value, which may be a credential."""
    rules = narrowing.rules or {}
    if isinstance(value, dict):
        yield from (f"{name} is required" for name in listed(rules, "required") if name not in value)
    if others := {key: rules[key] for key in _CONSTRAINTS if key in rules and key != "required"}:
        from jsonschema import Draft4Validator  # slow to import, and seldom needed

        for problem in Draft4Validator(others).iter_errors(value):
            yield f"{problem.validator}: {problem.validator_value}"
    if _LIST_KEYS in rules and isinstance(value, list):
        keys = [json.dumps([dig(item, key) for key in rules[_LIST_KEYS]] or item) for item in value]
        if len(set(keys)) < len(keys):
            yield "items must be unique"
