"""What is installed, and how it is doing."""

from dataclasses import dataclass, field

from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.ref import Ref


@dataclass(frozen=True)
class Signal:
    """One witness of the installed version."""

    source: str
    version: str | None
    evidence: str

    def __str__(self) -> str:
        return f"{self.source} is {self.version or self.evidence}"


@dataclass(frozen=True, kw_only=True)
class Installation:
    installed: bool
    namespace: str | None
    version: str | None
    signals: tuple[Signal, ...]
    crd_versions: tuple[str, ...]  # the releases that all recognised CRDs fit
    managed_by: str | None
    findings: tuple[Finding, ...]

    @property
    def versions(self) -> set[str]:
        return {signal.version for signal in self.signals if signal.version}


@dataclass(frozen=True)
class Component:
    name: str
    ref: Ref
    detail: str
    finding: Finding | None = None
    ready: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class OperatorCount:
    total: int
    unwell: tuple[Ref, ...]


@dataclass(frozen=True, kw_only=True)
class Status:
    installation: Installation
    healthy: bool
    parts: tuple[Component, ...]
    catalogs: tuple[Component, ...]
    findings: tuple[Finding, ...]
    blind: bool  # no OLM was seen, but not everything could be
    operators: OperatorCount | None = None
