"""Steps are data: what, on which object, why, and after which other steps."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from kubectl_olm.model.finding import Finding, errors
from kubectl_olm.model.objects import Obj
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.text import HIDDEN, names_a_secret, redact_value

API_VERSION = "kubectl-olm/v1"

# Keys lead through maps; "[key]" leads to an item of a list.
FieldPath = tuple[str, ...]


def path_text(path: FieldPath) -> str:
    return "".join(part if part.startswith("[") else f".{part}" for part in path).removeprefix(".")


class Action(StrEnum):
    """In the order that a plan lists them, where the graph leaves a choice."""

    STRIP_ANNOTATION = "strip-annotation"
    CONVERT_TO_SSA = "convert-to-ssa"
    REPLACE_CRD = "replace-crd"
    APPLY = "apply"
    ROLL_DEPLOYMENT = "roll-deployment"
    REMOVE_FINALIZER = "remove-finalizer"
    RESTORE_OWNERSHIP = "restore-ownership"
    PRUNE = "prune"


WRITES = (Action.REPLACE_CRD, Action.APPLY, Action.ROLL_DEPLOYMENT)


@dataclass(frozen=True)
class Change:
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


@dataclass(frozen=True)
class Step:
    action: Action
    ref: Ref
    reason: str
    needs: tuple[str, ...] = ()
    content: Obj | None = None  # what the object should be afterwards
    managers: tuple[str, ...] = ()  # convert-to-ssa: whose entries are taken over
    sweep: bool = False  # acts on all objects like `ref`, as they are when the step runs
    if_unused: bool = False  # prune: spare a CRD or namespace that holds anything
    changes: tuple[Change, ...] = field(default=(), compare=False)

    @property
    def id(self) -> str:
        return f"{self.action}:{self.ref.kind}/{self.ref.path}"

    def document(self) -> Obj:
        return {
            "id": self.id,
            "action": self.action.value,
            "object": self.ref.document(),
            "needs": list(self.needs),
            "reason": self.reason,
        } | ({"changes": list(map(str, self.changes))} if self.changes else {})


class Operation(StrEnum):
    INSTALL = "install"
    UPGRADE = "upgrade"
    UNINSTALL = "uninstall"
    FIX = "fix"
    ROLLBACK = "rollback"


@dataclass(frozen=True)
class Options:
    """The admin's choices that shape a plan."""

    allow: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    on_conflict: str | None = None
    reset: bool = False
    image_mirrors: tuple[tuple[str, str], ...] = ()

    def document(self) -> Obj:
        return {
            "allow": list(self.allow),
            "skip": list(self.skip),
            "onConflict": self.on_conflict,
            "reset": self.reset,
            "imageMirrors": dict(self.image_mirrors),
        }

    @classmethod
    def from_document(cls, document: Obj) -> "Options":
        return cls(
            tuple(document.get("allow", ())),
            tuple(document.get("skip", ())),
            document.get("onConflict"),
            document.get("reset", False),
            tuple(document.get("imageMirrors", {}).items()),
        )


@dataclass(frozen=True)
class Plan:
    operation: Operation
    source: str | None
    target: str | None
    namespace: str
    steps: tuple[Step, ...]
    findings: tuple[Finding, ...]
    options: Options = Options()
    before: Mapping[Ref, Obj] = field(default_factory=dict)  # live objects, as planned against
    checksums: Mapping[str, str] = field(default_factory=dict)  # of the target's files
    edges: tuple[tuple[Ref, Ref], ...] = ()

    @property
    def blocked(self) -> bool:
        return bool(errors(self.findings))

    @property
    def reversible(self) -> bool:
        return all(finding.code != "rollback-limited" for finding in self.findings)
