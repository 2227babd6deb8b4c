"""A child process for each context, a few at a time. They share nothing, so none can starve another.

They are forked: the imports and the logins are then done once, and no credential leaves memory. That is
safe because this process starts no thread.
"""

import os
import pickle
import select
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, NoReturn, TypeVar

T = TypeVar("T")
_TICK = 0.2


@dataclass
class Halt:
    """How often we were asked to stop. The first time is passed on; the second ends the children at once."""

    times: int = 0


@dataclass
class _Child:
    context: str
    pid: int
    deadline: float
    halts: int = 0

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, number)


class Children(Generic[T]):
    def __init__(self, parallel: int, halt: Halt, on_tick: Callable[[list[str]], None]) -> None:
        self._parallel, self._halt, self._on_tick = parallel, halt, on_tick
        self._lifeline = os.pipe()

    def run(
        self, contexts: Iterable[str], work: Callable[[str], T], seconds: float, may_start: Callable[[], bool]
    ) -> Iterator[tuple[str, T | None]]:
        """Yields each result as it comes; None for a child that died, or took more than `seconds`."""
        waiting, running = deque(contexts), dict[int, _Child]()
        try:
            while True:
                while waiting and len(running) < self._parallel and not self._halt.times and may_start():
                    running.update([self._start(waiting.popleft(), work, seconds)])
                if not running:
                    return
                self._on_tick([each.context for each in running.values()])
                # All that have ended are told before another starts.
                for pipe in select.select(list(running), [], [], _TICK)[0]:
                    yield running[pipe].context, _collect(pipe, running.pop(pipe))
                for child in running.values():
                    self._enforce(child)
        finally:
            for pipe, child in running.items():
                child.signal(signal.SIGINT)
                _collect(pipe, child)

    def _enforce(self, child: _Child) -> None:
        if self._halt.times > 1 or time.monotonic() > child.deadline:
            child.signal(signal.SIGKILL)
        elif self._halt.times > child.halts:
            child.halts = self._halt.times
            child.signal(signal.SIGINT)

    def _start(self, context: str, work: Callable[[str], T], seconds: float) -> tuple[int, _Child]:
        ours, theirs = os.pipe()
        if not (pid := os.fork()):
            self._be_a_child(theirs, lambda: work(context))
        os.close(theirs)
        with suppress(OSError):  # it does so too; whoever is first, no signal finds it without a group
            os.setpgid(pid, 0)
        return ours, _Child(context, pid, time.monotonic() + seconds)

    def _be_a_child(self, pipe: int, work: Callable[[], T]) -> NoReturn:
        """In a group of its own, so that only its parent decides what a Ctrl-C means."""

        def stop_with_the_parent() -> None:
            os.read(self._lifeline[0], 1)
            os.kill(os.getpid(), signal.SIGINT)

        try:
            os.setpgid(0, 0)
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
            os.close(self._lifeline[1])
            threading.Thread(target=stop_with_the_parent, daemon=True).start()
            result = work()
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            with os.fdopen(pipe, "wb") as answer:
                pickle.dump(result, answer)
        finally:
            os._exit(0)  # reads that nobody waits for must not hold it up


def _collect(pipe: int, child: _Child) -> T | None:
    try:
        with os.fdopen(pipe, "rb") as answer:
            result: T = pickle.load(answer)
            return result
    except (EOFError, pickle.UnpicklingError):
        return None
    finally:
        child.signal(signal.SIGKILL)  # such as a login plugin that it has left behind
        os.waitpid(child.pid, 0)
