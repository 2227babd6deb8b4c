"""The only place that writes to the terminal. All text is escaped and redacted on its way out."""

import os
import shutil
import sys
import textwrap
from dataclasses import dataclass
from typing import TextIO

import click

from kubectl_olm.base.text import printable
from kubectl_olm.cli.flags import GLOBALS


def wants_all() -> bool:
    """With -v, nothing is folded into a count."""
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

    def table(self, rows: list[tuple[object, ...]], indent: str = "") -> None:
        """The last column wraps."""
        cells = [[escaped(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            self.line(
                row[-1],
                indent
                + "".join(cell.ljust(width + 2) for cell, width in zip(row[:-1], widths, strict=False)),
            )

    def verbatim(self, text: str) -> None:
        """For text that has been escaped in its own format. A reader that has left must not stop a run."""
        try:
            self.stream.write(text)
            self.stream.flush()
        except OSError as problem:
            if not isinstance(problem, BrokenPipeError) and not self.is_stderr:
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())


out, err = Console(), Console(is_stderr=True)
