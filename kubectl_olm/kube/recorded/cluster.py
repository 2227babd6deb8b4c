"""Answers from a recording as a small API server would. What that does not cover is unknown, not absent."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from kubectl_olm.base.clock import Clock
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter, Permission
from kubectl_olm.kube.crds import defined_kind, schemas
from kubectl_olm.kube.errors import ApiError, NotRecordedError
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.recorded.recording import LogKey, Recording, Refusal
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Read

T = TypeVar("T")
# The namespace whose objects of a kind are also listed in every other, if there is one and it can be told.
SharedNamespace = Callable[[ClusterReader, Kind], str | None]


class _StoppedClock(Clock):
    def wait(self, seconds: float, unless: threading.Event | None = None) -> None:
        """Nothing would change."""


class RecordedCluster:
    """A ClusterReader, whose methods are described there."""

    def __init__(self, recording: Recording, addon: Addon, shared_namespace: SharedNamespace) -> None:
        self.recording, self.address, self.addon = recording, recording.address, addon
        self.clock: Clock = _StoppedClock()
        self._kinds = dict(addon.known_kinds)
        self._shared_namespace = cache(partial(shared_namespace, self))  # it goes through all Deployments

    def obtain(self, kind: Kind, read: Read, *, cached: bool = False) -> None:
        """Comes before each answer, for a subclass that fills its recording on demand."""

    def now(self) -> float:
        return self.recording.taken

    def identity(self) -> str | None:
        return None

    def allows(self, permission: Permission) -> bool:
        if not self.recording.is_admin:
            raise NotRecordedError
        return True

    def kubernetes_version(self) -> tuple[int, int] | None:
        return self.recording.kubernetes

    def api_versions(self, *, every: bool = False) -> list[str]:
        return list(_answer(self.recording.apis))

    def served(self, api_version: str, verb: str = "get") -> list[Kind]:
        return _answer(_answer(self.recording.apis).get(api_version, []))

    def probe_api(self, api_version: str) -> str | None:
        return self.recording.silences.get(api_version)

    def kind_of(self, ref: Ref) -> Kind | None:
        known = self._kinds.get((ref.api_version, ref.kind))
        return known or next((kind for kind in self.served(ref.api_version) if kind.name == ref.kind), None)

    def learn(self, crd: Obj) -> None:
        for kind in (defined_kind(crd, version) for version in schemas(crd)):
            self._kinds[kind.api_version, kind.name] = kind

    def get(self, ref: Ref) -> Obj | None:
        if not ((kind := self.kind_of(ref)) and self._may_be_served(kind)):
            return None
        self.obtain(kind, read := Read(ref))
        if found := self.recording.held(ref):
            return found[-1]
        if self._covers(read):
            return None
        refusal = self.recording.refusal_of(read)
        raise ApiError(*refusal) if refusal else NotRecordedError()

    def items(
        self,
        kind: Kind,
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        *,
        metadata_only: bool = False,
        cached: bool = False,
    ) -> Iterator[Obj]:
        if not self._may_be_served(kind):
            return
        recording, read = self.recording, Read(kind.ref("", namespace), labels, fields)
        self.obtain(kind, read, cached=cached)
        found = recording.selected(read)
        if namespace and (shared := self._shared_namespace(kind)) and shared != namespace:
            found += recording.selected(Read(kind.ref("", shared), labels, fields))
        if recording.covers(read):
            yield from found
        elif refusal := recording.refusal_of(read):
            raise ApiError(*refusal)
        else:
            places = () if namespace else recording.namespaces_read(kind)
            whole = (each for each in places if recording.covers(Read(kind.ref("", each), labels, fields)))
            raise NotRecordedError(found, frozenset(whole))

    def log_tail(self, pod: Ref, container: str, lines: int, *, previous: bool) -> tuple[str, ...]:
        return _answer(self.recording.logs.get(LogKey(pod.namespace, pod.name, container, previous)))[-lines:]

    def forwarded(self, pod: Ref, port: int) -> AbstractContextManager[Path]:
        raise NotRecordedError

    def ask_live(self, key: str, question: Callable[[ClusterWriter], list[Obj]]) -> list[Obj]:
        return list(_answer(self.recording.extras.get("answers", {}).get(key)))

    def _covers(self, read: Read) -> bool:
        """A list that leaves out the copies, which nobody reads, is enough to answer a get."""
        selectors = (text for each, text in self.addon.list_selectors.items() if each.matches(read.ref))
        return self.recording.covers(Read(read.ref, next(selectors, "")) if read.ref.name else read)

    def _may_be_served(self, kind: Kind) -> bool:
        return self.recording.apis is None or any(
            each.name == kind.name for each in self.served(kind.api_version)
        )


def _answer(recorded: T | Refusal | None) -> T:
    if recorded is None:
        raise NotRecordedError
    if isinstance(recorded, Refusal):
        raise ApiError(*recorded)
    return recorded
