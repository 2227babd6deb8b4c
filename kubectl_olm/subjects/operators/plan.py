"""Plans the upgrades of operators: their hops in order, each with what can be checked of it now."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line, some
from kubectl_olm.catalogs.bundles import Bundle, planned_bundle
from kubectl_olm.catalogs.catalog_reader import CatalogReader, read_graphs
from kubectl_olm.engine.model import API_VERSION
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, Severity, apply_overrides, error, errors, info, warning
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.olm.approval import is_held_at_manual, stays_manual
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.health.status import failed_read_findings
from kubectl_olm.olm.install_plans import csv_sources
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.olm.operators import Operator, OperatorNamespace
from kubectl_olm.olm.properties import properties_of
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.checks.assessment import (
    Assessment,
    Assessor,
    companion_finding,
    unreadable_plan_finding,
)
from kubectl_olm.subjects.operators.checks.mirrored_images import images_of_version, missing_image_findings
from kubectl_olm.subjects.operators.checks.preconditions import (
    owner_findings,
    state_findings,
    upgradeable_findings,
)
from kubectl_olm.subjects.operators.cure import BrokenOperators
from kubectl_olm.subjects.operators.path import Destination, Hop, UpgradePath
from kubectl_olm.subjects.operators.schedule import Schedule, Scheduler


@dataclass(frozen=True)
class CheckedHop:
    start: str | None  # the version before it
    hop: Hop
    assessment: Assessment  # of its whole InstallPlan, but for the other operators that have a plan
    companions: tuple[str, ...]  # the other CSVs of that InstallPlan
    turn: int  # of that InstallPlan among its namespace's, from 1
    is_checked: bool  # else it is checked only at its turn, from the real InstallPlan

    def document(self) -> Obj:
        return {
            "from": self.start,
            "to": self.hop.version,
            "reversible": self.assessment.is_reversible,
            "checked": self.is_checked,
            "channel": self.hop.channel or None,
            "csv": self.hop.name,
            "with": list(self.companions),
            "turn": self.turn,
        }


@dataclass(frozen=True, kw_only=True)
class OperatorPlan:
    operator: Operator
    path: UpgradePath
    to: str | None  # None if the catalog cannot be read, and nothing else tells
    new_catalog: Ref | None
    hops: tuple[CheckedHop, ...]
    findings: tuple[Finding, ...] = ()
    is_managed_elsewhere: bool = False  # so that an upgrade would be refused
    changes: tuple[FieldChange, ...] = ()  # of its approval and config, for a sync
    is_exact: bool = False  # the user has named each hop
    stays: bool = False  # at its version, channel and catalog, so no path was looked for

    @property
    def has_work(self) -> bool:
        operator, path = self.operator, self.path
        if self.changes or self.stays:
            return bool(self.changes)
        is_moved = path.moves(operator) or self.new_catalog is not None
        return is_moved or path.restores_automatic(operator) or operator.has_old_catalog_plan

    @property
    def edits_subscription(self) -> bool:
        operator, path = self.operator, self.path
        is_moved = path.channel != operator.channel_name or self.new_catalog is not None
        return is_moved or operator.needs_hold or path.restores_automatic(operator)

    @property
    def destination(self) -> Destination:
        """Exactly what was shown, wherever the catalog moves meanwhile."""
        catalog = self.new_catalog.path if self.new_catalog else None
        stops = tuple((each.version, each.channel) for each in self.path.hops) if self.is_exact else ()
        return Destination(version=self.to, channel=self.path.channel, catalog=catalog, stops=stops)

    @property
    def flags(self) -> list[str]:
        """Those that choose its channel and catalog, if it moves to others."""
        channel = [f"--channel={self.path.channel}"] * (self.path.channel != self.operator.channel_name)
        return channel + ([f"--catalog={self.new_catalog.path}"] if self.new_catalog else [])

    def document(self) -> Obj:
        return {
            "apiVersion": API_VERSION,
            "kind": "OperatorPlan",
            "name": self.operator.ref.name,
            "namespace": self.operator.ref.namespace,
            "from": self.operator.version,
            "to": self.to,
            "channel": self.path.channel or None,
            "catalog": (self.new_catalog or self.operator.catalog_ref).path,
            "hops": [each.document() for each in self.hops],
            "findings": [each.document() for each in self.findings],
        } | ({"changes": list(map(str, self.changes))} if self.changes else {})


def findings_of(plans: Iterable[OperatorPlan]) -> tuple[Finding, ...]:
    return apply_overrides(each for plan in plans for each in plan.findings)


def plans_document(plans: list[OperatorPlan]) -> Obj:
    return {
        "apiVersion": API_VERSION,
        "kind": "OperatorPlanList",
        "items": [each.document() for each in plans],
        "findings": [each.document() for each in findings_of(plans)],
    }


def plan_upgrades(
    cluster: ClusterReader,
    catalogs: CatalogReader,
    goals: Mapping[Ref, Destination],
    options: Options,
    *,
    diff: bool = False,
    will_run: bool = False,
    is_all: bool = False,
    assumed: Sequence[Obj] = (),
    scope: CatalogScope | None = None,
) -> list[OperatorPlan]:
    """One plan for each goal, in the order in which they would begin.

    Another owner of a Subscription is an error only if the plans `will_run`. With `is_all` nobody has named
    these operators, so one that is pinned, or has nothing to do, is no error. `assumed` are objects that
    earlier runs will have written.
    """
    readers = {ref.namespace: Reader(cluster, ref.namespace, lenient=True) for ref in goals}
    namespaces = {ref.namespace: ref for ref in goals}
    read = {
        name: OperatorNamespace.read(readers[name], ref).assuming(assumed) for name, ref in namespaces.items()
    }
    read_graphs(catalogs, [each for namespace in read.values() for each in namespace.operators])
    scope, plans = scope or CatalogScope(cluster), list[OperatorPlan]()
    for name, namespace in read.items():
        own = {ref: to for ref, to in goals.items() if ref.namespace == name}
        broken = BrokenOperators.among(readers[name], map(namespace.operator, own))
        planner = _NamespacePlanner(
            readers[name],
            catalogs,
            broken.as_resolved(namespace),
            broken,
            options,
            diff=diff,
            will_run=will_run,
            is_all=is_all,
        )
        plans += planner.plans(own, scope)
    failed = catalogs.registry_findings()
    return [
        replace(each, findings=apply_overrides([*each.findings, *failed])) if each.hops else each
        for each in plans
    ]


@dataclass(frozen=True)
class _NamespacePlanner:
    reader: Reader
    catalogs: CatalogReader
    namespace: OperatorNamespace
    broken: BrokenOperators
    options: Options
    _: KW_ONLY
    diff: bool
    will_run: bool
    is_all: bool

    def plans(self, goals: Mapping[Ref, Destination], scope: CatalogScope) -> list[OperatorPlan]:
        pinned = {ref: to for ref, to in goals.items() if self._is_against_pin(ref, to)}
        stays = {
            ref: replace(to, version=self.namespace.operator(ref).version, limit=None, stops=())
            for ref, to in pinned.items()
        }
        takes_others, goals = Code.OTHER_OPERATORS in self.options.allow, {**goals, **stays}
        cluster = self.reader.cluster
        schedule = Scheduler(
            cluster, self.catalogs, scope, self.namespace, goals, takes_others=takes_others
        ).schedule()
        checked = self._check_hops(schedule)
        order = dict.fromkeys(
            [*(ref for joint in schedule.joint_hops for ref in joint.hops if ref in goals), *goals]
        )
        plans = []
        for ref in order:
            operator, to = self.namespace.operator(ref), goals[ref]
            path = (
                _ended_if_at_latest(schedule.paths[ref], operator, to)
                if ref not in schedule.new_catalogs
                else schedule.paths[ref]
            )
            end = path.hops[-1].version if path.hops else operator.version
            plan = OperatorPlan(
                operator=operator,
                path=path,
                to=to.version or (end if path.is_complete else path.head),
                new_catalog=schedule.new_catalogs.get(ref),
                hops=tuple(checked[ref]),
                is_exact=bool(to.stops),
            )
            plans.append(self._with_findings(plan, schedule, is_pinned=ref in pinned and path.has_more))
        return plans

    def _is_against_pin(self, ref: Ref, to: Destination) -> bool:
        operator = self.namespace.operator(ref)
        return operator.pin is not None and to.version != operator.version

    def _check_hops(self, schedule: Schedule) -> dict[Ref, list[CheckedHop]]:
        """In the order in which they run, each against the CRDs that those before it leave."""
        assessor = Assessor(self.reader, self.namespace.group, diff=self.diff)
        checked: dict[Ref, list[CheckedHop]] = defaultdict(list)
        hops = [hop for joint in schedule.joint_hops for hop in (*joint.hops.values(), *joint.dependencies)]
        prefetch_bundles(self.catalogs, self.namespace, hops)
        missing = self._missing_images(hops)
        for turn, joint in enumerate((each for each in schedule.joint_hops if each.hops), 1):
            unasked = [
                *((None, hop) for hop in joint.dependencies),
                *((ref, hop) for ref, hop in joint.hops.items() if ref not in schedule.paths),
            ]
            extra = [self._assess(assessor, hop, ()) for _, hop in unasked]
            told = [companion_finding(hop.name, hop.replaces, ref) for ref, hop in unasked]
            told += (each for _, hop in unasked for each in missing[hop.name])
            for ref in [each for each in joint.hops if each in schedule.paths][::-1]:
                hop, earlier = joint.hops[ref], checked[ref]
                own = self._assess(assessor, hop, earlier)
                own = replace(own, findings=(*missing[hop.name], *own.findings))
                is_checked = all(each.is_reversible is not None for each in (own, *extra))
                if ref == joint.lead:
                    own = _combined(own, extra, told)
                others = (
                    each.name for each in (*joint.hops.values(), *joint.dependencies) if each is not hop
                )
                start = earlier[-1].hop.version if earlier else self.namespace.operator(ref).version
                earlier.append(CheckedHop(start, hop, own, tuple(others), turn, is_checked))
        return checked

    def _missing_images(self, hops: list[Hop]) -> dict[str, list[Finding]]:
        images = {}
        for hop in hops:
            own = images_of_version(hop.entry, bundle_of(self.reader, self.catalogs, self.namespace, hop))
            unpacked = hop.entry.image if hop.entry and _waiting_plan_with(self.namespace, hop) else None
            images[hop.name] = [each for each in own if each != unpacked]
        return missing_image_findings(self.reader.cluster, self.catalogs, images)

    def _assess(self, assessor: Assessor, hop: Hop, earlier: Sequence[CheckedHop]) -> Assessment:
        bundle = bundle_of(self.reader, self.catalogs, self.namespace, hop)
        assessment = assessor.assess_csv(hop.name, hop.replaces, bundle)
        if not bundle and _waiting_plan_with(self.namespace, hop):
            return replace(assessment, findings=(unreadable_plan_finding(hop.name),))
        if assessment.is_reversible is not None or assessment.findings or not hop.entry:
            return assessment
        # With no manifests, only the APIs that the catalog lists can tell.
        if earlier and (before := earlier[-1].hop.entry):
            old = before.properties.provides
        else:
            csv = (
                self.namespace.snapshot.get(CSV.ref(hop.replaces, self.namespace.name))
                if hop.replaces
                else None
            )
            old = properties_of(csv).provides if csv else frozenset()
        known = {(each.group, each.kind) for each in old}
        if added := sorted(
            each for each in hop.entry.properties.provides - old if (each.group, each.kind) in known
        ):
            message = one_line(f"{hop.name}: may be one-way, since it adds {join(added)}")
            return replace(assessment, findings=(warning(Code.MANIFESTS_UNKNOWN, message),))
        return assessment

    def _with_findings(self, plan: OperatorPlan, schedule: Schedule, *, is_pinned: bool) -> OperatorPlan:
        operator, ref, allow = plan.operator, plan.operator.ref, self.options.allow
        findings = [*plan.path.findings, *(each for hop in plan.hops for each in hop.assessment.findings)]
        findings += self._namespace_findings(plan, schedule)
        if is_pinned:
            message, unpin = f"{ref.name} is pinned at {operator.version}", command("operator unpin", ref)
            findings.append((info if self.is_all else error)(Code.PINNED, message, ref, unpin))
        if plan.has_work:
            owners = apply_overrides(
                owner_findings(operator.subscription, edits_it=plan.edits_subscription), allow
            )
            plan = replace(plan, is_managed_elsewhere=bool(errors(owners)))
            findings += owners if self.will_run else _as_warnings(owners)
        elif self.is_all and not self.broken.replaced(ref):  # a stuck hop stops its whole namespace
            findings = [
                replace(each, severity=Severity.WARNING) if each.severity is Severity.ERROR else each
                for each in findings
            ]
        if errors(apply_overrides(findings, allow)) or not plan.has_work:
            findings += [stays_manual(ref, operator.version)] * is_held_at_manual(operator.subscription)
        elif plan.path.has_more and (operator.needs_hold or is_held_at_manual(operator.subscription)):
            findings.append(stays_manual(ref, plan.to))
        if plan.hops:
            findings += self.reader.answer(partial(_first_hop_findings, operator, plan.hops[0].hop))
        if any(gap.is_unrecorded for gap in self.reader.snapshot().failed_reads):
            findings += failed_read_findings(self.reader.snapshot())
        return replace(plan, findings=apply_overrides(findings, allow))

    def _namespace_findings(self, plan: OperatorPlan, schedule: Schedule) -> Iterator[Finding]:
        """The operator's state, and what the other Subscriptions have to do with it."""
        ref, own = plan.operator.ref, [each for each in schedule.joint_hops if plan.operator.ref in each.hops]
        blockers = [each for each in schedule.blockers if each.ref != ref]
        # A blocker says the same as OLM's ResolutionFailed condition, and names the cause.
        yield from (
            each
            for each in self.broken.findings(
                plan.operator, plan.to if plan.hops else None, self.options, *plan.flags
            )
            if not (blockers and each.code is Code.RESOLUTION_FAILED)
        )
        is_planned = plan.path.is_complete and all(each.is_waiting_in(schedule.namespace) for each in own)
        yield from _as_warnings(blockers) if is_planned else blockers
        if schedule.joint_hops and schedule.joint_hops[0].lead == ref:
            first = schedule.joint_hops[0]
            for other in (each for each in first.hops if each not in schedule.paths):
                yield from state_findings(self.namespace.operator(other))
            if held := [each.name for each in schedule.pins if each not in first.hops]:
                yield info(Code.PINNED, f"while {ref.name} moves, temporary pins hold {some(held, 10)}")


