"""What `doctor` and `readiness` print."""

from collections import Counter
from dataclasses import replace

from kubectl_olm.cli.output.console import Console, show_finding, show_findings
from kubectl_olm.doctor.readiness.kubernetes import dotted
from kubectl_olm.doctor.readiness.report import Readiness
from kubectl_olm.doctor.tree import Link
from kubectl_olm.kube.objects import Obj

_MARKS = {
    "ok": ("ok", "green"),
    "broken": ("BROKEN", "red"),
    "waiting": ("WAITING", "yellow"),
    "unknown": ("..", None),
}
_READY = {True: "yes", False: "NO", None: "unknown"}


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


def show_readiness(console: Console, report: Readiness, *, for_v1: bool) -> None:
    goals = [f"Kubernetes {dotted(report.kubernetes)}"] if report.kubernetes else []
    console.line(" and ".join(goals + ["OLM v1"] * for_v1), "Ready for ", "bold")
    console.line()
    rows = [
        (each.namespace, each.name, each.version or "-", _READY[each.ready], each.first_fit or "-")
        for each in report.verdicts
    ]
    console.table([("NAMESPACE", "NAME", "RUNS", "READY", "FIRST FIT"), *rows])
    for verdict in (each for each in report.verdicts if each.findings):
        console.line()
        console.line("", f"{verdict.namespace}/{verdict.name}", "bold")
        for finding in verdict.findings:
            show_finding(console, replace(finding, ref=None))
    show_findings(console, report.findings)
    tally = Counter(each.ready for each in report.verdicts)
    console.line()
    summary = f"{tally[True]} ready, {tally[False]} not, {tally[None]} unknown"
    summary += ", by their manifests. No code was examined."
    console.line(summary, "Result:   ", "red" if tally[False] else "green")
