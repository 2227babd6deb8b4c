"""One difference between two objects, and how it is shown."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from kubectl_olm.base import disclosure
from kubectl_olm.base.text import HIDDEN, count, join, redact_value
from kubectl_olm.kube.objects import Obj, checksum, map_at

# Keys lead through maps; "[key]" leads to an item of a list.
FieldPath = tuple[str, ...]
_NAMED = 3


def path_text(path: FieldPath) -> str:
    """The key of a word with one dash may hold a value, as in -pPASSWORD."""
    path = tuple(f"[{HIDDEN}]" if key[:2] == "[-" and key[2] != "-" else key for key in path)
    return "".join(part if part.startswith("[") else f".{part}" for part in path).removeprefix(".")


@dataclass(frozen=True)
class FieldChange:
    """One field going from one value to another. None is an absent field."""

    path: FieldPath
    old: Any
    new: Any
    is_secret: bool = field(default=False, kw_only=True)
    public: tuple[Any, ...] = field(default=(), kw_only=True, compare=False)  # a release or bundle has these

    def __str__(self) -> str:
        return f"{self.where}: {self.shown(self.old)} -> {self.shown(self.new)}"

    @property
    def where(self) -> str:
        return path_text(self.path)

    @property
    def new_value_digest(self) -> str:
        """It covers no withheld value, which could be guessed from it."""
        safe = None if self.is_secret else disclosure.chosen(_plain(self.new), lambda *_: "", self.path)
        return checksum(safe)[:8]

    def shown(self, value: Any) -> str:
        if value is None:
            return "(not set)"
        if self.is_secret:
            return HIDDEN
        safe = value if value in self.public else disclosure.shown(_plain(value), self.path)
        safe = redact_value(" ".join(safe) if isinstance(value, tuple) else safe)
        return safe if isinstance(safe, str) and safe.isprintable() and safe else json.dumps(safe)


def _plain(value: Any) -> Any:
    """Turns keyed lists back into lists, since a key may be a word of a command line."""
    if not isinstance(value, dict):
        return value
    if value and all(key.startswith("[") for key in value):
        items = (each if isinstance(each, tuple) else [_plain(each)] for each in value.values())
        return [part for item in items for part in item]
    return {key: _plain(each) for key, each in value.items()}


def version_changes(change: FieldChange) -> Iterator[FieldChange]:
    """Sums up each changed version of a CRD in a line, since the full difference may run to thousands."""
    old, new = ({each["name"]: each for each in versions or ()} for versions in (change.old, change.new))
    for name in {**old, **new}:
        if old.get(name) == new.get(name):
            continue
        before, after = (
            set(_fields(map_at(side.get(name), "schema", "openAPIV3Schema"))) for side in (old, new)
        )
        news = [
            _named(word, fields)
            for word, fields in (("adds", after - before), ("drops", before - after))
            if fields
        ]
        detail = f" ({'; '.join(news) or 'descriptions, rules or columns change'})" if name in old else ""
        yield FieldChange(
            (*change.path, f"[{name}]"),
            _size(old[name], before) if name in old else None,
            _size(new[name], after) + detail if name in new else None,
        )


def _size(version: Obj, fields: set[str]) -> str:
    return count(len(fields), "field") + (", stored" if version.get("storage") else "")


def _fields(schema: Obj, path: str = "") -> list[str]:
    found = []
    for name, child in map_at(schema.get("items", schema), "properties").items():
        found.append(field := f"{path}{name}")
        if "properties" in child or "items" in child:
            found += _fields(child, f"{field}.")
    return found


def _named(word: str, fields: set[str]) -> str:
    roots = sorted(
        (each for each in fields if each.rpartition(".")[0] not in fields), key=lambda each: (len(each), each)
    )
    more = f" and {len(roots) - _NAMED} more" if len(roots) > _NAMED else ""
    return f"{word} {join(roots[:_NAMED])}{more}"
