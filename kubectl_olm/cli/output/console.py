"""The only place that writes to the terminal. All text is escaped and redacted on its way out."""

import os
import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TextIO

import click

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import printable
from kubectl_olm.cli import GLOBALS
from kubectl_olm.kube.finding import Finding, Severity

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}


def wants_all() -> bool:
    """Whether -v was given, which lists everything that would be shortened to a count."""
    context = click.get_current_context(silent=True)
    return bool(context and context.meta.get(GLOBALS, {}).get("verbose"))


def escaped(text: object) -> str:
    return printable(str(text)).replace("\n", "\\n")


@dataclass(frozen=True)
class Console:
    is_stderr: bool = False

    @property
    def stream(self) -> TextIO:
        return sys.stderr if self.is_stderr else sys.stdout

    @property
    def is_terminal(self) -> bool:
        return self.stream.isatty() and os.environ.get("TERM") != "dumb"

    @property
    def width(self) -> int | None:
        """None when piped, so that each message stays one line for grep."""
        return max(shutil.get_terminal_size().columns, 20) if self.stream.isatty() else None

    def line(
        self, text: object = "", label: str = "", colour: str | None = None, *, wrap: bool = True
    ) -> None:
        """`label` leads the line in colour, and wrapped lines are indented to its end."""
        label, body = escaped(label), escaped(text)
        if wrap and self.width:
            indent = " " * (len(label) if len(label) * 2 < self.width else 4)
            lines = textwrap.wrap(
                body,
                self.width,
                initial_indent=" " * len(label),
                subsequent_indent=indent,
                break_long_words=False,
                break_on_hyphens=False,
            )
            body = "\n".join(lines)[len(label) :]
        if colour and self.is_terminal and not os.environ.get("NO_COLOR"):
            label = click.style(label, fg=None if colour == "bold" else colour, bold=True)
        self.verbatim((label + body).rstrip() + "\n")

    def table(self, rows: list[tuple[object, ...]], indent: str = "", spare: Sequence[str] = ()) -> None:
        """Writes aligned columns, of which the last wraps. A narrow terminal loses `spare` ones, in order."""
        cells = [[escaped(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        if spare and self.width and len(indent) + sum(widths) + 2 * (len(widths) - 1) > self.width:
            at = rows[0].index(spare[0])
            self.table([row[:at] + row[at + 1 :] for row in rows], indent, spare[1:])
            return
        for row in cells:
            padded = (cell.ljust(width + 2) for cell, width in zip(row[:-1], widths, strict=False))
            self.line(row[-1], indent + "".join(padded))

    def verbatim(self, text: str) -> None:
        """Writes text that is already escaped. A closed pipe is ignored, since it must not stop a run."""
        try:
            self.stream.write(text)
            self.stream.flush()
        except OSError as problem:
            if not isinstance(problem, BrokenPipeError) and not self.is_stderr:
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())


def show_finding(console: Console, finding: Finding) -> None:
    subject = f"{finding.ref}: " if finding.ref and finding.ref.name not in finding.message else ""
    code = "" if finding.code is Code.FAILED else f" [{finding.code}]"
    console.line(f"{subject}{finding.message}{code}", f"{finding.severity}: ", _COLOURS[finding.severity])
    for line in finding.evidence:
        console.line(line, "  | ")
    for index, line in enumerate(finding.fix.split("\n") if finding.fix else ()):
        # A line break of ours would break a pasted command.
        console.line(line, "   or: " if index else "  fix: ", wrap="kubectl" not in line)


def show_findings(console: Console, findings: Iterable[Finding]) -> None:
    for index, finding in enumerate(findings):
        if index == 0:
            console.line()
        show_finding(console, finding)


out, err = Console(), Console(is_stderr=True)
