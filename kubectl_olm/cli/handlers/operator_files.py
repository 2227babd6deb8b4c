"""`operator export`, `diff`, `sync` and `outdated`, for Subscriptions that are kept as files."""

import sys
from pathlib import Path
from typing import Any

import click

from kubectl_olm.base.text import count, some
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.cli.output.console import err, out, show_findings
from kubectl_olm.cli.output.operator_plans import operators_page, show_operator_plans, show_outcomes
from kubectl_olm.cli.output.results import sequence_document
from kubectl_olm.cli.session import Session, exit_code_of
from kubectl_olm.cli.terminal import invocation_of, options_of
from kubectl_olm.engine.proposal import cluster_of
from kubectl_olm.kube.finding import errors
from kubectl_olm.manifests.serialize import manifests_text
from kubectl_olm.subjects.operators.gitops.export import export_operators, write_export
from kubectl_olm.subjects.operators.gitops.files import DesiredState, read_desired
from kubectl_olm.subjects.operators.gitops.outdated import find_outdated, write_newest
from kubectl_olm.subjects.operators.gitops.sync_plan import SyncPlan
from kubectl_olm.subjects.operators.path import Destination
from kubectl_olm.subjects.operators.plan import plans_document
from kubectl_olm.workflows.operator_sync import SyncRequest, diff_operators, sync_operators, why_in_sync
from kubectl_olm.workflows.operators import Ending


def export(session: Session, folder: Path | None) -> int:
    session.keys_on_error = document = {"apiVersion": "v1", "kind": "List", "items": []}
    exported = export_operators(session.readable, session.namespace)
    files = write_export(exported.objects, folder) if folder else []
    for path in files:
        session.console.line(f"Wrote {path}")
    if session.form != "json" and not folder:
        out.verbatim(manifests_text(exported.objects))
    show_findings(session.console if folder else err, exported.findings)
    if not exported.objects:
        err.line("no operator is installed.", "Nothing to export: ", "green")
    if session.form == "json":
        findings = [each.document() for each in exported.findings]
        session.emit(
            document | {"items": exported.objects, "files": list(map(str, files)), "findings": findings}
        )
    return exit_code_of(errors(exported.findings))


def sync_request(session: Session, given: dict[str, Any]) -> SyncRequest:
    if not (given["paths"] or given.get("approve_only")):
        raise click.UsageError("name the files with -f; only --approve-only can go by the live Subscriptions")
    return SyncRequest(
        files=read_desired(given["paths"], sys.stdin.buffer, session.namespace) if given["paths"] else None,
        namespace=session.namespace,
        options=options_of(given),
        soak=given.get("hop_soak", given.get("soak", 0)),
        diff=given.get("diff", False),
    )


def sync_words(given: dict[str, Any]) -> list[str]:
    return ["sync", *(f"--filename={each}" for each in given["paths"]), *options_of(given).words()]


def diff(session: Session, **given: Any) -> int:
    session.keys_on_error = plans_document([])
    request = sync_request(session, given)
    plan = diff_operators(session.readable, session.catalogs(for_install=True), request)
    refused, cluster = [each for each in plan.plans if errors(each.findings)], cluster_of(session.readable)
    is_applied_by_a_tool = any(each.is_managed_elsewhere for each in plan.runnable)
    words = ["operator", *(["sync", "--approve-only"] if is_applied_by_a_tool else sync_words(given))]
    next_command = session.command(words) if plan.runnable and not session.recorded else None
    if session.is_text:
        show_operator_plans(out, plan.plans, cluster, diff=request.diff, notes=plan.notes)
        out.line()
        if refused:
            names = some([each.operator.ref.name for each in refused], 5)
            out.line(f"a sync would leave out {names}; see the errors above.", "Refused:  ", "red")
        if plan.runnable:
            first = "once the files are applied: " * is_applied_by_a_tool
            out.line(first + (next_command or "sync on the live cluster."), "Next:     ", "bold", wrap=False)
        elif not refused:
            out.line(why_in_sync(plan), "Nothing to do: ", "green")
    elif session.form == "markdown":
        out.verbatim(str(operators_page(plan.plans, cluster, None if refused else next_command, plan.notes)))
    session.emit(plan.document())
    return exit_code_of(errors(plan.findings), has_work=bool(plan.runnable))


def sync(session: Session, **given: Any) -> int:
    session.keys_on_error = plans_document([])
    request = sync_request(session, given)

    def show(plan: SyncPlan) -> None:
        show_operator_plans(
            session.console, plan.plans, cluster_of(session.cluster), diff=request.diff, notes=plan.notes
        )

    result = sync_operators(invocation_of(session, given), session.catalogs(for_install=True), request, show)
    if any(each.run for each in result.runs) and any(
        each.ending is not Ending.UNCHANGED for each in result.outcomes
    ):
        show_outcomes(session.console, result.outcomes)
    document = result.plan.document()
    document["items"] = [
        item | each.document_keys() for item, each in zip(document["items"], result.outcomes, strict=True)
    ]
    return session.finish(sequence_document(document, result.plan.findings, result.runs), result.has_failed)


def outdated(session: Session, paths: tuple[str, ...], to: str, *, write: bool) -> int:
    if write and "-" in paths:
        raise click.UsageError("--write cannot change standard input")
    session.keys_on_error = {"items": []}
    state = read_desired(paths, sys.stdin.buffer, session.namespace)
    items, findings = find_outdated(_catalogs_for(session, state), state, Destination.of(to))
    items = write_newest(items) if write else items
    if session.is_text:
        if behind := [each for each in items if each.newer]:
            rows = [
                (
                    each.desired.ref.namespace,
                    each.desired.ref.name,
                    each.version or "?",
                    each.newer[-1].version,
                    each.document()["file"],
                )
                for each in behind
            ]
            out.table([("NAMESPACE", "NAME", "IN FILE", "NEWEST", "FILE"), *rows], spare=["FILE"])
        show_findings(out, findings)
        if behind or findings:
            out.line()
        if write and behind:
            out.line(f"the newest version of {count(len(behind), 'operator')}.", "Wrote:    ", "green")
            check = session.command(["operator", "diff", *(f"--filename={each}" for each in paths)])
            out.line(check, "Next:     ", "bold", wrap=False)
        elif behind:
            out.line("add --write to put these into the files.", "Next:     ", "bold")
        elif not errors(findings):
            out.line("no file is behind its channel.", "Nothing to do: ", "green")
    document = {
        "items": [each.document() for each in items],
        "findings": [each.document() for each in findings],
    }
    return session.finish(document, errors(findings))


def _catalogs_for(session: Session, state: DesiredState) -> CatalogReader:
    """It needs no cluster if --read-catalog gives each catalog."""
    places = session.read_catalog_places
    used = [{each.catalog.name, each.catalog.path} for each in state.operators if each.csv]
    if "snapshot" in session.flags or not all(places.keys() & names for names in used):
        return session.catalogs(for_install=True)
    return CatalogReader(None, places, None, session.pull_settings())
