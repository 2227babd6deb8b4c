from pathlib import Path
from typing import Any

import click

from kubectl_olm.cli import flags


@click.command()
@click.argument("version", type=flags.Tag())
@flags.diff
@click.option(
    "--out",
    "file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Save the plan, for review and for 'upgrade --plan'.",
)
@click.option("--exit-code", is_flag=True, help="Exit 3 if there are steps to run.")
@flags.shaping
@flags.crds_only
@flags.output("markdown", "dot", "mermaid")
def plan(version: str, file: Path | None, *, diff: bool, exit_code: bool, **choices: Any) -> None:
    """Show what going to VERSION would do. Only reads.

    \b
    Examples:
      kubectl olm plan v0.31.0 --diff
      kubectl olm plan v0.31.0 --out plan.yaml
      kubectl olm plan v0.31.0 -o markdown > change-request.md
      kubectl olm plan v0.31.0 -o dot | dot -Tsvg > plan.svg
    """
    from kubectl_olm.base.cache import write_atomically
    from kubectl_olm.base.errors import OlmError
    from kubectl_olm.cli.next_command import next_command
    from kubectl_olm.cli.output.console import err, out, show_findings
    from kubectl_olm.cli.output.formats import document_text
    from kubectl_olm.cli.output.plans import graph_text, show_plan
    from kubectl_olm.cli.session import exit_with, plan_keys, session
    from kubectl_olm.engine.running.execute import with_dependents, with_permissions
    from kubectl_olm.engine.settings import Options
    from kubectl_olm.kube.finding import Severity
    from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest, propose_release, remember_planned

    with session(**plan_keys(version)) as current:
        request = ReleaseRequest(
            source=current.source, tag=version, options=Options(**choices), namespace=current.namespace
        )
        proposal = propose_release(current.readable, request)
        # Whoever plans may not be the one who runs it.
        proposal = with_permissions(current.readable, proposal, Severity.WARNING)
        if not current.recorded:  # a snapshot does not list every kind
            proposal = with_dependents(current.readable, proposal)
        if file:
            text = document_text(proposal.document(), "json" if file.suffix == ".json" else "yaml")
            try:
                write_atomically(file, text.encode(), 0o600)
            except OSError as problem:
                raise OlmError(f"cannot write {file}: {problem.strerror}") from problem
    made = proposal.plan
    if not current.recorded:
        remember_planned(current.readable, version)
    if current.is_text:
        show_plan(out, made, proposal.cluster, diff=diff)
        out.line()
        if made.blocked:
            out.line("settle the errors above, then plan again.", "Blocked:  ", "red")
        elif made.steps:
            out.line("possible" if made.reversible else "limited, as noted above", "Rollback: ", "bold")
            out.line(next_command(current, made, file), "Next:     ", "bold", wrap=False)
        else:
            out.line(f"every object is at {version}.", "Nothing to do: ", "green")
    elif current.form == "markdown":
        from kubectl_olm.cli.output.plans import plan_page

        out.verbatim(str(plan_page(made, proposal.cluster, next_command(current, made, file), diff=diff)))
    elif current.form in ("dot", "mermaid"):
        out.verbatim(graph_text(made, current.form))
        show_findings(err, made.findings)
    else:
        current.emit(proposal.document())
    exit_with(made.blocked, has_work=exit_code and bool(made.steps))
