"""The model of installed operators and their namespaces, which every command shares.

OLM resolves, plans and approves a whole namespace at once. So what operators have in common, such as the
OperatorGroup and the pending InstallPlan, belongs to `OperatorNamespace`, and is indexed once per snapshot.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.history.run import Run
from kubectl_olm.kube.objects import Obj, dig, grouped, is_deleting, list_at, map_at, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot, per_snapshot
from kubectl_olm.olm.approval import chose_automatic, is_automatic
from kubectl_olm.olm.csvs import is_outgoing, phase_of, version_of
from kubectl_olm.olm.install_plans import Planned, awaits_approval, csv_names_in, csv_sources, planned_csvs
from kubectl_olm.olm.kinds import CATALOG, CSV, INSTALL_PLAN, OPERATOR_GROUP, PACKAGESERVER, SUBSCRIPTION
from kubectl_olm.olm.packages import CatalogPackage, Channel
from kubectl_olm.olm.pins import Pin, is_pin
from kubectl_olm.olm.subscriptions import list_unless_refused


@dataclass(frozen=True, kw_only=True)
class OlmSnapshot(Snapshot):
    """A snapshot seen as operators in namespaces. Make one, and share it: it holds the indexes."""

    # Apart from the objects, since several catalogs may offer one name. None if they were not read.
    packages: tuple[CatalogPackage, ...] | None = None
    runs: tuple[Run, ...] = ()

    @classmethod
    def of(
        cls,
        snapshot: Snapshot,
        packages: tuple[CatalogPackage, ...] | None = None,
        runs: tuple[Run, ...] = (),
    ) -> "OlmSnapshot":
        read = {each.name: getattr(snapshot, each.name) for each in fields(Snapshot) if each.init}
        return cls(**read, packages=packages, runs=runs)

    def operators(self, namespace: str | None = None) -> list["Operator"]:
        """One for each Subscription that is not being deleted."""
        return [self.operator(each) for each in self.all(SUBSCRIPTION, namespace) if not is_deleting(each)]

    def operator(self, subscription: Obj) -> "Operator":
        ref = Ref.of(subscription)
        if ref not in self._operators:
            self._operators[ref] = Operator(self, subscription)
        return self._operators[ref]

    def operator_of(self, csv: Ref) -> "Operator | None":
        return self.in_namespace(csv.namespace).operators_by_csv.get(csv.name)

    @per_snapshot
    def in_namespace(self, name: str) -> "OperatorNamespace":
        return OperatorNamespace(self, name)

    def unsubscribed_csvs(self, namespace: str | None = None) -> list[Obj]:
        """Operators that run with no Subscription. OLM's own packageserver is not one."""
        subscribed = {Ref.of(csv) for operator in self.operators(namespace) for csv in operator.csvs}
        return [
            csv
            for csv in self.all(CSV, namespace)
            if Ref.of(csv) not in subscribed
            and name_of(csv) != PACKAGESERVER
            and not (is_outgoing(csv) or is_pin(csv))
        ]

    @cached_property
    def packages_by_name(self) -> dict[str, list[CatalogPackage]]:
        return grouped(self.packages or (), lambda package: [package.name])

    @cached_property
    def _operators(self) -> dict[Ref, "Operator"]:
        return {}


