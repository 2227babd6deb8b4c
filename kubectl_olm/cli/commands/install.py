from typing import Any

import click

from kubectl_olm.cli import flags


@click.command()
@click.argument("version", type=flags.Tag())
@flags.diff
@flags.shaping
@flags.no_image_check
@flags.changing
def install(version: str, *, no_image_check: bool, **given: Any) -> None:
    """Install OLM, or finish a half install.

    \b
    Examples:
      kubectl olm install v0.31.0
      kubectl olm install v0.31.0 --skip CatalogSource/operatorhubio-catalog
      kubectl olm install v0.31.0 --image-mirror quay.io=mirror.example.com
    """
    from functools import partial

    from kubectl_olm.cli.confirm import confirm_and_run, emit_and_exit, split_flags
    from kubectl_olm.cli.session import plan_keys, session
    from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest, forbid_upgrading, propose_release

    run_flags, options = split_flags(given)
    with session(**plan_keys(version)) as current:
        request = ReleaseRequest(
            source=current.source,
            tag=version,
            options=options,
            namespace=current.namespace,
            check_images=not no_image_check,
        )
        propose = partial(propose_release, current.cluster, request)
        result = confirm_and_run(current, forbid_upgrading(propose()), propose, run_flags)
    emit_and_exit(current, result)
