import click

from kubectl_olm.cli import flags


@click.command()
@flags.output()
def status() -> None:
    """Show OLM's version and health.

    Exits 1 unless OLM is healthy. Catalogs are shown, but do not count.

    \b
    Examples:
      kubectl olm status
      kubectl olm status -o json --context production
    """
    from kubectl_olm.cli.session import finish, session
    from kubectl_olm.output.console import out
    from kubectl_olm.output.findings import show_findings
    from kubectl_olm.output.plans import show_cluster
    from kubectl_olm.output.status import show_status, status_document
    from kubectl_olm.workflow.status import cluster_of, read_status

    with session(installed=None, version=None, namespace=None, healthy=False) as current:
        found, unfinished, about_runs = read_status(current.api, current.namespace)
    findings = (*found.findings, *about_runs)
    if current.is_text:
        show_cluster(out, cluster_of(current.api))
        show_status(out, found)
        show_findings(out, findings)
    current.emit(status_document(found, unfinished, findings))
    finish(not found.healthy)