@dataclass(frozen=True, eq=False)
class OperatorNamespace:
    """The operators that OLM resolves together, with their OperatorGroup and InstallPlans."""

    snapshot: OlmSnapshot
    name: str

    @classmethod
    def read(cls, reader: Reader, subscription: Ref) -> "OperatorNamespace":
        """That of a Subscription, with each InstallPlan that is under way."""
        Operator.read(reader, subscription)

        def with_plans(snapshot: Snapshot) -> OperatorNamespace:
            namespace = OlmSnapshot.of(snapshot).in_namespace(subscription.namespace)
            namespace.pending_plans  # noqa: B018 - it asks for its reads now
            return namespace

        return reader.answer(with_plans)

    def assuming(self, objects: Iterable[Obj]) -> "OperatorNamespace":
        """As it will be with these objects, of which it takes its own."""
        if not (own := {Ref.of(each): each for each in objects if namespace_of(each) == self.name}):
            return self
        return OlmSnapshot.of(replace(self.snapshot, objects={**self.snapshot.objects, **own})).in_namespace(
            self.name
        )

    @cached_property
    def operators(self) -> list["Operator"]:
        return self.snapshot.operators(self.name)

    @cached_property
    def operators_by_name(self) -> dict[str, "Operator"]:
        return {each.ref.name: each for each in self.operators}

    def operator(self, subscription: Ref) -> "Operator":
        if (found := self.snapshot.get(subscription)) is None:
            raise OlmError(f"{subscription} is gone", code=Code.NO_SUBSCRIPTION)
        return self.snapshot.operator(found)

    @cached_property
    def operators_by_csv(self) -> dict[str, "Operator"]:
        """By CSV name. Where two Subscriptions name one CSV, the first has it."""
        return {name: each for each in reversed(self.operators) for name in each.csv_names}

    @property
    def csvs(self) -> list[Obj]:
        """Its operators' CSVs, which a pin is not."""
        return [each for each in self.snapshot.all(CSV, self.name) if not is_pin(each)]

    @cached_property
    def pins(self) -> list[Pin]:
        return [Pin.of(each) for each in self.snapshot.all(CSV, self.name) if is_pin(each)]

    @property
    def has_temporary_pins(self) -> bool:
        return not all(each.is_lasting for each in self.pins)

    @cached_property
    def lasting_pins(self) -> dict[str, Pin]:
        """By package."""
        return {each.package: each for each in self.pins if each.is_lasting}

    @cached_property
    def temporary_pins(self) -> dict[str, Pin]:
        """By package."""
        return {each.package: each for each in self.pins if not each.is_lasting}

    @property
    def groups(self) -> list[Obj]:
        return self.snapshot.all(OPERATOR_GROUP, self.name)

    @property
    def group(self) -> Obj | None:
        """None unless there is exactly one, which is what OLM requires."""
        return self.groups[0] if len(self.groups) == 1 else None

    @cached_property
    def manual_operators(self) -> list["Operator"]:
        """One of these is enough to make every new InstallPlan here wait for approval."""
        return [each for each in self.operators if not each.is_automatic]

    @cached_property
    def is_manual_by_choice(self) -> bool:
        """A user has made one of its Subscriptions Manual, so OLM approves nothing here by itself."""
        return not all(chose_automatic(each.subscription) for each in self.operators)

    @cached_property
    def is_settled(self) -> bool:
        return all(each.is_settled for each in self.operators)

    @property
    def install_plans(self) -> list[Obj]:
        return self.snapshot.all(INSTALL_PLAN, self.name)

    @cached_property
    def pending_plans(self) -> list[Obj]:
        """The InstallPlans that a Subscription waits on for approval. Normally there is at most one."""
        waiting = (each.unfinished_plan for each in self.operators if each.awaits_approval)
        return list({name_of(plan): plan for plan in waiting if plan}.values())

    def operators_in(self, plan: Obj) -> list["Operator"]:
        """Those that this InstallPlan installs or upgrades. A new dependency has no Subscription yet."""
        found = (self.operators_by_csv.get(name) for name in csv_names_in(plan))
        return list(dict.fromkeys(filter(None, found)))

    def subscribed_csvs(self, plan: Obj) -> dict[str, "Operator"]:
        """Whose each CSV of an InstallPlan is, even where a Subscription has since chosen another."""
        by_csv, by_package = self.operators_by_csv, {each.package_name: each for each in self.operators}
        found = {
            name: by_csv.get(name) or by_csv.get(csv.replaces) or by_package.get(csv.properties.package)
            for name, csv in self.planned_csvs(plan).items()
        }
        return {name: operator for name, operator in found.items() if operator}

    def plans_for(self, csv_name: str) -> list[Obj]:
        """The InstallPlans that list this CSV, finished or not."""
        return self._plans_by_csv.get(csv_name, [])

    def steps_for(self, csv_name: str) -> list[Obj]:
        """The steps of all InstallPlans that install this CSV's bundle."""
        return self._steps_by_csv.get(csv_name, [])

    def planned_csvs(self, plan: Obj) -> dict[str, Planned]:
        """Parsed once, since one InstallPlan may hold every operator here."""
        if name_of(plan) not in self._planned:
            self._planned[name_of(plan)] = planned_csvs(plan)
        return self._planned[name_of(plan)]

    def former_catalogs(self, plan: Obj) -> list[Ref]:
        """Those that an InstallPlan takes a CSV from, though that CSV's Subscription now names another."""
        if name_of(plan) not in self._former_catalogs:
            sources = csv_sources(plan)
            pairs = ((sources.get(each.status.get("currentCSV", "")), each) for each in self.operators)
            former = {source for source, each in pairs if source and source != each.catalog_ref}
            self._former_catalogs[name_of(plan)] = sorted(former)
        return self._former_catalogs[name_of(plan)]

    @cached_property
    def _plans_by_csv(self) -> dict[str, list[Obj]]:
        return grouped(self.install_plans, csv_names_in)

    @cached_property
    def _steps_by_csv(self) -> dict[object, list[Obj]]:
        steps = (step for plan in self.install_plans for step in list_at(plan, "status", "plan"))
        return grouped(steps, lambda step: [step.get("resolving")])

    @cached_property
    def _planned(self) -> dict[str, dict[str, Planned]]:
        return {}

    @cached_property
    def _former_catalogs(self) -> dict[str, list[Ref]]:
        return {}


