"""What a new schema does to one object."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from kubectl_olm.base.disclosure import verdicts_in
from kubectl_olm.kube.crds import CEL_RULES
from kubectl_olm.kube.finding import Loss, LossKind
from kubectl_olm.kube.objects import Obj, checksum, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.crd_safety.compare import DROPPED, EACH, INT_OR_STRING, SchemaChange
from kubectl_olm.manifests.crd_safety.validation import CannotJudgeError, violations
from kubectl_olm.manifests.crd_safety.versions import Transition
from kubectl_olm.manifests.field_change import FieldPath, path_text
from kubectl_olm.manifests.schema import unknown_fields, without_schema_defaults, without_unknown_fields

# The keywords that a string or a number can break.
_OF_SCALARS = {
    *("type", INT_OR_STRING, "enum", "pattern", "minLength", "maxLength", "multipleOf"),
    *("minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", "allOf", "anyOf", "oneOf", "not"),
}


class Effect(Enum):
    DATA = auto()  # is lost, or turns invalid
    STATUS = auto()  # the same, below status
    DEFAULT = auto()  # that the object relies on changes
    CEL = auto()  # applies, and was not evaluated
    UNJUDGED = auto()  # the same, for any other rule


@dataclass(frozen=True)
class Harm:
    effect: Effect
    text: str
    # The parts of its loss, where the effect is on data or status.
    loss_kind: LossKind = LossKind.VALIDITY
    field: str = ""
    detail: str = ""

    def loss_to(self, ref: Ref) -> Loss:
        return Loss(self.loss_kind, ref, self.field, self.detail)


def harms(obj: Obj, transition: Transition) -> Iterator[Harm]:
    data = without_schema_defaults(without_unknown_fields(obj, transition.old), transition.old)
    for path, value in unknown_fields(data, transition.new):
        if value not in (None, "", [], {}):
            field = path_text(path)
            yield Harm(effect_at(path), f"loses {field}", LossKind.FIELD, field, checksum(value)[:8])
    for change in transition.changes:
        if change.is_known and change.keyword != DROPPED:
            for path, value in _values(obj, change.path):
                yield from _harms_of_value(path, value, change)


def effect_at(path: FieldPath) -> Effect:
    return Effect.STATUS if path[:1] == ("status",) else Effect.DATA


def _harms_of_value(path: FieldPath, value: Any, change: SchemaChange) -> Iterator[Harm]:
    where = path_text(path) or "the top"
    if change.keyword == "default":
        # A read fills in defaults, so a value that equals the old one may never have been stored.
        if value in (None, change.old.get("default")):
            yield Harm(Effect.DEFAULT, path_text(change.path))
    elif value is not None or path[-1].startswith("["):  # a null field counts as absent; a null item cannot
        try:
            for why in _violations(value, change):
                text, rule = f"turns invalid at {where} ({why})", _broken_rule(value, change)
                yield Harm(effect_at(path), text, LossKind.VALIDITY, path_text(path), rule)
        except CannotJudgeError:
            effect = Effect.CEL if change.keyword == CEL_RULES else Effect.UNJUDGED
            yield Harm(effect, f"{change.keyword} of {path_text(change.path) or where}")


def _broken_rule(value: Any, change: SchemaChange) -> str:
    missing = (name for name in change.new["required"] if name not in map_at(value))
    return " ".join([change.keyword, *(missing if change.keyword == "required" else ())])


def verdicts_on(value: Any, schemas: list[Obj]) -> dict[str, list[str]]:
    """How it breaks each rule in which these schemas differ. A snapshot keeps this for a withheld value."""
    verdicts = {}
    for change in (SchemaChange((), key, {}, each) for each in schemas for key in _OF_SCALARS & each.keys()):
        if any(each.get(change.keyword) != change.new[change.keyword] for each in schemas):
            with suppress(CannotJudgeError):
                verdicts[_rule_id(change)] = violations(value, change)
    return verdicts


def _violations(value: Any, change: SchemaChange) -> list[str]:
    verdicts = verdicts_in(value)
    if verdicts is None or change.keyword not in _OF_SCALARS:
        return violations(value, change)
    if _rule_id(change) not in verdicts:
        raise CannotJudgeError
    return verdicts[_rule_id(change)]


def _rule_id(change: SchemaChange) -> str:
    """A bound and whether it is exclusive are one rule."""
    name = change.keyword.lower().removeprefix("exclusive")
    rule = {key: each for key, each in change.new.items() if key.lower().removeprefix("exclusive") == name}
    return checksum(rule)[:8]


def _values(value: Any, pattern: FieldPath, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    """Gives None for a field that its map lacks."""
    if not pattern:
        yield path, value
    elif isinstance(value, list) and pattern[0] == EACH:
        for index, item in enumerate(value):
            yield from _values(item, pattern[1:], (*path, f"[{index}]"))
    elif isinstance(value, dict):
        for key in value if pattern[0] == EACH else pattern[:1]:
            yield from _values(value.get(key), pattern[1:], (*path, key))
