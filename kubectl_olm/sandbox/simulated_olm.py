"""Simulates olm-operator and catalog-operator. Contract tests compare this with the real ones."""

import base64
import copy
import time

from kubectl_olm.base.clock import timestamp
from kubectl_olm.kube import kinds
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.live.api import Api
from kubectl_olm.kube.objects import (
    Obj,
    annotations_of,
    checksum,
    condition,
    dig,
    finalizers_of,
    is_deleting,
    is_true,
    labels_of,
    name_of,
    namespace_of,
)
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.addon import deployment_specs
from kubectl_olm.olm.controllers import Controller
from kubectl_olm.olm.kinds import CSV_FINALIZER, PACKAGE, PACKAGES_API, PACKAGESERVER
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.olm.versions.tags import older
from kubectl_olm.sandbox import pki
from kubectl_olm.sandbox.node import Behaviour
from kubectl_olm.sandbox.pki import KeyPair
from kubectl_olm.sandbox.watch_cache import WatchCache, olm_version_of

_BROKEN = "BrokenBySandbox"
_NEXT_PHASE = {"Pending": "InstallReady", "InstallReady": "Failed", "Failed": "Installing"}
SPEC_HASH = "olm.deployment-spec-hash"
SERVICE = "packageserver-service"


class OlmOperator:
    """Acts only while an olm-operator pod is ready, and as that pod's version would."""

    def __init__(
        self, api: Api, cache: WatchCache, behaviour: Behaviour, port: int, authority: pki.KeyPair
    ) -> None:
        self._api, self._cache, self._behaviour = api, cache, behaviour
        self._serving = port, pki.issue("packageserver", authority), authority
        self._changed_at: dict[str, float] = {}
        self._full_csvs: dict[Ref, Obj] = {}

    def _version(self) -> str | None:
        return next(map(olm_version_of, self._cache.running(Controller.OLM)), None)

    def reconcile_group(self, group: Obj) -> None:
        if not self._version() or dig(group, "status", "lastUpdated"):
            return
        label = {f"olm.operatorgroup.uid/{group['metadata']['uid']}": ""}
        targets = dig(group, "spec", "targetNamespaces")
        if targets:
            self._api.patch(kinds.NAMESPACE.ref(namespace_of(group)), {"metadata": {"labels": label}})
            provided = {"olm.providedAPIs": "PackageManifest.v1.packages.operators.coreos.com"}
            self._api.patch(Ref.of(group), {"metadata": {"annotations": provided}})
        for level in ("admin", "edit", "view"):
            self._api.apply(_owned(group, kinds.CLUSTER_ROLE, f"{name_of(group)}-{level}"))
        status = {"lastUpdated": timestamp(time.time()), "namespaces": targets or [""]}
        self._cache.note(self._api.patch(Ref.of(group), {"status": status}, "status"))

    def reconcile_csv(self, csv: Obj) -> None:
        version = self._version()
        if version is None:
            return
        csv = self._with_all_fields(csv)
        if (rewritten := _as_rewritten(csv, version)) != csv:
            self._cache.note(self._api.replace(rewritten))
        elif is_deleting(csv):
            return
        elif name_of(csv) == PACKAGESERVER:
            self._install(csv, version)
        elif version in self._behaviour.breaks_operators:
            self._set_phase(csv, "Failed", _BROKEN)
        elif dig(csv, "status", "reason") == _BROKEN:
            self._set_phase(csv, "Succeeded")

    def _with_all_fields(self, csv: Obj) -> Obj:
        """Reads the CSV again: a watch begun under an older CRD drops newer fields.

        The real olm-operator has restarted by then, so it does not have this problem.
        """
        ref = Ref.of(csv)
        if dig(self._full_csvs.get(ref), "metadata", "resourceVersion") != csv["metadata"]["resourceVersion"]:
            self._full_csvs[ref] = self._api.get(ref) or csv
        return self._full_csvs[ref]

    def reconcile_api_service(self, service: Obj) -> None:
        """Touches the APIService when its state changes, or the API server probes only twice a minute."""
        if Ref.of(service) == PACKAGES_API:
            state = f"{bool(self._cache.running(PACKAGESERVER))}-{self._behaviour.packages_api_status}"
            if annotations_of(service).get("sandbox/state") != state:
                poke = {"metadata": {"annotations": {"sandbox/state": state}}}
                self._cache.note(self._api.patch(PACKAGES_API, poke))

    def _install(self, csv: Obj, version: str) -> None:
        wanted, phase = packageserver_deployment(csv), dig(csv, "status", "phase")
        live = self._cache.get(kinds.DEPLOYMENT, PACKAGESERVER, namespace_of(csv))
        service = self._cache.get(kinds.API_SERVICE, PACKAGES_API.name)
        # Like the real one, it compares a Deployment with the CSV only once that Deployment is ready.
        waits = live and phase in ("Installing", "Failed") and not _is_rolled_out(live)
        if not waits and (service is None or labels_of(live).get(SPEC_HASH) != labels_of(wanted)[SPEC_HASH]):
            key = csv["metadata"]["uid"]
            waited = time.monotonic() - self._changed_at.setdefault(key, time.monotonic())
            if phase == "Succeeded" and waited < self._behaviour.stale_seconds:
                return
            self._set_phase(csv, "Pending", "NeedsReinstall")
            for obj in _serving_objects(csv, *self._serving, version):
                made = self._api.apply(obj)
            self._cache.note(self._without_stale_probe(made))
            self._cache.note(self._api.replace(wanted) if live else self._api.create(wanted))
            del self._changed_at[key]
        elif phase in _NEXT_PHASE:
            reason = "APIServiceInstallFailed" if phase == "InstallReady" else ""
            self._set_phase(csv, _NEXT_PHASE[phase], reason)
        elif _is_rolled_out(live) and is_true(service, "Available"):
            self._set_phase(csv, "Succeeded")
        else:
            self._set_phase(csv, "Installing")

    def _without_stale_probe(self, service: Obj) -> Obj:
        """Marks the APIService unavailable while no packageserver pod is ready.

        Simulated pods start so fast that a probe which missed the old ones could land after them.
        """
        if self._cache.running(PACKAGESERVER) or not is_true(service, "Available"):
            return service
        down = condition(service, "Available") | {"status": "False", "reason": "MissingEndpoints"}
        return self._api.patch(PACKAGES_API, {"status": {"conditions": [down]}}, "status")

    def _set_phase(self, csv: Obj, phase: str, reason: str = "") -> None:
        if dig(csv, "status", "phase") != phase:
            reason = reason or ("InstallSucceeded" if phase == "Succeeded" else "InstallWaiting")
            message = f"{reason}, says the simulated olm-operator"
            status = {"phase": phase, "reason": reason, "message": message}
            self._cache.note(self._api.patch(Ref.of(csv), {"status": status}, "status"))


