"""A rehearsal's result as text and as JSON."""

import shlex

from kubectl_olm.cli.output.console import Console, show_findings
from kubectl_olm.engine.model import Plan
from kubectl_olm.kube.finding import apply_overrides
from kubectl_olm.kube.objects import Obj
from kubectl_olm.workflows.rehearsal.order import Result
from kubectl_olm.workflows.rehearsal.process import KEPT_HOURS

_VERDICTS = {
    (True, True): "the upgrade and its rollback both worked on the copy.",
    (True, False): "the upgrade worked on the copy, but ITS ROLLBACK DID NOT.",
    (False, True): "the upgrade FAILED on the copy, and was rolled back.",
    (False, False): "the upgrade FAILED on the copy.",
}


def show_rehearsal(console: Console, result: Result, *, is_real: bool) -> None:
    show_findings(console, apply_overrides(result.findings))
    console.line()
    label = ("Rehearsed: ", "green") if result.upgraded and result.rolled_back else ("Failed:   ", "red")
    console.line(f"{_VERDICTS[result.upgraded, result.rolled_back]} The cluster was not changed.", *label)
    if result.kubeconfig:
        inside = [
            "nsenter",
            f"--target={result.process}",
            "--user",
            "--net",
            "--preserve-credentials",
        ] * is_real
        console.line(result.kubeconfig, "Kept:     ", "bold", wrap=False)
        look = [*inside, "kubectl", "olm", "history", f"--kubeconfig={result.kubeconfig}"]
        console.line(shlex.join(look), "Look:     ", "bold", wrap=False)
        console.line(
            f"kill {result.process}; it ends by itself after {KEPT_HOURS} hours", "End it:   ", "bold"
        )


def rehearsal_document(plan: Plan, result: Result, *, is_real: bool) -> Obj:
    kept = {"kubeconfig": str(result.kubeconfig), "process": result.process} if result.kubeconfig else {}
    return {
        "from": plan.from_version,
        "to": plan.to_version,
        "upgraded": result.upgraded,
        "rolledBack": result.rolled_back,
        "controllers": "real" if is_real else "stand-ins",
        **kept,
        "findings": [each.document() for each in apply_overrides([*result.findings, *plan.findings])],
    }
