"""Simulates what OLM does to an operator, on any cluster's API. It resolves only `replaces`.

The stories of tests/support/loss_stories.py run on this and on the real controllers, to keep them alike.
"""

import json
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.objects import (
    Obj,
    annotations_of,
    dig,
    labels_of,
    list_at,
    map_at,
    name_of,
    owners_of,
    uid_of,
)
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, SUBSCRIPTION
from kubectl_olm.olm.properties import PROPERTIES

_LONG_AGO = "2020-01-01T00:00:00Z"


@dataclass(frozen=True, kw_only=True)
class BundleContents:
    package: str
    csv: Obj
    others: tuple[Obj, ...] = ()

    @property
    def name(self) -> str:
        return name_of(self.csv)

    @property
    def package_property(self) -> Obj:
        return {
            "type": "olm.package",
            "value": {"packageName": self.package, "version": self.csv["spec"]["version"]},
        }


def owner_reference(obj: Obj) -> Obj:
    return {key: obj[key] for key in ("apiVersion", "kind")} | {"name": name_of(obj), "uid": uid_of(obj)}


def _owner_labels(name: str, namespace: str) -> dict[str, str]:
    return {"olm.owner": name, "olm.owner.kind": CSV.name, "olm.owner.namespace": namespace}


class OperatorControllers:
    def __init__(self, api_of: Callable[[str], ClusterWriter]) -> None:
        self._catalog, self._olm = api_of("catalog"), api_of("olm")
        self.bundles: dict[str, Sequence[BundleContents]] = {}  # by namespace
        self.failing: set[str] = set()  # the names of CSVs that never succeed
        self._busy = threading.Lock()

    def reconcile(self) -> None:
        """One pass. Re-entry is skipped: on the in-memory cluster, its own writes call it again."""
        if self._busy.acquire(blocking=False):
            try:
                for namespace in list(self.bundles):
                    with suppress(ApiError):  # the next turn tries again
                        self._execute_plans(namespace)
                        self._install_csvs(namespace)
                        self._resolve(namespace)
            finally:
                self._busy.release()

    @contextmanager
    def in_the_background(self) -> Iterator[None]:
        stop = threading.Event()

        def loop() -> None:
            while not stop.wait(0.1):
                self.reconcile()

        (thread := threading.Thread(target=loop)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    def _set_status(self, obj: Obj, **status: object) -> None:
        if any(map_at(obj, "status").get(key) != value for key, value in status.items()):
            unchanged = {"resourceVersion": obj["metadata"]["resourceVersion"]}
            self._catalog.patch(Ref.of(obj), {"metadata": unchanged, "status": status}, "status")

    def _resolve(self, namespace: str) -> None:
        for subscription in self._catalog.items(SUBSCRIPTION, namespace):
            current = dig(subscription, "status", "currentCSV")
            if current and not self._catalog.get(CSV.ref(current, namespace)):
                continue
            if current and self._is_stuck(current, namespace):
                self._set_status(subscription, installedCSV=current, state="AtLatestKnown")
                continue
            wanted = [
                each
                for each in self.bundles[namespace]
                if (
                    each.csv["spec"].get("replaces") == current
                    if current
                    else each is self.bundles[namespace][0]
                )
            ]
            status = {"installedCSV": current, "lastUpdated": _LONG_AGO, "state": "AtLatestKnown"}
            if wanted:
                plan = {"name": self._plan(subscription, wanted[0]), "namespace": namespace}
                status |= {"currentCSV": wanted[0].name, "installPlanRef": plan, "state": "UpgradePending"}
            self._set_status(subscription, **status)

    def _is_stuck(self, name: str, namespace: str) -> bool:
        """The resolver fails on a second CSV of the package."""
        older = dig(self._catalog.get(CSV.ref(name, namespace)), "spec", "replaces")
        properties = annotations_of(older and self._catalog.get(CSV.ref(older, namespace))).get(PROPERTIES)
        return name in self.failing and "olm.package" in (properties or "")

    def _plan(self, subscription: Obj, bundle: BundleContents) -> str:
        namespace, source = Ref.of(subscription).namespace, subscription["spec"]["source"]
        annotations = {PROPERTIES: json.dumps({"properties": [bundle.package_property]})}
        csv = bundle.csv | {
            "metadata": {"name": bundle.name, "annotations": annotations_of(bundle.csv) | annotations}
        }
        steps = [
            {
                "resolving": bundle.name,
                "status": "Unknown",
                "resource": {
                    **{"group": Ref.of(obj).group, "version": Ref.of(obj).version, "name": name_of(obj)},
                    **{"sourceName": source, "sourceNamespace": namespace, "manifest": json.dumps(obj)},
                    "kind": "BundleSecret" if obj["kind"] == kinds.SECRET.name else obj["kind"],
                },
            }
            for obj in (csv, *bundle.others, *_for_permissions(bundle, namespace))
        ]
        is_approved = subscription["spec"].get("installPlanApproval") != "Manual"
        spec = {"approval": "Manual", "approved": is_approved, "clusterServiceVersionNames": [bundle.name]}
        name = f"install-{subscription['metadata']['resourceVersion']}"
        bare = INSTALL_PLAN.ref(name, namespace).bare_object(ownerReferences=[owner_reference(subscription)])
        plan = self._catalog.create(bare | {"spec": spec})
        self._set_status(plan, phase="RequiresApproval", catalogSources=[source], plan=steps)
        return name

    def _execute_plans(self, namespace: str) -> None:
        for plan in self._catalog.items(INSTALL_PLAN, namespace):
            if plan["spec"]["approved"] and dig(plan, "status", "phase") == "RequiresApproval":
                first, *others = (json.loads(step["resource"]["manifest"]) for step in plan["status"]["plan"])
                csv = self._write(self._catalog, first, namespace, None)
                for obj in others:
                    self._write(self._catalog, obj, namespace, csv)
                self._set_status(plan, phase="Complete")

    def _write(self, api: ClusterWriter, obj: Obj, namespace: str, csv: Obj | None) -> Obj:
        """Creates or replaces the whole object, as OLM does. Only a ServiceAccount keeps its owners."""
        is_rbac = Ref.of(obj).group == kinds.ROLE.group
        obj = obj | {"apiVersion": kinds.ROLE.api_version} if is_rbac else obj
        if not (kind := api.kind_of(Ref.of(obj))):
            raise ApiError(404, f"{obj['kind']} is not served yet")
        ref = kind.ref(name_of(obj), namespace)
        live = api.get(ref)
        metadata = obj["metadata"] | ref.bare_object()["metadata"]
        metadata["labels"] = labels_of(obj) | {"olm.managed": "true"}
        if csv and ref.namespace and (not is_rbac or "olm.owner" in labels_of(obj)):
            earlier = owners_of(live) if kinds.SERVICE_ACCOUNT.matches(ref) else []
            metadata["ownerReferences"] = [*earlier, owner_reference(csv)]
        if not live:
            return api.create(obj | {"metadata": metadata})
        metadata["resourceVersion"] = live["metadata"]["resourceVersion"]
        return api.replace(obj | {"metadata": metadata})

    def _install_csvs(self, namespace: str) -> None:
        csvs = {name_of(csv): csv for csv in self._olm.items(CSV, namespace)}
        replaced = {dig(csv, "spec", "replaces") for csv in csvs.values()}
        for name, csv in list(csvs.items()):
            phase, old = dig(csv, "status", "phase"), dig(csv, "spec", "replaces")
            if phase == "Deleting":
                self._olm.delete(Ref.of(csvs.pop(name)))
            elif phase == "Replacing" or (name in replaced and name not in self.failing):
                self._set_status(csv, phase="Replacing")
            elif old in self.failing and dig(csvs.get(old), "status", "phase") == "Failed":
                self._set_status(csv, phase="Pending")
            elif name in self.failing:
                self._runs(csv, namespace)
                self._set_status(csv, phase="Failed", reason="InstallCheckFailed")
            elif self._runs(csv, namespace):
                if dig(csvs.get(old), "spec", "replaces") not in csvs and old in csvs:
                    del csvs[old]
                    self._olm.delete(CSV.ref(old, namespace))
                self._set_status(csv, phase="Succeeded")
            else:
                self._set_status(csv, phase="Installing")
        for role in self._olm.items(kinds.CLUSTER_ROLE, labels=f"olm.owner.namespace={namespace}"):
            if labels_of(role)["olm.owner"] not in csvs:
                self._olm.delete(Ref.of(role))

    def _runs(self, csv: Obj, namespace: str) -> bool:
        def is_ready(each: Obj) -> bool:
            live = self._olm.get(kinds.DEPLOYMENT.ref(each["name"], namespace))
            spec_hash = str(zlib.crc32(json.dumps(each["spec"], sort_keys=True).encode()))
            labels = _owner_labels(name_of(csv), namespace) | {"olm.deployment-spec-hash": spec_hash}
            if not labels_of(live).items() >= labels.items():
                wanted = _manifest(kinds.DEPLOYMENT, each["name"], labels=labels) | {"spec": each["spec"]}
                live = self._olm.get(Ref.of(self._write(self._olm, wanted, namespace, csv)))
            status = map_at(live, "status")
            is_seen = status.get("observedGeneration") == dig(live, "metadata", "generation")
            return is_seen and status.get("replicas") == status.get("availableReplicas") == 1

        return all([is_ready(each) for each in csv["spec"]["install"]["spec"]["deployments"]])  # noqa: C419


def _manifest(kind: kinds.Kind, name: str, **metadata: object) -> Obj:
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": {"name": name, **metadata}}


def _for_permissions(bundle: BundleContents, namespace: str) -> Iterator[Obj]:
    install, labels = bundle.csv["spec"]["install"]["spec"], _owner_labels(bundle.name, namespace)
    for kind, key in ((kinds.ROLE, "permissions"), (kinds.CLUSTER_ROLE, "clusterPermissions")):
        for grant in list_at(install, key):
            yield _manifest(kind, f"{bundle.name}-{namespace}", labels=labels) | {"rules": grant["rules"]}
    for grant in list_at(install, "permissions"):
        yield _manifest(kinds.SERVICE_ACCOUNT, grant["serviceAccountName"])
