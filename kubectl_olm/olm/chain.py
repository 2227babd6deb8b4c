"""Everything that stands between a Subscription and its operator's pods."""

from dataclasses import dataclass, fields
from functools import cached_property

from kubectl_olm.engine.history.run import Run
from kubectl_olm.kube.objects import Obj, dig, is_deleting, list_at, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.kinds import CATALOG, CSV, INSTALL_PLAN, SUBSCRIPTION
from kubectl_olm.olm.packages import CatalogPackage, Channel


@dataclass(frozen=True, kw_only=True)
class Examination(Snapshot):
    """Packages are no objects among the others, since several catalogs may offer one name."""

    packages: tuple[CatalogPackage, ...] | None = None  # None if they were not needed, or could not be read
    runs: tuple[Run, ...] = ()

    @classmethod
    def of(
        cls,
        snapshot: Snapshot,
        packages: tuple[CatalogPackage, ...] | None = None,
        runs: tuple[Run, ...] = (),
    ) -> "Examination":
        read = {each.name: getattr(snapshot, each.name) for each in fields(Snapshot)}
        return cls(**read, packages=packages, runs=runs)

    def chains(self, namespace: str | None = None) -> list["Chain"]:
        return [Chain(self, each) for each in self.all(SUBSCRIPTION, namespace) if not is_deleting(each)]

    def chain_of(self, csv: Ref) -> "Chain | None":
        return next((each for each in self.chains(csv.namespace) if csv.name in each.csv_names), None)


@dataclass(frozen=True)
class Chain:
    snapshot: Examination
    subscription: Obj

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
    def neighbours(self) -> list["Chain"]:
        """OLM resolves and approves a whole namespace at once. This one is among them."""
        return self.snapshot.chains(self.ref.namespace)

    @property
    def catalog_ref(self) -> Ref:
        return CATALOG.ref(
            str(self.spec.get("source")), self.spec.get("sourceNamespace") or self.ref.namespace
        )

    @property
    def package_name(self) -> str:
        return str(self.spec.get("name"))

    @property
    def packages(self) -> list[CatalogPackage]:
        return [package for package in self.snapshot.packages or () if package.name == self.spec.get("name")]

    @property
    def package(self) -> CatalogPackage | None:
        return next((each for each in self.packages if each.catalog == self.catalog_ref), None)

    @property
    def channel(self) -> Channel | None:
        package = self.package
        name = self.spec.get("channel") or (package and package.default_channel)
        return next((each for each in package.channels if each.name == name), None) if package else None

    @property
    def install_plan(self) -> Obj | None:
        """A busy OLM makes one plan twice, and may refer to the spare while the other is carried out."""
        name = dig(self.status, "installPlanRef", "name") or dig(self.status, "installplan", "name")
        plan = self.snapshot.get(INSTALL_PLAN.ref(name, self.ref.namespace)) if name else None
        if not plan or dig(plan, "spec", "approved") or not self._csv(str(self.status.get("currentCSV"))):
            return plan
        wanted = list_at(plan, "spec", "clusterServiceVersionNames")
        twins = (
            each
            for each in self.snapshot.all(INSTALL_PLAN, self.ref.namespace)
            if dig(each, "spec", "approved")
            and set(wanted) == set(list_at(each, "spec", "clusterServiceVersionNames"))
        )
        return next(twins, plan)

    def former_catalogs(self, plan: Obj | None) -> list[Ref]:
        """Those that a plan takes a CSV from, though that CSV's Subscription now names another."""
        resources = (map_at(step, "resource") for step in list_at(plan, "status", "plan"))
        sources = {
            each.get("name"): CATALOG.ref(each["sourceName"], each["sourceNamespace"])
            for each in resources
            if each.get("kind") == CSV.name and each.get("sourceName") and each.get("sourceNamespace")
        }
        chosen = ((sources.get(each.status.get("currentCSV")), each) for each in self.neighbours)
        return sorted({source for source, each in chosen if source and source != each.catalog_ref})

    @cached_property
    def csv_names(self) -> list[str]:
        """Newest first. `installedCSV` moves on once the new CSV exists, so `replaces` leads to the rest."""
        names = list(dict.fromkeys(filter(None, map(self.status.get, ("currentCSV", "installedCSV")))))
        for name in names:  # which grows meanwhile
            replaced = dig(self._csv(name), "spec", "replaces")
            if replaced and replaced not in names and self._csv(replaced):
                names.append(replaced)
        return names

    @property
    def csvs(self) -> list[Obj]:
        return list(filter(None, map(self._csv, self.csv_names)))

    def _csv(self, name: str) -> Obj | None:
        return self.snapshot.get(CSV.ref(name, self.ref.namespace))

    @property
    def awaits_csv(self) -> bool:
        """OLM has chosen one that does not exist yet."""
        return bool(self.status.get("currentCSV")) and not self._csv(self.status["currentCSV"])

    @property
    def is_installed(self) -> bool:
        """The newest CSV that OLM has chosen is there and works."""
        return bool(self.csv_names) and phase_of(self._csv(self.csv_names[0])) == "Succeeded"

    @property
    def is_settled(self) -> bool:
        """It is installed, and OLM has nothing to say of it."""
        return self.is_installed and not self.complaints

    @property
    def complaints(self) -> list[Obj]:
        return [each for each in list_at(self.status, "conditions") if each.get("status") == "True"]

    def complaint(self, kind: str) -> Obj:
        return next((each for each in self.complaints if each.get("type") == kind), {})
