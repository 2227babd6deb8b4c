"""`doctor --fix`: runs the repairs that a diagnosis offers, then diagnoses again."""

from collections.abc import Callable

from kubectl_olm.doctor.report import Report
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.finding import Finding
from kubectl_olm.subjects.repair import propose_repairs
from kubectl_olm.workflows.run import Invocation, RunResult, run_once


def repair(
    invocation: Invocation, report: Report, diagnose_again: Callable[[], Report], options: Options
) -> tuple[tuple[Finding, ...], RunResult | None]:
    """Returns what the doctor finds afterwards, and the run; None if nothing can be repaired safely."""

    def propose(found: Report) -> Proposal:
        return propose_repairs(found.reader, found.snapshot.packages, found.findings, options)

    if not (proposal := propose(report)).plan.steps:
        return report.findings, None
    result = run_once(invocation, proposal, lambda: propose(diagnose_again()))
    return (diagnose_again() if result.has_succeeded else report).findings, result
