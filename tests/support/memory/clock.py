"""Time that passes only when somebody waits, and then at once."""

import threading
from contextlib import contextmanager, suppress

from kubectl_olm.base.clock import Clock
from kubectl_olm.base.errors import OlmError


class SkippingClock(Clock):
    def __init__(self):
        self._now, self._tasks = 0.0, {}
        self._turn = threading.Lock()

    def monotonic(self):
        return self._now

    def wait(self, seconds, unless=None):
        if not (unless and unless.is_set()):
            self._now += seconds
        if self._turn.acquire(blocking=False):
            try:
                for task, (period, last) in list(self._tasks.items()):
                    if self._now - last >= period:
                        self._tasks[task] = period, self._now
                        self._in_the_background(task)
            finally:
                self._turn.release()

    @contextmanager
    def every(self, seconds, task):
        self._tasks[task] = seconds, self._now
        try:
            yield
        finally:
            del self._tasks[task]

    def _in_the_background(self, task):
        """It may need a mutex that the waiter holds."""

        def quietly():
            with suppress(OlmError, KilledError):
                task()

        (thread := threading.Thread(target=quietly, daemon=True)).start()
        thread.join(0.2)


class KilledError(BaseException):
    """No handler of the program's catches it, and every later request raises it again."""
