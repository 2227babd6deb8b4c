"""Graphs in DOT or Mermaid, such as a plan's objects and their dependencies."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from kubectl_olm.cli.output.console import escaped
from kubectl_olm.engine.model import Plan

T = TypeVar("T")


def graph_text(plan: Plan, form: str) -> str:
    refs = sorted({*(step.ref for step in plan.steps), *(end for edge in plan.edges for end in edge)})
    labels = {
        ref: (ref.kind, ref.path, ", ".join(step.action.name for step in plan.steps if step.ref == ref))
        for ref in refs
    }
    return drawing(labels, dict.fromkeys(plan.edges, False), form)


def drawing(labels: Mapping[T, Iterable[str]], edges: Mapping[tuple[T, T], bool], form: str) -> str:
    """A label has lines. An edge that maps to True is drawn bold."""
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