def _is_rolled_out(deployment: Obj | None) -> bool:
    wanted = dig(deployment, "spec", "replicas")
    counts = (dig(deployment, "status", key) for key in ("replicas", "updatedReplicas", "availableReplicas"))
    seen = dig(deployment, "status", "observedGeneration") == dig(deployment, "metadata", "generation")
    return seen and all(count == wanted for count in counts)


def _as_rewritten(csv: Obj, version: str) -> Obj:
    """The CSV as this version of olm-operator writes it back."""
    csv = copy.deepcopy(csv)
    metadata, others = csv["metadata"], [each for each in finalizers_of(csv) if each != CSV_FINALIZER]
    if known_facts().clears_finalizer(version):
        if is_deleting(csv) and CSV_FINALIZER in finalizers_of(csv):
            metadata["finalizers"] = others
        elif not is_deleting(csv) and CSV_FINALIZER not in finalizers_of(csv):
            metadata["finalizers"] = [*others, CSV_FINALIZER]
    if name_of(csv) == PACKAGESERVER and not is_deleting(csv):
        here = namespace_of(csv)
        groups = {"olm.operatorNamespace": here, "olm.targetNamespaces": here}
        metadata["annotations"] = annotations_of(csv) | {"olm.operatorGroup": "olm-operators"} | groups
        csv["spec"]["version"] = csv["spec"]["version"].removeprefix("v")
        csv["spec"].setdefault("customresourcedefinitions", {})
        for spec in deployment_specs(csv).values():
            spec["template"]["metadata"].pop("creationTimestamp", None)
            if older(version, known_facts().null_timestamp_until):
                spec["template"]["metadata"]["creationTimestamp"] = None
    return csv


