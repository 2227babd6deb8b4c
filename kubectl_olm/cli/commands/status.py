import math

import click

from kubectl_olm.cli import flags


@click.command()
@click.option("--wait", is_flag=True, help="Wait until it is healthy.")
@click.option("--for", "version", type=flags.Tag(), help="Exit 1 unless all of it is at this version.")
@flags.timeout("The limit of --wait; 0 is none.")
@flags.output()
def status(version: str | None, timeout: float, *, wait: bool) -> None:
    """Show OLM's version and health.

    Exits 1 unless OLM is healthy. Catalogs and operators are shown, but do not count.

    \b
    Examples:
      kubectl olm status
      kubectl olm status -o json --context production
      kubectl olm status --wait --for v0.31.0
    """
    from kubectl_olm.cli.output.console import out, show_findings
    from kubectl_olm.cli.output.plans import show_cluster
    from kubectl_olm.cli.output.progress import Lines
    from kubectl_olm.cli.output.status import show_status, status_document
    from kubectl_olm.cli.session import exit_with, session
    from kubectl_olm.engine.proposal import cluster_of
    from kubectl_olm.kube.finding import errors
    from kubectl_olm.olm.health.status import wait_for_status

    with session(installed=None, version=None, namespace=None, healthy=False) as current:
        if wait:
            current.refuse_snapshot()
        seconds = (timeout or math.inf) if wait else 0
        found, unfinished, more = wait_for_status(
            current.readable, current.namespace, version, seconds, Lines()
        )
    findings = (*found.findings, *more)
    if current.is_text:
        show_cluster(out, cluster_of(current.readable))
        show_status(out, found)
        show_findings(out, findings)
    current.emit(status_document(found, unfinished, findings))
    exit_with(not found.healthy or errors(more))
