import click

from kubectl_olm.base.codes import Code
from kubectl_olm.cli import flags


@click.command()
@click.argument("run", required=False)
@click.option(
    "--all", "everyones", is_flag=True, help="Every subject's runs, not only OLM's and its repairs."
)
@flags.output("markdown")
def history(run: str | None, *, everyones: bool) -> None:
    """List the last runs, or show one with its attempts and the time of each step.

    \b
    Examples:
      kubectl olm history
      kubectl olm history 3
      kubectl olm history 3 -o markdown
    """
    from kubectl_olm.base.errors import OlmError
    from kubectl_olm.cli.output.console import out
    from kubectl_olm.cli.output.history import run_document, show_run, show_runs
    from kubectl_olm.cli.session import session
    from kubectl_olm.engine.history.store import read_history, runs_in
    from kubectl_olm.subjects.runs import is_olms

    with session(runs=[]) as current:
        recorded = runs_in(read_history(current.readable))
        runs = [each for each in recorded if (each.id == run if run else everyones or is_olms(each))]
        if run and not runs:
            raise OlmError(f"there is no run {run}", "'kubectl olm history' lists the runs", code=Code.NO_RUN)
    current.emit({"runs": list(map(run_document, runs))})
    if current.form == "markdown":
        from kubectl_olm.cli.output.history import run_page, runs_page
        from kubectl_olm.engine.proposal import cluster_of

        cluster = cluster_of(current.readable)
        out.verbatim(str(run_page(runs[0], cluster) if run else runs_page(runs, cluster)))
    elif current.is_text and run:
        show_run(out, runs[0])
    elif current.is_text and runs:
        show_runs(out, runs)
        out.line()
        out.line(f"For the time of each step: kubectl olm history {runs[-1].id}")
    elif current.is_text:
        out.line("No runs are recorded in this cluster.")
