"""What `doctor NAME` prints: the chain from a Subscription to its pods."""

from kubectl_olm.cli.output.console import Console
from kubectl_olm.doctor.tree import Link
from kubectl_olm.kube.objects import Obj

_MARKS = {
    "ok": ("ok", "green"),
    "broken": ("BROKEN", "red"),
    "waiting": ("WAITING", "yellow"),
    "unknown": ("..", None),
}


def show_chain(console: Console, link: Link, branch: str = "", trunk: str = "") -> None:
    """Prints an operator's Subscription, InstallPlan, CSV and so on as a tree."""
    mark, colour = _MARKS[link.state]
    console.line(link.label + (f": {link.detail}" if link.detail else ""), f"{branch}[{mark}] ", colour)
    for line in link.evidence:
        console.line(line, f"{trunk}{'|' if link.children else ' '}    > ")
    for index, child in enumerate(link.children, 1):
        last = index == len(link.children)
        show_chain(console, child, trunk + ("`- " if last else "|- "), trunk + ("   " if last else "|  "))


def chain_document(link: Link) -> Obj:
    children = list(map(chain_document, link.children))
    return {
        "label": link.label,
        "state": link.state,
        "detail": link.detail,
        "evidence": list(link.evidence),
        "children": children,
    }
