"""What a checkpoint keeps of an operator, so that a rollback needs no catalog."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from kubectl_olm.base.codes import Code
from kubectl_olm.catalogs.bundles import step_kind
from kubectl_olm.engine.model import Checkpoint
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import (
    FIELD_MANAGER,
    Obj,
    field_entries,
    list_at,
    map_at,
    name_of,
    namespace_of,
)
from kubectl_olm.kube.reader import Reader, workers
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.kube.snapshot import UnknownError
from kubectl_olm.olm.addon import olm_owner
from kubectl_olm.olm.csvs import owned_crds
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION
from kubectl_olm.olm.properties import properties_of

BUILT_IN_KINDS = (
    *(kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING, kinds.SERVICE, kinds.CONFIG_MAP, kinds.SECRET),
    *(kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, kinds.NETWORK_POLICY),
)
# The other kinds that a bundle may hold, where the cluster serves them.
OPTIONAL_KINDS = {
    "policy/v1": ("PodDisruptionBudget",),
    "scheduling.k8s.io/v1": ("PriorityClass",),
    "autoscaling.k8s.io/v1": ("VerticalPodAutoscaler",),
    "monitoring.coreos.com/v1": ("ServiceMonitor", "PodMonitor", "PrometheusRule"),
    "console.openshift.io/v1": (
        *("ConsoleYAMLSample", "ConsoleQuickStart", "ConsoleCLIDownload", "ConsoleLink", "ConsolePlugin"),
    ),
}
_FIELD_MANAGERS = {"catalog", FIELD_MANAGER}  # not olm-operator, which makes its objects again


@dataclass(frozen=True, kw_only=True)
class OperatorBaseline:
    subscription: Obj | None  # as it was before any preparation; None if the run installs the operator
    csv: Obj | None = None
    crds: tuple[Obj, ...] = ()  # that the run may change
    bundle_objects: tuple[Obj, ...] = ()  # that InstallPlans made for the CSV; OLM makes them only once
    deleted: tuple[Obj, ...] = ()  # the custom resources and OperatorGroup that an uninstall deletes
    created: tuple[Ref, ...] = ()  # cluster-wide objects, and an install's OperatorGroup
    new_csv: str | None = None
    install_plan: str | None = None
    was_automatic: bool = False  # when the command began
    leaves_catalog: bool = False  # the run, or its preparation, moves the Subscription to another
    was_broken: bool = False  # the run is a cure, so `csv` will not be healthy after a rollback
    replaced_csvs: tuple[str, ...] = ()  # that were still Replacing, in a hop to `csv` that was stuck
    pin: str | None = None  # the version of the lasting pin that the run sets or removes, as it was
    # The other operators of its InstallPlan, by Subscription. A new dependency had none.
    companions: Mapping[Ref, "OperatorBaseline"] = field(default_factory=dict)
    other_csvs: tuple[str, ...] = ()  # of that InstallPlan, where an earlier release kept no more of them

    @property
    def old_csv(self) -> str | None:
        return name_of(self.csv) if self.csv else None

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "OperatorBaseline":
        return cls._from_document(checkpoint.baseline)

    @classmethod
    def _from_document(cls, stored: Obj) -> "OperatorBaseline":
        companions = stored.get("companions", ())
        return cls(
            subscription=stored["subscription"],
            csv=stored["csv"],
            crds=tuple(stored["crds"]),
            bundle_objects=tuple(stored["parts"]),
            deleted=tuple(stored["data"]),
            created=tuple(map(Ref.from_document, stored["created"])),
            new_csv=stored["newCsv"],
            install_plan=stored["installPlan"],
            was_automatic=stored["wasAutomatic"],
            leaves_catalog=stored.get("leavesCatalog", False),
            was_broken=stored.get("wasBroken", False),
            replaced_csvs=tuple(stored.get("replacedCsvs", ())),
            pin=stored.get("pin"),
            companions={Ref.from_document(each["object"]): cls._from_document(each) for each in companions},
            other_csvs=tuple(stored["others"]),
        )

    def document(self) -> Obj:
        return {
            "subscription": self.subscription,
            "csv": self.csv,
            "crds": self.crds,
            "parts": self.bundle_objects,
            "data": self.deleted,
            "created": [ref.document() for ref in self.created],
            "newCsv": self.new_csv,
            "installPlan": self.install_plan,
            "wasAutomatic": self.was_automatic,
            "leavesCatalog": self.leaves_catalog,
            "wasBroken": self.was_broken,
            "replacedCsvs": self.replaced_csvs,
            "pin": self.pin,
            "companions": [
                {"object": ref.document()} | each.document() for ref, each in self.companions.items()
            ],
            "others": self.other_csvs,
        }


def read_bundle_objects(cluster: ClusterReader, csvs: Collection[Ref]) -> list[Obj]:
    """The objects that InstallPlans made for these CSVs, found by owner. Raises if a list fails."""
    if not csvs:
        return []
    reader, namespace = Reader(cluster), next(iter(csvs)).namespace
    optional = (
        kind
        for api, served in zip(OPTIONAL_KINDS, workers.map(cluster.served, OPTIONAL_KINDS), strict=True)
        for kind in served
        if kind.name in OPTIONAL_KINDS[api]
    )
    for kind in BUILT_IN_KINDS:
        _list(reader, kind, namespace)
    for kind in optional:
        _list(reader, kind, namespace)
    snapshot = reader.snapshot()
    for gap in snapshot.failed_reads:
        raise UnknownError(f"no checkpoint can be made: could not {gap}", code=Code.PERMISSION_DENIED)
    return [obj for _, obj in sorted(snapshot.objects.items()) if _was_installed_for(obj, csvs)]


def _list(reader: Reader, kind: Kind, namespace: str) -> None:
    if kind.namespaced:
        reader.items(kind, namespace)
    else:
        reader.items(kind, labels=f"olm.owner.namespace={namespace}")


def _was_installed_for(obj: Obj, csvs: Collection[Ref]) -> bool:
    is_owned = olm_owner(obj) in csvs or any(each in csvs for each in owner_refs(obj))
    return is_owned and any(entry.get("manager") in _FIELD_MANAGERS for entry in field_entries(obj))


def read_planned_objects(reader: Reader, plan: Obj, csvs: Collection[str]) -> dict[Ref, Obj | None]:
    """The live objects, or None, that an InstallPlan writes for these CSVs, apart from CRDs.

    Only the InstallPlan tells of a bundle's cluster-wide objects, since OLM gives them no owner.
    """
    refs = set()
    for step in list_at(plan, "status", "plan"):
        resource = map_at(step, "resource")
        group, version, name = (str(resource.get(key) or "") for key in ("group", "version", "name"))
        kind_name = step_kind(resource)
        if step.get("resolving") in csvs and kind_name not in (CSV.name, SUBSCRIPTION.name, kinds.CRD.name):
            built_in = (kind for kind in BUILT_IN_KINDS if (kind.group, kind.name) == (group, kind_name))
            if kind := next(built_in, None) or reader.cluster.kind_of(
                Ref(kind_name, "", name, group, version)
            ):
                refs.add(kind.ref(name, namespace_of(plan)))
    snapshot = reader.snapshot(reader.get(*refs)).strict()
    return {ref: snapshot.get(ref) for ref in sorted(refs)}


def other_installs(csvs: Iterable[Obj], own: Collection[Obj]) -> list[Obj]:
    """The CSVs that share a CRD or a package, and so cluster-wide objects, with those in `own`."""
    crds, refs = {name for csv in own for name in owned_crds(csv)}, set(map(Ref.of, own))
    packages = {properties_of(csv).package for csv in own} - {""}
    return [
        each
        for each in csvs
        if Ref.of(each) not in refs and (owned_crds(each) & crds or properties_of(each).package in packages)
    ]
