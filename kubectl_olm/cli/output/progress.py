"""Progress of runs and downloads on stderr: a live display on a terminal, plain lines otherwise."""

import textwrap
import threading
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from kubectl_olm.base.text import count
from kubectl_olm.cli.output.console import err, escaped, show_finding, wants_all
from kubectl_olm.engine.model import Action, Step
from kubectl_olm.engine.running.runner import Events
from kubectl_olm.kube.finding import Finding

_QUIET_SECONDS = 2  # a wait that ends sooner is not worth a line
_LISTED_SINGLY = 4
_ECHO_ROOM = 3  # if an echoed ^C wrapped, the redraw would miss a line


class Lines(Events):
    """Prints a line for each phase, step and long wait."""

    def __init__(self) -> None:
        self.done = self.total = 0
        self._sizes = self._left = Counter[Action]()
        self.waits: dict[str, str] = {}
        self._said: dict[str, tuple[float, str]] = {}
        self._lock = threading.RLock()

    def phase(self, text: str, steps: Sequence[Step] = ()) -> None:
        self.done, self.total = 0, len(steps)
        self._sizes = Counter(step.action for step in steps)
        self._left = self._sizes.copy()
        err.line("", text, "bold")

    def finished(self, step: Step, seconds: float) -> None:
        """Many quick steps of one action get one line, when the last is done."""
        with self._lock:
            self.done += 1
            self._left[step.action] -= 1
            size, label = self._sizes[step.action], f"  [{self.done}/{self.total}] "
            if wants_all() or size <= (1 if step.action.summary else _LISTED_SINGLY):
                err.line(f"{step.action} {step.ref} ({seconds:.1f}s)", label)
            elif not self._left[step.action]:
                err.line(f"{step.action} {count(size, 'object')}", label)

    def waiting(self, subject: str, state: str | None) -> None:
        with self._lock:
            since, said = self._said.setdefault(subject, (time.monotonic(), ""))
            if state is None:
                del self._said[subject]
            elif state != said and time.monotonic() - since > _QUIET_SECONDS:
                self._said[subject] = (since, state)
                err.line(f"waiting for {subject}: {state}", "  ")

    def alert(self, finding: Finding) -> None:
        with self._lock:
            show_finding(err, finding)


class Phases(Lines):
    """Prints only phases and waits, for a run whose findings are reported at its end."""

    def finished(self, step: Step, seconds: float) -> None:
        self.done += 1

    def alert(self, finding: Finding) -> None:
        """Prints nothing: the final report has the finding."""


class _Live(Lines):
    """Keeps the count and the waits in a part of the screen that is redrawn."""

    def waiting(self, subject: str, state: str | None) -> None:
        with self._lock:
            others = {key: value for key, value in self.waits.items() if key != subject}
            self.waits = others if state is None else self.waits | {subject: state}


@contextmanager
def run_progress() -> Iterator[Events]:
    if not err.is_terminal:
        yield Lines()
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner
    from rich.text import Text

    progress, spinner = _Live(), Spinner("line")

    def frame() -> Spinner:
        lines = [f"{progress.done}/{progress.total} steps" if progress.total else "working"]
        width = (err.width or 80) - _ECHO_ROOM
        for subject, state in progress.waits.items():
            text = escaped(f"  waiting for {subject}: {state}")
            lines += textwrap.wrap(text, width, subsequent_indent="    ", break_on_hyphens=False)
        spinner.update(text=Text("\n".join(lines)))
        return spinner

    with Live(
        console=Console(stderr=True, soft_wrap=True),
        get_renderable=frame,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=8,
    ):
        yield progress


def download_progress(name: str, done: int, total: int | None) -> None:
    if done == total:
        err.verbatim("\r\x1b[K" if err.is_terminal else "")
        err.line(f"Downloaded {name} ({done >> 10} KiB)")
    elif err.is_terminal:
        of_total = f" of {total >> 10}" if total else ""
        err.verbatim(f"\r\x1b[KDownloading {escaped(name)}: {done >> 10}{of_total} KiB")


def pull_progress(images: int, size: int, *, is_over: bool) -> None:
    amount = f"{size / 2**20:.1f} MiB" if size >= 2**20 else f"{(size + 1023) >> 10} KiB"
    if err.is_terminal:
        err.verbatim("\r\x1b[K" + ("" if is_over else f"Pulling: {count(images, 'image')} done, {amount}"))
    if is_over and images:
        err.line(f"Pulled {count(images, 'image')} ({amount})")
