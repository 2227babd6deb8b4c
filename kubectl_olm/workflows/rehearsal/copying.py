"""Loads a recording into an empty sandbox.

Only the kinds named here are loaded. None of them makes an API server dial out, as a webhook, an
APIService, a Service or a Node would.
"""

from collections.abc import Iterable

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import HIDDEN
from kubectl_olm.engine.history.lock import HISTORY_NAMESPACE
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.errors import ApiError, ignoring
from kubectl_olm.kube.health.pods import is_finished
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import (
    Obj,
    dig,
    field_entries,
    is_deleting,
    labels_of,
    map_at,
    namespace_of,
    owners_of,
    uid_of,
)
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.recorded.recording import Recording
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.schema import OPEN
from kubectl_olm.olm.addon import is_made_by_olm, olm_owner
from kubectl_olm.olm.kinds import CATALOG, CSV, PACKAGESERVER
from kubectl_olm.sandbox.kubectl_install import backdate_crds
from kubectl_olm.sandbox.sandbox import Sandbox
from kubectl_olm.snapshots.masking import is_operand

_FOUNDATIONS = (kinds.PRIORITY_CLASS, kinds.RUNTIME_CLASS, kinds.LIMIT_RANGE, kinds.CONFIG_MAP)
_ACCESS = (
    *(kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING),
    *(kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, kinds.NETWORK_POLICY),
)
_GUARDS = (kinds.RESOURCE_QUOTA, kinds.ADMISSION_POLICY, kinds.POLICY_BINDING)
_POD_SECURITY = "pod-security.kubernetes.io/"
_TAKING_EFFECT_SECONDS = 2  # the API server compiles its policies once a second


class Copy:
    def __init__(self, sandbox: Sandbox, recording: Recording, namespace: str, *, is_real: bool) -> None:
        """`namespace` is OLM's. Real controllers find each status out for themselves."""
        self._sandbox, self._recording = sandbox, recording
        self._namespace, self._is_real = namespace, is_real
        self._api: ClusterWriter = sandbox.control_plane.api("rehearsal")
        self._uids: dict[object, object] = {}
        self.custom_resources: list[Ref] = []
        self.loaded: set[Ref] = set()
        self.refused: dict[Ref, str] = {}

    def load(self) -> None:
        """OLM starts last, and finds everything there."""
        built_in = {version.rpartition("/")[0] for version in self._api.api_versions()}
        crds = [each for each in self._held(kinds.CRD) if defined_kind(each).group not in built_in]
        self._write_all([*map(_unguarded, self._held(kinds.NAMESPACE)), *map(self._loadable, crds)])
        backdate_crds(self._sandbox)
        for crd in crds:
            self._api.learn(crd)
        custom = self._held(*map(defined_kind, crds))
        self._write_all([*self._held(*_FOUNDATIONS), *custom])
        self.custom_resources = [ref for ref in map(Ref.of, custom) if ref in self.loaded]
        server = CSV.ref(PACKAGESERVER, self._namespace)
        self._write_all(each for each in self._held(*_ACCESS) if olm_owner(each) != server)
        pods = (each for each in self._held(kinds.POD) if _is_kept(each))
        deployments = (each for each in self._held(kinds.DEPLOYMENT) if not is_made_by_olm(each))
        workloads = (*deployments, *map(_unbound, pods))
        self._write_all(each for each in workloads if namespace_of(each) == self._namespace)

    def guard(self) -> None:
        """These come once the pods run: in the cluster too they bind only the pods that come after them."""
        guards = self._held(*_GUARDS)
        self._write_all([*self._held(kinds.NAMESPACE), *guards])
        self._api.clock.wait(_TAKING_EFFECT_SECONDS if guards else 0)
        for _ in range(100):  # until then a quota refuses everything
            quotas = self._api.items(kinds.RESOURCE_QUOTA)
            if all(dig(each, "status", "used") or not dig(each, "spec", "hard") for each in quotas):
                break
            self._api.clock.wait(0.2)

    def _loadable(self, crd: Obj) -> Obj:
        """With no webhook, and with no schema if its objects hold stand-ins, which that might refuse."""
        spec = crd["spec"] | {"conversion": {"strategy": "None"}}
        contents = (str({**obj, "metadata": None}) for obj in self._held(defined_kind(crd)))
        if is_operand(defined_kind(crd)) and any(HIDDEN in each for each in contents):
            anything = {"openAPIV3Schema": {"type": "object", OPEN: True}}
            spec["versions"] = [
                each | {"schema": anything, "selectableFields": []} for each in spec["versions"]
            ]
        return crd | {"spec": spec}

    def _held(self, *of: Kind) -> list[Obj]:
        objects = (obj for kind in of for obj in self._recording.held(kind.ref("")))
        return [obj for obj in objects if not is_deleting(obj) and namespace_of(obj) != HISTORY_NAMESPACE]

    def _write_all(self, objects: Iterable[Obj]) -> None:
        list(workers.map(self._write, objects))

    def _write(self, obj: Obj) -> None:
        ref, api = Ref.of(obj), self._api
        copied = ("name", "namespace", "labels", "annotations", "finalizers")
        metadata = {key: obj["metadata"].get(key) for key in copied}
        owners = (each for each in owners_of(obj) if each.get("uid") in self._uids)
        metadata["ownerReferences"] = [each | {"uid": self._uids[each["uid"]]} for each in owners]
        content = {key: value for key, value in obj.items() if key != "status"} | {"metadata": metadata}
        try:
            try:
                self._uids[uid_of(obj)] = uid_of(api.create(content))
            except ApiError as problem:
                if problem.status != 409:
                    raise
                if not kinds.NAMESPACE.matches(ref):  # Kubernetes has made it
                    return
                api.patch(ref, {"metadata": {"labels": labels_of(obj)}})
            if status := self._status_of(obj):
                with ignoring(404):  # its kind has no such subresource
                    api.patch(ref, {"status": status}, "status")
            managers = field_entries(obj) or [{}]
            api.patch(ref, [{"op": "add", "path": "/metadata/managedFields", "value": managers}])
            self.loaded.add(ref)
        except OlmError as problem:
            self.refused[ref] = problem.message

    def _status_of(self, obj: Obj) -> Obj:
        ref = Ref.of(obj)
        if kinds.CRD.matches(ref):
            return {"storedVersions": stored} if (stored := dig(obj, "status", "storedVersions")) else {}
        is_found_out = CATALOG.matches(ref) or (
            CSV.matches(ref) and (self._is_real or ref.name == PACKAGESERVER)
        )
        return {} if is_found_out or ref.is_built_in else map_at(obj, "status")


def _unguarded(namespace: Obj) -> Obj:
    labels = {key: value for key, value in labels_of(namespace).items() if not key.startswith(_POD_SECURITY)}
    return namespace | {"metadata": namespace["metadata"] | {"labels": labels}}


def _is_kept(pod: Obj) -> bool:
    """Such as a catalog's, which counts against a quota. A Deployment makes its own."""
    return not is_finished(pod) and all(each.get("kind") != kinds.REPLICA_SET.name for each in owners_of(pod))


def _unbound(pod: Obj) -> Obj:
    assigned = ("nodeName", "priority", "overhead")
    return pod | {"spec": {key: value for key, value in pod["spec"].items() if key not in assigned}}
