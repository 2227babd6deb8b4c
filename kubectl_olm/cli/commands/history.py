import click

from kubectl_olm.cli import flags


@click.command()
@click.argument("run", required=False)
@flags.output()
def history(run: str | None) -> None:
    """List the last runs, or show one with the time of each step.

    \b
    Examples:
      kubectl olm history
      kubectl olm history 3
    """
    from kubectl_olm.cli.session import session
    from kubectl_olm.execution.journal import list_runs
    from kubectl_olm.model.errors import OlmError
    from kubectl_olm.output.console import out
    from kubectl_olm.output.history import run_document, show_run, show_runs

    with session(runs=[]) as current:
        runs = [each for each in list_runs(current.api) if run in (None, each.id)]
        if run and not runs:
            raise OlmError(f"there is no run {run}", "'kubectl olm history' lists the runs", code="no-run")
    current.emit({"runs": list(map(run_document, runs))})
    if current.is_text and run:
        show_run(out, runs[0])
    elif current.is_text and runs:
        show_runs(out, runs)
        out.line()
        out.line(f"For the time of each step: kubectl olm history {runs[-1].id}")
    elif current.is_text:
        out.line("No runs are recorded in this cluster.")
