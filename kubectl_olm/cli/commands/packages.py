import click

from kubectl_olm.cli import flags


@click.command()
@click.argument("name", required=False)
@click.option("--catalog", metavar="[NAMESPACE/]NAME", help="Only this catalog's packages.")
@click.option("--subscription", is_flag=True, help="Print a Subscription that pins the catalog.")
@flags.output()
def packages(name: str | None, catalog: str | None, *, subscription: bool) -> None:
    """List packages by catalog, with channels and versions.

    \b
    Examples:
      kubectl olm packages
      kubectl olm packages nfd
      kubectl olm packages nfd --catalog operatorhubio-catalog --subscription -n operators
    """
    from kubectl_olm.cli.output.console import err, out, show_findings
    from kubectl_olm.cli.output.formats import document_text
    from kubectl_olm.cli.output.operators import overlapping, show_packages
    from kubectl_olm.cli.session import session
    from kubectl_olm.doctor.packages import list_packages
    from kubectl_olm.olm.packages import matching, the_only

    if subscription and not name:
        raise click.UsageError("--subscription needs a package NAME")
    with session(items=[]) as current:
        packages, findings = list_packages(current.readable, current.namespace)
        chosen, shared = matching(packages, name, catalog), overlapping(packages)
        if subscription:
            manifest = the_only(chosen).subscription(current.namespace or "operators")
            out.verbatim(document_text(manifest, "json" if current.form == "json" else "yaml"))
            return
    items = [package.document() | {"overlap": package.name in shared} for package in chosen]
    current.emit({"items": items, "findings": [each.document() for each in findings]})
    if current.is_text:
        show_packages(out, chosen, shared)
        show_findings(err, findings)
