"""Runs as text, as JSON and as a Markdown page."""

from dataclasses import asdict

from kubectl_olm.base.clock import seconds_of
from kubectl_olm.cli.output.console import Console
from kubectl_olm.cli.output.formats import Page
from kubectl_olm.cli.output.plans import cluster_name
from kubectl_olm.engine.history.run import Run
from kubectl_olm.kube.objects import Obj

RUN_COLUMNS = ("RUN", "STARTED", "WHAT", "FROM", "TO", "STEPS", "OUTCOME", "BY")


def run_document(run: Run) -> Obj:
    def timed(steps: dict[str, float]) -> list[Obj]:
        return [{"id": key, "seconds": seconds} for key, seconds in steps.items()]

    return {
        "id": run.id,
        "subject": run.subject,
        "companions": list(run.companions),
        "operation": str(run.operation),
        "from": run.from_version,
        "to": run.to_version,
        "state": run.state.value,
        "user": run.user,
        "reason": run.reason,
        "started": run.started,
        "ended": run.ended,
        "error": run.error,
        "totalSteps": run.total_steps,
        "steps": timed(run.steps),
        "rollbackSteps": timed(run.rollback_steps),
        "attempts": [asdict(each) for each in run.all_attempts],
    }


def run_row(run: Run) -> tuple[object, ...]:
    state = f"{run.state} (rolling back)" if run.rolling_back and run.unfinished else run.state
    what = f"{run.operation} {run.subject.partition('/')[2]}".strip()
    steps = f"{len(run.steps)}/{run.total_steps}"
    return run.id, run.started, what, run.from_version or "-", run.to_version or "-", steps, state, run.user


def attempt_rows(run: Run) -> list[tuple[object, ...]]:
    rows: list[tuple[object, ...]] = []
    for each in run.all_attempts:
        outcome = ": ".join(filter(None, (each.state, each.error)))
        rows.append((each.what, each.started, each.ended or "-", each.user, outcome))
    return rows


def show_runs(console: Console, runs: list[Run]) -> None:
    console.table([RUN_COLUMNS, *map(run_row, runs)], spare=("STEPS", "BY", "STARTED"))


def show_run(console: Console, run: Run) -> None:
    show_runs(console, [run])
    if run.ended:
        seconds = seconds_of(run.ended) - seconds_of(run.started)
        console.line(f"{run.ended}, {seconds:.0f}s after the start", "Ended:  ", "bold")
    for reason in dict.fromkeys(each.reason for each in run.all_attempts if each.reason):
        console.line(reason, "Reason: ", "bold")
    if run.error:
        console.line(run.error, "Cause:  ", "red")
    if len(run.all_attempts) > 1:
        console.line()
        console.table([("ATTEMPT", "STARTED", "ENDED", "BY", "OUTCOME"), *attempt_rows(run)])
    for title, steps in (("Steps", run.steps), ("Rollback steps", run.rollback_steps)):
        if steps:
            console.line()
            console.line("", title, "bold")
            console.table([(f"{seconds:6.1f}s", key) for key, seconds in steps.items()])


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
