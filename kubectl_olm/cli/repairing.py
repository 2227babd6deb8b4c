"""`doctor --fix`: the repairs, then the doctor again."""

from functools import partial
from typing import Any

from kubectl_olm.base.text import count
from kubectl_olm.cli.confirm import confirm_and_run, has_failed, split_flags
from kubectl_olm.cli.output.console import show_findings
from kubectl_olm.cli.session import Session
from kubectl_olm.doctor.report import Report, diagnose_cluster
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.kube.finding import errors
from kubectl_olm.kube.objects import Obj
from kubectl_olm.subjects.repair import propose_repairs


def repair(
    session: Session, report: Report, subscription: str | None, given: dict[str, Any]
) -> tuple[Obj, bool]:
    console, (flags, options) = session.console, split_flags(given)
    recheck = partial(diagnose_cluster, session.cluster, session.namespace, subscription)

    def proposal(found: Report) -> Proposal:
        return propose_repairs(found.reader, found.snapshot.packages, found.findings, options)

    first, findings = proposal(report), report.findings
    console.line()
    if not first.plan.steps:
        console.line("Nothing here has a repair that --fix can make safely.")
        return {"findings": [each.document() for each in findings]}, bool(errors(findings))
    result = confirm_and_run(session, first, lambda: proposal(recheck()), flags)
    if "run" in result and not has_failed(result):
        findings = recheck().findings
        console.line(f"{count(len(findings), 'finding')} left.", "Now:      ", "bold")
        show_findings(console, findings)
    document = {"findings": [*(each.document() for each in findings), *result["findings"]], "plan": result}
    return document, has_failed(document)
