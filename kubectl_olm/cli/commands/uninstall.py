from typing import Any

import click

from kubectl_olm.cli import flags


@click.command()
@flags.no_operator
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

    from kubectl_olm.cli.confirm import confirm_and_run, emit_and_exit, split_flags
    from kubectl_olm.cli.session import plan_keys, session
    from kubectl_olm.subjects.olm_release.uninstall import propose_uninstall

    run_flags, options = split_flags(given)
    with session(**plan_keys()) as current:
        propose = partial(propose_uninstall, current.cluster, current.source, options, current.namespace)
        result = confirm_and_run(current, propose(), propose, run_flags)
    emit_and_exit(current, result)
