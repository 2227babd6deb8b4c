"""A fleet's progress on stderr: a table that is redrawn on a terminal, and plain lines otherwise."""

import os
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from kubectl_olm.base.text import count, join
from kubectl_olm.cli.output.console import err, escaped
from kubectl_olm.workflows.fleet.report import ClusterState, Report
from kubectl_olm.workflows.fleet.waves import FleetEvents

_MOST_ROWS = 12
_TAIL_BYTES = 400


class FleetProgress(FleetEvents):
    def __init__(self, log_of: Callable[[str], Path] | None) -> None:
        """Only a command that keeps logs is long enough to be worth lines that stay."""
        self._log_of, self._title, self._total, self._started = log_of, "", 0, 0.0
        self._ended: Counter[str] = Counter()
        self._drawn = 0

    def phase(self, text: str, clusters: int) -> None:
        self.clear()
        self._title, self._total, self._ended, self._started = text, clusters, Counter(), time.monotonic()
        if self._log_of:
            err.line("", f"{text}: {count(clusters, 'cluster')}" if clusters else text, "bold")

    def running(self, contexts: list[str], *, is_halting: bool) -> None:
        if not err.is_terminal:
            return
        tally = join(f"{number} {state}" for state, number in sorted(self._ended.items()))
        done = f"{self._ended.total()}/{self._total}, " if self._total else ""
        rows = [f"  {done}{time.monotonic() - self._started:.0f}s  {tally}"]
        width = max(map(len, contexts), default=0)
        rows += (f"  {name:<{width}}  {self._last_line(name)}" for name in contexts[:_MOST_ROWS])
        rows += ["Stopping each at a safe point. A second Ctrl-C stops them at once."] * is_halting
        self.clear()
        err.verbatim("".join(f"{escaped(row)[: (err.width or 80) - 3]}\n" for row in rows))
        self._drawn = len(rows)

    def ended(self, report: Report) -> None:
        self.clear()
        self._ended[report.state] += 1
        if self._log_of and report.run and report.state is not ClusterState.PLANNED:
            label = f"  [{self._ended.total()}/{self._total}] "
            err.line(f"{report.context}: {report.state}, at {report.version or 'an unknown version'}", label)

    def clear(self) -> None:
        err.verbatim(f"\x1b[{self._drawn}F\x1b[J" if self._drawn else "")
        self._drawn = 0

    def _last_line(self, context: str) -> str:
        if not (self._log_of and (path := self._log_of(context)).exists()):
            return ""
        with path.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return "".join(log.read().decode(errors="replace").splitlines()[-1:]).strip(" }")
