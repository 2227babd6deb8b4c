"""Everything that stands between a Subscription and its operator's pods."""

import re
from dataclasses import dataclass, fields
from functools import cached_property

from kubectl_olm.base.text import one_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.health.rollout import pods_of
from kubectl_olm.kube.objects import (
    Obj,
    condition,
    dig,
    is_true,
    labels_of,
    list_at,
    map_at,
    name_of,
    namespace_of,
    owners_of,
)
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.kube.workloads import deployment_specs
from kubectl_olm.olm.health.installation import own_controllers
from kubectl_olm.olm.kinds import CATALOG, CSV, INSTALL_PLAN
from kubectl_olm.olm.packages import CatalogPackage

_LOG_LINES = 5


@dataclass(frozen=True, kw_only=True)
class Examination(Snapshot):
    """Packages are no objects among the others, since several catalogs may offer one name."""

    packages: tuple[CatalogPackage, ...] | None = None  # None if they were not needed, or could not be read

    @classmethod
    def of(cls, snapshot: Snapshot, packages: tuple[CatalogPackage, ...] | None = None) -> "Examination":
        return cls(
            **{each.name: getattr(snapshot, each.name) for each in fields(Snapshot)}, packages=packages
        )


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
    def catalog_ref(self) -> Ref:
        return CATALOG.ref(
            str(self.spec.get("source")), self.spec.get("sourceNamespace") or self.ref.namespace
        )

    @property
    def packages(self) -> list[CatalogPackage]:
        return [package for package in self.snapshot.packages or () if package.name == self.spec.get("name")]

    @property
    def install_plan(self) -> Obj | None:
        name = dig(self.status, "installPlanRef", "name") or dig(self.status, "installplan", "name")
        return self.snapshot.get(INSTALL_PLAN.ref(name, self.ref.namespace)) if name else None

    @property
    def csv_names(self) -> list[str]:
        """The one being installed first, then the one that it replaces."""
        return list(
            dict.fromkeys(filter(None, (self.status.get("currentCSV"), self.status.get("installedCSV"))))
        )

    @property
    def csvs(self) -> list[Obj]:
        return [
            csv for name in self.csv_names if (csv := self.snapshot.get(CSV.ref(name, self.ref.namespace)))
        ]

    @property
    def is_installed(self) -> bool:
        """The newest CSV that OLM has chosen is there and works."""
        return any(
            name_of(csv) == self.csv_names[0] and dig(csv, "status", "phase") == "Succeeded"
            for csv in self.csvs
        )

    @property
    def is_settled(self) -> bool:
        """It is installed, and OLM has nothing to say of it."""
        return self.is_installed and all(
            each.get("status") != "True" for each in list_at(self.status, "conditions")
        )

    def complaint(self, kind: str) -> Obj:
        return condition(self.subscription, kind) if is_true(self.subscription, kind) else {}

    @property
    def unpack_complaint(self) -> Obj:
        """On the Subscription from v0.25.0, and on the InstallPlan before."""
        lookups = list_at(self.install_plan, "status", "bundleLookups")
        said = [
            each
            for lookup in lookups
            for each in list_at(lookup, "conditions")
            if each.get("status") == "True"
        ]
        said += [
            self.complaint(kind) for kind in ("BundleUnpackFailed", "BundleLookupFailed", "BundleUnpacking")
        ]
        said += [
            each | {"type": "BundleLookupFailed"}
            for each in list_at(self.install_plan, "status", "conditions")
            if _is_about_unpacking(each)
        ]
        return max(filter(None, said), key=lambda each: "Failed" in each["type"], default={})

    @property
    def unpack_jobs(self) -> list[Obj]:
        """A Job's name is a hash, so it is matched by its bundle image, as closely as the evidence allows."""
        lookups = list_at(self.install_plan, "status", "bundleLookups")
        places = {
            self.catalog_ref.namespace,
            *(dig(each, "catalogSourceRef", "namespace") or "" for each in lookups),
        }
        jobs = [
            job
            for place in sorted(filter(None, places))
            for job in self.snapshot.all(kinds.JOB, place)
            if _is_unfinished_unpack(job)
        ]
        for signs in ([each.get("path") for each in lookups], [self.spec.get("name")]):
            if matching := [
                job for job in jobs if any(sign and sign in str(job["spec"]["template"]) for sign in signs)
            ]:
                return matching
        return [] if any(each.get("path") for each in lookups) and len(jobs) > 1 else jobs

    @property
    def log_lines(self) -> tuple[str, ...]:
        """What OLM's controllers have logged about this operator."""
        names = [self.ref.name, *self.csv_names, *([name_of(self.install_plan)] if self.install_plan else [])]
        lines = [
            f"{role} log: {one_line(line)}"
            for role, deployment in own_controllers(self.snapshot).items()
            for pod in pods_of(self.snapshot, deployment)
            for line in self.snapshot.logs.get(Ref.of(pod), ())
            if any(_mentions(line, name) for name in names)
        ]
        grave = [line for line in lines if "level=info" not in line and "level=debug" not in line]
        return tuple(dict.fromkeys(grave or lines))[-_LOG_LINES:]


def pods_of_job(snapshot: Snapshot, job: Obj) -> list[Obj]:
    ref = Ref.of(job)
    return [
        pod
        for pod in snapshot.all(kinds.POD, ref.namespace)
        if labels_of(pod).get("job-name") == ref.name
        or any(each.get("name") == ref.name for each in owners_of(pod))
    ]


def _mentions(line: str, name: str) -> bool:
    return name in line and bool(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", line))


def _is_about_unpacking(state: Obj) -> bool:
    return state.get("status") == "False" and "bundle unpacking failed" in str(state.get("message")).lower()


def _is_unfinished_unpack(job: Obj) -> bool:
    labelled = "operatorframework.io/bundle-unpack-ref" in labels_of(job)
    owned = any(owner.get("kind") == "ConfigMap" for owner in owners_of(job))
    shaped = any(
        each.get("name") == "extract" for each in list_at(job, "spec", "template", "spec", "containers")
    )
    return (labelled or owned or shaped) and not is_true(job, "Complete")


def deployments_of(snapshot: Snapshot, csv: Obj) -> dict[Ref, Obj | None]:
    refs = (kinds.DEPLOYMENT.ref(name, namespace_of(csv)) for name in deployment_specs(csv))
    return {ref: snapshot.get(ref) for ref in refs}