@dataclass(frozen=True, eq=False)
class Operator:
    """A Subscription with its package, its InstallPlan and its CSVs."""

    snapshot: OlmSnapshot
    subscription: Obj

    @classmethod
    def read(cls, reader: Reader, ref: Ref) -> "Operator":
        """Reads the Subscriptions first: OLM writes them last, so nothing else is older than they say."""
        reader.items(SUBSCRIPTION, ref.namespace).result()
        for kind in (CSV, OPERATOR_GROUP):
            reader.items(kind, ref.namespace)
        for kind in (SUBSCRIPTION, CSV):
            list_unless_refused(reader.snapshot(), kind, ref.namespace)
        if (subscription := reader.snapshot().get(ref)) is None:
            raise OlmError(f"{ref} is gone", code=Code.NO_SUBSCRIPTION)

        def with_its_plan(snapshot: Snapshot) -> Operator:
            operator = OlmSnapshot.of(snapshot).operator(subscription)
            operator.unfinished_plan  # noqa: B018 - it asks for its reads now
            return operator

        return reader.answer(with_its_plan)

    # The Subscription

    @cached_property
    def ref(self) -> Ref:
        return Ref.of(self.subscription)

    @property
    def spec(self) -> Obj:
        return map_at(self.subscription, "spec")

    @property
    def status(self) -> Obj:
        return map_at(self.subscription, "status")

    @property
    def is_automatic(self) -> bool:
        return is_automatic(self.subscription)

    @property
    def needs_hold(self) -> bool:
        """It must be made Manual, or OLM would approve its next InstallPlan by itself."""
        return self.is_automatic and not self.namespace.is_manual_by_choice

    @property
    def failed_conditions(self) -> list[Obj]:
        """Those that are True: each of a Subscription's condition types names a problem or a delay."""
        return [each for each in list_at(self.status, "conditions") if each.get("status") == "True"]

    def failed_condition(self, kind: str) -> Obj:
        return next((each for each in self.failed_conditions if each.get("type") == kind), {})

    @property
    def deprecations(self) -> list[Obj]:
        """The conditions Deprecated, PackageDeprecated and so on, which stop nothing."""
        return [each for each in self.failed_conditions if str(each.get("type")).endswith("Deprecated")]

    # Its namespace

    @property
    def namespace(self) -> OperatorNamespace:
        return self.snapshot.in_namespace(self.ref.namespace)

    @property
    def neighbours(self) -> list["Operator"]:
        """All operators of its namespace, this one included."""
        return self.namespace.operators

    @property
    def group(self) -> Obj | None:
        return self.namespace.group

    @property
    def pin(self) -> Pin | None:
        """The one that `operator pin` has made."""
        return self.namespace.lasting_pins.get(self.package_name)

    @property
    def other_csvs(self) -> list[Obj]:
        return [each for each in self.namespace.csvs if name_of(each) not in self.csv_names]

    # Its package

    @cached_property
    def catalog_ref(self) -> Ref:
        namespace = self.spec.get("sourceNamespace") or self.ref.namespace
        return CATALOG.ref(str(self.spec.get("source")), namespace)

    @property
    def package_name(self) -> str:
        return str(self.spec.get("name"))

    @property
    def channel_name(self) -> str:
        """Empty if the Subscription names none."""
        return str(self.spec.get("channel") or "")

    @property
    def packages(self) -> list[CatalogPackage]:
        """Its package, as each catalog offers it."""
        return self.snapshot.packages_by_name.get(self.package_name, [])

    @property
    def package(self) -> CatalogPackage | None:
        return next((each for each in self.packages if each.catalog == self.catalog_ref), None)

    @property
    def channel(self) -> Channel | None:
        if not (package := self.package):
            return None
        name = self.channel_name or package.default_channel
        return next((each for each in package.channels if each.name == name), None)

    # Its CSVs

    @cached_property
    def csv_names(self) -> list[str]:
        """Newest first. `installedCSV` moves on once the new CSV exists, so `replaces` leads to the rest."""
        names = list(dict.fromkeys(filter(None, map(self.status.get, ("currentCSV", "installedCSV")))))
        for name in names:  # which grows meanwhile
            replaced = dig(self._csv(name), "spec", "replaces")
            if replaced and replaced not in names and self._csv(replaced):
                names.append(replaced)
        return names

    @cached_property
    def csvs(self) -> list[Obj]:
        """Those that exist, newest first."""
        return list(filter(None, map(self._csv, self.csv_names)))

    @property
    def csv(self) -> Obj | None:
        """The one that runs: the oldest, until a newer one has succeeded."""
        succeeded = (each for each in self.csvs if phase_of(each) == "Succeeded")
        return next(succeeded, self.csvs[-1] if self.csvs else None)

    @property
    def version(self) -> str | None:
        return version_of(self.csv) if self.csv else None

    @property
    def incoming_csv(self) -> Obj | None:
        """A newer CSV that has not taken over yet."""
        return self.csvs[0] if self.csvs and self.csvs[0] is not self.csv else None

    @property
    def awaits_csv(self) -> bool:
        """OLM has chosen a CSV that does not exist yet."""
        return bool(self.status.get("currentCSV")) and not self._csv(self.status["currentCSV"])

    @property
    def is_installed(self) -> bool:
        """The newest CSV that OLM has chosen exists, and has succeeded."""
        return bool(self.csv_names) and phase_of(self._csv(self.csv_names[0])) == "Succeeded"

    @property
    def is_settled(self) -> bool:
        """It is installed, and its Subscription reports no problem."""
        return self.is_installed and self.failed_conditions == self.deprecations

    @property
    def is_known(self) -> bool:
        """A dump may lack the CSV that its Subscription names, or the InstallPlan of the first one."""
        if self.csvs:
            return True
        if self.status.get("installedCSV"):
            return self.snapshot.knows(CSV, self.ref.namespace)
        name = dig(self.status, "installPlanRef", "name")
        return not (name and self.snapshot.why_unknown(INSTALL_PLAN.ref(name, self.ref.namespace)))

    def _csv(self, name: str) -> Obj | None:
        return self.snapshot.get(CSV.ref(name, self.ref.namespace))

    # Its InstallPlan

    @cached_property
    def install_plan(self) -> Obj | None:
        """A busy OLM makes one plan twice, and may refer to the spare while the other is carried out."""
        name = dig(self.status, "installPlanRef", "name") or dig(self.status, "installplan", "name")
        plan = self.snapshot.get(INSTALL_PLAN.ref(name, self.ref.namespace)) if name else None
        if not plan or dig(plan, "spec", "approved") or not self._csv(str(self.status.get("currentCSV"))):
            return plan
        wanted = csv_names_in(plan)
        twins = (
            each
            for name in wanted[:1]
            for each in self.namespace.plans_for(name)
            if dig(each, "spec", "approved") and set(wanted) == set(csv_names_in(each))
        )
        return next(twins, plan)

    @cached_property
    def unfinished_plan(self) -> Obj | None:
        """The InstallPlan of the CSV that OLM has chosen next."""
        return None if self.is_installed else self.install_plan

    @property
    def awaits_approval(self) -> bool:
        return awaits_approval(self.unfinished_plan) and self.awaits_csv

    @property
    def pending(self) -> Planned | None:
        """The CSV that an approval would install."""
        plan = self.unfinished_plan
        if not plan or not self.awaits_approval or self.has_old_catalog_plan:
            return None
        return self.namespace.planned_csvs(plan).get(self.status["currentCSV"])

    @property
    def former_catalogs(self) -> list[Ref]:
        """OLM leaves an InstallPlan waiting when a Subscription in it is pointed at another catalog."""
        plan = self.unfinished_plan
        return self.namespace.former_catalogs(plan) if plan and self.awaits_approval else []

    @property
    def has_old_catalog_plan(self) -> bool:
        return bool(self.former_catalogs)

    @property
    def has_failed_plan(self) -> bool:
        return phase_of(self.unfinished_plan) == "Failed"

    @property
    def has_lost_plan(self) -> bool:
        """Its InstallPlan was deleted, and OLM waits for it for ever."""
        is_named = bool(self.status.get("installPlanRef")) and self.status.get("state") == "UpgradePending"
        ref = INSTALL_PLAN.ref(str(dig(self.status, "installPlanRef", "name")), self.ref.namespace)
        return is_named and self.awaits_csv and self.snapshot.lacks(ref)

    @property
    def needs_new_plan(self) -> bool:
        """OLM makes no other InstallPlan while the Subscription refers to this one."""
        return self.has_failed_plan or self.has_lost_plan or self.has_old_catalog_plan


def read_unfinished_plans(reader: Reader) -> OlmSnapshot:
    """Lists the InstallPlans of each namespace where an install or an upgrade is under way."""
    operators = OlmSnapshot.of(reader.snapshot()).operators(reader.namespace)
    for namespace in {each.ref.namespace for each in operators if not each.is_installed}:
        reader.items(INSTALL_PLAN, namespace)
    return OlmSnapshot.of(reader.snapshot())