def _combined(own: Assessment, others: list[Assessment], findings: list[Finding]) -> Assessment:
    verdicts = {each.is_reversible for each in (own, *others)}
    return Assessment(
        findings=(*findings, *(finding for each in (own, *others) for finding in each.findings)),
        is_reversible=False if False in verdicts else None if None in verdicts else True,
        changes=tuple(change for each in (own, *others) for change in each.changes),
    )


def _ended_if_at_latest(path: UpgradePath, operator: Operator, to: Destination) -> UpgradePath:
    """Even with an unreadable catalog, OLM's AtLatestKnown tells that no hop is left."""
    is_at_latest = operator.is_settled and operator.status.get("state") == "AtLatestKnown"
    if path.is_complete or path.hops or path.channel != operator.channel_name or not is_at_latest:
        return path
    unreachable = error(Code.NO_UPGRADE_PATH, f"OLM offers no hop from {operator.version}", operator.ref)
    return replace(path, is_complete=True, findings=(*path.findings, *[unreachable] * bool(to.version)))


def _first_hop_findings(operator: Operator, hop: Hop, snapshot: Snapshot) -> list[Finding]:
    findings = list(upgradeable_findings(snapshot, operator.csv)) if operator.csv else []
    if (pending := operator.pending) and (pending.name, operator.channel_name) != (hop.name, hop.channel):
        message = f"the InstallPlan that waits is for {pending.name}; an upgrade replaces it"
        findings.append(info(Code.INSTALL_PLAN_STALE, message, operator.ref))
    return findings


