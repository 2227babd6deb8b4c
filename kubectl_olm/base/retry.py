"""The one retry loop."""

import random
from collections.abc import Callable
from typing import TypeVar

from kubectl_olm.base.clock import Clock
from kubectl_olm.base.errors import OlmError

T = TypeVar("T")

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0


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
