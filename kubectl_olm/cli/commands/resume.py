from typing import Any

import click

from kubectl_olm.cli import flags


@click.command()
@flags.changing
def resume(**given: Any) -> None:
    """Finish an interrupted run or rollback.

    Works from any machine: the checkpoint is in the cluster.

    \b
    Examples:
      kubectl olm resume
      kubectl olm resume --yes --timeout 15m
    """
    from kubectl_olm.cli.conduct import conclude, split_flags
    from kubectl_olm.cli.recovering import run_recovery
    from kubectl_olm.cli.session import plan_keys, session
    from kubectl_olm.workflow.recovery import propose_resume

    with session(**plan_keys()) as current:
        if recovery := propose_resume(current.api):
            result = run_recovery(current, recovery, split_flags(given)[0])
        else:
            current.console.line("no run is unfinished.", "Nothing to resume: ", "green")
            result = plan_keys() | {"findings": []}
    conclude(current, result)
