"""How a cluster differs from the files: what is installed, configured and upgraded, and what is refused.

A refusal is of one operator. That one is left as it is, and the others are planned without it.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property

from kubectl_olm.base.clock import seconds_of
from kubectl_olm.base.codes import Code
from kubectl_olm.base.disclosure import verdicts_in
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import count, join, one_line, some
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError
from kubectl_olm.engine.history.run import Run, State
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, apply_overrides, error, errors, fix_options, info, warning
from kubectl_olm.kube.objects import Obj, annotations_of, grouped, is_deleting, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.manifests.merge import changes
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.approval import chose_automatic, with_manual_for_good
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.csvs import version_in_name
from kubectl_olm.olm.health.operators import is_healthy, read_deployments
from kubectl_olm.olm.kinds import CSV, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.other_owners import subscription_owner
from kubectl_olm.olm.packages import read_packages
from kubectl_olm.olm.ranges import is_newer
from kubectl_olm.olm.subscription_config import config_changes, config_of
from kubectl_olm.olm.subscriptions import command, list_unless_refused
from kubectl_olm.subjects.operators.checks.preconditions import owner_findings
from kubectl_olm.subjects.operators.gitops.files import Desired, DesiredState
from kubectl_olm.subjects.operators.gitops.installs import Install, InstallPlanner
from kubectl_olm.subjects.operators.path import Destination, UpgradePath
from kubectl_olm.subjects.operators.plan import OperatorPlan, findings_of, plan_upgrades, plans_document
from kubectl_olm.subjects.operators.subject import OperatorSubject

RETRY_AFTER = "kubectl-olm/retry-after"


@dataclass(frozen=True, kw_only=True)
class SyncPlan:
    desired: dict[Ref, Desired]
    first_installs: list[Install]
    existing: list[OperatorPlan]  # of all the others, those with hops in the order in which they begin
    last_installs: list[Install]  # that need a neighbour's hop
    notes: tuple[Finding, ...]  # about no single operator

    @property
    def plans(self) -> list[OperatorPlan]:
        return [
            *(each.plan for each in self.first_installs),
            *self.existing,
            *(each.plan for each in self.last_installs),
        ]

    @property
    def runnable(self) -> list[OperatorPlan]:
        return [each for each in self.plans if each.has_work and not errors(each.findings)]

    @property
    def findings(self) -> tuple[Finding, ...]:
        return apply_overrides([*findings_of(self.plans), *self.notes])

    def document(self) -> Obj:
        files = (self.desired[each.operator.ref].file for each in self.plans)
        items = [
            plan.document() | {"file": file and file.name}
            for plan, file in zip(self.plans, files, strict=True)
        ]
        return plans_document([]) | {"items": items, "findings": [each.document() for each in self.findings]}


def plan_sync(
    cluster: ClusterReader,
    catalogs: CatalogReader,
    state: DesiredState,
    options: Options,
    *,
    namespace: str | None,
    diff: bool,
    will_run: bool,
) -> SyncPlan:
    """An operator that is where its file says costs no request of its own, and no catalog."""
    snapshot = _read(cluster, {each.ref.namespace for each in state.operators}, namespace)
    planner = _Planner(cluster, catalogs, snapshot, options, will_run, CatalogScope(cluster))
    versioned = {each.ref: each for each in state.operators if each.csv}
    read_catalogs_of(catalogs, [each for each in versioned.values() if planner.must_move(each)])
    plans = {ref: planner.compared(each) for ref, each in versioned.items()}
    moving = [
        ref for ref, plan in plans.items() if planner.must_move(versioned[ref]) and not errors(plan.findings)
    ]
    installer = InstallPlanner(cluster, catalogs, snapshot, state, options, plans)
    first = installer.those_that_fit([ref for ref in moving if ref not in snapshot.objects], [])
    goals = {ref: planner.goal_of(versioned[ref], plans[ref]) for ref in moving if ref in snapshot.objects}
    assumed = [
        *installer.as_installed(first),
        *(
            with_manual_for_good(plans[ref].operator.subscription)
            for ref in goals
            if _becomes_manual(versioned[ref], plans[ref].operator)
        ),
    ]
    upgrades: list[OperatorPlan] = []
    while goals and not upgrades:
        found = plan_upgrades(
            cluster, catalogs, goals, options, diff=diff, will_run=will_run, assumed=assumed
        )
        upgrades = [
            planner.joined(plans[each.operator.ref], each, versioned[each.operator.ref]) for each in found
        ]
        if refused := {each.operator.ref: each for each in upgrades if errors(each.findings)}:
            plans, goals, upgrades = (
                plans | refused,
                {ref: goals[ref] for ref in goals if ref not in refused},
                [],
            )
    last = installer.those_that_fit(list(installer.unfit), upgrades)
    plans |= installer.unfit | installer.refused
    placed = {each.operator.ref for each in (*upgrades, *(install.plan for install in (*first, *last)))}
    return SyncPlan(
        desired=versioned,
        first_installs=first,
        existing=[*upgrades, *(plan for ref, plan in plans.items() if ref not in placed)],
        last_installs=last,
        notes=(*_notes(snapshot, state), *unversioned_findings(state)),
    )


def _read(cluster: ClusterReader, namespaces: set[str], namespace: str | None) -> OlmSnapshot:
    """Subscriptions first, so that no CSV is older than they say."""
    reader, where = (
        Reader(cluster, lenient=True),
        namespace if namespace and namespaces == {namespace} else "",
    )
    reader.items(OPERATOR_GROUP, where)
    for kind in (SUBSCRIPTION, CSV):
        reader.items(kind, where).result()
    for kind in (SUBSCRIPTION, CSV, OPERATOR_GROUP):
        if not where:
            reader.items_within(kind, namespaces)
        snapshot = reader.snapshot()
        for each in namespaces if snapshot.was_refused(kind, where) else ():
            list_unless_refused(snapshot, kind, each)
    read_deployments(reader, where, record_failure=False)
    return OlmSnapshot.of(reader.snapshot())


def read_catalogs_of(catalogs: CatalogReader, operators: list[Desired]) -> None:
    """Over one connection to each."""
    for catalog, own in grouped(operators, lambda each: [each.catalog]).items():
        with suppress(CatalogUnreadableError):
            catalogs.graphs(catalog, {each.package for each in own})


def _becomes_manual(desired: Desired, operator: Operator) -> bool:
    return desired.spec.get("installPlanApproval") == "Manual" and chose_automatic(operator.subscription)


@dataclass(frozen=True)
class _Planner:
    """Judges one operator against its file."""

    cluster: ClusterReader
    catalogs: CatalogReader
    snapshot: OlmSnapshot
    options: Options
    will_run: bool
    scope: CatalogScope

    def _operator(self, desired: Desired) -> Operator:
        return self.snapshot.operator(self.snapshot.objects.get(desired.ref, desired.manifest))

    def must_move(self, desired: Desired) -> bool:
        """To another version, channel or catalog."""
        operator = self._operator(desired)
        is_there = operator.csv and not operator.incoming_csv and name_of(operator.csv) == desired.csv
        return not is_there or any(_source_changes(desired, operator))

    def goal_of(self, desired: Desired, plan: OperatorPlan) -> Destination:
        return Destination(version=plan.to, channel=desired.channel, catalog=desired.catalog.path)

    def compared(self, desired: Desired) -> OperatorPlan:
        """Its plan but for the hops."""
        operator, exists = self._operator(desired), desired.ref in self.snapshot.objects
        edits, findings = _edits(desired, operator) if exists else ([], [])
        plan = OperatorPlan(
            operator=operator,
            path=UpgradePath(channel=operator.channel_name),
            to=operator.version,
            new_catalog=None,
            hops=(),
            changes=tuple(edits),
            stays=True,
            is_managed_elsewhere=subscription_owner(operator.subscription) is not None and exists,
        )
        try:
            findings += self._obstacles(desired, operator, edits)
            if not self.must_move(desired):
                findings += self._health_findings(plan)
            elif not errors(apply_overrides(findings, self.options.allow)):
                plan = replace(plan, to=self._version_of(desired, operator))
                findings += self._version_findings(desired, plan)
        except OlmError as problem:
            findings.append(replace(Finding.of(problem), ref=desired.ref))
        if plan.to == operator.version and self.must_move(desired):
            plan = replace(
                plan, to=plan.to if desired.csv in operator.csv_names[-1:] else version_in_name(desired.csv)
            )
        return replace(plan, findings=apply_overrides(findings, self.options.allow))

    def _obstacles(self, desired: Desired, operator: Operator, edits: list[FieldChange]) -> Iterator[Finding]:
        ref, exists = desired.ref, desired.ref in self.snapshot.objects
        if not exists:
            self.snapshot.strict().all(SUBSCRIPTION, ref.namespace)  # raises if a dump may have left it out
        if is_deleting(operator.subscription):
            yield error(Code.BEING_DELETED, f"{ref} is being deleted", ref)
        if operator.package_name != desired.package:
            message = one_line(f"{ref} is of package {operator.package_name}, not {desired.package}")
            yield error(Code.WRONG_PACKAGE, message, ref, "give the Subscription another name in its file")
        unapplied = [each.where for each in (*edits, *_source_changes(desired, operator))] if exists else []
        if self.options.approve_only and (unapplied or not exists):
            how = f"differs from its file in {some(unapplied, 3)}" if exists else "does not exist"
            message = one_line(f"{ref} {how}, and --approve-only writes no Subscription")
            yield error(Code.NOT_APPLIED, message, ref, "have its file applied first")
        elif self.will_run and edits:
            yield from owner_findings(operator.subscription)

    def _health_findings(self, plan: OperatorPlan) -> Iterator[Finding]:
        """A sync must not call that a success. A pull request may be about others, or be the cure."""
        operator, ref = plan.operator, plan.operator.ref
        if not is_healthy(operator):
            found = error if self.will_run and not plan.changes else warning
            message = f"{ref.name} is at {operator.version}, but is not healthy"
            yield found(Code.ALREADY_UNHEALTHY, message, ref, command("doctor", ref))

    def _version_of(self, desired: Desired, operator: Operator) -> str:
        """That of its startingCSV. Only for one that no catalog has is it taken from the name."""
        if operator.csv and name_of(operator.csv) == desired.csv:
            return str(operator.version)
        ref, catalog, package = desired.ref, desired.catalog, desired.package
        if why := self.scope.why_unusable(catalog, ref.namespace, operator.group):
            raise OlmError(one_line(why), code=Code.WRONG_CATALOG)
        graph, unreadable = None, None
        try:
            graph = self.catalogs.graphs(catalog, [package])[package]
        except CatalogUnreadableError as problem:
            unreadable = problem
        offered = {each.name: each.version for each in graph.entries} if graph else self._listed(desired)
        if version := offered.get(desired.csv):
            return version
        if is_newer(operator.version or "", guess := version_in_name(desired.csv) or ""):
            return guess
        if unreadable:
            fix = f"ask for pods/portforward there, or give --read-catalog {catalog.name}=PATH"
            raise OlmError(
                one_line(f"{desired.csv} cannot be looked up: {unreadable}"), fix, code=Code.PATH_UNKNOWN
            )
        if not offered:
            raise OlmError(
                one_line(f"catalog {catalog.path} has no package {package}"), code=Code.WRONG_PACKAGE
            )
        near = get_close_matches(desired.csv, offered)
        fix = one_line(f"startingCSV is a CSV's name, such as {join(near or list(offered)[-1:])}")
        raise OlmError(
            one_line(f"catalog {catalog.path} has no {desired.csv}"), fix, code=Code.WRONG_STARTING_CSV
        )

    def _listed(self, desired: Desired) -> dict[str, str]:
        """By the packages API, of which a snapshot has all."""
        place = desired.ref.namespace
        offers = (
            each
            for each in read_packages(self.cluster, place, place, desired.package)
            if each.catalog == desired.catalog
        )
        channels = [channel for each in offers for channel in each.channels]
        heads = {each.csvs[0]: each.version for each in channels if each.csvs}
        return heads | {name: version for each in channels for version, name in each.versions.items()}

    def _version_findings(self, desired: Desired, plan: OperatorPlan) -> Iterator[Finding]:
        operator, ref = plan.operator, desired.ref
        if is_newer(operator.version or "", plan.to or ""):
            message = f"{ref.name} runs {operator.version}, and sync never goes down to {plan.to}"
            fix = fix_options(
                f"to undo its last hop: {command('operator rollback', ref)}",
                one_line(f"to keep it, set startingCSV to {name_of(operator.csv or {})}"),
            )
            yield error(Code.NO_UPGRADE_PATH, message, ref, fix)
        elif ref not in self.snapshot.objects:
            yield from self._earlier_rollbacks(desired, [str(plan.to)])

    def joined(self, compared: OperatorPlan, upgrade: OperatorPlan, desired: Desired) -> OperatorPlan:
        """With the hops, and what stands against them."""
        operator, ref, is_owned = upgrade.operator, desired.ref, compared.is_managed_elsewhere
        # For `diff`, that the tool applies the file is just what is expected.
        findings = [
            each for each in upgrade.findings if self.will_run or each.code is not Code.MANAGED_ELSEWHERE
        ]
        findings += self._earlier_rollbacks(desired, [each.hop.version for each in upgrade.hops])
        only_approves = self.options.approve_only or (is_owned and not self.will_run)
        if only_approves and upgrade.hops and operator.needs_hold:
            message = (
                f"{ref} is Automatic: OLM takes each hop unchecked, and would take it again after a rollback"
            )
            findings = [
                each for each in findings if each.code not in (Code.MANAGED_ELSEWHERE, Code.LEFT_MANUAL)
            ]
            findings.append(
                error(Code.NOT_APPLIED, message, ref, "set installPlanApproval: Manual in its file")
            )
        earlier = [each.hop for each in upgrade.hops if each.hop.channel != upgrade.path.channel]
        if only_approves and earlier:
            message = f"{ref.name} must reach {earlier[-1].version} before it can switch its channel"
            fix = f"first change only its startingCSV, to {earlier[-1].name}"
            findings.append(error(Code.NOT_APPLIED, one_line(message), ref, one_line(fix)))
        findings = list(apply_overrides([*compared.findings, *findings], self.options.allow))
        return replace(
            upgrade, changes=compared.changes, findings=tuple(findings), is_managed_elsewhere=is_owned
        )

    @cached_property
    def _runs(self) -> list[Run] | OlmError:
        try:
            return runs_in(read_history(self.cluster))
        except OlmError as problem:
            return problem

    def _earlier_rollbacks(self, desired: Desired, versions: list[str]) -> Iterator[Finding]:
        """Whether it failed or an admin undid it, a schedule must not bring that version back by itself."""
        if isinstance(self._runs, OlmError):
            message = f"whether a version was rolled back before is unknown: {self._runs.message}"
            yield warning(Code.CANNOT_READ, message)
            return
        ref, forgiven = desired.ref, 0.0
        with suppress(ValueError):
            forgiven = seconds_of(annotations_of(desired.manifest).get(RETRY_AFTER))
        forgiven = forgiven if forgiven <= self.snapshot.now else 0  # else it would be tried until then
        last = {run.to_version: run for run in self._runs if run.subject == OperatorSubject(ref).key}
        for run in (last[each] for each in versions if each in last):
            if run.state is State.ROLLED_BACK and seconds_of(run.ended) > forgiven:
                message = f"{run} was rolled back, so {run.to_version} is not tried again"
                fix = fix_options(
                    "name another version in its file",
                    f'to try once more, give it the annotation {RETRY_AFTER}: "{run.ended}"',
                    f"--allow {Code.ROLLED_BACK_BEFORE}",
                )
                yield error(Code.ROLLED_BACK_BEFORE, message, ref, fix, [one_line(run.error or "by hand")])


def _source_changes(desired: Desired, operator: Operator) -> Iterator[FieldChange]:
    if desired.channel not in (None, operator.channel_name):
        yield FieldChange(("spec", "channel"), operator.channel_name or None, desired.channel)
    if desired.catalog != operator.catalog_ref:
        yield FieldChange(("spec", "source"), operator.catalog_ref.path, desired.catalog.path)


def _edits(desired: Desired, operator: Operator) -> tuple[list[FieldChange], list[Finding]]:
    """Of approval and config. A field that the file leaves out stays as it is."""
    ref, live, edits, findings = desired.ref, operator.subscription, [], []
    if _becomes_manual(desired, operator) and desired.file:
        edits.append(FieldChange(("spec", "installPlanApproval"), "Automatic", "Manual"))
    elif desired.spec.get("installPlanApproval") == "Automatic" and not chose_automatic(live):
        message = f"{ref} stays Manual, though its file says Automatic: OLM would go past its version"
        findings.append(warning(Code.LEFT_MANUAL, message, ref))
    if desired.spec.get("config") is None:
        if config_changes(live, {}):
            message = f"{ref} has a spec.config and its file has none, so that stays"
            findings.append(
                warning(Code.LEFT_ALONE, message, ref, "add it to the file; 'config: {}' removes it")
            )
        return edits, findings
    found = config_changes(live, config_of(desired.manifest)) if desired.file else []
    unknown = [each for each in found if _may_be_equal(each.old, each.new)]
    if unknown:
        places = some([each.where for each in unknown], 3)
        message = one_line(f"whether {ref} differs in {places} is unknown, since the snapshot withholds that")
        findings.append(warning(Code.CANNOT_READ, message, ref))
    return [*edits, *(each for each in found if each not in unknown)], findings


def _may_be_equal(live: object, wanted: object) -> bool:
    """But for the values that a snapshot withholds."""
    if isinstance(live, dict) and isinstance(wanted, dict):
        return all(_may_be_equal(live.get(key), wanted.get(key)) for key in {*live, *wanted})
    if isinstance(live, list) and isinstance(wanted, list):
        return len(live) == len(wanted) and all(map(_may_be_equal, live, wanted))
    return live == wanted or (wanted is not None and verdicts_in(live) is not None)


def _notes(snapshot: OlmSnapshot, state: DesiredState) -> Iterator[Finding]:
    named = {each.ref for each in state.operators}
    if others := [ref.path for ref in map(Ref.of, snapshot.held(SUBSCRIPTION)) if ref not in named]:
        verb = "has no file, and stays" if len(others) == 1 else "have no file, and stay"
        yield info(Code.LEFT_ALONE, f"{count(len(others), 'operator')} {verb}: {some(others, 10)}")
    approvals = {each.ref: each.spec.get("installPlanApproval") for each in state.operators}
    manual = {ref.namespace for ref, approval in approvals.items() if approval == "Manual"}
    yield from automatic_findings(
        each.ref
        for each in state.operators
        if each.csv
        and each.ref.namespace not in manual
        and not snapshot.in_namespace(each.ref.namespace).manual_operators
    )
    for ref, group in state.others.items():
        live = snapshot.held(OPERATOR_GROUP, ref.namespace)[:1] if OPERATOR_GROUP.matches(ref) else []
        if live and any(each.path[0] == "spec" for each in changes(OLM, live[0], group)):
            message = f"{Ref.of(live[0])} differs from the files' OperatorGroup, and sync never changes one"
            yield warning(Code.LEFT_ALONE, message, Ref.of(live[0]))


def automatic_findings(refs: Iterable[Ref]) -> Iterator[Finding]:
    if names := [ref.path for ref in refs]:
        message = f"OLM goes past startingCSV by itself where approval is Automatic: {some(names, 10)}"
        yield warning(
            Code.AUTOMATIC_APPROVAL, message, None, "set installPlanApproval: Manual in those files"
        )


def unversioned_findings(state: DesiredState) -> Iterator[Finding]:
    if names := [each.ref.path for each in state.operators if not each.csv]:
        yield info(Code.LEFT_ALONE, f"these name no startingCSV, and are left alone: {some(names, 10)}")
