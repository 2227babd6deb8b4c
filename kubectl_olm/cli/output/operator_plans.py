"""The plan of one operator or of several: as text, a document, a page or a graph."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join
from kubectl_olm.cli.output.console import Console, wants_all
from kubectl_olm.cli.output.formats import Page, code, drawing
from kubectl_olm.cli.output.plans import (
    add_risks,
    add_rollback,
    cluster_name,
    page_state,
    show_changes,
    show_cluster,
    show_plan_findings,
)
from kubectl_olm.kube.finding import Finding, apply_overrides, errors, warning
from kubectl_olm.kube.objects import Obj, name_of
from kubectl_olm.olm.addon import deployment_specs
from kubectl_olm.olm.kinds import SUBSCRIPTION
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.plan import CheckedHop, OperatorPlan, findings_of
from kubectl_olm.workflows.operators import Ending, OperatorOutcome

_REVERSIBILITY = {True: "can be undone", False: "ONE-WAY", None: "checked when its turn comes"}


def show_operator_plans(
    console: Console, plans: list[OperatorPlan], cluster: Obj, *, diff: bool, notes: Iterable[Finding] = ()
) -> None:
    """Of several, those with nothing to do are only counted."""
    show_cluster(console, cluster)
    shown = [
        each for each in plans if each.has_work or errors(each.findings) or len(plans) == 1 or wants_all()
    ]
    for plan in shown:
        console.line(_headline(plan), "Operator: ", "bold")
        if plan.hops and len(plans) == 1:
            console.line()
        _show_hops(console, plan)
    if others := len(plans) - len(shown):
        console.line(f"{count(others, 'operator')} with nothing to do (-v lists them)", "Others:   ", "bold")
    show_plan_findings(console, apply_overrides([*findings_of(plans), *notes]), diff=diff)


def _headline(plan: OperatorPlan) -> str:
    operator, path = plan.operator, plan.path
    versions = " -> ".join(dict.fromkeys((operator.version or "(not installed)", plan.to or "(unknown)")))
    hops = count(len(path.hops), "hop") + ("" if path.is_complete else " known")
    return f"{operator.ref.name} {versions} in namespace {operator.ref.namespace}, {hops}"


def _show_hops(console: Console, plan: OperatorPlan) -> None:
    labels, channel = (
        [f"  {each.start or 'nothing'} -> {each.hop.version}" for each in plan.hops],
        plan.operator.channel_name,
    )
    show_changes(console, plan.changes)
    if plan.new_catalog:
        console.line(f"it moves to catalog {plan.new_catalog.path}", "  ")
    for label, each in zip(labels, plan.hops, strict=True):
        switch = f"; switches to channel {each.hop.channel}" if each.hop.channel != channel else ""
        console.line(_verdict(each) + switch, label.ljust(max(map(len, labels)) + 3), "bold")
        channel = each.hop.channel
        for ref, changes in each.assessment.changes:
            console.line(ref, "    ")
            show_changes(console, changes)
    if plan.path.channel != channel:
        console.line(f"then it switches to channel {plan.path.channel}", "  ")


def _verdict(hop: CheckedHop) -> str:
    together = f"; together with {join(hop.companions)}" if hop.companions else ""
    return _REVERSIBILITY[hop.assessment.is_reversible] + together


def show_outcomes(console: Console, outcomes: list[OperatorOutcome]) -> None:
    def row(outcome: OperatorOutcome) -> tuple[object, ...]:
        operator, health = outcome.plan.operator, {True: "yes", False: "NO", None: "?"}[outcome.is_healthy]
        versions = operator.version or "-", outcome.plan.to or "?", outcome.version or "?"
        return operator.ref.namespace, operator.ref.name, *versions, health, outcome.ending

    shown = [each for each in outcomes if each.ending is not Ending.UNCHANGED]
    console.line()
    header = ("NAMESPACE", "NAME", "WAS", "PLANNED", "RUNS", "HEALTHY", "RESULT")
    console.table([header, *map(row, shown)], spare=["PLANNED"])


def operator_graph(plan: OperatorPlan, form: str) -> str:
    """Draws the channels used, with the upgrade path in bold. A skipRange is drawn only if on the path."""
    operator, path = plan.operator, plan.path
    channels = {operator.channel_name, path.channel}
    entries = [each for each in (path.graph.entries if path.graph else ()) if channels & {each.channel, ""}]
    names = [*([name_of(operator.csv)] if operator.csv else []), *(hop.name for hop in path.hops)]
    labels = {each.name: [each.version] for each in entries} | {hop.name: [hop.version] for hop in path.hops}
    if operator.csv:
        labels[names[0]] = [str(operator.version), "installed"]
    edges = {
        (old, each.name): False for each in entries for old in (each.replaces, *each.skips) if old in labels
    }
    return drawing(labels, edges | dict.fromkeys(pairwise(names), True), form)


def _subscription_changes(plan: OperatorPlan) -> Iterator[object]:
    operator = plan.operator
    if plan.path.channel != operator.channel_name:
        yield f"channel {operator.channel_name or '(default)'} -> {plan.path.channel}"
    if plan.new_catalog:
        yield f"catalog {operator.catalog_ref.path} -> {plan.new_catalog.path}"
    yield from plan.changes


def operators_page(
    plans: list[OperatorPlan], cluster: Obj, next_command: str | None, notes: Iterable[Finding] = ()
) -> Page:
    moving, findings = [each for each in plans if each.hops], apply_overrides([*findings_of(plans), *notes])
    hops = [(plan, each) for plan in moving for each in plan.hops]
    page = Page(
        _headline(plans[0])
        if len(plans) == 1
        else f"{count(len(moving), 'operator')}, {count(len(hops), 'hop')}"
    )
    state = page_state(findings, has_work=any(each.has_work for each in plans))
    page.facts({"Cluster": cluster_name(cluster), "State": state})
    edits = [(plan.operator.ref, each) for plan in plans for each in _subscription_changes(plan)]
    if hops or edits:
        page.section("What changes")
        page.bullets(f"{code(ref.path)}: {code(each)}" for ref, each in edits)
    if hops:
        named = len(plans) > 1
        rows = (
            (
                *[plan.operator.ref.path] * named,
                each.start or "nothing",
                each.hop.version,
                each.hop.channel or "-",
                _verdict(each),
            )
            for plan, each in hops
        )
        page.table((*["Operator"] * named, "From", "To", "Channel", "Rollback"), rows)
        changed = ((each.hop, *pair) for _, each in hops for pair in each.assessment.changes)
        page.bullets(
            f"{code(hop.version)} {code(ref)} {code(each)}"
            for hop, ref, changes in changed
            for each in changes
        )
        page.section("What restarts")
        names = [name for each in moving if each.operator.csv for name in deployment_specs(each.operator.csv)]
        page.bullets((f"The pods of {code(name)}, at each hop" for name in names), "Nothing runs yet.")
        page.paragraph("What a new version does to the things that it manages is up to that version.")
    unchecked = [each.hop.name for _, each in hops if each.assessment.is_reversible is None]
    message = f"the manifests of {join(unchecked)} cannot be read yet; each is checked when its turn comes"
    add_risks(page, [*findings, *[warning(Code.MANIFESTS_UNKNOWN, message)] * bool(unchecked)])
    if hops:
        which = moving[0].operator.ref if len(moving) == 1 else SUBSCRIPTION.ref("NAME", "NAMESPACE")
        add_rollback(page, findings, command("operator rollback", which))
    if next_command:
        page.section("Next")
        page.command(next_command)
    return page
