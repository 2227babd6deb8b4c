import re

import click

from kubectl_olm.cli import flags


def _minor(ctx: click.Context, param: click.Parameter, value: str | None) -> tuple[int, int] | None:
    if value is None:
        return None
    if not (parts := re.fullmatch(r"v?1\.([0-9]{1,2})(\.[0-9]{1,3})?", value)):
        raise click.BadParameter(f"{value!r} is not a Kubernetes version such as 1.35")
    return 1, int(parts[1])


@click.command()
@click.option("--kubernetes", metavar="VERSION", callback=_minor, help="Such as 1.35. [default: the next]")
@click.option("--olm-v1", is_flag=True, help="Whether OLM v1 can run each operator.")
@flags.read_catalog
@flags.output()
def readiness(kubernetes: tuple[int, int] | None, *, olm_v1: bool) -> None:
    """Say what a newer Kubernetes, or OLM v1, would break. Only reads.

    \b
    Examples:
      kubectl olm readiness --kubernetes 1.35
      kubectl olm readiness --olm-v1 -n team
    """
    from kubectl_olm.cli.output.console import out
    from kubectl_olm.cli.output.doctor import show_readiness
    from kubectl_olm.cli.output.plans import show_cluster
    from kubectl_olm.cli.session import exit_with, session
    from kubectl_olm.doctor.readiness.report import check_readiness
    from kubectl_olm.engine.proposal import cluster_of

    with session(operators=[]) as current:
        report = check_readiness(
            current.readable, current.catalogs, current.namespace, kubernetes, for_v1=olm_v1
        )
    current.emit(report.document())
    if current.is_text:
        show_cluster(out, cluster_of(current.readable))
        show_readiness(out, report, for_v1=olm_v1)
    exit_with(any(each.ready is False for each in report.verdicts))
