"""Collects a snapshot with many reads at once. A refused read is noted, not fatal."""

import re
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.errors import ApiError
from kubectl_olm.model.kinds import CSV, Kind
from kubectl_olm.model.objects import COPIED_FROM, Obj, dig
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.snapshot import Snapshot, Unseen

# Shared, so that reads which wait on each other never pile up threads.
workers = ThreadPoolExecutor(32, "read")


class Reader:
    def __init__(self, api: Api) -> None:
        self.api = api
        self.namespace: str | None = None
        self._objects: dict[Ref, Obj] = {}
        self._unseen: set[Unseen] = set()
        self._unserved: set[tuple[str, str]] = set()
        self._logs: dict[Ref, tuple[str, ...]] = {}
        self._silent_apis: dict[str, str] = {}
        self._kubernetes: tuple[int, int] | None = None
        self._asked: dict[object, Future[bool]] = {}
        self._lock = threading.Lock()

    def get(self, *refs: Ref) -> list[Future[bool]]:
        return [self._start(ref, self._get, ref) for ref in refs]

    def items(
        self, kind: Kind, namespace: str = "", labels: str = "", noting: bool = True, **settings: Any
    ) -> Future[bool]:
        """The future says whether the list could be read. Without `noting`, nothing else does."""
        if kind == CSV:
            labels = f"!{COPIED_FROM}"
        key = (kind, namespace, labels, noting, *sorted(settings.items()))
        return self._start(key, self._list, kind, namespace, labels, noting, settings)

    def log(self, pod: Ref, container: str, previous: bool = False, lines: int = 10) -> None:
        def read() -> bool:
            try:
                self._logs[pod] = self.api.log_tail(pod, container, previous, lines)
            except ApiError as problem:
                if problem.status == 403:
                    self.could_not("get", "pods/log", pod.namespace, "", problem)
            return True

        self._start((pod, "log"), read)

    def ask(self, api_version: str) -> None:
        def read() -> bool:
            if why := self.api.why_no_answer(api_version):
                self._silent_apis[api_version] = why
            return True

        self._start(api_version, read)

    def server_version(self) -> None:
        def read() -> bool:
            with suppress(ApiError):
                said = str(dig(self.api.client.request("GET", "/version"), "gitVersion"))
                if match := re.match(r"v([1-9])\.([0-9]+)", said):
                    self._kubernetes = int(match[1]), int(match[2])
            return True

        self._start("version", read)

    def could_not(self, verb: str, resource: str, namespace: str, name: str, problem: ApiError) -> None:
        reason = "forbidden" if problem.status == 403 else problem.message
        with self._lock:
            self._unseen.add(Unseen(verb, resource, namespace, name, reason))

    def items_within(self, kind: Kind, namespaces: Iterable[str]) -> None:
        """After a refused cluster-wide list: reads the namespaces that the user may have."""
        readable = frozenset(name for name in namespaces if self.items(kind, name).result())
        narrower = Unseen("list", kind.resource, "", "", "forbidden", readable)
        with self._lock:
            # It equals the gap that it replaces, so a later refusal does not bring that one back.
            self._unseen.discard(narrower)
            self._unseen.add(narrower)

    def snapshot(self, after: Iterable[Future[bool]] | None = None) -> Snapshot:
        """Waits for the given reads, or for all."""
        for future in list(self._asked.values()) if after is None else after:
            future.result()
        with self._lock:
            unseen, unserved = tuple(sorted(self._unseen)), frozenset(self._unserved)
            objects, logs, now = dict(self._objects), dict(self._logs), self.api.client.now()
            return Snapshot(
                objects,
                self.namespace,
                unseen,
                unserved,
                logs,
                now,
                kubernetes=self._kubernetes,
                silent_apis=dict(self._silent_apis),
            )

    def _start(self, key: object, read: Callable[..., bool], *arguments: Any) -> Future[bool]:
        if key not in self._asked:
            self._asked[key] = workers.submit(read, *arguments)
        return self._asked[key]

    def _get(self, ref: Ref) -> bool:
        kind = None
        try:
            kind = self.api.kind_of(ref)
            obj = self.api.get(ref) if kind else None
        except ApiError as problem:
            self.could_not(
                "get", kind.resource if kind else ref.api_version, ref.namespace, ref.name, problem
            )
            return False
        with self._lock:
            if kind is None:
                self._unserved.add((ref.api_version, ref.kind))
            elif obj:
                self._objects[ref] = obj
        return True

    def _list(self, kind: Kind, namespace: str, labels: str, noting: bool, settings: Obj) -> bool:
        try:
            for obj in self.api.items(kind, namespace, labels, **settings):
                with self._lock:
                    # A get of the same object is whole and fresh, so it wins.
                    self._objects.setdefault(Ref.of(obj), obj)
        except ApiError as problem:
            if noting:
                self.could_not("list", kind.resource, namespace if kind.namespaced else "", "", problem)
            return False
        return True
