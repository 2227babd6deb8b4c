"""`status` as text and as JSON."""

from collections.abc import Iterable

from kubectl_olm.base.codes import Code
from kubectl_olm.cli.output.console import Console
from kubectl_olm.cli.output.history import run_document
from kubectl_olm.engine.history.run import Run
from kubectl_olm.kube.finding import Finding, errors
from kubectl_olm.kube.objects import Obj
from kubectl_olm.olm.health.components import Component
from kubectl_olm.olm.health.status import Status


def show_status(console: Console, status: Status) -> None:
    installation = status.installation
    if not installation.installed:
        return
    version = installation.version or "unknown version"
    is_mixed = any(each.code is Code.MIXED_VERSIONS for each in errors(installation.findings))
    mixed = " (mixed versions)" if is_mixed else ""
    where = f" in namespace {installation.namespace}" if installation.namespace else ""
    owner = f", managed by {installation.managed_by}" if installation.managed_by else ""
    console.line(f"{version}{mixed}{where}{owner}", "OLM:      ", "bold")
    health, colour = ("healthy", "green") if status.healthy else ("not healthy", "red")
    console.line(health, "Health:   ", colour)
    _show_parts(console, status.parts)
    if status.catalogs:
        ready = sum(part.ready for part in status.catalogs)
        console.line(f"{ready} of {len(status.catalogs)} ready", "Catalogs: ", "bold")
        _show_parts(console, status.catalogs)
    if (operators := status.operators) and operators.total:
        well = f"{operators.total - len(operators.unhealthy)} of {operators.total} healthy"
        hint = "; 'kubectl olm doctor' says why" if operators.unhealthy else ""
        console.line(well + hint, "Operators: ", "bold")


def _show_parts(console: Console, parts: tuple[Component, ...]) -> None:
    console.table([("ok" if part.ready else "DOWN", part.name, part.detail) for part in parts], "  ")


def status_document(status: Status, unfinished: Run | None, findings: Iterable[Finding]) -> Obj:
    def parts(each: tuple[Component, ...]) -> list[Obj]:
        return [
            {"name": part.name, "object": part.ref.document(), "ready": part.ready, "detail": part.detail}
            for part in each
        ]

    installation, operators = status.installation, status.operators
    return {
        "installed": None if status.blind else installation.installed,
        "version": installation.version,
        "namespace": installation.namespace if installation.installed else None,
        "managedBy": installation.managed_by,
        "healthy": status.healthy,
        "signals": [
            {"source": each.source, "version": each.version, "evidence": each.evidence}
            for each in installation.signals
        ],
        "parts": parts(status.parts),
        "catalogs": parts(status.catalogs),
        "operators": operators
        and {"total": operators.total, "unhealthy": [ref.document() for ref in operators.unhealthy]},
        "unfinishedRun": run_document(unfinished) if unfinished else None,
        "findings": [finding.document() for finding in findings],
    }
