"""Findings as text."""

from collections.abc import Iterable

from kubectl_olm.base.codes import Code
from kubectl_olm.cli.output.console import Console
from kubectl_olm.kube.finding import Finding, Severity

_COLOURS = {Severity.ERROR: "red", Severity.WARNING: "yellow", Severity.INFO: "cyan"}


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
