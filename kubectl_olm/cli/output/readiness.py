"""`readiness` as text."""

from collections import Counter
from dataclasses import replace

from kubectl_olm.cli.output.console import Console
from kubectl_olm.cli.output.findings import show_finding, show_findings
from kubectl_olm.doctor.readiness.kubernetes import dotted
from kubectl_olm.doctor.readiness.report import Readiness

_READY = {True: "yes", False: "NO", None: "unknown"}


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
