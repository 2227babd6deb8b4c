"""What is installed, and how it is doing."""

from dataclasses import dataclass

from kubectl_olm.model.finding import Finding
from kubectl_olm.model.ref import Ref


@dataclass(frozen=True)
class Signal:
    """One witness of the installed version."""

    source: str
    version: str | None
    evidence: str


@dataclass(frozen=True)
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
class Part:
    name: str
    ref: Ref
    ready: bool
    detail: str
    finding: Finding | None = None


@dataclass(frozen=True)
class Status:
    installation: Installation
    healthy: bool
    parts: tuple[Part, ...]
    catalogs: tuple[Part, ...]
    findings: tuple[Finding, ...]
    blind: bool  # no OLM was seen, but not everything could be


@dataclass(frozen=True)
class Link:
    """One link of an operator's chain. `state` is ok, broken, waiting or unknown."""

    label: str
    state: str
    detail: str = ""
    evidence: tuple[str, ...] = ()
    children: tuple["Link", ...] = ()
