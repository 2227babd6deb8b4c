"""One difference between two objects, and how it is shown."""

import json
from dataclasses import dataclass, field
from typing import Any

from kubectl_olm.base import disclosure
from kubectl_olm.base.text import HIDDEN, redact_value

# Keys lead through maps; "[key]" leads to an item of a list.
FieldPath = tuple[str, ...]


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
