"""Child processes, each at work on one context at a time. They share nothing, so none can starve another.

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
from queue import SimpleQueue
from typing import Any, Generic, NoReturn, TypeVar

from kubectl_olm.base.host import own_command

T = TypeVar("T")
_Process = subprocess.Popen[bytes]
_TICK = 0.2


@dataclass
class StopRequests:
    """How often we were asked to stop. The first time is passed on; the second ends the children at once."""

    count: int = 0


@dataclass
class _Child:
    context: str
    process: _Process
    deadline: float
    last_signal: int | None = None

    def signal(self, number: int) -> None:
        self.last_signal = number
        _signal_group(self.process, number)


class ChildProcesses(Generic[T]):
    def __init__(self, parallel: int, stops: StopRequests, on_tick: Callable[[list[str]], None]) -> None:
        self._parallel, self._stops, self._on_tick = parallel, stops, on_tick

    def run(
        self,
        contexts: Iterable[str],
        work_for: Callable[[str], Callable[[], T]],
        seconds: float,
        *,
        may_start: Callable[[], bool] = lambda: True,
        may_go_on: Callable[[T], bool] = lambda _: False,
    ) -> Iterator[tuple[str, T | None]]:
        """Yields each result as it comes; None for a child that died, or took more than `seconds`.

        After a result of which `may_go_on` holds, that child takes another context, to save the start-up.
        """
        waiting, running, idle = deque(contexts), dict[int, _Child](), list[_Process]()
        try:
            while True:
                while waiting and len(running) < self._parallel and not self._stops.count and may_start():
                    order = pickle.dumps(work_for(context := waiting.popleft()))
                    _send(order, process := idle.pop() if idle else _spawn())
                    assert process.stdout
                    running[process.stdout.fileno()] = _Child(context, process, time.monotonic() + seconds)
                if not running:
                    return
                self._on_tick([each.context for each in running.values()])
                # All that have ended are told before another starts.
                for child in map(running.pop, select.select(list(running), [], [], _TICK)[0]):
                    result: T | None = _result_of(child.process)
                    if waiting and result is not None and not child.last_signal and may_go_on(result):
                        idle.append(child.process)
                    else:
                        _end(child.process)
                    yield child.context, result
                for child in running.values():
                    self._enforce(child)
        finally:
            for child in running.values():
                child.signal(signal.SIGINT)
                _result_of(child.process)
                _end(child.process)
            for process in idle:
                _end(process)

    def _enforce(self, child: _Child) -> None:
        if self._stops.count > 1 or time.monotonic() > child.deadline:
            child.signal(signal.SIGKILL)
        elif self._stops.count and not child.last_signal:
            child.signal(signal.SIGINT)


def _spawn() -> _Process:
    """In a session of its own: only its parent decides what a Ctrl-C means, and it has no terminal."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # inherited, until the child is ready
    try:
        return subprocess.Popen(
            [*own_command(), "member"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _send(order: bytes, process: _Process) -> None:
    assert process.stdin
    with suppress(BrokenPipeError):  # it has died, and so gives no result
        process.stdin.write(order)
        process.stdin.flush()


def _result_of(process: _Process) -> Any:
    assert process.stdout
    with suppress(EOFError, pickle.UnpicklingError):
        return pickle.load(process.stdout)
    return None


def _end(process: _Process) -> None:
    """With all that it has started, such as a login plugin."""
    with suppress(BrokenPipeError), process:
        _signal_group(process, signal.SIGKILL)


def _signal_group(process: _Process, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


def run_as_child() -> NoReturn:
    pipe, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1):
        os.dup2(nothing, descriptor)
    orders: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
    late_stops: list[int] = []  # one must not cut an answer short, nor be lost before the next order

    def read_until_the_parent_ends() -> None:
        try:
            with suppress(EOFError):
                while True:
                    orders.put(pickle.load(pipe))
        finally:
            orders.put(None)
            os.kill(os.getpid(), signal.SIGINT)

    try:
        threading.Thread(target=read_until_the_parent_ends, daemon=True).start()
        while work := orders.get():
            signal.signal(signal.SIGINT, signal.default_int_handler)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
            if late_stops:
                break
            result = work()
            signal.signal(signal.SIGINT, lambda number, _: late_stops.append(number))
            pickle.dump(result, answers)
            answers.flush()
    finally:
        os._exit(0)  # reads that nobody waits for must not hold it up
