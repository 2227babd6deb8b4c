"""An operator as it was before a run, as the checkpoint keeps it. A rollback needs no catalog."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from kubectl_olm.base.codes import Code
from kubectl_olm.catalogs.bundles import step_kind
from kubectl_olm.engine.model import Checkpoint
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import FIELD_MANAGER, Obj, dig, field_entries, list_at, map_at, namespace_of
from kubectl_olm.kube.reader import Reader, workers
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.kube.snapshot import UnknownError
from kubectl_olm.olm.addon import olm_owner
from kubectl_olm.olm.csvs import owned_crds
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION
from kubectl_olm.olm.properties import properties_of


@dataclass(frozen=True, kw_only=True)
class OperatorBaseline:
    subscription: Obj | None  # before a preparation too; None if the run installs the operator
    csv: Obj | None = None
    crds: tuple[Obj, ...] = ()  # that the run may change
    parts: tuple[Obj, ...] = ()  # see parts.py
    data: tuple[Obj, ...] = ()  # what a removal deletes besides
    created: tuple[Ref, ...] = ()  # cluster-wide objects, and an install's OperatorGroup
    new_csv: str | None = None
    install_plan: str | None = None
    others: tuple[str, ...] = ()  # the CSVs of the same approval
    was_automatic: bool = False  # when the command began

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "OperatorBaseline":
        stored = checkpoint.baseline
        return cls(
            subscription=stored["subscription"],
            csv=stored["csv"],
            crds=tuple(stored["crds"]),
            parts=tuple(stored["parts"]),
            data=tuple(stored["data"]),
            created=tuple(map(Ref.from_document, stored["created"])),
            new_csv=stored["newCsv"],
            install_plan=stored["installPlan"],
            others=tuple(stored["others"]),
            was_automatic=stored["wasAutomatic"],
        )

    def document(self) -> Obj:
        return {
            "subscription": self.subscription,
            "csv": self.csv,
            "crds": self.crds,
            "parts": self.parts,
            "data": self.data,
            "created": [ref.document() for ref in self.created],
            "newCsv": self.new_csv,
            "installPlan": self.install_plan,
            "others": self.others,
            "wasAutomatic": self.was_automatic,
        }


_USUAL = (
    *(kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING, kinds.SERVICE, kinds.CONFIG_MAP, kinds.SECRET),
    *(kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, kinds.NETWORK_POLICY),
)
# The other kinds that a bundle may hold, where the cluster serves them.
_RARE = {
    "policy/v1": ("PodDisruptionBudget",),
    "scheduling.k8s.io/v1": ("PriorityClass",),
    "autoscaling.k8s.io/v1": ("VerticalPodAutoscaler",),
    "monitoring.coreos.com/v1": ("ServiceMonitor", "PodMonitor", "PrometheusRule"),
    "console.openshift.io/v1": (
        *("ConsoleYAMLSample", "ConsoleQuickStart", "ConsoleCLIDownload", "ConsoleLink", "ConsolePlugin"),
    ),
}
_MAKERS = {"catalog", FIELD_MANAGER}  # what olm-operator has made, it makes again


def parts_of(cluster: ClusterReader, csvs: Collection[Ref]) -> list[Obj]:
    """Raises if any could not be read."""
    if not csvs:
        return []
    reader, namespace = Reader(cluster), next(iter(csvs)).namespace
    rare = (
        kind
        for api, served in zip(_RARE, workers.map(cluster.served, _RARE), strict=True)
        for kind in served
        if kind.name in _RARE[api]
    )
    for kind in _USUAL:
        _list(reader, kind, namespace)
    for kind in rare:
        _list(reader, kind, namespace)
    snapshot = reader.snapshot()
    for gap in snapshot.failed_reads:
        raise UnknownError(f"no checkpoint can be made: could not {gap}", code=Code.PERMISSION_DENIED)
    return [obj for _, obj in sorted(snapshot.objects.items()) if _belongs(obj, csvs)]


def _list(reader: Reader, kind: Kind, namespace: str) -> None:
    if kind.namespaced:
        reader.items(kind, namespace)
    else:
        reader.items(kind, labels=f"olm.owner.namespace={namespace}")


def _belongs(obj: Obj, csvs: Collection[Ref]) -> bool:
    is_owned = olm_owner(obj) in csvs or any(each in csvs for each in owner_refs(obj))
    return is_owned and any(entry.get("manager") in _MAKERS for entry in field_entries(obj))


def shipped_by(reader: Reader, plan: Obj, csvs: Collection[str]) -> dict[Ref, Obj | None]:
    """What a plan writes for these CSVs, as it is now. A bundle's cluster-wide objects get no owner."""
    refs = set()
    for step in list_at(plan, "status", "plan"):
        resource = map_at(step, "resource")
        group, version, name = (str(resource.get(key) or "") for key in ("group", "version", "name"))
        kind_name = step_kind(resource)
        if step.get("resolving") in csvs and kind_name not in (CSV.name, SUBSCRIPTION.name, kinds.CRD.name):
            usual = (kind for kind in _USUAL if (kind.group, kind.name) == (group, kind_name))
            if kind := next(usual, None) or reader.cluster.kind_of(Ref(kind_name, "", name, group, version)):
                refs.add(kind.ref(name, namespace_of(plan)))
    snapshot = reader.snapshot(reader.get(*refs)).strict()
    return {ref: snapshot.get(ref) for ref in sorted(refs)}


def other_installs(csvs: Iterable[Obj], own: Collection[Obj]) -> list[Obj]:
    """Those that share CRDs or other cluster-wide objects with these."""
    crds, refs = {name for csv in own for name in owned_crds(csv)}, set(map(Ref.of, own))
    packages = {properties_of(csv).package for csv in own} - {""}
    return [
        each
        for each in csvs
        if Ref.of(each) not in refs and (owned_crds(each) & crds or properties_of(each).package in packages)
    ]


def operator_object_name(subscription: Obj) -> str:
    """OLM labels all that belongs to an operator after it."""
    return f"{dig(subscription, 'spec', 'name')}.{namespace_of(subscription)}"
