"""What every part of a run shares: its limits, its audience, and the reasons to stop."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.progress import Progress


class InterruptedRunError(OlmError):
    """Stops a run without a rollback; `resume` or `rollback` take it from there."""


class LockLostError(InterruptedRunError):
    """Another run has the cluster, so not even our journal may be written."""


@dataclass
class Control:
    timeout: float
    progress: Progress = field(default_factory=Progress)
    roll_back: bool = True
    stop: threading.Event = field(default_factory=threading.Event)
    check_lock: Callable[[], None] = lambda: None

    def check(self) -> None:
        """Called at each safe point."""
        if self.stop.is_set():
            raise InterruptedRunError("stopped on request", code="interrupted")
        self.check_lock()
