"""One comparator for each schema keyword: can its change matter to an object that exists?"""

from collections.abc import Callable
from typing import Any

from kubectl_olm.kube.crds import CEL_RULES

INT_OR_STRING = "x-kubernetes-int-or-string"
LIST_TYPE, LIST_KEYS = "x-kubernetes-list-type", "x-kubernetes-list-map-keys"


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
