"""Runs as text and as documents."""

from dataclasses import asdict

from kubectl_olm.base.clock import seconds_of
from kubectl_olm.cli.output.console import Console
from kubectl_olm.engine.history.run import Run
from kubectl_olm.kube.objects import Obj


def run_document(run: Run) -> Obj:
    def timed(steps: dict[str, float]) -> list[Obj]:
        return [{"id": key, "seconds": seconds} for key, seconds in steps.items()]

    return {
        "id": run.id,
        "subject": run.subject,
        "operation": str(run.operation),
        "from": run.from_version,
        "to": run.to_version,
        "state": run.state.value,
        "user": run.user,
        "started": run.started,
        "ended": run.ended,
        "error": run.error,
        "totalSteps": run.total_steps,
        "steps": timed(run.steps),
        "rollbackSteps": timed(run.rollback_steps),
        "attempts": [asdict(each) for each in run.all_attempts],
    }


def show_runs(console: Console, runs: list[Run]) -> None:
    def row(run: Run) -> tuple[object, ...]:
        state = f"{run.state} (rolling back)" if run.rolling_back and run.unfinished else run.state
        steps = f"{len(run.steps)}/{run.total_steps}"
        return (
            run.id,
            run.started,
            f"{run.operation} {run.subject.partition('/')[2]}".strip(),
            run.from_version or "-",
            run.to_version or "-",
            steps,
            state,
            run.user,
        )

    console.table([("RUN", "STARTED", "WHAT", "FROM", "TO", "STEPS", "OUTCOME", "BY"), *map(row, runs)])


def show_run(console: Console, run: Run) -> None:
    show_runs(console, [run])
    if run.ended:
        console.line(
            f"{run.ended}, {seconds_of(run.ended) - seconds_of(run.started):.0f}s after the start",
            "Ended:  ",
            "bold",
        )
    if run.error:
        console.line(run.error, "Cause:  ", "red")
    if len(run.all_attempts) > 1:
        console.line()
        rows = [
            (
                each.what,
                each.started,
                each.ended or "-",
                each.user,
                f"{each.state}{': ' if each.error else ''}{each.error or ''}",
            )
            for each in run.all_attempts
        ]
        console.table([("ATTEMPT", "STARTED", "ENDED", "BY", "OUTCOME"), *rows])
    for title, steps in (("Steps", run.steps), ("Rollback steps", run.rollback_steps)):
        if steps:
            console.line()
            console.line("", title, "bold")
            console.table([(f"{seconds:6.1f}s", key) for key, seconds in steps.items()])
