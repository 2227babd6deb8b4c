"""Plans the installs that files ask for, each after those that it depends on."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError
from kubectl_olm.catalogs.graph import Entry
from kubectl_olm.catalogs.resolution import (
    Choice,
    NamespaceState,
    Resolution,
    Resolver,
    Subscribed,
    UnsatisfiableError,
)
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, apply_overrides, error, errors
from kubectl_olm.kube.objects import Obj, grouped
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.kinds import CSV, OPERATOR_GROUP
from kubectl_olm.olm.operators import OlmSnapshot
from kubectl_olm.olm.other_owners import without_owner_marks
from kubectl_olm.olm.properties import PROPERTIES, BundleProperties
from kubectl_olm.subjects.operators.checks.assessment import Assessor, companion_finding
from kubectl_olm.subjects.operators.gitops.files import Desired, DesiredState
from kubectl_olm.subjects.operators.install import NewSubscription, choose_bundle, propose_subscription
from kubectl_olm.subjects.operators.path import Destination, Hop
from kubectl_olm.subjects.operators.plan import CheckedHop, OperatorPlan


@dataclass(frozen=True)
class Install:
    plan: OperatorPlan
    subscription: NewSubscription
    dependencies: tuple[Choice, ...]  # that have no file, so that OLM chooses their versions


class InstallPlanner:
    def __init__(
        self,
        cluster: ClusterReader,
        catalogs: CatalogReader,
        snapshot: OlmSnapshot,
        state: DesiredState,
        options: Options,
        plans: dict[Ref, OperatorPlan],
    ) -> None:
        """`plans` know each operator's version, but have no hop yet."""
        self._cluster, self._catalogs, self._snapshot, self._options = cluster, catalogs, snapshot, options
        self._scope, self._plans = CatalogScope(cluster), plans
        self._missing = {
            each.ref: each for each in state.operators if each.csv and each.ref not in snapshot.objects
        }
        self._others = {ref: without_owner_marks(obj) for ref, obj in state.others.items()}
        self._states: dict[str, NamespaceState] = {}  # as the installs and hops so far leave each namespace
        self.unfit: dict[Ref, OperatorPlan] = {}  # beside the others' versions
        self.refused: dict[Ref, OperatorPlan] = {}  # for any other reason

    def those_that_fit(self, refs: list[Ref], upgrades: list[OperatorPlan]) -> list[Install]:
        """Those that OLM can install after these upgrades, with no other operator moving. In order."""
        installs = []
        for namespace, waiting in grouped(refs, lambda ref: [ref.namespace]).items():
            state = self._states.get(namespace) or NamespaceState.of(self._snapshot.in_namespace(namespace))
            ends = ((each.operator.ref, each.path.hops[-1]) for each in upgrades if each.path.hops)
            hops = {
                ref: Choice(catalog=hop.catalog, entry=hop.entry)
                for ref, hop in ends
                if hop.entry and ref.namespace == namespace
            }
            self._states[namespace] = state.after(Resolution(hops=hops, dependencies=()))
            while install := next(filter(None, map(self._attempt, waiting)), None):
                installs.append(install)
                waiting = [ref for ref in waiting if ref in self._missing and ref not in self.refused]
        return installs

    def _attempt(self, ref: Ref) -> Install | None:
        desired, plan, state = self._missing[ref], self._plans[ref], self._states[ref.namespace]
        entry = self._entry_of(desired)
        new = Subscribed(
            ref=ref,
            package=desired.package,
            catalog=desired.catalog,
            channel=desired.channel or "",
            csv=None,
            starting_csv=desired.csv,
        )
        joined = replace(state, subscriptions=(*state.subscriptions, new))
        self.unfit.pop(ref, None)
        try:
            resolution = self._resolve(joined) if entry else None
            install = self._checked(desired, entry, resolution.dependencies if resolution else ())
        except OlmError as problem:
            is_unfit = isinstance(problem, UnsatisfiableError)
            message = one_line(f"{desired.csv} cannot be installed: {problem.message}", 2000)
            refused = replace(plan, findings=(error(problem.code, message, ref, problem.fix), *plan.findings))
            (self.unfit if is_unfit else self.refused)[ref] = refused
            return None
        if errors(install.plan.findings):
            self.refused[ref] = install.plan
            return None
        self._states[ref.namespace] = joined.after(resolution) if resolution else state
        self._others |= install.subscription.others
        del self._missing[ref]
        return install

    def _entry_of(self, desired: Desired) -> Entry | None:
        with suppress(CatalogUnreadableError):
            graph = self._catalogs.graphs(desired.catalog, [desired.package])[desired.package]
            channels = [desired.channel] if desired.channel or not graph else graph.channels
            entries = (
                (each for channel in channels for each in graph.entries_of(str(channel))) if graph else ()
            )
            return next((each for each in entries if each.name == desired.csv), None)
        return None

    def _resolve(self, state: NamespaceState) -> Resolution | None:
        """With all others held. None if that cannot be predicted."""
        namespace = self._snapshot.in_namespace(state.subscriptions[-1].ref.namespace)
        held = {each.ref: state.csvs[each.csv].version for each in state.subscriptions if each.csv}
        try:
            resolution = Resolver(self._catalogs, self._scope, namespace).resolve(state.pinned(held))
        except OlmError as problem:
            if isinstance(problem, UnsatisfiableError):
                raise
            return None
        with_files = {each.package for ref, each in self._missing.items() if ref.namespace == namespace.name}
        if first := sorted({each.entry.properties.package for each in resolution.dependencies} & with_files):
            raise UnsatisfiableError(f"it needs {join(first)}, which cannot be installed before it")
        return resolution

    def _checked(self, desired: Desired, entry: Entry | None, dependencies: tuple[Choice, ...]) -> Install:
        cluster, catalogs, ref, plan = self._cluster, self._catalogs, desired.ref, self._plans[desired.ref]
        to = Destination(version=plan.to, channel=desired.channel or (entry.channel if entry else None))
        choice = choose_bundle(cluster, catalogs, desired.package, ref.namespace, desired.catalog.path, to)
        others = {
            key: obj for key, obj in self._others.items() if (key.namespace or key.name) == ref.namespace
        }
        new = NewSubscription(manifest=without_owner_marks(desired.manifest), choice=choice, others=others)
        subscribing = propose_subscription(cluster, catalogs, new, self._options).plan
        groups = {key: obj for key, obj in subscribing.contents.items() if OPERATOR_GROUP.matches(key)}
        group = next(iter(groups.values()), plan.operator.group)
        hop = Hop(
            name=desired.csv,
            version=str(plan.to),
            catalog=desired.catalog,
            channel=desired.channel or "",
            entry=entry,
        )
        bundle = catalogs.bundle(hop.catalog, entry) if entry else None
        assessment = Assessor(Reader(cluster, ref.namespace, lenient=True), group).assess_csv(
            hop.name, "", bundle
        )
        companions = tuple(each.entry.name for each in dependencies)
        findings: list[Finding] = [*plan.findings, *subscribing.findings, *assessment.findings]
        findings += (companion_finding(name, "", None) for name in companions)
        is_checked = assessment.is_reversible is not None and not companions
        plan = replace(
            plan,
            path=replace(plan.path, hops=(hop,)),
            hops=(CheckedHop(None, hop, assessment, companions, 1, is_checked),),
            findings=apply_overrides([*findings, *catalogs.registry_findings()], self._options.allow),
            stays=False,
        )
        return Install(plan, replace(new, others=others | groups), dependencies)

    def as_installed(self, installs: list[Install]) -> Iterator[Obj]:
        """What OLM's resolver will see of them, for planning the hops that follow."""
        for install in installs:
            manifest, (hop,) = install.subscription.manifest, install.plan.path.hops
            yield manifest | {"status": {"installedCSV": hop.name, "state": "AtLatestKnown"}}
            own = (
                hop.entry.properties
                if hop.entry
                else BundleProperties(package=manifest["spec"]["name"], version=hop.version)
            )
            for name, properties in (
                (hop.name, own),
                *((each.entry.name, each.entry.properties) for each in install.dependencies),
            ):
                noted = {PROPERTIES: json.dumps({"properties": properties.as_list()})}
                csv = CSV.ref(name, Ref.of(manifest).namespace).bare_object(annotations=noted)
                yield csv | {"spec": {"version": properties.version}, "status": {"phase": "Succeeded"}}
