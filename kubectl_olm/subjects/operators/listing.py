"""`operator list`: what runs, what is next, and what holds it back."""

from dataclasses import dataclass, replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, Severity, info, warning
from kubectl_olm.kube.objects import Obj, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.approval import is_held_at_manual, stays_manual
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.csvs import is_outgoing, phase_of, version_of
from kubectl_olm.olm.health.status import failed_read_findings
from kubectl_olm.olm.kinds import (
    CSV,
    INSTALL_PLAN,
    OPERATOR_CONDITION,
    OPERATOR_GROUP,
    PACKAGESERVER,
    SUBSCRIPTION,
)
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.ownership import olm_owner
from kubectl_olm.olm.ranges import is_newer
from kubectl_olm.olm.subscriptions import read_subscriptions
from kubectl_olm.olm.v1 import extension_findings, read_extensions
from kubectl_olm.subjects.operators.checks.fit import hold_findings
from kubectl_olm.subjects.operators.checks.readiness import state_findings
from kubectl_olm.subjects.operators.conditions import unready_deployments
from kubectl_olm.subjects.operators.path import Course, Destination, course_of, read_graphs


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
    holds: tuple[str, ...] = ()  # in a word or two each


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
    """It reports, and judges nothing: no finding is an error."""
    reader = read_subscriptions(cluster, namespace)
    reader.items(OPERATOR_CONDITION, reader.namespace or "")
    reader.items(OPERATOR_GROUP, reader.namespace or "", record_failure=False)
    read_extensions(reader)
    reader.items(kinds.DEPLOYMENT, reader.namespace or "", "olm.owner")
    waiting = OlmSnapshot.of(reader.snapshot()).operators(reader.namespace)
    for each in {chain.ref.namespace for chain in waiting if not chain.is_installed}:
        reader.items(INSTALL_PLAN, each)
    operators = reader.answer(partial(Operator.all_within, [chain.subscription for chain in waiting]))
    read_graphs(catalogs, operators)
    scope = CatalogScope(cluster)
    courses = [course_of(each, catalogs, cluster, Destination(), scope) for each in operators]
    rows, findings, snapshot = [], list[Finding](), reader.snapshot()
    for operator, course in zip(operators, courses, strict=True):
        told = [*course.findings, *state_findings(operator)]
        told += hold_findings(snapshot, operator.csv) if operator.csv else ()
        told += [stays_manual(operator.ref, operator.version)] * is_held_at_manual(operator.subscription)
        rows.append(_row(snapshot, operator, course, told))
        findings += (
            replace(each, severity=Severity.WARNING) for each in told if each.code is not Code.PATH_UNKNOWN
        )
    rows += (
        Row(
            name=name_of(csv),
            namespace=namespace_of(csv),
            installed=version_of(csv),
            healthy=_is_healthy(snapshot, csv),
            holds=("no Subscription",) * snapshot.knows(SUBSCRIPTION, namespace_of(csv)),
        )
        for csv in unsubscribed_csvs(snapshot, operators, reader.namespace)
    )
    findings += (
        info(Code.PATH_UNKNOWN, f"{each}, so only an InstallPlan tells what is next")
        for each in catalogs.failures
    )
    return sorted(rows, key=lambda row: (row.namespace, row.name)), findings + what_is_left_out(
        reader, namespace
    )


def what_is_left_out(reader: Reader, namespace: str | None) -> list[Finding]:
    """Of a list of the operators in `namespace`, or in all."""
    snapshot, findings = reader.snapshot(), []
    if not snapshot.knows(SUBSCRIPTION, reader.namespace or ""):
        findings.append(warning(Code.CANNOT_READ, "a dump does not say whether these are all the operators"))
    if reader.namespace != namespace:
        message = f"you may not list everywhere; this is namespace {reader.namespace}"
        findings.append(warning(Code.CANNOT_READ, message))
    return [*findings, *failed_read_findings(snapshot), *extension_findings(snapshot)]


def unsubscribed_csvs(snapshot: Snapshot, operators: list[Operator], namespace: str | None) -> list[Obj]:
    subscribed = {Ref.of(csv) for operator in operators for csv in operator.csvs}
    return [
        csv
        for csv in snapshot.all(CSV, namespace)
        if Ref.of(csv) not in subscribed and name_of(csv) != PACKAGESERVER and not is_outgoing(csv)
    ]


def _row(snapshot: Snapshot, operator: Operator, course: Course, findings: list[Finding]) -> Row:
    holds = ["approval"] if operator.pending else []
    words = _HOLDS | ({Code.INSTALL_PLAN_STALE: "stale InstallPlan"} if operator.has_old_catalog_plan else {})
    holds += (words[each.code] for each in findings if each.code in words)
    is_stranded = (
        operator.is_settled and not course.hops and is_newer(course.head or "", operator.version or "")
    )
    return Row(
        name=operator.ref.name,
        namespace=operator.ref.namespace,
        package=operator.package_name,
        channel=operator.channel_name or None,
        approval="Automatic" if operator.is_automatic else "Manual",
        installed=operator.version,
        next=course.hops[0].version if course.hops else None,
        head=course.head,
        healthy=bool(operator.csv and not operator.incoming_csv and _is_healthy(snapshot, operator.csv)),
        holds=tuple(dict.fromkeys([*holds, *(["no path"] if is_stranded else [])])),
    )


def _is_healthy(snapshot: Snapshot, csv: Obj) -> bool:
    own = (
        each for each in snapshot.held(kinds.DEPLOYMENT, namespace_of(csv)) if olm_owner(each) == Ref.of(csv)
    )
    return phase_of(csv) == "Succeeded" and not unready_deployments(snapshot, own)
