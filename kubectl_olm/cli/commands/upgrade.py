from pathlib import Path
from typing import Any

import click

from kubectl_olm.cli import flags


@click.command()
@click.argument("version", type=flags.Tag(), required=False)
@click.option(
    "--plan",
    "file",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Run exactly this saved plan.",
)
@flags.diff
@flags.shaping
@flags.crds_only
@flags.no_image_check
@flags.changing
def upgrade(version: str | None, file: Path | None, *, no_image_check: bool, **given: Any) -> None:
    """Upgrade OLM, with checkpoints and rollback.

    Without VERSION it takes the one last planned for this cluster, else the newest with no known problems.

    \b
    Examples:
      kubectl olm upgrade v0.31.0 --dry-run
      kubectl olm upgrade v0.31.0
      kubectl olm upgrade --plan plan.yaml --yes
    """
    from functools import partial

    from kubectl_olm.cli.confirm import confirm_and_run, emit_and_exit, split_flags
    from kubectl_olm.cli.output.console import err
    from kubectl_olm.cli.session import plan_keys, session
    from kubectl_olm.engine.settings import Options
    from kubectl_olm.subjects.olm_release.upgrade import (
        ReleaseRequest,
        SavedPlan,
        default_version,
        propose_release,
        require_installed,
    )

    run_flags, options = split_flags(given)
    if run_flags.yes and not (version or file or run_flags.dry_run):
        raise click.UsageError(
            "--yes needs a VERSION or --plan, so that a script never picks a version by chance"
        )
    if file and options != Options():
        raise click.UsageError("a saved plan has its own --allow, --skip and the like; give them to 'plan'")
    with session(**plan_keys(version)) as current:
        if file:
            saved = SavedPlan.read(file, version)
            propose = partial(saved.propose, current.cluster, current.source, check_images=not no_image_check)
        else:
            if version is None:
                version, why = default_version(current.cluster, current.source)
                err.line(f"No version given; taking {version}, {why}.")
            request = ReleaseRequest(
                source=current.source,
                tag=version,
                options=options,
                namespace=current.namespace,
                check_images=not no_image_check,
            )
            propose = partial(propose_release, current.cluster, request)
        first = propose() if file else require_installed(propose())
        result = confirm_and_run(current, first, propose, run_flags)
    emit_and_exit(current, result)
