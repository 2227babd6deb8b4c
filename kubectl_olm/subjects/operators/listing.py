"""`operator list`: what runs, what is next, and what holds it back."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line, some
from kubectl_olm.catalogs.catalog_reader import CatalogReader, read_graphs
from kubectl_olm.catalogs.graph import Graph
from kubectl_olm.catalogs.resolver import in_order_of_preference
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.finding import Finding, Severity, error, info, warning
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import Obj, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.approval import is_held_at_manual, stays_manual
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.csvs import deployment_refs, version_of
from kubectl_olm.olm.health.operators import is_csv_healthy, is_healthy, read_deployments
from kubectl_olm.olm.health.status import failed_read_findings
from kubectl_olm.olm.kinds import (
    CSV,
    OPERATOR_CONDITION,
    OPERATOR_GROUP,
    SUBSCRIPTION,
)
from kubectl_olm.olm.operators import Operator, OperatorNamespace, read_unfinished_plans
from kubectl_olm.olm.packages import read_packages
from kubectl_olm.olm.ranges import is_newer
from kubectl_olm.olm.subscriptions import command, read_subscriptions
from kubectl_olm.olm.v1 import extension_findings, read_extensions
from kubectl_olm.subjects.operators.checks.preconditions import (
    state_findings,
    unresolved,
    upgradeable_findings,
)
from kubectl_olm.subjects.operators.outlook import Outlook
from kubectl_olm.subjects.operators.path import Destination, UpgradePath, find_path


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str
    namespace: str
    package: str | None = None
    catalog: Ref | None = None
    channel: str | None = None
    approval: str | None = None
    installed: str | None = None
    next: str | None = None
    is_next_known: bool = True
    head: str | None = None
    newer_channels: tuple[str, ...] = ()
    pinned: bool = False
    outdated: bool | None  # None if it cannot be told
    healthy: bool
    is_health_known: bool
    holds: tuple[str, ...] = ()  # what keeps it from upgrading, in a word or two each
    held_by: tuple[str, ...] = ()  # the neighbours among that

    @property
    def unhealthy(self) -> bool | None:
        return not self.healthy if self.is_health_known else None

    def document(self) -> Obj:
        return {
            "name": self.name,
            "namespace": self.namespace,
            "package": self.package,
            "catalog": self.catalog.name if self.catalog else None,
            "catalogNamespace": self.catalog.namespace if self.catalog else None,
            "channel": self.channel,
            "approval": self.approval,
            "installed": self.installed,
            "next": self.next,
            "nextKnown": self.is_next_known,
            "head": self.head,
            "newerChannels": list(self.newer_channels),
            "pinned": self.pinned,
            "outdated": self.outdated,
            "healthy": self.healthy,
            "healthKnown": self.is_health_known,
            "holds": list(self.holds),
            "heldBy": list(self.held_by),
        }


@dataclass(frozen=True)
class Listing:
    rows: list[Row]
    findings: list[Finding]  # none is an error, since a list only reports
    has_all: bool  # no operator can be missing from it

    def any_is(self, states: Collection[str]) -> bool:
        """A state is "outdated" or "unhealthy"."""
        return any(getattr(row, state) for row in self.rows for state in states)

    def blind_spots(self, states: Collection[str]) -> Iterator[Finding]:
        """An error wherever such an operator could have gone unseen."""
        if states and not self.has_all:
            yield error(Code.CANNOT_READ, "there may be operators that could not be listed")
        for state in dict.fromkeys(states):
            if names := [f"{row.namespace}/{row.name}" for row in self.rows if getattr(row, state) is None]:
                yield error(Code.CANNOT_READ, f"it is unknown whether these are {state}: {some(names, 5)}")


_HOLDS = {
    Code.NO_UPGRADE_PATH: "no path",
    Code.DEPRECATED: "deprecated",
    Code.UPGRADE_HELD: "held by itself",
    Code.LEFT_MANUAL: "left Manual",
    Code.WRONG_CATALOG: "no such catalog",
    Code.WRONG_PACKAGE: "not in its catalog",
    Code.WRONG_CHANNEL: "no such channel",
    Code.RESOLUTION_FAILED: "unresolved",
    Code.INSTALL_PLAN_STALE: "failed InstallPlan",
}
_SAID_ONCE = (Code.PATH_UNKNOWN, Code.RESOLUTION_FAILED)  # for a catalog, and for a namespace


def list_operators(cluster: ClusterReader, catalogs: CatalogReader, namespace: str | None) -> Listing:
    reader = read_subscriptions(cluster, namespace)
    reader.items(OPERATOR_CONDITION, reader.namespace or "")
    reader.items(OPERATOR_GROUP, reader.namespace or "", record_failure=False)
    read_extensions(reader)
    read_deployments(reader, reader.namespace or "")
    snapshot = read_unfinished_plans(reader)
    operators, scope = snapshot.operators(reader.namespace), CatalogScope(cluster)
    graphs = read_graphs(catalogs, operators)
    rows, findings = [], list[Finding]()
    for place in dict.fromkeys(each.namespace for each in operators):
        outlook = Outlook(place, catalogs, scope)
        for operator in place.operators:
            path = find_path(operator, catalogs, cluster, Destination(), scope)
            found = [*path.findings, *state_findings(operator)]
            found += upgradeable_findings(snapshot, operator.csv) if operator.csv else ()
            found += [stays_manual(operator.ref, operator.version)] * is_held_at_manual(operator.subscription)
            heads = _heads(operator, graphs.get((operator.catalog_ref, operator.package_name)), cluster)
            row, held_back = _with_next(_row(operator, path, heads, found), operator, path, outlook)
            rows.append(row)
            findings += (_as_warning(each, operator) for each in found if each.code not in _SAID_ONCE)
            findings += held_back
        findings += _unresolved(place, outlook)
    rows += (_row_without_subscription(snapshot, csv) for csv in snapshot.unsubscribed_csvs(reader.namespace))
    findings += (
        info(Code.PATH_UNKNOWN, f"{each}, so only an InstallPlan tells what is next")
        for each in catalogs.failures
    )
    findings += what_is_left_out(reader, namespace)
    is_listed = all(snapshot.knows(kind, reader.namespace or "") for kind in (SUBSCRIPTION, CSV))
    rows.sort(key=lambda row: (row.namespace, row.name))
    return Listing(rows, findings, is_listed and reader.namespace == namespace)


def _as_warning(finding: Finding, operator: Operator) -> Finding:
    """Among many operators, each message must say whose it is."""
    whose = "" if str(operator.ref) in finding.message else f"{operator.ref}: "
    return replace(finding, severity=Severity.WARNING, message=whose + finding.message)


def _unresolved(namespace: OperatorNamespace, outlook: Outlook) -> Iterator[Finding]:
    reported = (each.failed_condition("ResolutionFailed") for each in namespace.operators)
    if why := outlook.failure or next(map(quoted, filter(None, reported)), None):
        yield unresolved(namespace.name, why)


def _row_without_subscription(snapshot: Snapshot, csv: Obj) -> Row:
    is_certain = snapshot.knows(SUBSCRIPTION, namespace_of(csv))
    return Row(
        name=name_of(csv),
        namespace=namespace_of(csv),
        installed=version_of(csv),
        is_next_known=is_certain,
        outdated=False if is_certain else None,  # it follows no channel
        healthy=(healthy := is_csv_healthy(snapshot, csv)),
        is_health_known=not healthy or _are_deployments_known(snapshot, csv),
        holds=("no Subscription",) * is_certain,
    )


def _are_deployments_known(snapshot: Snapshot, csv: Obj | None) -> bool:
    return not any(map(snapshot.why_unknown, deployment_refs(csv) if csv else ()))


def what_is_left_out(reader: Reader, namespace: str | None) -> list[Finding]:
    """Findings about what a list of the operators in `namespace`, or in all, may lack."""
    snapshot, findings = reader.snapshot(), []
    if not snapshot.knows(SUBSCRIPTION, reader.namespace or ""):
        findings.append(warning(Code.CANNOT_READ, "a dump does not say whether these are all the operators"))
    if reader.namespace != namespace:
        message = f"you may not list everywhere; this is namespace {reader.namespace}"
        findings.append(warning(Code.CANNOT_READ, message))
    return [*findings, *failed_read_findings(snapshot), *extension_findings(snapshot)]


def _heads(operator: Operator, graph: Graph | None, cluster: ClusterReader) -> dict[str, str]:
    """The version at the head of each channel. The packages API has them too, if the catalog is closed."""
    heads = {}
    if graph:
        for channel in graph.channels:
            with suppress(OlmError):  # it is malformed
                heads[channel] = in_order_of_preference(graph.entries_of(channel))[0].version
        return heads
    with suppress(ApiError):
        offers = read_packages(cluster, operator.ref.namespace, "", operator.package_name)
        own = (package for package in offers if package.catalog == operator.catalog_ref)
        heads = {each.name: each.version for package in own for each in package.channels}
    return heads


def _row(operator: Operator, path: UpgradePath, heads: dict[str, str], findings: list[Finding]) -> Row:
    holds = ["approval"] if operator.awaits_approval and not operator.has_old_catalog_plan else []
    words = _HOLDS | ({Code.INSTALL_PLAN_STALE: "stale InstallPlan"} if operator.has_old_catalog_plan else {})
    holds += (words[each.code] for each in findings if each.code in words)
    is_behind = is_newer(path.head or "", operator.version or "")
    holds += ["no path"] * (operator.is_settled and not path.hops and is_behind)
    holds += ["pinned"] * bool(operator.pin)
    holds += ["temporary pin"] * (operator.package_name in operator.namespace.temporary_pins)
    if operator.pin and operator.pin.version == operator.version:
        outdated: bool | None = False  # it is where its admin wants it
    else:
        outdated = bool(path.hops or is_behind) or (False if path.head and operator.version else None)
    newest, healthy = path.head or operator.version or "", is_healthy(operator)
    return Row(
        name=operator.ref.name,
        namespace=operator.ref.namespace,
        package=operator.package_name,
        catalog=operator.catalog_ref,
        channel=operator.channel_name or None,
        approval="Automatic" if operator.is_automatic else "Manual",
        installed=operator.version,
        head=path.head,
        newer_channels=tuple(sorted(name for name, head in heads.items() if is_newer(head, newest))),
        pinned=bool(operator.pin),
        outdated=outdated,
        healthy=healthy,
        is_health_known=operator.is_known
        and (not healthy or _are_deployments_known(operator.snapshot, operator.csv)),
        holds=tuple(dict.fromkeys(holds)),
    )


def _with_next(
    row: Row, operator: Operator, path: UpgradePath, outlook: Outlook
) -> tuple[Row, list[Finding]]:
    """`path` is the one that it would take alone. What OLM has already planned outranks a prediction."""
    if operator.incoming_csv:
        return replace(row, next=version_of(operator.incoming_csv)), []
    planned = operator.pending.properties.version if operator.pending else None
    if outlook.failure:
        return replace(row, next=planned, holds=tuple(dict.fromkeys([*row.holds, "unresolved"]))), []
    if not outlook.resolution:
        is_at_end = path.head is not None and path.is_complete and not path.hops
        stays = bool(operator.csv) and (is_at_end or (row.pinned and row.outdated is False))
        return replace(row, next=planned, is_next_known=bool(planned) or stays), []
    choice = outlook.resolution.hops.get(operator.ref)
    row = replace(row, next=planned or (choice.entry.version if choice else None))
    alone = path.hops[0].entry if path.hops and operator.csv else None
    is_pinned = operator.pin or operator.package_name in operator.namespace.temporary_pins
    if not alone or is_pinned or alone.version in (row.next, choice and choice.entry.version):
        return row, []
    obstacles = outlook.obstacles(operator, alone)
    why = some(list(obstacles.values()), 3) or "it does not fit what else runs in its namespace"
    message = one_line(f"{operator.ref} is held back from {alone.version}: {why}")
    plan = command("operator plan", operator.ref, f"--to={alone.version}")
    row = replace(row, holds=(*row.holds, "neighbour"), held_by=tuple(sorted(obstacles)))
    return row, [warning(Code.NO_UPGRADE_PATH, message, operator.ref, f"to see what would work: {plan}")]
