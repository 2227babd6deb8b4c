from typing import Any

import click

from kubectl_olm.cli import flags


@click.command()
@flags.allow
@flags.changing
def resume(**given: Any) -> None:
    """Finish an interrupted run or rollback.

    Works from any machine: the checkpoint is in the cluster. Refuses to lose anything that the run's
    plan did not show.

    \b
    Examples:
      kubectl olm resume
      kubectl olm resume --yes --timeout 15m
    """
    from functools import partial

    from kubectl_olm.cli.confirm import confirm_and_run, emit_and_exit, split_flags
    from kubectl_olm.cli.session import plan_keys, session
    from kubectl_olm.subjects.runs import resume_proposal

    run_flags, options = split_flags(given)
    with session(**plan_keys()) as current:
        propose = partial(resume_proposal, current.cluster, options.allow)
        if first := propose():
            result = confirm_and_run(current, first, propose, run_flags)
        else:
            current.console.line("no run is unfinished.", "Nothing to resume: ", "green")
            result = plan_keys() | {"findings": []}
    emit_and_exit(current, result)
