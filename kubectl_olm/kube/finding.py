"""Something that the admin should know."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from kubectl_olm.base.codes import LOSSES, OVERRIDABLE, Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube.commands import CAUTION
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref

_ALLOWED = " (allowed)"


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True)
class Finding:
    code: Code
    severity: Severity
    message: str
    ref: Ref | None = None
    fix: str | None = None
    evidence: tuple[str, ...] = ()
    affects: tuple[Ref, ...] = ()
    lost: tuple[str, ...] | None = field(default=None, kw_only=True)  # if not the affected objects, whole

    @classmethod
    def of(cls, problem: OlmError) -> "Finding":
        if isinstance(problem, RefusedError):
            return problem.finding
        return error(problem.code, problem.message, None, problem.fix)

    @classmethod
    def from_document(cls, document: Obj) -> "Finding":
        """Of another process of this same version."""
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
    def losses(self) -> tuple[str, ...]:
        """Each thing that would be lost, in words that stay the same from one reading to the next."""
        if self.code not in LOSSES:
            return ()
        if self.lost is not None:
            return self.lost
        return tuple(map(loss_of, self.affects)) or (self.message.removesuffix(_ALLOWED),)

    @property
    def is_drastic(self) -> bool:
        return CAUTION in (self.fix or "")

    def allowed(self) -> "Finding":
        message = self.message.removesuffix(_ALLOWED) + _ALLOWED
        return replace(self, severity=Severity.WARNING, fix=None, message=message)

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


def loss_of(ref: Ref) -> str:
    return f"{ref} would be lost"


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


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]


def apply_overrides(findings: Iterable[Finding], allowed: Iterable[str] = ()) -> tuple[Finding, ...]:
    """Applies --allow, drops repeats, and puts the gravest first. Among equals, drastic advice is last."""
    overridden = set(allowed) & set(OVERRIDABLE)
    settled = [
        finding.allowed() if finding.severity is Severity.ERROR and finding.code in overridden else finding
        for finding in dict.fromkeys(findings)
    ]
    return tuple(sorted(settled, key=lambda each: (list(Severity).index(each.severity), each.is_drastic)))


def raise_first_error(findings: Iterable[Finding]) -> None:
    for finding in errors(findings):
        raise RefusedError(finding)
