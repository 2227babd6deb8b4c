"""`doctor`, `packages` and `readiness`."""

from functools import partial
from typing import Any

import click

from kubectl_olm.base.text import count
from kubectl_olm.cli.output.console import err, out, show_findings
from kubectl_olm.cli.output.doctor import chain_document, show_chain
from kubectl_olm.cli.output.operators import overlapping, show_packages
from kubectl_olm.cli.output.plans import show_cluster
from kubectl_olm.cli.output.readiness import readiness_page, show_readiness
from kubectl_olm.cli.output.results import result_document
from kubectl_olm.cli.session import Session
from kubectl_olm.cli.terminal import invocation_of, options_of
from kubectl_olm.doctor.packages import list_packages
from kubectl_olm.doctor.readiness.report import ReadinessRequest, StagePlan, check_readiness
from kubectl_olm.doctor.readiness.stages import NextCatalog
from kubectl_olm.doctor.report import diagnose_cluster
from kubectl_olm.engine.proposal import cluster_of
from kubectl_olm.kube.finding import errors
from kubectl_olm.manifests.serialize import document_text
from kubectl_olm.olm.packages import matching, the_only
from kubectl_olm.workflows.repair import repair


def doctor(session: Session, subscription: str | None, *, fix: bool, **given: Any) -> int:
    if fix:
        session.refuse_snapshot()
    diagnose = partial(diagnose_cluster, session.readable, session.namespace, subscription)
    report, console = diagnose(), session.console
    findings, more = report.findings, {"chain": chain_document(report.chain)} if report.chain else {}
    if session.is_text:
        show_cluster(out, cluster_of(session.readable))
        out.line(report.scope, "Checked:  ", "bold")
        show_findings(out, findings)
        if not findings:
            out.line("No problems found.")
        if report.chain:
            out.line()
            show_chain(out, report.chain)
    if fix:
        console.line()
        findings, result = repair(invocation_of(session, given), report, diagnose, options_of(given))
        if result is None:
            console.line("Nothing here has a repair that --fix can make safely.")
        else:
            if result.has_succeeded:
                console.line(f"{count(len(findings), 'finding')} left.", "Now:      ", "bold")
                show_findings(console, findings)
            findings, more = (*findings, *result.findings), {"plan": result_document(result)} | more
    return session.finish({"findings": [each.document() for each in findings]} | more, errors(findings))


def packages(session: Session, name: str | None, catalog: str | None, *, subscription: bool) -> int:
    if subscription and not name:
        raise click.UsageError("--subscription needs a package NAME")
    session.keys_on_error = {"items": []}
    offered, findings = list_packages(session.readable, session.namespace)
    chosen, shared = matching(offered, name, catalog, in_part=not subscription), overlapping(offered)
    if subscription:
        manifest = the_only(chosen).subscription(session.namespace or "operators")
        out.verbatim(document_text(manifest, "json" if session.form == "json" else "yaml"))
        return 0
    if session.is_text:
        show_packages(out, chosen, shared)
        show_findings(err, findings)
    items = [package.document() | {"overlap": package.name in shared} for package in chosen]
    return session.finish({"items": items, "findings": [each.document() for each in findings]})


def readiness_request(session: Session, given: dict[str, Any]) -> ReadinessRequest:
    if given["kubernetes"] and given["openshift"]:
        raise click.UsageError("give --kubernetes or --openshift, not both")
    if given["next_catalogs"] and given.get("olm_v1") and not (given["kubernetes"] or given["openshift"]):
        raise click.UsageError("--next-catalog goes with --kubernetes or --openshift")
    return ReadinessRequest(
        namespace=session.namespace,
        kubernetes=given["kubernetes"],
        openshift=given["openshift"],
        next_catalogs=tuple(NextCatalog(**each) for each in given["next_catalogs"]),
        for_v1=given.get("olm_v1", False),
    )


def readiness(session: Session, **given: Any) -> int:
    session.keys_on_error, request = {"operators": []}, readiness_request(session, given)
    report = check_readiness(session.readable, session.catalogs(), request)

    def command_of(stage: StagePlan) -> str | None:
        """It is for the live cluster, and for its catalogs as they are by then."""
        words = ["operator", "upgrade", *stage.targets]
        return session.command(words, without=("snapshot", "read-catalog")) if stage.targets else None

    if session.is_text:
        show_cluster(out, cluster_of(session.readable))
        show_readiness(out, report, command_of)
    elif session.form == "markdown":
        out.verbatim(str(readiness_page(report, cluster_of(session.readable), command_of)))
    stages = [
        {"before": each.before, "catalogs": each.new_catalogs, "command": command_of(each)}
        for each in report.stages
    ]
    has_failed = errors(report.findings) or any(each.ready is False for each in report.verdicts)
    return session.finish(report.document() | {"stages": stages}, has_failed)
