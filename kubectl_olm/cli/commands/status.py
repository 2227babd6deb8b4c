import click

from kubectl_olm.cli import flags


@click.command()
@flags.output()
def status() -> None:
    """Show OLM's version and health.

    Exits 1 unless OLM is healthy. Catalogs and operators are shown, but do not count.

    \b
    Examples:
      kubectl olm status
      kubectl olm status -o json --context production
    """
    from kubectl_olm.cli.output.console import out
    from kubectl_olm.cli.output.findings import show_findings
    from kubectl_olm.cli.output.plans import show_cluster
    from kubectl_olm.cli.output.status import show_status, status_document
    from kubectl_olm.cli.session import exit_with, session
    from kubectl_olm.engine.proposal import cluster_of
    from kubectl_olm.olm.health.report import read_status

    with session(installed=None, version=None, namespace=None, healthy=False) as current:
        found, unfinished, about_runs = read_status(current.cluster, current.namespace)
    findings = (*found.findings, *about_runs)
    if current.is_text:
        show_cluster(out, cluster_of(current.cluster))
        show_status(out, found)
        show_findings(out, findings)
    current.emit(status_document(found, unfinished, findings))
    exit_with(not found.healthy)