def _as_warnings(findings: Iterable[Finding]) -> list[Finding]:
    return [replace(each, severity=Severity.WARNING) for each in findings]


def bundle_of(
    reader: Reader, catalogs: CatalogReader, namespace: OperatorNamespace, hop: Hop
) -> Bundle | None:
    """From an InstallPlan that waits, the catalog, or its image. None if its manifests cannot be read."""
    if plan := _waiting_plan_with(namespace, hop):
        return planned_bundle(reader, plan, hop.name)
    return catalogs.bundle(hop.catalog, hop.entry) if hop.entry else None


def prefetch_bundles(catalogs: CatalogReader, namespace: OperatorNamespace, hops: Iterable[Hop]) -> None:
    """Pulls at once all that `bundle_of` would pull one by one."""
    unplanned = (hop for hop in hops if not _waiting_plan_with(namespace, hop))
    catalogs.prefetch((hop.catalog, hop.entry) for hop in unplanned if hop.entry)


def _waiting_plan_with(namespace: OperatorNamespace, hop: Hop) -> Obj | None:
    plans = (each for each in namespace.pending_plans if hop.name in namespace.planned_csvs(each))
    return next(
        (each for each in plans if not hop.entry or csv_sources(each).get(hop.name) in (None, hop.catalog)),
        None,
    )
