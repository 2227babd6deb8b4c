"""Steps are data: what, on which object, why, and after which other steps."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING

from kubectl_olm.base.codes import Code
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, apply_overrides, errors
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldChange

if TYPE_CHECKING:
    from kubectl_olm.engine.actions.action import Action
    from kubectl_olm.engine.subject import Subject

API_VERSION = "kubectl-olm/v1"


@dataclass(frozen=True)
class Step:
    action: "Action"
    ref: Ref
    reason: str
    _: KW_ONLY
    needs: tuple[str, ...] = ()
    content: Obj | None = None  # what the object should be afterwards
    managers: tuple[str, ...] = ()  # convert-to-ssa: whose entries are taken over
    all_matching: bool = False  # acts on all objects like `ref`, as they are when the step runs
    if_unused: bool = False  # prune: spare a CRD or namespace that holds anything
    args: Obj = field(default_factory=dict)  # whatever else its action needs, as JSON
    changes: tuple[FieldChange, ...] = field(default=(), compare=False)
    has_namesake: bool = False  # in another API group

    @property
    def id(self) -> str:
        group = f".{self.ref.group}" if self.has_namesake and self.ref.group else ""
        return f"{self.action}:{self.ref.kind}{group}/{self.ref.path}"

    def document(self) -> Obj:
        return {
            "id": self.id,
            "action": self.action.name,
            "object": self.ref.document(),
            "needs": list(self.needs),
            "reason": self.reason,
        } | ({"changes": list(map(str, self.changes))} if self.changes else {})


def with_unique_ids(steps: Collection[Step]) -> tuple[Step, ...]:
    names = Counter((ref.kind, ref.path) for ref in {step.ref for step in steps})
    return tuple(replace(step, has_namesake=names[step.ref.kind, step.ref.path] > 1) for step in steps)


class Operation(StrEnum):
    INSTALL = "install"
    UPGRADE = "upgrade"
    UNINSTALL = "uninstall"
    FIX = "fix"
    PREPARE = "prepare"  # for a run that can be planned only afterwards
    ROLLBACK = "rollback"


@dataclass(frozen=True, kw_only=True)
class Options:
    """The admin's choices that shape a plan."""

    allow: tuple[str, ...] = ()
    skip: tuple[str, ...] = ()
    on_conflict: str | None = None
    reset: bool = False
    image_mirrors: tuple[tuple[str, str], ...] = ()
    crds_only: bool = False

    def document(self) -> Obj:
        return {
            "allow": list(self.allow),
            "skip": list(self.skip),
            "onConflict": self.on_conflict,
            "reset": self.reset,
            "imageMirrors": dict(self.image_mirrors),
        } | ({"crdsOnly": True} if self.crds_only else {})

    def words(self) -> list[str]:
        """As a command line says them."""
        flags = [*(("allow", code) for code in self.allow), *(("skip", name) for name in self.skip)]
        flags += [("image-mirror", "=".join(pair)) for pair in self.image_mirrors]
        flags += [("on-conflict", self.on_conflict)] if self.on_conflict else []
        switches = ["--reset"] * self.reset + ["--crds-only"] * self.crds_only
        return [*switches, *(f"--{name}={value}" for name, value in flags)]

    @classmethod
    def from_document(cls, document: Obj) -> "Options":
        return cls(
            allow=tuple(document.get("allow", ())),
            skip=tuple(document.get("skip", ())),
            on_conflict=document.get("onConflict"),
            reset=document.get("reset", False),
            image_mirrors=tuple(document.get("imageMirrors", {}).items()),
            crds_only=document.get("crdsOnly", False),
        )


@dataclass(frozen=True, kw_only=True)
class Plan:
    subject: "Subject"
    operation: Operation
    from_version: str | None
    to_version: str | None
    namespace: str
    steps: tuple[Step, ...]
    findings: tuple[Finding, ...] = ()
    options: Options = field(default_factory=Options)
    before: Mapping[Ref, Obj] = field(default_factory=dict)  # live objects, as planned against
    contents: Mapping[Ref, Obj] = field(default_factory=dict)  # what each should be, written or not
    checksums: Mapping[str, str] = field(default_factory=dict)  # of the target's files
    edges: tuple[tuple[Ref, Ref], ...] = ()
    expected_losses: frozenset[str] = frozenset()  # of the subject's own, so that no finding lists them

    @property
    def losses(self) -> set[str]:
        """What the admin accepts by running it."""
        return {*self.expected_losses, *(loss for finding in self.findings for loss in finding.losses)}

    @property
    def written(self) -> dict[Ref, Obj]:
        return {step.ref: step.content for step in self.steps if step.action.writes and step.content}

    @property
    def deleted(self) -> set[Ref]:
        return {step.ref for step in self.steps if step.action.deletes}

    @property
    def new_crds(self) -> list[Obj]:
        return [content for ref, content in self.written.items() if kinds.CRD.matches(ref)]

    def with_findings(self, *findings: Finding) -> "Plan":
        return replace(self, findings=apply_overrides([*self.findings, *findings]))

    @property
    def blocked(self) -> bool:
        return bool(errors(self.findings))

    @property
    def reversible(self) -> bool:
        return all(finding.code not in (Code.ROLLBACK_LIMITED, Code.ONE_WAY) for finding in self.findings)
