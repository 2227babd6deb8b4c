"""What install, upgrade, uninstall and doctor --fix share: a proposal becomes a change."""

from dataclasses import replace
from functools import partial

from kubectl_olm.cli.conduct import Change, Manner, conduct, with_result
from kubectl_olm.cli.session import Session
from kubectl_olm.model.finding import Severity
from kubectl_olm.model.objects import Obj
from kubectl_olm.model.plan import Operation
from kubectl_olm.output.plans import show_plan
from kubectl_olm.workflow.changes import carry_out, rehearse, with_permissions
from kubectl_olm.workflow.proposals import Proposal, Proposer

_ILL = ("already-unhealthy", "mixed-versions", "half-installed")


def run_proposal(
    session: Session,
    first: Proposal,
    again: Proposer,
    manner: Manner,
    check_images: bool = False,
    diff: bool = False,
) -> Obj:
    api = session.api
    shown = with_permissions(api, first, Severity.ERROR, check_images)
    plan = shown.plan
    supersedes = (
        any(each.code == "unfinished-run" for each in plan.findings) and plan.operation is not Operation.FIX
    )
    if not plan.steps and not plan.blocked and not supersedes:
        return _nothing_to_do(session, shown)
    change = Change(
        plan,
        shown.document(),
        partial(rehearse, api, shown, check_images),
        lambda control: carry_out(api, control, shown, again, check_images),
    )
    return conduct(session, change, manner, diff)


def _nothing_to_do(session: Session, proposal: Proposal) -> Obj:
    plan, console = proposal.plan, session.console
    show_plan(console, plan, proposal.cluster)
    console.line()
    if ills := [replace(each, severity=Severity.ERROR) for each in plan.findings if each.code in _ILL]:
        console.line(
            f"every object is at {plan.target} already, but OLM is not healthy. Try: kubectl olm doctor",
            "Failed:   ",
            "red",
        )
        return with_result(proposal.document(), ills)
    console.line(
        f"OLM {plan.target} is installed and healthy." if plan.target else "OLM is not installed.",
        "Nothing to do: ",
        "green",
    )
    return proposal.document()
