"""What `readiness` prints: a verdict on each operator, and the schedule."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from kubectl_olm.base.text import join, some
from kubectl_olm.cli.output.console import Console, show_finding, show_findings
from kubectl_olm.cli.output.formats import Page, code, prose
from kubectl_olm.cli.output.plans import add_risks, cluster_name
from kubectl_olm.doctor.readiness.report import Readiness, StagePlan
from kubectl_olm.kube.objects import Obj

_READY = {True: "yes", False: "NO", None: "unknown"}
# Makes the command of a stage, with the flags that lead to this cluster.
CommandOf = Callable[[StagePlan], str | None]


def show_readiness(console: Console, report: Readiness, command_of: CommandOf) -> None:
    console.line(report.goal, "Target:   ", "bold")
    console.line()
    console.table(list(_rows(report)))
    for verdict in (each for each in report.verdicts if each.findings):
        console.line()
        console.line("", f"{verdict.namespace}/{verdict.name}", "bold")
        for finding in verdict.findings:
            show_finding(console, replace(finding, ref=None))
    show_findings(console, report.findings)
    if any(each.targets or each.new_catalogs for each in report.stages):
        console.line()
        for stage in report.stages:
            if stage.new_catalogs:
                console.line(_catalogs(stage), f"At {stage.at}: ", "bold")
            label = f"Before {stage.before}: " if stage.before else "Afterwards: "
            console.line(command_of(stage) or "nothing to do", label, "bold", wrap=False)
    tally = Counter(each.ready for each in report.verdicts)
    console.line()
    summary = f"{tally[True]} ready, {tally[False]} not, {tally[None]} unknown"
    summary += ", by their manifests. No code was examined."
    console.line(summary, "Result:   ", "red" if tally[False] else "yellow" if tally[None] else "green")
    if report.stages:
        console.line(_next_step(report), "Next:     ", "bold")


def _rows(report: Readiness) -> Iterator[tuple[object, ...]]:
    """A column for each move, with the version that each must have by then."""
    moves = [each.before for each in report.stages if each.before]
    yield "NAMESPACE", "NAME", "RUNS", "READY", *([f"BEFORE {each}" for each in moves] or ["FIRST FIT"])
    for verdict in report.verdicts:
        needed = {step["before"]: step for step in verdict.steps}
        cells = [needed[each]["to"] if each in needed else "-" for each in moves] or [
            verdict.first_fit or "-"
        ]
        if moves and verdict.ready is False and not (verdict.has_schedule or needed.keys() & set(moves)):
            cells = ["?" if verdict.has_schedule is None else "no way"] * len(moves)
        yield verdict.namespace, verdict.name, verdict.version or "-", _READY[verdict.ready], *cells


def _catalogs(stage: StagePlan) -> str:
    return join(f"catalog {name} is {source or 'unknown'}" for name, source in stage.new_catalogs.items())


def _next_step(report: Readiness) -> str:
    move = report.stages[0].before
    if stuck := [
        each.name
        for each in report.verdicts
        if each.has_schedule is False and not each.is_held_by_a_neighbour
    ]:
        return f"make a choice for {some(stuck, 5)}, then run this again."
    if report.stages[0].targets:
        return f"run the command before {move}, then this again."
    if report.can_move:
        return f"the cluster can move to {move}." + " Run this again there." * (len(report.stages) > 2)
    return "supply what could not be read, then run this again."


def readiness_page(report: Readiness, cluster: Obj, command_of: CommandOf) -> Page:
    page, (header, *rows) = Page(f"Operators, for {report.goal}"), _rows(report)
    page.facts({"Cluster": cluster_name(cluster), "Next": report.stages and _next_step(report)})
    page.table([str(name).capitalize() for name in header], rows)
    for stage in report.stages:
        page.section(f"Before the move to {prose(stage.before)}" if stage.before else "Afterwards")
        page.paragraph(f"By then {prose(_catalogs(stage))}." if stage.new_catalogs else "")
        steps = [
            (f"{verdict.namespace}/{verdict.name}", step["channel"] or "-", step["to"])
            for verdict in report.verdicts
            for step in verdict.steps
            if step["before"] == stage.before
        ]
        if command := command_of(stage):
            page.table(("Operator", "Channel", "To"), steps)
            page.command(command)
        else:
            page.paragraph("Nothing to do.")
    named = (
        replace(finding, message=f"{verdict.namespace}/{verdict.name}: {finding.message}")
        for verdict in report.verdicts
        for finding in verdict.findings
    )
    add_risks(page, [*named, *report.findings])
    page.section("Rollback")
    undo = code("kubectl olm operator rollback NAME")
    page.paragraph(
        f"A hop that fails is rolled back, and {undo} undoes one later. Nothing here moves the cluster."
    )
    return page
