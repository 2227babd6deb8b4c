"""A child process for each context, a few at a time. They share nothing, so none can starve another.

They are spawned, since macOS does not bear a fork without exec. Each gets its work, and with it its login,
pickled through a pipe.
"""

import os
import pickle
import select
import signal
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, NoReturn, TypeVar

from kubectl_olm.base.host import own_command

T = TypeVar("T")
_TICK = 0.2


@dataclass
class StopRequests:
    """How often we were asked to stop. The first time is passed on; the second ends the children at once."""

    count: int = 0


@dataclass
class _Child:
    context: str
    process: subprocess.Popen[bytes]
    deadline: float
    stops_sent: int = 0

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)


class ChildProcesses(Generic[T]):
    def __init__(self, parallel: int, stops: StopRequests, on_tick: Callable[[list[str]], None]) -> None:
        self._parallel, self._stops, self._on_tick = parallel, stops, on_tick

    def run(
        self,
        contexts: Iterable[str],
        work_for: Callable[[str], Callable[[], T]],
        seconds: float,
        may_start: Callable[[], bool],
    ) -> Iterator[tuple[str, T | None]]:
        """Yields each result as it comes; None for a child that died, or took more than `seconds`."""
        waiting, running = deque(contexts), dict[int, _Child]()
        try:
            while True:
                while waiting and len(running) < self._parallel and not self._stops.count and may_start():
                    context = waiting.popleft()
                    process = _spawn(work_for(context))
                    assert process.stdout
                    running[process.stdout.fileno()] = _Child(context, process, time.monotonic() + seconds)
                if not running:
                    return
                self._on_tick([each.context for each in running.values()])
                # All that have ended are told before another starts.
                for pipe in select.select(list(running), [], [], _TICK)[0]:
                    yield running[pipe].context, _collect(running.pop(pipe))
                for child in running.values():
                    self._enforce(child)
        finally:
            for child in running.values():
                child.signal(signal.SIGINT)
                _collect(child)

    def _enforce(self, child: _Child) -> None:
        if self._stops.count > 1 or time.monotonic() > child.deadline:
            child.signal(signal.SIGKILL)
        elif self._stops.count > child.stops_sent:
            child.stops_sent = self._stops.count
            child.signal(signal.SIGINT)


def _spawn(work: Callable[[], object]) -> subprocess.Popen[bytes]:
    """In a session of its own: only its parent decides what a Ctrl-C means, and it has no terminal."""
    order = pickle.dumps(work)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # inherited, until the child is ready
    try:
        process = subprocess.Popen(
            [*own_command(), "member"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    assert process.stdin
    with suppress(BrokenPipeError):  # it has died, which _collect finds
        process.stdin.write(order)
        process.stdin.flush()
    return process


def run_as_child() -> NoReturn:
    orders, answer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):
        os.dup2(nothing, descriptor)
    work = pickle.load(orders)

    def stop_with_the_parent() -> None:
        orders.read(1)
        os.kill(os.getpid(), signal.SIGINT)

    try:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=stop_with_the_parent, daemon=True).start()
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
        result = work()
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        with answer:
            pickle.dump(result, answer)
    finally:
        os._exit(0)  # reads that nobody waits for must not hold it up


def _collect(child: _Child) -> T | None:
    assert child.process.stdout
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError), child.process:
        try:
            result: T = pickle.load(child.process.stdout)
            return result
        finally:
            child.signal(signal.SIGKILL)  # such as a login plugin that it has left behind
    return None
