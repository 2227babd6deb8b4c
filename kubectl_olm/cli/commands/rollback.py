from typing import Any

import click

from kubectl_olm.cli import flags


@click.command()
@flags.diff
@flags.allow
@flags.skip
@flags.on_conflict
@flags.changing
def rollback(diff: bool, **given: Any) -> None:
    """Undo the last run, finished or not.

    A second rollback goes one run further back. Works from any machine.

    \b
    Examples:
      kubectl olm rollback --dry-run --diff
      kubectl olm rollback
    """
    from kubectl_olm.cli.conduct import conclude, split_flags
    from kubectl_olm.cli.recovering import run_recovery
    from kubectl_olm.cli.session import plan_keys, session
    from kubectl_olm.model.errors import OlmError
    from kubectl_olm.workflow.recovery import propose_rollback

    manner, options = split_flags(given)
    with session(**plan_keys()) as current:
        recovery = propose_rollback(current.api, options)
        if recovery is None:
            raise OlmError(
                "there is no run to roll back", "'kubectl olm history' lists the runs", code="no-run"
            )
        result = run_recovery(current, recovery, manner, diff)
    conclude(current, result)
