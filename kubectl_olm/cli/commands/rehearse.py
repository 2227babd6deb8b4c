from typing import Any

import click

from kubectl_olm.cli import flags


@click.command()
@click.argument("version", type=flags.Tag())
@click.option("--keep", is_flag=True, help="Leave the sandbox up, and print its kubeconfig.")
@click.option("--stand-ins", is_flag=True, help="Use those, even where OLM's real controllers are built.")
@click.option("--timeout", type=flags.Duration(), help="The limit for each wait. [default: 30s; 5m if real]")
@flags.shaping
@flags.crds_only
@flags.output()
def rehearse(version: str, timeout: float | None, *, keep: bool, stand_ins: bool, **choices: Any) -> None:
    """Run the upgrade and its rollback on a throwaway copy. The cluster is only read.

    \b
    Examples:
      kubectl olm rehearse v0.31.0
      kubectl olm rehearse v0.31.0 --snapshot production.json.gz --keep
    """
    from kubectl_olm.cli.next_command import next_command
    from kubectl_olm.cli.output.console import err
    from kubectl_olm.cli.output.plans import show_plan, show_refusal
    from kubectl_olm.cli.output.rehearsals import rehearsal_document, show_rehearsal
    from kubectl_olm.cli.session import exit_with, session
    from kubectl_olm.engine.settings import Options
    from kubectl_olm.kube.finding import errors
    from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest
    from kubectl_olm.workflows.rehearsal.order import Result
    from kubectl_olm.workflows.rehearsal.prepare import Rehearsal, Staging

    with session(**{"from": None, "to": version, "upgraded": False, "rolledBack": False}) as current:
        request = ReleaseRequest(
            source=current.source, tag=version, options=Options(**choices), namespace=current.namespace
        )
        rehearsal, console, result = Rehearsal(current.readable, request), current.console, Result()
        plan = rehearsal.plan
        show_plan(console, plan, rehearsal.proposal.cluster)
        if plan.blocked:
            show_refusal(console, plan.findings, "Nothing was rehearsed")
        elif not plan.steps:
            console.line(f"every object is at {version}.", "Nothing to rehearse: ", "green")
        else:
            console.line()
            result = rehearsal.run(Staging(stand_ins=stand_ins, keep=keep, timeout=timeout, notify=err.line))
            show_rehearsal(console, result, is_real=rehearsal.is_real)
            if result.upgraded and result.rolled_back and not current.recorded:
                console.line(next_command(current, plan, None), "Next:     ", "bold", wrap=False)
    current.emit(rehearsal_document(plan, result, is_real=rehearsal.is_real))
    exit_with(errors([*plan.findings, *result.findings]) or (plan.steps and not result.rolled_back))
