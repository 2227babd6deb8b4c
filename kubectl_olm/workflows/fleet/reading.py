"""What `fleet status`, `doctor`, `operators` and `readiness` do on each cluster."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.catalog_reader import CatalogReader, unknown_catalogs
from kubectl_olm.catalogs.registry.puller import PullSettings
from kubectl_olm.doctor.readiness.report import AlreadyThereError, ReadinessRequest, check_readiness
from kubectl_olm.doctor.report import diagnose_cluster
from kubectl_olm.kube.finding import Finding, error, errors
from kubectl_olm.olm.health.status import read_status
from kubectl_olm.subjects.operators.listing import list_operators
from kubectl_olm.workflows.fleet.clusters import Member
from kubectl_olm.workflows.fleet.report import ClusterState, Report


@dataclass(frozen=True)
class FleetCatalogs:
    """--read-catalog, and how to pull. One cluster may lack a catalog that the others have."""

    places: dict[str, str]
    pull: PullSettings

    def of(self, member: Member) -> tuple[CatalogReader, frozenset[str]]:
        """Also the names that this cluster does not know."""
        places = self.places
        unknown = frozenset(unknown_catalogs(member.cluster, places, member.namespace) if places else ())
        known = {name: place for name, place in places.items() if name not in unknown}
        return CatalogReader(member.cluster, known, None, self.pull), unknown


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


def operators(catalogs: FleetCatalogs, member: Member) -> Report:
    report, (reader, unknown) = status(member), catalogs.of(member)
    try:
        listing = list_operators(member.cluster, reader, member.namespace)
        rows, findings = listing.rows, listing.findings
    except OlmError as problem:
        rows, findings = [], [Finding.of(problem)]
    findings = [*errors(report.findings), *findings]
    is_healthy = all(each.healthy for each in rows) and not errors(findings)
    state = report.state if is_healthy else ClusterState.UNHEALTHY
    return replace(report, state=state, findings=tuple(findings), operators=rows, unknown_catalogs=unknown)


def readiness(request: ReadinessRequest, catalogs: FleetCatalogs, member: Member) -> Report:
    reader, unknown = catalogs.of(member)
    lacking = unknown_catalogs(
        member.cluster, [each.name for each in request.next_catalogs], member.namespace
    )
    own = replace(
        request, next_catalogs=tuple(each for each in request.next_catalogs if each.name not in lacking)
    )
    try:
        report = check_readiness(member.cluster, reader, own)
    except AlreadyThereError:
        return Report(context=member.context, state=ClusterState.UP_TO_DATE)
    move, blockers = report.stages[0].before, []
    for verdict in report.blockers:
        needed = [each["to"] for each in verdict.steps if each["before"] == move and verdict.has_schedule]
        blockers.append((verdict.package or verdict.name, f"upgrade to {needed[-1]}" if needed else "no way"))
    return Report(
        context=member.context,
        state={True: ClusterState.READY, False: ClusterState.BLOCKED, None: ClusterState.UNKNOWN}[
            report.can_move
        ],
        version=report.olm.version if report.olm else None,
        findings=tuple(report.findings),
        readiness=report.document(),
        blockers=tuple(blockers),
        unknown_catalogs=unknown.union(lacking),
    )


def catalogs_of_no_cluster(reports: Iterable[Report]) -> list[Finding]:
    """An error for each catalog's name among the flags that none of the clusters that answered knows."""
    unknown = [each.unknown_catalogs for each in reports if each.unknown_catalogs is not None]
    return [
        error(Code.WRONG_CATALOG, f"{name} is a catalog of no cluster")
        for name in sorted(frozenset.intersection(*unknown) if unknown else ())
    ]
