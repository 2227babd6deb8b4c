"""A plan as text that fits a screen, as a Markdown page and as a graph."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join, some
from kubectl_olm.cli.output.console import Console, show_findings, wants_all
from kubectl_olm.cli.output.formats import Page, code, drawing, prose
from kubectl_olm.engine.actions.apply import REPLACE_CRD
from kubectl_olm.engine.model import Action, Operation, Plan, Step
from kubectl_olm.engine.running.dry_run import Check
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, Severity, errors
from kubectl_olm.kube.objects import Obj, grouped
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.olm.addon import deployment_specs

_LISTED_SINGLY = 4
_NAMES_WIDTH = 48
_MARKS = {(False, True): ("+", "green"), (True, False): ("-", "red"), (True, True): ("~", "yellow")}
_RESTARTS = (Code.OPERATORS_REINSTALLED, Code.OPERATORS_RESTARTED)
_ROLLBACK_LIMITS = (Code.ROLLBACK_LIMITED, Code.ONE_WAY)


def cluster_name(cluster: Obj) -> str:
    return f"{cluster['context']} ({cluster['server']})" if cluster["context"] else str(cluster["server"])


def show_cluster(console: Console, cluster: Obj) -> None:
    console.line(cluster_name(cluster), "Cluster:  ", "bold")


def headline(plan: Plan) -> str:
    source, target = plan.from_version or "(unknown version)", plan.to_version or "the state before that run"
    title = plan.subject.title
    what = {
        Operation.INSTALL: f"install {title} {target}",
        Operation.UPGRADE: f"{title} {source} -> {target}",
        Operation.UNINSTALL: f"uninstall {title} {source}",
        Operation.FIX: f"repair {title}",
        Operation.PREPARE: f"have OLM make an InstallPlan for {title}",
        Operation.CONFIGURE: f"configure {title} {source}",
        Operation.PIN: f"pin {title} at {source}",
        Operation.UNPIN: f"unpin {title}",
        Operation.ROLLBACK: f"roll {title} back to {target}",
    }[plan.operation]
    return f"{what} in namespace {plan.namespace}, {count(len(plan.steps), 'step')}"


def show_plan(console: Console, plan: Plan, cluster: Obj | None, *, diff: bool = False) -> None:
    if cluster:
        show_cluster(console, cluster)
    console.line(headline(plan), "Plan:     ", "bold")
    if plan.steps:
        console.line()
    for name, text, step in step_rows(plan, diff=diff):
        console.line(text, f"  {name:<18}", "bold")
        show_changes(console, step.changes if step and diff else ())
    show_plan_findings(console, plan.findings, diff=diff)


def step_rows(plan: Plan, *, diff: bool) -> Iterator[tuple[str, str, Step | None]]:
    """Yields (action name, text, step). Similar steps share a row, whose step is then None.

    Only the first row of each action has its name.
    """
    for action, steps in grouped(plan.steps, lambda step: [step.action]).items():
        for index, (text, step) in enumerate(_rows(action, steps, diff=diff)):
            yield "" if index else action.name, text, step


def show_refusal(console: Console, findings: Iterable[Finding], outcome: str = "Nothing was changed") -> None:
    console.line()
    console.line(f"{count(len(errors(findings)), 'error')} above. {outcome}.", "Refused:  ", "red")


def show_changes(console: Console, changes: Iterable[FieldChange]) -> None:
    for change in changes:
        mark, colour = _MARKS[change.old is not None, change.new is not None]
        console.line(change, f"      {mark} ", colour)


def show_plan_findings(console: Console, findings: Iterable[Finding], *, diff: bool) -> None:
    show_findings(console, findings if diff or wants_all() else map(_shortened, _grouped(findings)))


def _shortened(finding: Finding) -> Finding:
    if finding.code is Code.CRD_NARROWED:
        ends = dict.fromkeys(".".join(name.replace(".*", "").split(".")[-2:]) for name in finding.evidence)
        return replace(finding, evidence=(some(ends, 2, " (--diff lists them)"),))
    more = len(finding.evidence) - _LISTED_SINGLY
    if finding.code not in (Code.NEW_PERMISSIONS, Code.NEW_WEBHOOKS, Code.NEW_IMAGES) or more < 2:
        return finding
    rest = f"and {more} more (--diff lists them)"
    return replace(finding, evidence=(*finding.evidence[:_LISTED_SINGLY], rest))


def _grouped(findings: Iterable[Finding]) -> Iterator[Finding]:
    """Reports a local change once if many objects have it, such as a label that kustomize put on all."""
    for first, *rest in grouped(findings, lambda each: [each.around_ref or each]).values():
        if first.around_ref and len(rest) >= _LISTED_SINGLY:
            before, after = first.around_ref
            yield replace(
                first, message=f"{before}{first.ref} and {len(rest)} more (--diff lists them){after}"
            )
        else:
            yield from (first, *rest)


def _rows(action: Action, steps: list[Step], *, diff: bool) -> Iterable[tuple[str, Step | None]]:
    if action.summary and len(steps) > 1:
        managers = sorted({name for step in steps for name in step.managers})
        reason = action.summary + (f" from {join(managers)}" if managers else "")
        return [(f"{count(len(steps), 'object')}: {reason}", None)]
    if (diff and action.writes) or (len(steps) <= _LISTED_SINGLY and action is not REPLACE_CRD):
        return [(f"{step.ref}: {step.reason}", step) for step in steps]
    rows = []
    for reason, alike in grouped(steps, lambda step: [step.reason]).items():
        by_kind = _names(alike)
        rows += (
            [f"{by_kind[0]}: {reason}"] if len(by_kind) == 1 else [f"{reason}:", *map("- {}".format, by_kind)]
        )
    return [(row, None) for row in rows]


def _names(steps: list[Step]) -> list[str]:
    by_kind: dict[str, list[str]] = {}
    for ref in (step.ref for step in steps):
        kind, name = ("CRD", ref.name.partition(".")[0]) if kinds.CRD.matches(ref) else (ref.kind, ref.path)
        by_kind.setdefault(kind, []).append(name)
    return [f"{kind} {join(names) if wants_all() else _first_of(names)}" for kind, names in by_kind.items()]


def _first_of(names: list[str]) -> str:
    fitting = sum(length <= _NAMES_WIDTH for length in accumulate(len(name) + 2 for name in names))
    return some(names, max(fitting, 1), " (-v)")


def show_checks(console: Console, checks: list[Check]) -> None:
    console.line()
    for check in checks:
        if not check.passed:
            label, colour = ("not checked: ", "yellow") if check.passed is None else ("refused: ", "red")
            console.line(f"{check.id.partition(':')[0]} {check.ref}: {check.detail}", label, colour)
    tally = Counter(check.passed for check in checks)
    summary = (
        f"{tally[True]} accepted by the API server, {tally[None]} not checked,"
        f" {tally[False]} refused. Nothing was written."
    )
    console.line(summary, "Dry run:  ", "red" if tally[False] else "green")


def plan_page(plan: Plan, cluster: Obj, next_command: str, *, diff: bool) -> Page:
    page = Page(headline(plan))
    state = page_state(plan.findings, has_work=bool(plan.steps))
    page.facts({"Cluster": cluster_name(cluster), "State": state})
    if plan.steps:
        page.section("What changes")
        page.table(("Step", "Objects"), ((name, text) for name, text, _ in step_rows(plan, diff=True)))
        page.bullets(f"{code(step.ref)} {code(each)}" for step in plan.steps if diff for each in step.changes)
        page.section("What restarts")
        rolled = (name for obj in plan.written.values() for name in deployment_specs(obj))
        page.bullets((f"The pods of {code(name)}" for name in rolled), "None of OLM's pods.")
        page.findings(each for each in plan.findings if each.code in _RESTARTS)
    add_risks(page, [each for each in plan.findings if each.code not in _RESTARTS or not plan.steps])
    if plan.steps:
        add_rollback(page, plan.findings, "kubectl olm rollback")
    if plan.steps and not plan.blocked:
        page.section("Next")
        page.command(next_command)
    return page


def page_state(findings: Collection[Finding], *, has_work: bool) -> str:
    if blocking := errors(findings):
        return f"BLOCKED by {count(len(blocking), 'error')}"
    return "ready to run" if has_work else "nothing to do"


def add_risks(page: Page, findings: Collection[Finding]) -> None:
    page.section("Risks")
    page.findings((each for each in findings if each.severity is not Severity.INFO), "None found.")
    if notes := [each for each in findings if each.severity is Severity.INFO]:
        page.section("Notes")
        page.findings(notes)


def add_rollback(page: Page, findings: Collection[Finding], undo: str) -> None:
    page.section("Rollback")
    limits = [each for each in findings if each.code in _ROLLBACK_LIMITS]
    page.bullets(f"**Limited:** {prose(each.message)}" for each in limits)
    page.paragraph("A checkpoint is written before each run, and a run that fails rolls itself back. Later:")
    page.command(undo)


def graph_text(plan: Plan, form: str) -> str:
    refs = sorted({*(step.ref for step in plan.steps), *(end for edge in plan.edges for end in edge)})
    labels = {
        ref: (ref.kind, ref.path, ", ".join(step.action.name for step in plan.steps if step.ref == ref))
        for ref in refs
    }
    return drawing(labels, dict.fromkeys(plan.edges, False), form)
