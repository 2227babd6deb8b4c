"""Plans a whole upgrade: finds its path, and checks each hop as far as that is possible beforehand."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.bundles import Bundle, planned_bundle
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError
from kubectl_olm.engine.model import API_VERSION
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, Severity, apply_overrides, error, errors, info, warning
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.approval import chose_automatic, is_held_at_manual, stays_manual
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.health.status import failed_read_findings
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.properties import BundleProperties, properties_of
from kubectl_olm.subjects.operators.checks.assessment import Assessment, Assessor, labelled
from kubectl_olm.subjects.operators.checks.preconditions import (
    blocking_neighbour_findings,
    owner_findings,
    state_findings,
    upgradeable_findings,
)
from kubectl_olm.subjects.operators.path import Destination, Hop, UpgradePath, find_path


@dataclass(frozen=True, kw_only=True)
class OperatorPlan:
    """What `operator plan` shows, and `operator upgrade` sets out to do."""

    operator: Operator
    path: UpgradePath
    to: str | None
    assessments: tuple[Assessment, ...]  # one for each hop
    findings: tuple[Finding, ...]
    is_managed_elsewhere: bool = False  # so that an upgrade would be refused

    @property
    def hops(self) -> list[tuple[str | None, Hop, Assessment]]:
        """Each hop, with the version that it starts from."""
        starts = [self.operator.version, *(hop.version for hop in self.path.hops)]
        return list(zip(starts, self.path.hops, self.assessments, strict=False))

    @property
    def has_work(self) -> bool:
        operator, path = self.operator, self.path
        return path.moves(operator) or path.restores_automatic(operator) or operator.has_old_catalog_plan

    @property
    def edits_subscription(self) -> bool:
        operator, path = self.operator, self.path
        return (
            operator.is_automatic
            or path.restores_automatic(operator)
            or path.channel != operator.channel_name
        )

    @property
    def needs_resolution(self) -> bool:
        """Whether OLM has yet to make an InstallPlan on the way."""
        return not (self.path.is_complete and all(is_pending(self.operator, hop) for hop in self.path.hops))

    def document(self) -> Obj:
        hops = [
            {
                "from": start,
                "to": hop.version,
                "reversible": assessment.is_reversible,
                "channel": hop.channel or None,
            }
            for start, hop, assessment in self.hops
        ]
        return {
            "apiVersion": API_VERSION,
            "kind": "OperatorPlan",
            "name": self.operator.ref.name,
            "namespace": self.operator.ref.namespace,
            "from": self.operator.version,
            "to": self.to,
            "hops": hops,
            "findings": [each.document() for each in self.findings],
        }


def plan_operator_upgrade(
    cluster: ClusterReader,
    catalogs: CatalogReader,
    ref: Ref,
    to: Destination,
    options: Options,
    *,
    diff: bool = False,
    will_run: bool = False,
) -> OperatorPlan:
    """Only reads. That another tool manages the Subscription is an error only if the plan `will_run`."""
    reader, scope = Reader(cluster, ref.namespace, lenient=True), CatalogScope(cluster)
    operator = Operator.read(reader, ref)
    path = _ended_if_at_latest(find_path(operator, catalogs, cluster, to, scope), operator, to)
    assessments = tuple(_assess_hops(reader, catalogs, operator, path, diff=diff))
    end = path.hops[-1].version if path.hops else operator.version
    plan = OperatorPlan(
        operator=operator,
        path=path,
        to=to.version or (end if path.is_complete else path.head),
        assessments=assessments,
        findings=(),
    )
    findings = [
        *path.findings,
        *(each for assessment in assessments for each in assessment.findings),
        *_state_and_neighbour_findings(plan, catalogs, scope),
    ]
    if plan.has_work:
        owners = apply_overrides(
            owner_findings(operator.subscription, edits_it=plan.edits_subscription), options.allow
        )
        plan = replace(plan, is_managed_elsewhere=bool(errors(owners)))
        findings += owners if will_run else _as_warnings(owners)
    findings += _left_manual_findings(plan, is_refused=bool(errors(apply_overrides(findings, options.allow))))
    if path.hops:
        findings += reader.answer(partial(_first_hop_findings, operator, path.hops[0]))
    if any(gap.is_unrecorded for gap in reader.snapshot().failed_reads):
        findings += failed_read_findings(reader.snapshot())
    return replace(plan, findings=apply_overrides(findings, options.allow))


def is_pending(operator: Operator, hop: Hop) -> bool:
    """Whether the InstallPlan that awaits approval is for this hop."""
    return bool(
        operator.pending and (operator.pending.name, operator.channel_name) == (hop.name, hop.channel)
    )


def _ended_if_at_latest(path: UpgradePath, operator: Operator, to: Destination) -> UpgradePath:
    """Where the catalog cannot be read, takes the Subscription's word that there is no hop."""
    is_at_latest = operator.is_settled and operator.status.get("state") == "AtLatestKnown"
    if path.is_complete or path.hops or path.channel != operator.channel_name or not is_at_latest:
        return path
    no_hop = error(Code.NO_UPGRADE_PATH, f"OLM offers no hop from {operator.version}", operator.ref)
    return replace(path, is_complete=True, findings=(*path.findings, no_hop) if to.version else path.findings)


