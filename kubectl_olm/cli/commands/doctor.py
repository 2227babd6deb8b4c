from typing import Any

import click

from kubectl_olm.cli import flags
from kubectl_olm.cli.completion import complete_operators


@click.command()
@click.argument("subscription", required=False, shell_complete=complete_operators)
@click.option("--fix", is_flag=True, help="Offer the narrow, safe repairs.")
@flags.allow
@flags.changing
def doctor(subscription: str | None, *, fix: bool, **given: Any) -> None:
    """Say why OLM or an operator is stuck.

    With SUBSCRIPTION, checks only that operator and what it depends on, and draws its chain.
    Only --fix changes anything.

    \b
    Examples:
      kubectl olm doctor
      kubectl olm doctor cert-manager -n operators
      kubectl olm doctor --fix
    """
    from kubectl_olm.cli.output.console import out, show_findings
    from kubectl_olm.cli.output.doctor import chain_document, show_chain
    from kubectl_olm.cli.output.plans import show_cluster
    from kubectl_olm.cli.session import exit_with, session
    from kubectl_olm.doctor.report import diagnose_cluster
    from kubectl_olm.engine.proposal import cluster_of
    from kubectl_olm.kube.finding import errors

    with session() as current:
        if fix:
            current.refuse_snapshot()
        report = diagnose_cluster(current.readable, current.namespace, subscription)
        if current.is_text:
            show_cluster(out, cluster_of(current.readable))
            out.line(report.scope, "Checked:  ", "bold")
            show_findings(out, report.findings)
            if not report.findings:
                out.line("No problems found.")
            if report.chain:
                out.line()
                show_chain(out, report.chain)
        document = {"findings": [each.document() for each in report.findings]}
        failed = bool(errors(report.findings))
        if fix:
            from kubectl_olm.cli.repairing import repair

            document, failed = repair(current, report, subscription, given)
    current.emit(document | ({"chain": chain_document(report.chain)} if report.chain else {}))
    exit_with(failed)
