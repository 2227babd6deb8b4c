"""The record of a run, as `history` shows it."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum

from kubectl_olm.model.finding import Finding
from kubectl_olm.model.objects import Obj
from kubectl_olm.model.ref import Ref

WAYS_ON = "'kubectl olm resume' finishes it; 'kubectl olm rollback' undoes it"


class State(StrEnum):
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    ROLLED_BACK = "rolled-back"


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds_of(stamp: object) -> float:
    """A missing time counts as long ago."""
    return datetime.fromisoformat(str(stamp)).timestamp() if stamp else 0.0


@dataclass(frozen=True)
class Run:
    id: str
    operation: str
    source: str | None
    target: str | None
    state: State
    user: str
    holder: str
    started: str
    total_steps: int
    parts: int  # Secrets that hold its checkpoint
    ended: str | None = None
    rolling_back: bool = False
    error: str | None = None
    steps: dict[str, float] = field(default_factory=dict)  # finished steps, and their seconds
    rollback_steps: dict[str, float] = field(default_factory=dict)
    rollback_options: Obj = field(default_factory=dict)

    @property
    def unfinished(self) -> bool:
        return self.state not in (State.SUCCEEDED, State.ROLLED_BACK)

    def __str__(self) -> str:
        versions = " to ".join(version for version in (self.source, self.target) if version)
        return f"run {self.id} ({self.operation}{' ' if versions else ''}{versions})"


def last_standing(runs: list[Run]) -> Run | None:
    """The newest run whose changes are still in the cluster."""
    return next((run for run in reversed(runs) if run.state is not State.ROLLED_BACK), None)


@dataclass(frozen=True)
class Outcome:
    """How a run, a resume or a rollback ended."""

    run: Run
    succeeded: bool
    findings: tuple[Finding, ...] = ()
    changed: bool = True
    alerted: tuple[Finding, ...] = ()  # shown already, while it ran


@dataclass(frozen=True)
class Check:
    """One verdict of a dry run. `passed` is None for what could not be checked."""

    subject: str
    ref: Ref
    passed: bool | None
    detail: str = ""

    def document(self) -> Obj:
        return {
            "id": self.subject,
            "object": self.ref.document(),
            "passed": self.passed,
            "detail": self.detail,
        }
