from typing import Any

import click

from kubectl_olm.cli import flags


@click.command()
@click.argument("version", type=flags.Tag())
@flags.diff
@flags.shaping
@flags.no_image_check
@flags.changing
def install(version: str, diff: bool, no_image_check: bool, **given: Any) -> None:
    """Install OLM, or finish a half install.

    \b
    Examples:
      kubectl olm install v0.31.0
      kubectl olm install v0.31.0 --skip CatalogSource/operatorhubio-catalog
      kubectl olm install v0.31.0 --image-mirror quay.io=mirror.example.com
    """
    from functools import partial

    from kubectl_olm.cli.conduct import conclude, split_flags
    from kubectl_olm.cli.proposing import run_proposal
    from kubectl_olm.cli.session import plan_keys, session
    from kubectl_olm.workflow.proposals import propose_release
    from kubectl_olm.workflow.versions import forbid_upgrading

    manner, options = split_flags(given)
    with session(**plan_keys(version)) as current:
        propose = partial(propose_release, current.api, current.source, version, options, current.namespace)
        result = run_proposal(current, forbid_upgrading(propose()), propose, manner, not no_image_check, diff)
    conclude(current, result)
