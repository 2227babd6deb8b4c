"""Whether a value breaks a changed keyword, as the API server would judge it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from kubectl_olm.kube.crds import CEL_RULES, LIST_KEYS, LIST_TYPE
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at
from kubectl_olm.manifests.crd_safety.compare import INT_OR_STRING, SchemaChange

_BOUNDS = (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum"))


class CannotJudgeError(Exception):
    """Only an API server can evaluate the rule."""


def violations(value: Any, change: SchemaChange) -> list[str]:
    """Names the rule and not the value, which may be a credential."""
    keyword, schema = change.keyword, change.new
    if value is None or keyword == "nullable":
        refuses_null = keyword in ("type", "nullable") and "type" in schema and not schema.get("nullable")
        return ["null is not allowed"] if value is None and refuses_null else []
    if keyword == "required":
        added = (name for name in schema[keyword] if name not in change.old[keyword])
        return [f"{name} is required" for name in added if isinstance(value, dict) and name not in value]
    if keyword in (LIST_TYPE, LIST_KEYS):
        return ["items must be unique"] if isinstance(value, list) and _has_duplicates(value, schema) else []
    together = next((pair for pair in _BOUNDS if keyword in pair), (keyword,))
    rules = {key: schema[key] for key in together if key in schema}
    validator = _validator("format", CEL_RULES)(
        {"type": ["integer", "string"]} if keyword == INT_OR_STRING else rules
    )
    return [f"{problem.validator}: {problem.validator_value}" for problem in validator.iter_errors(value)]


def fits_schema(obj: Obj | None, schema: Obj) -> bool:
    """False only if it surely breaks the schema. The API server drops a null before it validates."""
    with suppress(CannotJudgeError):
        return all(problem.instance is None for problem in _validator()(schema).iter_errors(obj))
    return True


def _has_duplicates(items: list[Any], schema: Obj) -> bool:
    fields = map_at(schema, "items", "properties")
    keys = (
        [map_at(item).get(key, dig(fields, key, "default")) for key in list_at(schema, LIST_KEYS)] or item
        for item in items
    )
    return len({json.dumps(key, sort_keys=True) for key in keys}) < len(items)


@cache
def _validator(*left_to_the_server: str) -> Any:
    from jsonschema import Draft4Validator, validators  # slow to import, and seldom needed

    extend: Any = validators.extend
    return extend(Draft4Validator, {"pattern": _pattern} | dict.fromkeys(left_to_the_server, _cannot_judge))


def _cannot_judge(*_: Any) -> None:
    raise CannotJudgeError


def _pattern(validator: Any, pattern: str, value: Any, schema: Obj) -> Iterator[Exception]:
    r"""Patterns are Go's: Python's `re` fails on \p{L}, and misreads [[:alpha:]] and $."""
    if not isinstance(value, str):
        return
    import re2
    from jsonschema import ValidationError

    options = re2.Options()
    options.log_errors = False
    try:
        if not re2.search(pattern, value, options):
            yield ValidationError(pattern)
    except re2.error as problem:
        raise CannotJudgeError from problem
