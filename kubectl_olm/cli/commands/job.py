from pathlib import Path
from typing import Any

import click

from kubectl_olm.cli import flags

_TRY_AGAIN = 75  # EX_TEMPFAIL; the Job starts another pod
_TERMINATION_LOG = Path("/dev/termination-log")


@click.command(hidden=True)
@click.argument("version", type=flags.Tag())
@click.option("--uid", required=True, help="The Job's, by which its pods know its run.")
@click.option("--carried", type=click.Path(path_type=Path), help="The releases that came with it.")
@flags.shaping
@flags.no_image_check
@flags.timeout("The limit for each wait; 0 is none.")
def job(
    version: str, uid: str, carried: Path | None, timeout: float, *, no_image_check: bool, **choices: Any
) -> None:
    """What the Job of 'render --job' runs: upgrade or resume, but never try again after a rollback."""
    import json
    from contextlib import suppress
    from dataclasses import replace

    from kubectl_olm.base.errors import as_error
    from kubectl_olm.cli.confirm import RunFlags, confirm_and_run, has_failed
    from kubectl_olm.cli.output.console import err, show_finding
    from kubectl_olm.cli.session import session
    from kubectl_olm.engine.settings import Options
    from kubectl_olm.kube.finding import Finding
    from kubectl_olm.subjects.olm_release.gitops.job import FAILED
    from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest
    from kubectl_olm.workflows.fleet.in_cluster import is_worth_another_pod, job_proposer, termination_message

    reason = f"Job {uid}"
    run_flags = RunFlags(dry_run=False, yes=True, timeout=timeout, no_rollback=False, reason=reason)
    with session() as current:
        try:
            request = ReleaseRequest(
                source=replace(current.source, carried=carried),
                tag=version,
                options=Options(**choices),
                namespace=current.namespace,
                check_images=not no_image_check,
            )
            propose = job_proposer(current.cluster, request, reason)
            result = confirm_and_run(current, propose(), propose, run_flags)
        except Exception as problem:
            show_finding(err, finding := Finding.of(as_error(problem)))
            result = {"findings": [finding.document()]}
    message = termination_message(result, version)
    with suppress(OSError):  # outside a pod
        if _TERMINATION_LOG.exists():
            _TERMINATION_LOG.write_text(json.dumps(message))
    has_succeeded = message["state"] in ("upgraded", "up-to-date") and not has_failed(result)
    raise click.exceptions.Exit(
        0 if has_succeeded else _TRY_AGAIN if is_worth_another_pod(result) else FAILED
    )
