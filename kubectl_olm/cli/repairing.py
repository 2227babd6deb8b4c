"""`doctor --fix`: repairs, then a second look."""

from typing import Any

from kubectl_olm.cli.conduct import has_failed, split_flags
from kubectl_olm.cli.proposing import run_proposal
from kubectl_olm.cli.session import Session
from kubectl_olm.model.objects import Obj
from kubectl_olm.model.text import count
from kubectl_olm.output.findings import show_findings
from kubectl_olm.workflow.doctor import Report, consult
from kubectl_olm.workflow.repairs import propose_repairs, second_look


def repair(
    session: Session, report: Report, subscription: str | None, given: dict[str, Any]
) -> tuple[Obj, bool]:
    api, console, (manner, options) = session.api, session.console, split_flags(given)

    def look() -> Report:
        return consult(api, session.namespace, subscription)

    first = propose_repairs(api, report, options)
    document: Obj = {"findings": [each.document() for each in report.findings]}
    console.line()
    if not first.plan.steps:
        console.line("Nothing here has a repair that --fix can make safely.")
        return document, has_failed(document)
    result = run_proposal(session, first, lambda: propose_repairs(api, look(), options), manner)
    if "run" in result and not has_failed(result):
        remaining = second_look(look, first.plan, manner.timeout).findings
        console.line(f"{count(len(remaining), 'finding')} left.", "Now:      ", "bold")
        show_findings(console, remaining)
        document = {"findings": [each.document() for each in remaining]}
    document = {"findings": document["findings"] + result["findings"], "plan": result}
    return document, has_failed(document)
