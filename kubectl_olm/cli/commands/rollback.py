from typing import Any

import click

from kubectl_olm.cli import flags


@click.command()
@flags.no_operator
@flags.diff
@flags.allow
@flags.skip
@flags.on_conflict
@flags.changing
def rollback(**given: Any) -> None:
    """Undo the last run on OLM itself, finished or not.

    A second rollback goes one run further back. Works from any machine.

    \b
    Examples:
      kubectl olm rollback --dry-run --diff
      kubectl olm rollback
    """
    from functools import partial

    from kubectl_olm.cli.confirm import confirm_and_run, emit_and_exit, split_flags
    from kubectl_olm.cli.session import plan_keys, session
    from kubectl_olm.subjects.runs import rollback_proposal

    run_flags, options = split_flags(given)
    with session(**plan_keys()) as current:
        propose = partial(rollback_proposal, current.cluster, options)
        result = confirm_and_run(current, propose(), propose, run_flags)
    emit_and_exit(current, result)
