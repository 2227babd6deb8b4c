"""Proposes an operator's uninstall. Its CRDs and operands (custom resources) stay, unless flags say so."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import count, join, some
from kubectl_olm.engine.actions.prune import PRUNE
from kubectl_olm.engine.actions.wait import WAIT
from kubectl_olm.engine.history.lock import MANAGED_BY_LABELS
from kubectl_olm.engine.model import Operation, Step
from kubectl_olm.engine.planning.ordering import in_sequence
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.finding import Finding, error, info, warning
from kubectl_olm.kube.objects import Obj, dig, finalizers_of, labels_of, list_at, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_custom_resources
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.csvs import owned_crds
from kubectl_olm.olm.groups import targets_of
from kubectl_olm.olm.install_plans import Planned, planned_csvs
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.ownership import leftovers, read_run_time_objects
from kubectl_olm.olm.pins import is_pin
from kubectl_olm.olm.properties import properties_of
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.olm.v1 import read_extensions, run_by_v1
from kubectl_olm.subjects.operators.actions.csv import FORGET, REMOVE_CSV
from kubectl_olm.subjects.operators.actions.pins import UNPIN
from kubectl_olm.subjects.operators.baseline import (
    OperatorBaseline,
    other_installs,
    read_bundle_objects,
    read_planned_objects,
)
from kubectl_olm.subjects.operators.checks.preconditions import dependent_findings, owner_findings
from kubectl_olm.subjects.operators.subject import new_goal, propose, reader_for_proposal


@dataclass(frozen=True, kw_only=True)
class UninstallRequest:
    subscription: Ref
    options: Options
    delete_operands: bool
    delete_crds: bool

    @property
    def deletes_data(self) -> bool:
        return self.delete_operands or self.delete_crds


def propose_operator_uninstall(cluster: ClusterWriter, request: UninstallRequest) -> Proposal:
    ref = request.subscription
    reader = reader_for_proposal(cluster, ref.namespace)
    reader.items(CSV, cached=True)
    reader.items(INSTALL_PLAN)
    read_run_time_objects(reader)
    read_extensions(reader)
    operator = Operator.read(reader, ref)
    for other in operator.other_csvs:
        if properties_of(other).package == operator.package_name:
            message = f"{Ref.of(other)} is of the same package, but {ref} does not know it, so it would stay"
            raise OlmError(message, command("doctor", ref), code=Code.ORPHANED_CSV)
    crd_refs = sorted({kinds.CRD.ref(name) for csv in operator.csvs for name in owned_crds(csv)})
    crds = list(filter(None, map(reader.current, crd_refs)))
    read_custom_resources(reader, crds)
    snapshot = reader.snapshot().strict()
    shipped = _shipped_cluster_wide(reader, operator, snapshot.all(INSTALL_PLAN, ref.namespace))
    uninstall = _Uninstall(request, operator, snapshot, crds, shipped)

    goal = new_goal(ref, Operation.UNINSTALL, operator.version, None)
    goal.findings = [*owner_findings(operator.subscription), *uninstall.risks(), *uninstall.what_stays()]
    goal.steps = in_sequence(*uninstall.stages())
    objects = {Ref.of(obj): obj for obj in read_bundle_objects(cluster, uninstall.csvs)} | shipped
    baseline = OperatorBaseline(
        subscription=operator.subscription,
        csv=operator.csv,
        crds=tuple(crds) if request.delete_crds else (),
        bundle_objects=tuple(objects.values()),
        deleted=(*uninstall.deleted_groups, *uninstall.deleted_operands),
        was_automatic=operator.is_automatic,
        pin=operator.pin.version if operator.pin else None,
    )
    return propose(reader, goal, baseline, request.options)


def _shipped_cluster_wide(reader: Reader, operator: Operator, plans: list[Obj]) -> dict[Ref, Obj]:
    """The cluster-wide objects of its bundles. They have no owner, so nothing else would delete them."""
    found: dict[Ref, Obj] = {}
    for plan in (each for each in plans if dig(each, "spec", "approved")):
        own = [each.name for each in planned_csvs(plan).values() if _is_own(each, operator)]
        objects = read_planned_objects(reader, plan, own)
        found |= {ref: obj for ref, obj in objects.items() if obj and not ref.namespace}
    return found


def _is_own(csv: Planned, operator: Operator) -> bool:
    return csv.properties.package == operator.package_name or csv.name in operator.csv_names


@dataclass(frozen=True)
class _Uninstall:
    """Decides what is deleted and what stays."""

    request: UninstallRequest
    operator: Operator
    snapshot: Snapshot
    crds: list[Obj]
    shipped: dict[Ref, Obj]

    def stages(self) -> Iterator[list[Step]]:
        operator, csvs = self.operator, self.csvs
        operands = {Ref.of(obj): obj for obj in self.deleted_operands}
        owned = {ref for ref, obj in operands.items() if any(each in operands for each in owner_refs(obj))}
        for refs in (operands.keys() - owned, owned):  # owners first
            reason = "while the operator still runs its finalizers"
            yield [Step(PRUNE, each, reason, args={"withDependents": True}) for each in sorted(refs)]
        yield [Step(PRUNE, operator.ref, "so that OLM installs nothing more")]
        # With a pin left, OLM would install the package again.
        yield [UNPIN.step(pin) for pin in operator.namespace.pins if pin.package == operator.package_name]
        yield [Step(PRUNE, each, "it is only about this operator") for each in self._own_install_plans()]
        yield [REMOVE_CSV.step(each, "with its Deployments, accounts, roles and webhooks") for each in csvs]
        left = {*leftovers(self.snapshot, csvs), *self.shipped.keys() - set(self._shipped_by_others_too)}
        yield [Step(PRUNE, each, "OLM made it for the operator") for each in sorted(left)]
        yield [WAIT.step(each, "gone", "until nothing of it is left") for each in csvs]
        if self.request.delete_crds:
            yield [Step(PRUNE, Ref.of(each), "--delete-crds") for each in self.crds]
        reason = "kubectl olm made it, and no operator is left"
        yield [Step(PRUNE, Ref.of(each), reason) for each in self.deleted_groups]
        yield [FORGET.step(operator.subscription)]

    def risks(self) -> Iterator[Finding]:
        request, sharers, kept = self.request, self._sharers, self._kept_operands
        if request.delete_crds and sharers:
            message = f"these operators have the same CRDs: {join(sharers)}"
            fix = "leave --delete-crds out, or --allow other-operators"
            yield error(Code.OTHER_OPERATORS, message, sharers[0], fix)
        if request.delete_crds and (lost := tuple(map(Ref.of, kept))):
            message = f"deleting the CRDs would delete {join(lost)}, with no operator to clean up after them"
            fix = "add --delete-operands, or --allow data-loss"
            yield replace(error(Code.DATA_LOSS, message, None, fix), affects=lost)
        if not sharers and (stuck := tuple(Ref.of(each) for each in kept if finalizers_of(each))):
            message = f"no operator will be left to run the finalizers of {some(stuck, 10)}, "
            message += "so deleting them, their namespaces or their CRD would hang"
            again = command("operator uninstall", request.subscription, "--delete-operands")
            finding = error if request.delete_crds else warning
            fix = f"to delete them first: {again}"
            yield replace(finding(Code.FINALIZERS_ORPHANED, message, None, fix), affects=stuck)
        if self.deleted_operands:
            message = f"a rollback makes the {count(len(self.deleted_operands), 'custom resource')} again"
            yield warning(
                Code.ROLLBACK_LIMITED, f"{message}, but not the data that the operator kept for them"
            )
        if request.deletes_data:
            yield from run_by_v1(self.snapshot, self.operator.package_name)
        for csv in self.operator.csvs:
            yield from dependent_findings(self._other_csvs, csv, None)
        for name in sorted(name_of(crd) for crd in self.crds if not self.snapshot.knows(defined_kind(crd))):
            message = f"whether its objects have finalizers is not known; could not list {name}"
            yield warning(Code.CANNOT_READ, message)

    def what_stays(self) -> Iterator[Finding]:
        def kept(message: str, refs: Iterable[Ref], fix: str | None = None) -> Finding:
            return replace(info(Code.KEPT, message, None, fix), affects=tuple(refs))

        operator, operands = self.operator, self._kept_operands
        if self.crds and not self.request.delete_crds:
            message = (
                f"kept: CRD {join(map(name_of, self.crds))}, with the roles that give access to its objects"
            )
            message += f", and {count(len(operands), 'such object')}" if operands else ""
            yield kept(message, map(Ref.of, self.crds + operands))
        needs = properties_of(operator.csv).requires if operator.csv else frozenset()
        for other in (each for each in operator.neighbours if each.ref != operator.ref):
            if any(properties_of(csv).meets(need) for csv in other.csvs for need in needs):
                fix = command("operator uninstall", other.ref)
                yield kept(f"kept: its dependency {other.ref.name}", [other.ref], fix)
        refs = [kinds.NAMESPACE.ref(operator.ref.namespace)]
        refs += [Ref.of(operator.group)] if operator.group and not self.deleted_groups else []
        yield kept(f"kept: {join(refs)}", refs)
        if shared := self._shipped_by_others_too:
            yield kept(f"kept, for other operators: {join(shared)}", shared)
        plans = self.snapshot.all(INSTALL_PLAN, operator.ref.namespace)
        if operator.csv and all(name_of(operator.csv) not in planned_csvs(each) for each in plans):
            message = "any cluster-wide object of its bundle, since the InstallPlan that names them is gone"
            yield warning(Code.KEPT, f"kept: {message}")

    @property
    def csvs(self) -> list[Ref]:
        return list(map(Ref.of, self.operator.csvs))

    @property
    def deleted_groups(self) -> list[Obj]:
        """Its OperatorGroup, if `operator install` made it and no other operator uses it."""
        operator, group = self.operator, self.operator.group
        is_alone = len(operator.neighbours) == 1 and not operator.other_csvs
        return [group] if group and is_alone and labels_of(group).items() >= MANAGED_BY_LABELS.items() else []

    @cached_property
    def deleted_operands(self) -> list[Obj]:
        """Where another install has the same CRDs, only those in the namespaces that this one watches."""
        if not self.request.delete_operands:
            return []
        if not self._sharers:
            return self._operands
        targets = targets_of(self.operator.group) if self.operator.group else []
        return [each for each in self._operands if namespace_of(each) and namespace_of(each) in targets]

    @cached_property
    def _kept_operands(self) -> list[Obj]:
        deleted = set(map(Ref.of, self.deleted_operands))
        return [each for each in self._operands if Ref.of(each) not in deleted]

    @cached_property
    def _operands(self) -> list[Obj]:
        """Raises if some could not be listed, and data is to be deleted."""
        snapshot = self.snapshot if self.request.deletes_data else self.snapshot.lenient()
        return [obj for crd in self.crds for obj in snapshot.all(defined_kind(crd))]

    @cached_property
    def _other_csvs(self) -> list[Obj]:
        own = self.csvs
        return [each for each in self.snapshot.all(CSV) if Ref.of(each) not in own and not is_pin(each)]

    @cached_property
    def _sharers(self) -> list[Ref]:
        return list(map(Ref.of, other_installs(self._other_csvs, self.operator.csvs)))

    @cached_property
    def _shipped_by_others_too(self) -> tuple[Ref, ...]:
        """Many bundles have a ClusterRole of the same name, such as metrics-reader."""
        running = {(namespace_of(csv), name_of(csv)) for csv in self._other_csvs}
        theirs = {
            (dig(step, "resource", "kind"), dig(step, "resource", "name"))
            for plan in self.snapshot.all(INSTALL_PLAN)
            for step in list_at(plan, "status", "plan")
            if (namespace_of(plan), step.get("resolving")) in running
        }
        unowned = (ref for ref, obj in self.shipped.items() if "olm.owner.namespace" not in labels_of(obj))
        return tuple(ref for ref in unowned if self._sharers or (ref.kind, ref.name) in theirs)

    def _own_install_plans(self) -> Iterator[Ref]:
        """The garbage collector takes only those that no other Subscription of the namespace owns."""
        for plan in self.snapshot.all(INSTALL_PLAN, self.operator.ref.namespace):
            planned = planned_csvs(plan).values()
            if planned and all(_is_own(each, self.operator) for each in planned):
                yield Ref.of(plan)
