"""Times as Kubernetes writes them, and the passing of time."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from kubectl_olm.base.errors import OlmError


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def seconds_of(stamp: object) -> float:
    """A missing time counts as long ago."""
    return datetime.fromisoformat(str(stamp)).timestamp() if stamp else 0.0


class Clock:
    """Everything that waits asks here, so that tests can skip the waiting."""

    def monotonic(self) -> float:
        return time.monotonic()

    def wait(self, seconds: float, unless: threading.Event | None = None) -> None:
        (unless or threading.Event()).wait(seconds)

    @contextmanager
    def every(self, seconds: float, task: Callable[[], object]) -> Iterator[None]:
        """Repeats a task in the background. If it fails, its next turn tries again."""
        done = threading.Event()

        def repeat() -> None:
            while not done.wait(seconds):
                with suppress(OlmError):
                    task()

        threading.Thread(target=repeat, daemon=True).start()
        try:
            yield
        finally:
            done.set()
