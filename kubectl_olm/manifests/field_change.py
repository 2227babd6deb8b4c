"""One difference between two objects, and how it is shown."""

import json
from dataclasses import dataclass, field
from typing import Any

from kubectl_olm.base.text import HIDDEN, names_a_secret, redact_value

# Keys lead through maps; "[key]" leads to an item of a list.
FieldPath = tuple[str, ...]


def path_text(path: FieldPath) -> str:
    return "".join(part if part.startswith("[") else f".{part}" for part in path).removeprefix(".")


@dataclass(frozen=True)
class FieldChange:
    """One field going from one value to another. None is an absent field."""

    path: FieldPath
    old: Any
    new: Any
    is_secret: bool = field(default=False, kw_only=True)

    def __str__(self) -> str:
        return f"{path_text(self.path)}: {self.shown(self.old)} -> {self.shown(self.new)}"

    def shown(self, value: Any) -> str:
        if value is None:
            return "(not set)"
        if self.is_secret or (names_a_secret(self.path[-1]) and not _is_reference(value)):
            return HIDDEN
        if isinstance(value, tuple):
            value = " ".join(value)
        value = redact_value(value)
        return value if isinstance(value, str) and value.isprintable() and value else json.dumps(value)


def _is_reference(value: Any) -> bool:
    """A reference to a Secret, such as a pull secret's name, is no credential."""
    return isinstance(value, dict) and "value" not in value
