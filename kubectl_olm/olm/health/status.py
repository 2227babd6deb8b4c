"""What `status` shows: the installed OLM, its health, and that of its catalogs and operators."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.engine.history.run import Run, unfinished_finding, unfinished_runs
from kubectl_olm.engine.history.store import read_runs, runs_in
from kubectl_olm.engine.running.waiting import WaitEvents
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import UnreachableError
from kubectl_olm.kube.finding import Finding, Severity, apply_overrides, error, errors, warning
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_evidence
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.health.components import (
    Component,
    catalog_component,
    components_of,
    failures_of,
    read_health,
)
from kubectl_olm.olm.health.installation import Installation, crd_refs, installation_of
from kubectl_olm.olm.health.operators import OperatorCount, count_operators, read_operators
from kubectl_olm.olm.health.packages_api import read_why_down
from kubectl_olm.olm.kinds import CATALOG
from kubectl_olm.olm.locate import could_search, locate
from kubectl_olm.olm.v1 import V1_CRD
from kubectl_olm.olm.versions.release import ReleaseFacts, known_facts

_POLL_SECONDS = 1.0


@dataclass(frozen=True, kw_only=True)
class Status:
    installation: Installation
    healthy: bool
    parts: tuple[Component, ...]
    catalogs: tuple[Component, ...]
    findings: tuple[Finding, ...]
    blind: bool  # no OLM was found, but some places could not be read
    operators: OperatorCount | None = None


def status_of(snapshot: Snapshot, facts: ReleaseFacts, installation: Installation | None = None) -> Status:
    installation = installation or installation_of(snapshot, facts)
    parts = components_of(snapshot) if installation.installed else ()
    findings = [*installation.findings, *(part.finding for part in parts if part.finding)]
    blind = not installation.installed and not could_search(snapshot)
    if not installation.installed and not blind:
        v1 = "; OLM v1 is, which this plugin does not manage" if V1_CRD in snapshot.objects else ""
        findings.append(
            error(Code.NOT_INSTALLED, f"OLM is not installed{v1}", None, "kubectl olm install VERSION")
        )
    healthy = bool(parts) and all(part.ready for part in parts) and not errors(findings)
    catalogs = tuple(catalog_component(catalog) for catalog in snapshot.all(CATALOG))
    findings += failed_read_findings(snapshot)
    if not errors(findings) and not snapshot.failed_reads:
        unready = (part for part in parts if not part.ready)
        findings += (error(Code.NOT_ROLLED_OUT, f"{each.ref} is {each.detail}", each.ref) for each in unready)
    return Status(
        installation=installation,
        healthy=healthy,
        parts=parts,
        catalogs=catalogs,
        findings=apply_overrides(findings),
        blind=blind,
    )


def failed_read_findings(snapshot: Snapshot) -> list[Finding]:
    """One warning that lists the reads that failed, if any did."""
    if not snapshot.failed_reads:
        return []
    message = f"the picture is incomplete; could not {join(snapshot.failed_reads)}"
    fix = "ask for these permissions, or use an account that has them"
    if all(gap.is_unrecorded for gap in snapshot.failed_reads):
        resources = join(sorted({gap.resource.partition(".")[0] for gap in snapshot.failed_reads}))
        message = f"the picture is incomplete; the snapshot or dump may lack {resources}"
        fix = "ask for a file of: kubectl olm snapshot --to FILE"
    return [warning(Code.CANNOT_READ, message, None, fix)]


def read_olm(reader: Reader, hint: str | None) -> None:
    """Finds OLM, and reads what its version and health are judged by."""
    reader.get(*crd_refs(known_facts()))
    if namespace := locate(reader, hint):
        read_health(reader, namespace)
    else:
        reader.get(V1_CRD, record_failure=False)


def read_status(cluster: ClusterReader, hint: str | None) -> tuple[Status, Run | None, list[Finding]]:
    """OLM's status, the newest unfinished run, and findings about runs."""
    reader, history = Reader(cluster, lenient=True), Reader(cluster)
    read_runs(history)
    reader.items(CATALOG)
    read_operators(reader)
    read_olm(reader, hint)
    read_why_down(reader, reader.snapshot())
    read_evidence(reader, reader.answer(failures_of).values())
    status = reader.answer(lambda snapshot: status_of(snapshot, known_facts()))
    status = replace(status, operators=count_operators(reader))
    try:
        runs = unfinished_runs(runs_in(history.snapshot()))
    except OlmError as problem:
        return status, None, [warning(Code.CANNOT_READ, problem.message, None, problem.fix)]
    return status, runs[-1] if runs else None, unfinished_run_warnings(runs)


def unfinished_run_warnings(runs: Sequence[Run]) -> list[Finding]:
    """Not errors, since an unfinished run stops only the commands that change something."""
    return [replace(unfinished_finding(run), severity=Severity.WARNING) for run in unfinished_runs(runs)]


def wait_for_status(
    cluster: ClusterReader, hint: str | None, tag: str | None, seconds: float, events: WaitEvents
) -> tuple[Status, Run | None, list[Finding]]:
    """Polls `read_status` until OLM is healthy and at `tag`, or time is up. It outlasts an API outage."""
    deadline = cluster.clock.monotonic() + seconds
    while True:
        is_last = cluster.clock.monotonic() >= deadline
        try:
            status, run, findings = read_status(cluster, hint)
        except UnreachableError as problem:
            if is_last:
                raise
            events.waiting("OLM", problem.message)
        else:
            findings += _other_version(status, tag)
            if status.healthy and not errors(findings):
                return status, run, findings
            if is_last:
                timed_out = error(Code.TIMED_OUT, f"timed out after {seconds:g}s", None, "kubectl olm doctor")
                return status, run, findings + [timed_out] * bool(seconds)
            causes = [each.message for each in errors([*findings, *status.findings])]
            events.waiting("OLM", next(iter(causes), "it is not healthy"))
        cluster.clock.wait(_POLL_SECONDS)


def _other_version(status: Status, tag: str | None) -> list[Finding]:
    """Mixed versions count too, as when a sync has changed the Deployments but not yet the CRDs."""
    if tag is None:
        return []
    if (version := status.installation.version) != tag:
        return [error(Code.WRONG_VERSION, f"OLM is at {version or 'no known version'}, not at {tag}")]
    is_mixed = any(each.code is Code.MIXED_VERSIONS for each in status.findings)
    return [error(Code.WRONG_VERSION, f"not all of OLM is at {tag}")] * is_mixed
