"""A plan's objects and their dependencies, in DOT or Mermaid."""

from collections.abc import Callable

from kubectl_olm.cli.output.console import escaped
from kubectl_olm.engine.plan import Plan
from kubectl_olm.kube.ref import Ref


def graph_text(plan: Plan, form: str) -> str:
    refs = sorted({*(step.ref for step in plan.steps), *(end for edge in plan.edges for end in edge)})
    node = {ref: f"n{index}" for index, ref in enumerate(refs)}

    def label(ref: Ref, quote: Callable[[str], str], separator: str) -> str:
        actions = ", ".join(step.action.name for step in plan.steps if step.ref == ref)
        return separator.join(quote(escaped(part)) for part in (ref.kind, ref.path, actions) if part)

    if form == "dot":
        lines = ["digraph plan {", "  rankdir=LR;", "  node [shape=box];"]
        lines += [f'  {node[ref]} [label="{label(ref, _for_dot, chr(92) + "n")}"];' for ref in refs]
        lines += [*(f"  {node[first]} -> {node[then]};" for first, then in plan.edges), "}"]
    else:
        lines = ["flowchart LR", *(f'  {node[ref]}["{label(ref, _for_mermaid, "<br>")}"]' for ref in refs)]
        lines += [f"  {node[first]} --> {node[then]}" for first, then in plan.edges]
    return "\n".join(lines) + "\n"


def _for_dot(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")


def _for_mermaid(text: str) -> str:
    return "".join(each if each.isalnum() or each in " ,./-" else f"#{ord(each)};" for each in text)
