"""Something that the admin should know."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from kubectl_olm.model.objects import Obj
from kubectl_olm.model.ref import Ref

OVERRIDABLE = (
    "api-server-port",
    "data-loss",
    "downgrade",
    "edited-since",
    "install-in-flight",
    "known-bad-release",
    "managed-elsewhere",
    "namespace-not-empty",
    "network-policy-voided",
    "off-mirror",
    "operators-installed",
    "pod-security",
    "unfinished-run",
)


class Severity(StrEnum):
    ERROR = "error"
    WARNING = "warning"
    INFO = "info"


@dataclass(frozen=True)
class Finding:
    code: str
    severity: Severity
    message: str
    ref: Ref | None = None
    fix: str | None = None
    evidence: tuple[str, ...] = ()
    affects: tuple[Ref, ...] = ()

    def document(self) -> Obj:
        document = {
            "code": self.code,
            "severity": self.severity.value,
            "object": self.ref and self.ref.document(),
            "message": self.message,
            "fix": self.fix,
            "evidence": list(self.evidence),
            "affects": [ref.document() for ref in self.affects],
        }
        return {key: value for key, value in document.items() if value}


def error(code: str, message: str, ref: Ref | None = None, fix: str | None = None) -> Finding:
    return Finding(code, Severity.ERROR, message, ref, fix)


def warning(code: str, message: str, ref: Ref | None = None, fix: str | None = None) -> Finding:
    return Finding(code, Severity.WARNING, message, ref, fix)


def info(code: str, message: str, ref: Ref | None = None, fix: str | None = None) -> Finding:
    return Finding(code, Severity.INFO, message, ref, fix)


def errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR]


def settle(findings: Iterable[Finding], allowed: Iterable[str] = ()) -> tuple[Finding, ...]:
    """Applies --allow, drops repeats, and puts the gravest first."""
    overridden = set(allowed) & set(OVERRIDABLE)
    settled = [
        replace(finding, severity=Severity.WARNING, fix=None, message=f"{finding.message} (allowed)")
        if finding.severity is Severity.ERROR and finding.code in overridden
        else finding
        for finding in dict.fromkeys(findings)
    ]
    return tuple(sorted(settled, key=lambda finding: list(Severity).index(finding.severity)))
