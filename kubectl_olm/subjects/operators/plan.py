"""`operator plan`: the hops, each with what can be told of it now."""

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
from kubectl_olm.subjects.operators.checks.assessment import Assessment, Assessor, assess_approval, labelled
from kubectl_olm.subjects.operators.checks.preconditions import (
    blockers_among,
    owner_findings,
    state_findings,
    upgradeable_findings,
)
from kubectl_olm.subjects.operators.path import Destination, Hop, UpgradePath, find_path


@dataclass(frozen=True, kw_only=True)
class OperatorPlan:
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
                "reversible": checked.is_reversible,
                "channel": hop.channel or None,
            }
            for start, hop, checked in self.hops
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
    """Another owner of the Subscription is an error only if the plan `will_run`."""
    reader, scope = Reader(cluster, ref.namespace, lenient=True), CatalogScope(cluster)
    operator = Operator.read(reader, ref)
    path = find_path(operator, catalogs, cluster, to, scope)
    if (
        not (path.is_complete or path.hops)
        and path.channel == operator.channel_name
        and _is_at_rest(operator)
    ):
        unreachable = error(Code.NO_UPGRADE_PATH, f"OLM offers no hop from {operator.version}", ref)
        path = replace(path, is_complete=True, findings=(*path.findings, *[unreachable] * bool(to.version)))
    assessments = tuple(_assessments(reader, catalogs, operator, path, diff=diff))
    findings = [*path.findings, *(each for checked in assessments for each in checked.findings)]
    end = path.hops[-1].version if path.hops else operator.version
    plan = OperatorPlan(
        operator=operator,
        path=path,
        to=to.version or (end if path.is_complete else path.head),
        assessments=assessments,
        findings=(),
    )
    others = [each for each in operator.neighbours if each.ref != ref]
    blockers = list(blockers_among(others, operator.group, catalogs, scope))
    findings += (  # a blocker says the same as OLM's complaint, and names the cause
        each for each in state_findings(operator) if not (blockers and each.code is Code.RESOLUTION_FAILED)
    )
    findings += _as_errors_if(blockers, blocks=plan.needs_resolution)
    if plan.has_work:
        owners = apply_overrides(
            owner_findings(operator.subscription, edits_it=plan.edits_subscription), options.allow
        )
        plan = replace(plan, is_managed_elsewhere=bool(errors(owners)))
        findings += _as_errors_if(owners, blocks=will_run)
    if errors(apply_overrides(findings, options.allow)) or not plan.has_work:
        findings += [stays_manual(ref, operator.version)] * is_held_at_manual(operator.subscription)
    elif chose_automatic(operator.subscription) and path.has_more:
        findings.append(stays_manual(ref, plan.to))
    if path.hops:
        findings += reader.answer(partial(_before_the_first_hop, operator, path))
    if any(gap.is_unrecorded for gap in reader.snapshot().failed_reads):
        findings += failed_read_findings(reader.snapshot())
    return replace(plan, findings=apply_overrides(findings, options.allow))


def _as_errors_if(findings: Iterable[Finding], *, blocks: bool) -> list[Finding]:
    return [each if blocks else replace(each, severity=Severity.WARNING) for each in findings]


def _is_at_rest(operator: Operator) -> bool:
    return operator.is_settled and operator.status.get("state") == "AtLatestKnown"


def _before_the_first_hop(operator: Operator, path: UpgradePath, snapshot: Snapshot) -> list[Finding]:
    findings = list(upgradeable_findings(snapshot, operator.csv)) if operator.csv else []
    if operator.pending and not is_pending(operator, path.hops[0]):
        message = (
            f"its InstallPlan for {operator.pending.properties.version} is stale; an upgrade replaces it"
        )
        findings.append(info(Code.INSTALL_PLAN_STALE, message, operator.ref))
    return findings


def is_pending(operator: Operator, hop: Hop) -> bool:
    return bool(
        operator.pending and (operator.pending.name, operator.channel_name) == (hop.name, hop.channel)
    )


def _assessments(
    reader: Reader, catalogs: CatalogReader, operator: Operator, path: UpgradePath, *, diff: bool
) -> Iterator[Assessment]:
    assessor, old = Assessor(reader, operator.group, diff=diff), None
    properties, is_blind = properties_of(operator.csv) if operator.csv else BundleProperties(), False
    for hop in path.hops:
        is_first = hop is path.hops[0]
        if is_first and is_pending(operator, hop):
            checked, new = assess_approval(reader, assessor, operator, operator.unfinished_plan or {})
        else:
            new = None if is_blind else _bundle_in_catalog(catalogs, operator, hop)
            checked = Assessment(findings=(), is_reversible=None)
            if new:
                checked = assessor.assess(
                    assessor.installed(operator.csv, new) if is_first else old, new, hop.version
                )
            told = _by_traits(properties, hop, operator, is_read=bool(new))
            checked = replace(checked, findings=(*labelled(told, hop.version), *checked.findings))
        yield checked
        old, is_blind = new, new is None
        properties = hop.entry.properties if hop.entry else properties


def bundles_on(
    reader: Reader, catalogs: CatalogReader, operator: Operator, path: UpgradePath
) -> Iterator[tuple[Hop, Bundle | None]]:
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


def _by_traits(old: BundleProperties, hop: Hop, operator: Operator, *, is_read: bool) -> Iterator[Finding]:
    """What the graph alone tells."""
    new, present = hop.entry.properties if hop.entry else old, list(map(properties_of, operator.other_csvs))
    gained = new.requires - old.requires
    if needs := sorted(str(need) for need in gained if not any(each.meets(need) for each in present)):
        yield warning(Code.NEW_DEPENDENCIES, one_line(f"needs {join(needs)}, so OLM will install more"))
    known = {(each.group, each.kind) for each in old.provides}
    added = sorted(each for each in new.provides - old.provides if (each.group, each.kind) in known)
    if added and not is_read:
        yield warning(Code.MANIFESTS_UNKNOWN, one_line(f"may be one-way, since it adds {join(added)}"))
