"""`operator list`: what runs, what is next, and what holds it back."""

from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.catalogs.catalog_reader import CatalogReader, read_graphs
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, Severity, info, warning
from kubectl_olm.kube.objects import Obj, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.approval import is_held_at_manual, stays_manual
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.csvs import version_of
from kubectl_olm.olm.health.operators import is_csv_healthy, is_healthy, read_deployments
from kubectl_olm.olm.health.status import failed_read_findings
from kubectl_olm.olm.kinds import (
    OPERATOR_CONDITION,
    OPERATOR_GROUP,
    SUBSCRIPTION,
)
from kubectl_olm.olm.operators import Operator, read_unfinished_plans
from kubectl_olm.olm.ranges import is_newer
from kubectl_olm.olm.subscriptions import read_subscriptions
from kubectl_olm.olm.v1 import extension_findings, read_extensions
from kubectl_olm.subjects.operators.checks.preconditions import state_findings, upgradeable_findings
from kubectl_olm.subjects.operators.path import Destination, UpgradePath, find_path


@dataclass(frozen=True, kw_only=True)
class Row:
    name: str
    namespace: str
    package: str | None = None
    channel: str | None = None
    approval: str | None = None
    installed: str | None = None
    next: str | None = None
    head: str | None = None
    healthy: bool
    holds: tuple[str, ...] = ()  # what keeps it from upgrading, in a word or two each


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


def list_operators(
    cluster: ClusterReader, catalogs: CatalogReader, namespace: str | None
) -> tuple[list[Row], list[Finding]]:
    """One row for each operator. No finding is an error, since a list only reports."""
    reader = read_subscriptions(cluster, namespace)
    reader.items(OPERATOR_CONDITION, reader.namespace or "")
    reader.items(OPERATOR_GROUP, reader.namespace or "", record_failure=False)
    read_extensions(reader)
    read_deployments(reader, reader.namespace or "")
    snapshot = read_unfinished_plans(reader)
    operators, scope = snapshot.operators(reader.namespace), CatalogScope(cluster)
    read_graphs(catalogs, operators)
    rows, findings = [], list[Finding]()
    for operator in operators:
        path = find_path(operator, catalogs, cluster, Destination(), scope)
        found = [*path.findings, *state_findings(operator)]
        found += upgradeable_findings(snapshot, operator.csv) if operator.csv else ()
        found += [stays_manual(operator.ref, operator.version)] * is_held_at_manual(operator.subscription)
        rows.append(_row(operator, path, found))
        findings += (
            replace(each, severity=Severity.WARNING) for each in found if each.code is not Code.PATH_UNKNOWN
        )
    rows += (_row_without_subscription(snapshot, csv) for csv in snapshot.unsubscribed_csvs(reader.namespace))
    findings += (
        info(Code.PATH_UNKNOWN, f"{each}, so only an InstallPlan tells what is next")
        for each in catalogs.failures
    )
    findings += what_is_left_out(reader, namespace)
    return sorted(rows, key=lambda row: (row.namespace, row.name)), findings


def _row_without_subscription(snapshot: Snapshot, csv: Obj) -> Row:
    return Row(
        name=name_of(csv),
        namespace=namespace_of(csv),
        installed=version_of(csv),
        healthy=is_csv_healthy(snapshot, csv),
        holds=("no Subscription",) * snapshot.knows(SUBSCRIPTION, namespace_of(csv)),
    )


def what_is_left_out(reader: Reader, namespace: str | None) -> list[Finding]:
    """Findings about what a list of the operators in `namespace`, or in all, may lack."""
    snapshot, findings = reader.snapshot(), []
    if not snapshot.knows(SUBSCRIPTION, reader.namespace or ""):
        findings.append(warning(Code.CANNOT_READ, "a dump does not say whether these are all the operators"))
    if reader.namespace != namespace:
        message = f"you may not list everywhere; this is namespace {reader.namespace}"
        findings.append(warning(Code.CANNOT_READ, message))
    return [*findings, *failed_read_findings(snapshot), *extension_findings(snapshot)]


def _row(operator: Operator, path: UpgradePath, findings: list[Finding]) -> Row:
    holds = ["approval"] if operator.awaits_approval and not operator.has_old_catalog_plan else []
    words = _HOLDS | ({Code.INSTALL_PLAN_STALE: "stale InstallPlan"} if operator.has_old_catalog_plan else {})
    holds += (words[each.code] for each in findings if each.code in words)
    is_stranded = operator.is_settled and not path.hops and is_newer(path.head or "", operator.version or "")
    return Row(
        name=operator.ref.name,
        namespace=operator.ref.namespace,
        package=operator.package_name,
        channel=operator.channel_name or None,
        approval="Automatic" if operator.is_automatic else "Manual",
        installed=operator.version,
        next=path.hops[0].version if path.hops else None,
        head=path.head,
        healthy=is_healthy(operator),
        holds=tuple(dict.fromkeys([*holds, *(["no path"] if is_stranded else [])])),
    )
