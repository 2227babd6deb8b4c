"""Markdown in which a cluster's text stays text: no link, image, mention or markup can come from it."""

import re
from collections.abc import Iterable, Sequence

from kubectl_olm.cli.output.console import escaped
from kubectl_olm.kube.finding import Finding

# Backslashes do not stop a site from making links and mentions of plain text. Code spans do.
_PLAIN = re.compile(r"""\(?(?!.*www\.)(?:[^\W_]|['"])(?:[^\W_]|[-./'"=%])*[,.;:)]*|->|-""", re.IGNORECASE)


def code(text: object) -> str:
    """A table splits its cells before it looks for code, so a bar is spelled out."""
    text = escaped(text).replace("|", "\\x7c")
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence}{text}{fence}" if len(fence) == 1 else f"{fence} {text} {fence}"


def prose(text: object) -> str:
    """Never the start of a line, where even a digit or a dash would be markup."""
    return " ".join(word if _PLAIN.fullmatch(word) else code(word) for word in escaped(text).split())


class Page:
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
