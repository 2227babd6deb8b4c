from typing import Any

import click

from kubectl_olm.cli import flags


@click.command()
@flags.allow
@flags.skip
@flags.changing
def uninstall(**given: Any) -> None:
    """Remove OLM and all that it made at run time.

    Refuses while that would lose anything of yours, and lists it. A rollback brings back OLM's own
    objects only.

    \b
    Examples:
      kubectl olm uninstall --dry-run
      kubectl olm uninstall --skip Namespace/operators
    """
    from functools import partial

    from kubectl_olm.cli.conduct import conclude, split_flags
    from kubectl_olm.cli.proposing import run_proposal
    from kubectl_olm.cli.session import plan_keys, session
    from kubectl_olm.workflow.proposals import propose_uninstall

    manner, options = split_flags(given)
    with session(**plan_keys()) as current:
        propose = partial(propose_uninstall, current.api, current.source, options, current.namespace)
        result = run_proposal(current, propose(), propose, manner)
    conclude(current, result)
