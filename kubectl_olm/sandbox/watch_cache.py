"""An informer-like cache of the objects that the simulated controllers act on."""

import threading
from functools import partial

from kubectl_olm.kube import kinds
from kubectl_olm.kube.images import Image
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.live.api import RESTARTED, Api, follow, path_of
from kubectl_olm.kube.objects import Obj, is_deleting, is_true, labels_of, namespace_of, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.controllers import main_container
from kubectl_olm.olm.kinds import CATALOG, COPIED_FROM, CSV, OPERATOR_GROUP
from kubectl_olm.olm.versions.release import known_facts

_WATCHED = (kinds.POD, kinds.DEPLOYMENT, CSV, CATALOG, OPERATOR_GROUP, kinds.API_SERVICE)
# Objects with this label are left alone, so that a test can arrange their state.
FROZEN = "sandbox.kubectl-olm/frozen"


def olm_version_of(pod: Obj) -> str:
    """The OLM version of a pod's image. An unknown image counts as newer than any release."""
    return known_facts().version_of(Image.parse(main_container(pod["spec"])["image"])) or "v9.9.9"


class WatchCache:
    def __init__(self, api: Api, stop: threading.Event) -> None:
        self.changed = threading.Event()
        self._api = api
        self._objects: dict[Kind, dict[Ref, Obj]] = {kind: {} for kind in _WATCHED}
        self._deleted: set[str | None] = set()
        self._lock = threading.RLock()
        self._selector = f"!{COPIED_FROM},!{FROZEN}"
        query = {"labelSelector": self._selector}
        for kind in _WATCHED:
            follow(api.client, path_of(kind), query, partial(self._on_event, kind), stop, 0.15)

    def all(self, kind: Kind) -> list[Obj]:
        with self._lock:
            return list(self._objects[kind].values())

    def get(self, kind: Kind, name: str, namespace: str = "") -> Obj | None:
        return self._objects[kind].get(kind.ref(name, namespace))

    def running(self, app: str) -> list[Obj]:
        pods = (pod for pod in self.all(kinds.POD) if labels_of(pod).get("app") == app)
        return sorted(
            (pod for pod in pods if is_true(pod, "Ready") and not is_deleting(pod)), key=namespace_of
        )

    def note(self, obj: Obj) -> Obj:
        """Stores the reply to a write, which may come before or after its watch event."""
        ref = Ref.of(obj)
        with self._lock:
            known = self._objects[OLM.known_kinds[ref.api_version, ref.kind]]
            fresh = ref not in known or _revision(obj) >= _revision(known[ref])
            if fresh and uid_of(obj) not in self._deleted:
                known[ref] = obj
        return obj

    def refresh(self, kind: Kind) -> None:
        # Only what was known beforehand can be gone: the list lacks what is created while it is read.
        known = self.all(kind)
        current = list(self._api.items(kind, labels=self._selector))
        uids = set(map(uid_of, current))
        with self._lock:
            for obj in known:
                if uid_of(obj) not in uids:
                    self._forget(kind, obj)
            for obj in current:
                self.note(obj)

    def refresh_all(self) -> None:
        for kind in _WATCHED:
            self.refresh(kind)

    def _on_event(self, kind: Kind, event: str, obj: Obj) -> None:
        if event == RESTARTED:
            if self._objects[kind]:
                self.refresh(kind)
            return
        with self._lock:
            if event == "DELETED":
                self._deleted.add(uid_of(obj))
                self._forget(kind, obj)
            else:
                self.note(obj)
        self.changed.set()

    def _forget(self, kind: Kind, obj: Obj) -> None:
        """Removes the object, but not a newer one of the same name."""
        if uid_of(self._objects[kind].get(Ref.of(obj))) == uid_of(obj):
            del self._objects[kind][Ref.of(obj)]


def _revision(obj: Obj) -> int:
    return int(obj["metadata"]["resourceVersion"])
