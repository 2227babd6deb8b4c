"""The one retry loop."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from kubectl_olm.model.errors import OlmError

T = TypeVar("T")

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 2.0


def retry(attempt: Callable[[], T], worth_retrying: Callable[[OlmError, int], bool], patience: float) -> T:
    """Repeats `attempt` for up to `patience` seconds. The judge is told the number of failures."""
    deadline = time.monotonic() + patience
    failures = 0
    while True:
        try:
            return attempt()
        except OlmError as problem:
            failures += 1
            pause = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2 ** min(failures - 1, 10)) * random.uniform(0.5, 1)
            pause = max(pause, getattr(problem, "retry_after", 0))
            if not worth_retrying(problem, failures) or time.monotonic() + pause > deadline:
                raise
        time.sleep(pause)
