"""`resume`, `rollback` and `history`."""

from typing import Any

from kubectl_olm.cli.output.console import out
from kubectl_olm.cli.output.history import run_document, run_page, runs_page, show_run, show_runs
from kubectl_olm.cli.output.results import empty_plan, result_document
from kubectl_olm.cli.session import Session
from kubectl_olm.cli.terminal import invocation_of, options_of
from kubectl_olm.engine.proposal import cluster_of
from kubectl_olm.workflows import recovery


def resume(session: Session, allow: tuple[str, ...], **given: Any) -> int:
    session.keys_on_error = empty_plan()
    if result := recovery.resume(invocation_of(session, given), allow):
        return session.finish(result_document(result), result.has_failed)
    session.console.line("no run is unfinished.", "Nothing to resume: ", "green")
    return session.finish(empty_plan())


def rollback(session: Session, **given: Any) -> int:
    session.keys_on_error = empty_plan()
    result = recovery.roll_back_olm(invocation_of(session, given), options_of(given))
    return session.finish(result_document(result), result.has_failed)


def history(session: Session, run: str | None, *, everyones: bool) -> int:
    session.keys_on_error = {"runs": []}
    runs = recovery.recorded_runs(session.readable, run, of_all=everyones)
    if session.form == "markdown":
        cluster = cluster_of(session.readable)
        out.verbatim(str(run_page(runs[0], cluster) if run else runs_page(runs, cluster)))
    elif session.is_text and run:
        show_run(out, runs[0])
    elif session.is_text and runs:
        show_runs(out, runs)
        out.line()
        out.line(f"For the time of each step: kubectl olm history {runs[-1].id}")
    elif session.is_text:
        out.line("No runs are recorded in this cluster.")
    return session.finish({"runs": list(map(run_document, runs))})