def reconcile_catalog(api: Api, cache: WatchCache, behaviour: Behaviour, catalog: Obj) -> None:
    """Simulates catalog-operator: each new pod of it reconnects to every catalog."""
    for pod in cache.running(Controller.CATALOG)[:1]:
        state = "TRANSIENT_FAILURE" if olm_version_of(pod) in behaviour.breaks_catalogs else "READY"
        wanted = {"lastObservedState": state, "address": f"{name_of(pod)}.invalid:50051"}
        if any(dig(catalog, "status", "connectionState", key) != value for key, value in wanted.items()):
            status = {"connectionState": wanted | {"lastConnect": timestamp(time.time())}}
            cache.note(api.patch(Ref.of(catalog), {"status": status}, "status"))


def _owned(owner: Obj, kind: Kind, name: str, namespace: str = "", **fields: object) -> Obj:
    labels = {
        "olm.owner": name_of(owner),
        "olm.owner.kind": owner["kind"],
        "olm.owner.namespace": namespace_of(owner),
    }
    metadata: Obj = {"name": name, "labels": labels} | ({"namespace": namespace} if namespace else {})
    if namespace == namespace_of(owner):
        identity = {key: owner[key] for key in ("apiVersion", "kind")}
        metadata["ownerReferences"] = [identity | {"name": name_of(owner), "uid": owner["metadata"]["uid"]}]
    return {"apiVersion": kind.api_version, "kind": kind.name, "metadata": metadata, **fields}


def packageserver_deployment(csv: Obj) -> Obj:
    spec = copy.deepcopy(deployment_specs(csv)[PACKAGESERVER])
    spec["template"]["metadata"].pop("creationTimestamp", None)
    spec["template"]["metadata"]["annotations"] = annotations_of(spec["template"]) | annotations_of(csv)
    made = _owned(csv, kinds.DEPLOYMENT, PACKAGESERVER, namespace_of(csv), spec=spec)
    made["metadata"]["labels"][SPEC_HASH] = checksum(spec)[:16]
    pod = spec["template"]["spec"]
    volume = {"name": "apiservice-cert", "secret": {"secretName": f"{SERVICE}-cert"}}
    pod.setdefault("volumes", []).append(volume)
    for container in pod["containers"]:
        container.setdefault("env", []).append({"name": "OPERATOR_CONDITION_NAME", "value": name_of(csv)})
    return made


def _serving_objects(csv: Obj, port: int, serving: KeyPair, authority: KeyPair, version: str) -> list[Obj]:
    """What olm-operator creates to serve the packages API. Here the Service points at loopback."""
    namespace = namespace_of(csv)
    subjects = [{"kind": "ServiceAccount", "name": "olm-operator-serviceaccount", "namespace": namespace}]
    pems = {
        "tls.crt": serving.certificate_pem,
        "tls.key": serving.key_pem,
        "olmCAKey": authority.certificate_pem,
    }
    data = {key: base64.b64encode(value).decode() for key, value in pems.items()}
    api = {
        "group": PACKAGE.group,
        "version": "v1",
        "groupPriorityMinimum": 2000,
        "versionPriority": 15,
        "insecureSkipTLSVerify": True,
        "service": {"name": SERVICE, "namespace": namespace, "port": port},
    }

    def binding(kind: Kind, name: str, role: str, where: str = "") -> Obj:
        role_ref = {"apiGroup": kind.group, "kind": kind.name.removesuffix("Binding"), "name": role}
        return _owned(csv, kind, f"{SERVICE}-{name}", where, roleRef=role_ref, subjects=subjects)

    reader = binding(
        kinds.ROLE_BINDING, "auth-reader", "extension-apiserver-authentication-reader", "kube-system"
    )
    if not older(version, "v0.28.0"):
        reader["metadata"]["labels"] = {"olm.managed": "true"}
    loopback = {"type": "ExternalName", "externalName": "localhost"}
    return [
        _owned(csv, kinds.SERVICE, SERVICE, namespace, spec=loopback),
        _owned(csv, kinds.SECRET, f"{SERVICE}-cert", namespace, type="kubernetes.io/tls", data=data),
        reader,
        binding(kinds.CLUSTER_ROLE_BINDING, "system:auth-delegator", "system:auth-delegator"),
        _owned(csv, kinds.API_SERVICE, PACKAGES_API.name, spec=api),
    ]
