"""The record of a run, as `history` shows it."""

import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum

from kubectl_olm.base.codes import Code
from kubectl_olm.kube.finding import Finding, error
from kubectl_olm.kube.objects import Obj


class State(StrEnum):
    RUNNING = "running"
    INTERRUPTED = "interrupted"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    ROLLED_BACK = "rolled-back"


class AttemptKind(StrEnum):
    RUN = "run"
    RESUME = "resume"
    ROLLBACK = "rollback"


@dataclass(frozen=True)
class Actor:
    """Who makes an attempt, and why."""

    user: str
    holder: str  # of the lock
    reason: str | None = None


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One execution of a run: its start, a resume or a rollback."""

    what: AttemptKind
    user: str
    started: str
    ended: str | None = None
    state: State = State.RUNNING
    error: str | None = None
    reason: str | None = None  # in the admin's words


@dataclass(frozen=True, kw_only=True)
class Run:
    id: str
    subject: str
    operation: str
    from_version: str | None
    to_version: str | None
    state: State
    user: str
    holder: str
    started: str
    total_steps: int
    parts: int  # Secrets that hold its checkpoint
    companions: tuple[str, ...] = ()  # other subjects that it changes too
    ended: str | None = None
    rolling_back: bool = False
    error: str | None = None
    steps: dict[str, float] = field(default_factory=dict)  # finished steps, and their seconds
    rollback_steps: dict[str, float] = field(default_factory=dict)
    rollback_options: Obj = field(default_factory=dict)
    attempts: tuple[Attempt, ...] = ()
    accepted: tuple[str, ...] | None = None  # digests of losses; None if the release that wrote it kept none

    @property
    def unfinished(self) -> bool:
        return self.state not in (State.SUCCEEDED, State.ROLLED_BACK)

    @property
    def all_attempts(self) -> tuple[Attempt, ...]:
        """A killed attempt takes the run's state. An old record with no attempts counts as a single one."""
        only = Attempt(
            what=AttemptKind.RUN, user=self.user, started=self.started, ended=self.ended, error=self.error
        )
        *earlier, last = self.attempts or (only,)
        return (*earlier, replace(last, state=self.state) if last.state is State.RUNNING else last)

    @property
    def reason(self) -> str | None:
        return self.all_attempts[0].reason

    @property
    def activity(self) -> str:
        return f"the rollback of {self}" if self.rolling_back else str(self)

    @property
    def undo_command(self) -> str:
        """The command that rolls it back. The subject KIND/NAMESPACE/NAME has its commands under KIND."""
        match self.subject.split("/"):
            case kind, namespace, name:
                return shlex.join(["kubectl", "olm", kind, "rollback", name, "-n", namespace])
        return "kubectl olm rollback"

    @property
    def recovery_hint(self) -> str:
        if self.rolling_back:
            return "'kubectl olm resume' finishes the rollback"
        return f"'kubectl olm resume' finishes it; '{self.undo_command}' undoes it"

    def __str__(self) -> str:
        versions = " to ".join(version for version in (self.from_version, self.to_version) if version)
        words = (self.operation, self.subject.partition("/")[2], versions)
        return f"run {self.id} ({' '.join(filter(None, words))})"


def latest_in_effect(runs: Sequence[Run]) -> Run | None:
    """The newest run whose changes are still in the cluster."""
    return next((run for run in reversed(runs) if run.state is not State.ROLLED_BACK), None)


def unfinished_runs(runs: Iterable[Run]) -> list[Run]:
    """At most one of each subject, oldest first. A later run replaces an earlier one, unless rolled back."""
    latest = {run.subject: run for run in runs if run.state is not State.ROLLED_BACK}
    return sorted((run for run in latest.values() if run.unfinished), key=lambda run: int(run.id))


def unfinished_finding(run: Run) -> Finding:
    if run.state is State.RUNNING:
        message = f"{run.activity} is under way, held by {run.holder}"
        return error(Code.UNFINISHED_RUN, message, None, f"wait for it; if it has died, {run.recovery_hint}")
    fix = f"{run.recovery_hint}; another change needs --allow unfinished-run"
    return error(Code.UNFINISHED_RUN, f"{run.activity} is unfinished ({run.state})", None, fix)
