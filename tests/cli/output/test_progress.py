import io
import sys

import click

from kubectl_olm.cli.output.progress import run_progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_narrow_terminal_shows_the_whole_reason_for_a_wait(monkeypatch):
    reason = "Pod olm/catalog-operator-74f945c45b has crashed, and must stay up for 30s"
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    monkeypatch.setenv("COLUMNS", "44")
    monkeypatch.setenv("TERM", "xterm")
    with run_progress() as progress:
        progress.waiting("OLM", reason)
    shown = click.unstyle(terminal.getvalue())
    assert reason in " ".join(shown.split())
    assert max(len(f"{line}^C") for line in shown.splitlines()) < 44
