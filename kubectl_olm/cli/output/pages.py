"""Plans and runs as pages for a ticket or a pull request."""

from collections.abc import Collection

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join
from kubectl_olm.cli.output.history import RUN_COLUMNS, attempt_rows, run_row
from kubectl_olm.cli.output.markdown import Page, code, prose
from kubectl_olm.cli.output.operators import WAY_BACK, route_headline
from kubectl_olm.cli.output.plans import cluster_name, headline, step_rows
from kubectl_olm.engine.history.run import Run
from kubectl_olm.engine.model import Plan
from kubectl_olm.kube.finding import Finding, Severity, errors, warning
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.workloads import deployment_specs
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.route import Route

_RESTARTS = (Code.OPERATORS_REINSTALLED, Code.OPERATORS_RESTARTED)
_NO_WAY_BACK = (Code.ROLLBACK_LIMITED, Code.ONE_WAY)


def plan_page(plan: Plan, cluster: Obj, next_command: str, *, diff: bool) -> Page:
    page = Page(headline(plan))
    page.facts({"Cluster": cluster_name(cluster), "State": _state(plan.findings, has_work=bool(plan.steps))})
    if plan.steps:
        page.section("What changes")
        page.table(("Step", "Objects"), ((name, text) for name, text, _ in step_rows(plan, diff=True)))
        page.bullets(f"{code(step.ref)} {code(each)}" for step in plan.steps if diff for each in step.changes)
        page.section("What restarts")
        rolled = (name for obj in plan.written.values() for name in deployment_specs(obj))
        page.bullets((f"The pods of {code(name)}" for name in rolled), "None of OLM's pods.")
        page.findings(each for each in plan.findings if each.code in _RESTARTS)
    _risks(page, [each for each in plan.findings if each.code not in _RESTARTS or not plan.steps])
    if plan.steps:
        _way_back(page, plan.findings, "kubectl olm rollback")
    if plan.steps and not plan.blocked:
        page.section("Next")
        page.command(next_command)
    return page


def route_page(route: Route, cluster: Obj, next_command: str | None) -> Page:
    page, csv = Page(route_headline(route)), route.operator.csv
    page.facts({"Cluster": cluster_name(cluster), "State": _state(route.findings, has_work=route.has_work)})
    if route.legs:
        page.section("What changes")
        hops = (
            (start or "nothing", hop.version, hop.channel or "-", WAY_BACK[checked.is_reversible])
            for start, hop, checked in route.legs
        )
        page.table(("From", "To", "Channel", "Way back"), hops)
        changed = ((hop, *pair) for _, hop, checked in route.legs for pair in checked.changes)
        page.bullets(
            f"{code(hop.version)} {code(ref)} {code(each)}"
            for hop, ref, changes in changed
            for each in changes
        )
        page.section("What restarts")
        names = deployment_specs(csv) if csv else ()
        page.bullets((f"The pods of {code(name)}, at each hop" for name in names), "Nothing runs yet.")
        page.paragraph("What a new version does to the things that it manages is up to that version.")
    unchecked = [hop.version for _, hop, checked in route.legs if checked.is_reversible is None]
    message = f"the manifests of {join(unchecked)} cannot be read yet; each is checked when its turn comes"
    _risks(page, [*route.findings, *[warning(Code.MANIFESTS_UNKNOWN, message)] * bool(unchecked)])
    if route.legs:
        _way_back(page, route.findings, command("operator rollback", route.operator.ref))
    if next_command:
        page.section("Next")
        page.command(next_command)
    return page


def _state(findings: Collection[Finding], *, has_work: bool) -> str:
    if blocking := errors(findings):
        return f"BLOCKED by {count(len(blocking), 'error')}"
    return "ready to run" if has_work else "nothing to do"


def _risks(page: Page, findings: Collection[Finding]) -> None:
    page.section("Risks")
    page.findings((each for each in findings if each.severity is not Severity.INFO), "No check found one.")
    if notes := [each for each in findings if each.severity is Severity.INFO]:
        page.section("Notes")
        page.findings(notes)


def _way_back(page: Page, findings: Collection[Finding], undo: str) -> None:
    page.section("The way back")
    limits = [each for each in findings if each.code in _NO_WAY_BACK]
    page.bullets(f"**Limited:** {prose(each.message)}" for each in limits)
    page.paragraph("A checkpoint is written before each run, and a run that fails rolls itself back. Later:")
    page.command(undo)


def runs_page(runs: list[Run], cluster: Obj) -> Page:
    page = Page(f"Runs on {cluster_name(cluster)}")
    page.table([name.capitalize() for name in RUN_COLUMNS], map(run_row, runs))
    return page


def run_page(run: Run, cluster: Obj) -> Page:
    page = Page(f"Report of {run}")
    facts = {"Cluster": cluster_name(cluster), "Outcome": run.state, "Cause": run.error, "Reason": run.reason}
    steps = f"{len(run.steps)} of {run.total_steps}"
    page.facts(facts | {"By": run.user, "Started": run.started, "Ended": run.ended, "Steps done": steps})
    page.section("Attempts")
    rows = ((*row, each.reason or "-") for row, each in zip(attempt_rows(run), run.all_attempts, strict=True))
    page.table(("Attempt", "Started", "Ended", "By", "Outcome", "Reason"), rows)
    for title, done in (("Steps", run.steps), ("Rollback steps", run.rollback_steps)):
        if done:
            page.section(title)
            page.table(("Step", "Seconds"), ((key, f"{seconds:.1f}") for key, seconds in done.items()))
    return page