def _assess_hops(
    reader: Reader, catalogs: CatalogReader, operator: Operator, path: UpgradePath, *, diff: bool
) -> Iterator[Assessment]:
    """Checks each hop against the one before it. After a bundle without manifests, only the graph is used."""
    assessor = Assessor(reader, operator.group, diff=diff)
    old, old_properties = None, properties_of(operator.csv) if operator.csv else BundleProperties()
    for hop in path.hops:
        is_first = hop is path.hops[0]
        if is_first and is_pending(operator, hop):
            assessment, new = assessor.assess_install_plan(operator, operator.unfinished_plan or {})
        else:
            new = _bundle_in_catalog(catalogs, operator, hop) if is_first or old else None
            assessment = Assessment(findings=(), is_reversible=None)
            if new:
                old = assessor.installed(operator.csv, new) if is_first else old
                assessment = assessor.assess(old, new, hop.version)
            from_graph = _graph_findings(old_properties, hop, operator, has_manifests=bool(new))
            assessment = replace(
                assessment, findings=(*labelled(from_graph, hop.version), *assessment.findings)
            )
        yield assessment
        old, old_properties = new, hop.entry.properties if hop.entry else old_properties


def _graph_findings(
    old: BundleProperties, hop: Hop, operator: Operator, *, has_manifests: bool
) -> Iterator[Finding]:
    """What a bundle's properties tell without its manifests: new dependencies, and new API versions."""
    new, installed = hop.entry.properties if hop.entry else old, list(map(properties_of, operator.other_csvs))
    gained = new.requires - old.requires
    if needs := sorted(str(need) for need in gained if not any(each.meets(need) for each in installed)):
        yield warning(Code.NEW_DEPENDENCIES, one_line(f"needs {join(needs)}, so OLM will install more"))
    known = {(each.group, each.kind) for each in old.provides}
    added = sorted(each for each in new.provides - old.provides if (each.group, each.kind) in known)
    if added and not has_manifests:
        yield warning(Code.MANIFESTS_UNKNOWN, one_line(f"may be one-way, since it adds {join(added)}"))


def _state_and_neighbour_findings(
    plan: OperatorPlan, catalogs: CatalogReader, scope: CatalogScope
) -> Iterator[Finding]:
    operator = plan.operator
    others = [each for each in operator.neighbours if each.ref != operator.ref]
    blocking = list(blocking_neighbour_findings(others, operator.group, catalogs, scope))
    for finding in state_findings(operator):
        if not (blocking and finding.code is Code.RESOLUTION_FAILED):  # they say the same, with the cause
            yield finding
    yield from blocking if plan.needs_resolution else _as_warnings(blocking)


def _left_manual_findings(plan: OperatorPlan, *, is_refused: bool) -> Iterator[Finding]:
    """Warns if a Subscription that the user chose to be Automatic will be Manual after the command."""
    operator = plan.operator
    if is_refused or not plan.has_work:
        if is_held_at_manual(operator.subscription):
            yield stays_manual(operator.ref, operator.version)
    elif chose_automatic(operator.subscription) and plan.path.has_more:
        yield stays_manual(operator.ref, plan.to)


def _first_hop_findings(operator: Operator, hop: Hop, snapshot: Snapshot) -> list[Finding]:
    findings = list(upgradeable_findings(snapshot, operator.csv)) if operator.csv else []
    if (pending := operator.pending) and not is_pending(operator, hop):
        message = f"its InstallPlan for {pending.properties.version} is stale; an upgrade replaces it"
        findings.append(info(Code.INSTALL_PLAN_STALE, message, operator.ref))
    return findings


def _as_warnings(findings: Iterable[Finding]) -> list[Finding]:
    return [replace(each, severity=Severity.WARNING) for each in findings]


def bundles_on(
    reader: Reader, catalogs: CatalogReader, operator: Operator, path: UpgradePath
) -> Iterator[tuple[Hop, Bundle | None]]:
    """Each hop with its bundle, if the waiting InstallPlan or the catalog has the manifests."""
    for hop in path.hops:
        if is_pending(operator, hop):
            yield hop, planned_bundle(reader, operator.unfinished_plan or {}, hop.name)
        else:
            yield hop, _bundle_in_catalog(catalogs, operator, hop)


def _bundle_in_catalog(catalogs: CatalogReader, operator: Operator, hop: Hop) -> Bundle | None:
    with suppress(CatalogUnreadableError):
        bundle = hop.entry and Bundle.of(catalogs.manifests(operator.catalog_ref, hop.entry))
        return bundle if bundle and bundle.is_complete else None
    return None
