"""Times as Kubernetes writes them, the clock that everything waits on, and the one retry loop."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import TypeVar

from kubectl_olm.base.errors import OlmError

T = TypeVar("T")
_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0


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


def retry(
    attempt: Callable[[], T], worth_retrying: Callable[[OlmError, int], bool], seconds: float, clock: Clock
) -> T:
    """Repeats `attempt` for up to `seconds`. `worth_retrying` is told the number of failures."""
    deadline = clock.monotonic() + seconds
    failures = 0
    while True:
        try:
            return attempt()
        except OlmError as problem:
            failures += 1
            pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(failures - 1, 10)) * random.uniform(0.5, 1)
            pause = max(pause, getattr(problem, "retry_after", 0))
            if not worth_retrying(problem, failures) or clock.monotonic() + pause > deadline:
                raise
        clock.wait(pause)
