"""Markdown pages, and graphs in DOT and Mermaid."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeVar

from kubectl_olm.cli.output.console import escaped
from kubectl_olm.kube.finding import Finding

# A word that is safe in Markdown. Any other goes in a code span, since backslashes do not stop
# a site from turning plain text into links and mentions.
_PLAIN = re.compile(r"""\(?(?!.*www\.)(?:[^\W_]|['"])(?:[^\W_]|[-./'"=%])*[,.;:)]*|->|-""", re.IGNORECASE)
T = TypeVar("T")


def code(text: object) -> str:
    """A Markdown code span. `|` is escaped, since a table is split into cells before code spans are read."""
    text = escaped(text).replace("|", "\\x7c")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}{text}{fence}" if len(fence) == 1 else f"{fence} {text} {fence}"


def prose(text: object) -> str:
    """Escapes text for Markdown. Not for the start of a line, where even a digit or a dash is markup."""
    return " ".join(word if _PLAIN.fullmatch(word) else code(word) for word in escaped(text).split())


class Page:
    """A Markdown page. Text from a cluster cannot put a link, image, mention or markup in it."""

    def __init__(self, title: str) -> None:
        self._blocks = [f"# {prose(title)}"]

    def section(self, title: str) -> None:
        self._blocks.append(f"## {title}")

    def paragraph(self, markdown: str) -> None:
        self._blocks.append(markdown)

    def bullets(self, lines: Iterable[str], otherwise: str = "") -> None:
        self._blocks.append("\n".join(f"- {line}" for line in lines) or otherwise)

    def facts(self, facts: dict[str, object]) -> None:
        self.bullets(f"**{name}:** {prose(value)}" for name, value in facts.items() if value)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        lines = [header, ["---"] * len(header), *([prose(cell) for cell in row] for row in rows)]
        self._blocks.append("\n".join(f"| {' | '.join(line)} |" for line in lines))

    def findings(self, findings: Iterable[Finding], otherwise: str = "") -> None:
        def item(finding: Finding) -> str:
            details = [code(line) for line in finding.evidence]
            details += (f"Fix: {prose(line)}" for line in (finding.fix or "").splitlines())
            head = f"**{finding.severity}** {code(finding.code)}: {prose(finding.message)}"
            return "\n  - ".join([head, *details])

        self.bullets(map(item, findings), otherwise)

    def command(self, text: str) -> None:
        self._blocks.append(f"```sh\n{escaped(text)}\n```")

    def __str__(self) -> str:
        return "\n\n".join(filter(None, self._blocks)) + "\n"


def drawing(labels: Mapping[T, Iterable[str]], edges: Mapping[tuple[T, T], bool], form: str) -> str:
    """A graph in DOT or Mermaid. `labels` has the lines of each node. An edge that maps to True is bold."""
    node = {key: f"n{index}" for index, key in enumerate(labels)}

    def label(key: T, quote: Callable[[str], str], separator: str) -> str:
        return separator.join(quote(escaped(part)) for part in labels[key] if part)

    if form == "dot":
        lines = ["digraph plan {", "  rankdir=LR;", "  node [shape=box];"]
        lines += [f'  {node[key]} [label="{label(key, _for_dot, chr(92) + "n")}"];' for key in labels]
        lines += [
            f"  {node[a]} -> {node[b]}{' [penwidth=3]' * is_bold};" for (a, b), is_bold in edges.items()
        ]
        lines += ["}"]
    else:
        lines = ["flowchart LR", *(f'  {node[key]}["{label(key, _for_mermaid, "<br>")}"]' for key in labels)]
        lines += [f"  {node[a]} {'==>' if is_bold else '-->'} {node[b]}" for (a, b), is_bold in edges.items()]
    return "\n".join(lines) + "\n"


def _for_dot(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def _for_mermaid(text: str) -> str:
    return "".join(each if each.isalnum() or each in " ,./-" else f"#{ord(each)};" for each in text)
