"""What `fleet status`, `doctor` and `operators` do on each cluster."""

from collections.abc import Iterable
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.catalog_reader import CatalogReader, unknown_catalogs
from kubectl_olm.catalogs.registry.puller import PullSettings
from kubectl_olm.doctor.report import diagnose_cluster
from kubectl_olm.kube.finding import Finding, error, errors
from kubectl_olm.olm.health.status import read_status
from kubectl_olm.subjects.operators.listing import list_operators
from kubectl_olm.workflows.fleet.clusters import Member
from kubectl_olm.workflows.fleet.report import ClusterState, Report


def status(member: Member) -> Report:
    found, _, about_runs = read_status(member.cluster, member.namespace)
    return Report(
        context=member.context,
        state=ClusterState.HEALTHY if found.healthy else ClusterState.UNHEALTHY,
        version=found.installation.version,
        findings=(*found.findings, *about_runs),
    )


def doctor(member: Member) -> Report:
    report = status(member)
    try:
        findings = diagnose_cluster(member.cluster, member.namespace, None).findings
    except OlmError as problem:
        findings = (Finding.of(problem),)
    state = ClusterState.UNHEALTHY if errors(findings) else report.state
    return replace(report, findings=findings, state=state)


def operators(places: dict[str, str], pull: PullSettings, member: Member) -> Report:
    """`places` are those of --read-catalog. One cluster may lack a catalog that the others have."""
    cluster, report = member.cluster, status(member)
    unknown = frozenset(unknown_catalogs(cluster, places, member.namespace) if places else ())
    catalogs = CatalogReader(
        cluster, {name: place for name, place in places.items() if name not in unknown}, None, pull
    )
    try:
        listing = list_operators(cluster, catalogs, member.namespace)
        rows, findings = listing.rows, listing.findings
    except OlmError as problem:
        rows, findings = [], [Finding.of(problem)]
    findings = [*errors(report.findings), *findings]
    is_healthy = all(each.healthy for each in rows) and not errors(findings)
    state = report.state if is_healthy else ClusterState.UNHEALTHY
    return replace(report, state=state, findings=tuple(findings), operators=rows, unknown_catalogs=unknown)


def catalogs_of_no_cluster(reports: Iterable[Report]) -> list[Finding]:
    """An error for each name in --read-catalog that none of the clusters that answered knows."""
    unknown = [each.unknown_catalogs for each in reports if each.operators is not None]
    return [
        error(Code.WRONG_CATALOG, f"--read-catalog names {name}, which is a catalog of no cluster")
        for name in sorted(frozenset.intersection(*unknown) if unknown else ())
    ]
