"""Findings: what the admin should know, what would be lost, and the commands that they suggest."""

import json
import shlex
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from kubectl_olm.base.codes import LOSSES, OVERRIDABLE, PARTLY_OVERRIDABLE, Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube.objects import Obj, checksum
from kubectl_olm.kube.ref import Ref

CAUTION = "CAUTION, this "


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


class LossKind(StrEnum):
    """The values go into the digests in run records, so they never change."""

    OBJECT = "object"  # is deleted
    EDIT = "edit"  # of an object, is overwritten or undone
    FIELD = "field"  # is pruned by a new schema
    VALIDITY = "validity"  # a field breaks a rule of a new schema
    UNKNOWN_CONTENTS = "unknown-contents"  # of a CRD or a namespace, since a list failed
    UNKNOWN_DEPENDENTS = "unknown-dependents"  # which the garbage collector deletes, since a list failed


@dataclass(frozen=True)
class Loss:
    """One thing that a step would destroy. It holds none of our words, so messages may be reworded."""

    kind: LossKind
    ref: Ref | None
    field: str = ""  # its path; for a list that failed, the resource and namespace
    detail: str = ""  # such as a digest of the value: accepting the loss of one is not accepting the next

    @property
    def digest(self) -> str:
        """What a run's record keeps, since it is no Secret and has little room.

        Earlier releases stored digests of sentences. Those match no loss, so it is asked about again.
        """
        ref = self.ref and (self.ref.group, self.ref.kind, self.ref.namespace, self.ref.name)
        return checksum([self.kind, ref, self.field, self.detail])[:16]

    def document(self) -> Obj:
        """Without the detail, from which a withheld value could be guessed."""
        document = {"kind": self.kind.value, "object": self.ref and self.ref.document(), "field": self.field}
        return {key: value for key, value in document.items() if value}


@dataclass(frozen=True)
class Finding:
    code: Code
    severity: Severity
    message: str
    ref: Ref | None = None
    fix: str | None = None
    evidence: tuple[str, ...] = ()
    affects: tuple[Ref, ...] = ()
    lost: tuple[Loss, ...] | None = field(default=None, kw_only=True)  # if not the affected objects, whole
    is_allowed: bool = field(default=False, kw_only=True, compare=False)
    # The message before and after the object's name, where one line may speak for many objects.
    around_ref: tuple[str, str] | None = field(default=None, kw_only=True, compare=False)

    @classmethod
    def of(cls, problem: OlmError) -> "Finding":
        if isinstance(problem, RefusedError):
            return problem.finding
        return error(problem.code, problem.message, None, problem.fix)

    @classmethod
    def from_document(cls, document: Obj) -> "Finding":
        """Reads what `document` wrote. The losses are not in it."""
        return cls(
            Code(document["code"]),
            Severity(document["severity"]),
            document["message"],
            Ref.from_document(document["object"]) if "object" in document else None,
            document.get("fix"),
            tuple(document.get("evidence", ())),
            tuple(map(Ref.from_document, document.get("affects", ()))),
        )

    @property
    def losses(self) -> tuple[Loss, ...]:
        if self.code not in LOSSES:
            return ()
        if self.lost is not None:
            return self.lost
        return tuple(Loss(LossKind.OBJECT, ref) for ref in self.affects or [self.ref])

    def is_accepted(self, digests: Collection[str]) -> bool:
        """--allow accepts the losses that the admin has been shown, and none that come up later."""
        return self.code in LOSSES and all(loss.digest in digests for loss in self.losses)

    @property
    def has_risky_fix(self) -> bool:
        return CAUTION in (self.fix or "")

    def allowed(self) -> "Finding":
        message = self.message if self.is_allowed else f"{self.message} (allowed)"
        return replace(self, severity=Severity.WARNING, fix=None, message=message, is_allowed=True)

    def document(self) -> Obj:
        document = {
            "code": self.code.value,
            "severity": self.severity.value,
            "object": self.ref and self.ref.document(),
            "message": self.message,
            "fix": self.fix,
            "evidence": list(self.evidence),
            "affects": [ref.document() for ref in self.affects],
        }
        return {key: value for key, value in document.items() if value}


class RefusedError(OlmError):
    """A finding that ends the work at hand."""

    def __init__(self, finding: Finding) -> None:
        super().__init__(finding.message, finding.fix, code=finding.code)
        self.finding = finding


def error(
    code: Code, message: str, ref: Ref | None = None, fix: str | None = None, evidence: Iterable[str] = ()
) -> Finding:
    return Finding(code, Severity.ERROR, message, ref, fix, tuple(evidence))


def warning(
    code: Code, message: str, ref: Ref | None = None, fix: str | None = None, evidence: Iterable[str] = ()
) -> Finding:
    return Finding(code, Severity.WARNING, message, ref, fix, tuple(evidence))


def info(code: Code, message: str, ref: Ref | None = None, fix: str | None = None) -> Finding:
    return Finding(code, Severity.INFO, message, ref, fix)


def local_change(lead: str, ref: Ref, changes: str) -> Finding:
    before, after = f"{lead} ", f": {changes}"
    return replace(info(Code.LOCAL_CHANGE, f"{before}{ref}{after}", ref), around_ref=(before, after))


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]


def apply_overrides(findings: Iterable[Finding], allowed: Iterable[str] = ()) -> tuple[Finding, ...]:
    """Applies --allow, drops repeats, and sorts by severity. Among equals, risky fixes are last."""
    overridden = set(allowed) & (set(OVERRIDABLE) - set(PARTLY_OVERRIDABLE))
    settled = [
        finding.allowed() if finding.severity is Severity.ERROR and finding.code in overridden else finding
        for finding in dict.fromkeys(findings)
    ]
    return tuple(sorted(settled, key=lambda each: (list(Severity).index(each.severity), each.has_risky_fix)))


def raise_first_error(findings: Iterable[Finding]) -> None:
    for finding in errors(findings):
        raise RefusedError(finding)


def kubectl(verb: str, ref: Ref, *more: str) -> str:
    """A command on one object that is safe to paste, whatever the object is called."""
    kind = ref.kind if ref.is_built_in else f"{ref.kind}.{ref.group}"
    where = ["-n", ref.namespace] if ref.namespace else []
    return shlex.join(["kubectl", *verb.split(), f"{kind.lower()}/{ref.name}", *where, *more])


def patch(ref: Ref, **body: Obj) -> str:
    part = ["--subresource=status"] if "status" in body else []
    return kubectl("patch", ref, *part, "--type=merge", "-p", json.dumps(body, separators=(",", ":")))


def describe(ref: Ref) -> str:
    return f"see: {kubectl('describe', ref)}"


def caution(consequence: str, *commands: str) -> str:
    """A fix option that stops something that runs, or deletes data."""
    return f"{CAUTION}{consequence}: {' && '.join(commands)}"


def fix_options(*lines: str | None) -> str:
    """A fix with one option on each line, the risky ones last. A command ends its line, to be pasted."""
    return "\n".join(sorted(filter(None, lines), key=lambda line: line.startswith(CAUTION)))
