"""A run's limits, and the reasons for it to stop."""

import math
import threading
from dataclasses import dataclass, field

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError


class InterruptedRunError(OlmError):
    """Stops a run without a rollback; `resume` or `rollback` take it from there."""


class LockLostError(InterruptedRunError):
    """Another run has the cluster, so not even our journal may be written."""


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    timeout: float = math.inf  # of each wait
    roll_back: bool = True  # after a failure
    reason: str | None = None  # goes on record
    stop: threading.Event = field(default_factory=threading.Event)  # ends the run at its next safe point

    def check(self) -> None:
        if self.stop.is_set():
            raise InterruptedRunError("stopped on request", code=Code.INTERRUPTED)
