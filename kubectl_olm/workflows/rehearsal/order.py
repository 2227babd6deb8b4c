"""What passes between `rehearse` and its process. Both are the same program, in a private folder."""

from dataclasses import dataclass, field
from pathlib import Path

from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.finding import Finding


@dataclass(frozen=True, kw_only=True)
class Order:
    tag: str
    namespace: str
    options: Options
    steps: tuple[str, ...]  # of the plan for the real cluster
    snapshot: Path
    releases: Path
    programs: Path
    controllers: dict[str, Path]  # empty for the stand-ins
    timeout: float
    keep: bool


@dataclass(frozen=True, kw_only=True)
class Result:
    upgraded: bool = False
    rolled_back: bool = False
    findings: list[Finding] = field(default_factory=list)
    copied: int = 0
    kubeconfig: Path | None = None  # of a sandbox that was kept
    process: int | None = None
