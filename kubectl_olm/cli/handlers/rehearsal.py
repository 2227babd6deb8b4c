"""`rehearse`, and the process that it starts."""

import shlex
from typing import Any

from kubectl_olm.cli.handlers.olm_release import next_command, release_request
from kubectl_olm.cli.output.console import Console, err, show_findings
from kubectl_olm.cli.output.plans import show_plan, show_refusal
from kubectl_olm.cli.output.progress import Phases
from kubectl_olm.cli.session import Session
from kubectl_olm.engine.model import Plan
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.kube.finding import apply_overrides, errors
from kubectl_olm.kube.objects import Obj
from kubectl_olm.workflows.rehearsal.in_sandbox import KEPT_HOURS, RehearsalResult, run_as_child
from kubectl_olm.workflows.rehearsal.rehearse import SandboxOptions, rehearse_upgrade

_VERDICTS = {
    (True, True): "the upgrade and its rollback both worked on the copy.",
    (True, False): "the upgrade worked on the copy, but ITS ROLLBACK DID NOT.",
    (False, True): "the upgrade FAILED on the copy, and was rolled back.",
    (False, False): "the upgrade FAILED on the copy.",
}


def rehearse(
    session: Session, version: str, timeout: float | None, *, keep: bool, stand_ins: bool, **given: Any
) -> int:
    session.keys_on_error = {"from": None, "to": version, "upgraded": False, "rolledBack": False}
    console = session.console

    def show(proposal: Proposal) -> None:
        show_plan(console, proposal.plan, proposal.cluster)
        if proposal.plan.blocked:
            show_refusal(console, proposal.plan.findings, "Nothing was rehearsed")
        elif proposal.plan.steps:
            console.line()
        else:
            console.line(f"every object is at {version}.", "Nothing to rehearse: ", "green")

    options = SandboxOptions(stand_ins=stand_ins, keep=keep, timeout=timeout, notify=err.line)
    plan, result = rehearse_upgrade(session.readable, release_request(session, version, given), options, show)
    if plan.steps and not plan.blocked:
        _show_result(console, result)
    if result.upgraded and result.rolled_back and not session.recorded:
        console.line(next_command(session, plan), "Next:     ", "bold", wrap=False)
    has_failed = errors([*plan.findings, *result.findings]) or (plan.steps and not result.rolled_back)
    return session.finish(_document(plan, result), has_failed)


def rehearsal(session: Session) -> int:
    run_as_child(Phases())


def _show_result(console: Console, result: RehearsalResult) -> None:
    show_findings(console, apply_overrides(result.findings))
    console.line()
    label = ("Rehearsed: ", "green") if result.upgraded and result.rolled_back else ("Failed:   ", "red")
    console.line(f"{_VERDICTS[result.upgraded, result.rolled_back]} The cluster was not changed.", *label)
    if result.kubeconfig:
        enter = ["nsenter", f"--target={result.process}", "--user", "--net", "--preserve-credentials"]
        look = [*enter * result.is_real, "kubectl", "olm", "history", f"--kubeconfig={result.kubeconfig}"]
        console.line(result.kubeconfig, "Kept:     ", "bold", wrap=False)
        console.line(shlex.join(look), "Look:     ", "bold", wrap=False)
        console.line(
            f"kill {result.process}; it ends by itself after {KEPT_HOURS} hours", "End it:   ", "bold"
        )


def _document(plan: Plan, result: RehearsalResult) -> Obj:
    kept = {"kubeconfig": str(result.kubeconfig), "process": result.process} if result.kubeconfig else {}
    return {
        "from": plan.from_version,
        "to": plan.to_version,
        "upgraded": result.upgraded,
        "rolledBack": result.rolled_back,
        "controllers": "real" if result.is_real else "stand-ins",
        **kept,
        "findings": [each.document() for each in apply_overrides([*result.findings, *plan.findings])],
    }
