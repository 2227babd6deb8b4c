"""Collects a snapshot with many reads at once. A refused read is noted, not fatal."""

import threading
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import TypeVar

from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import ApiError, NotRecordedError, Reason
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import FailedRead, IndexedObjects, NotReadError, Read, Snapshot

T = TypeVar("T")

# Shared, so that reads which wait on each other never pile up threads.
workers = ThreadPoolExecutor(32, "read")


class Reader:
    def __init__(
        self, cluster: ClusterReader, namespace: str | None = None, *, lenient: bool = False
    ) -> None:
        self.cluster, self.namespace, self._lenient = cluster, namespace, lenient
        # A get wins over a list, and that over metadata: a get is complete, and never from a cache.
        self._metadata: dict[Ref, Obj] = {}
        self._listed: dict[Ref, Obj] = {}
        self._got: dict[Ref, Obj] = {}
        self._objects = IndexedObjects({})  # those three, as the last snapshot had them
        self._changed_kinds: set[tuple[str, str]] = set()  # since then
        self._reads: dict[Read, FailedRead | None] = {}
        self._failed: set[FailedRead] = set()
        self._unserved: set[tuple[str, str]] = set()
        self._logs: dict[Ref, tuple[str, ...]] = {}
        self._api_silences: dict[str, str | None] = {}
        self._kubernetes: tuple[int, int] | None = None
        self._asked: dict[object, Future[bool]] = {}
        self._lock = threading.Lock()

    def get(self, *refs: Ref, record_failure: bool = True) -> list[Future[bool]]:
        """Each future says whether the read worked. Without `record_failure`, nobody is told if not."""
        return [self._start(ref, partial(self._get, ref, record_failure=record_failure)) for ref in refs]

    def current(self, ref: Ref) -> Obj | None:
        """Waits for this one object. Raises if it cannot be read."""
        return self.snapshot(self.get(ref)).strict().get(ref)

    def items(
        self,
        kind: Kind,
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        *,
        record_failure: bool = True,
        **settings: bool,
    ) -> Future[bool]:
        read = Read(kind.ref("", namespace), labels, fields)
        task = partial(self._list, kind, read, settings, record_failure=record_failure)
        return self._start((read, record_failure, *sorted(settings.items())), task)

    def items_within(self, kind: Kind, namespaces: Iterable[str]) -> None:
        """After a refused cluster-wide list: reads the namespaces that the user may have."""
        if not self.snapshot(()).was_refused(kind):
            return
        readable = frozenset(name for name in namespaces if self.items(kind, name).result())
        narrower = FailedRead("list", kind.resource, "", "", Reason.FORBIDDEN, readable)
        with self._lock:
            # It equals the failure that it replaces, so a later refusal does not bring that one back.
            self._failed.discard(narrower)
            self._failed.add(narrower)

    def log(self, pod: Ref, container: str, lines: int = 10, *, previous: bool = False) -> None:
        def read() -> bool:
            try:
                self._logs[pod] = self.cluster.log_tail(pod, container, lines, previous=previous)
            except ApiError as problem:
                if problem.status == 403:
                    self.could_not(FailedRead("get", "pods/log", pod.namespace, "", Reason.FORBIDDEN))
            return True

        self._start((pod, "log"), read)

    def ask(self, api_version: str) -> None:
        def read() -> bool:
            self._api_silences[api_version] = self.cluster.probe_api(api_version)
            return True

        self._start(api_version, read)

    def server_version(self) -> None:
        def read() -> bool:
            self._kubernetes = self.cluster.kubernetes_version()
            return True

        self._start("version", read)

    def could_not(self, failure: FailedRead, read: Read | None = None) -> None:
        with self._lock:
            self._failed.add(failure)
            self._reads |= {read: failure} if read else {}

    def snapshot(self, after: Iterable[Future[bool]] | None = None) -> Snapshot:
        """Waits for the given reads, or for all."""
        for future in list(self._asked.values()) if after is None else after:
            future.result()
        with self._lock:
            if self._changed_kinds:
                objects = self._metadata | self._listed | self._got
                self._objects = self._objects.updated(objects, self._changed_kinds)
                self._changed_kinds = set()
            return Snapshot(
                objects=self._objects,
                reads=dict(self._reads),
                is_lenient=self._lenient,
                namespace=self.namespace,
                failed_reads=tuple(sorted(self._failed)),
                unserved=frozenset(self._unserved),
                logs=dict(self._logs),
                now=self.cluster.now(),
                kubernetes=self._kubernetes,
                api_probe_errors=dict(self._api_silences),
                clean_exits=self.cluster.addon.clean_exits,
            )

    def answer(self, question: Callable[[Snapshot], T]) -> T:
        """Calls a pure function, and reads each thing that it turns out to need. Reading ahead is quicker."""
        tried: set[Read] = set()
        while True:
            try:
                return question(self.snapshot())
            except NotReadError as missing:
                if missing.read in tried:
                    raise
                tried.add(missing.read)
                ref = missing.read.ref
                if ref.name:
                    self.get(ref)
                elif kind := self.cluster.kind_of(ref):
                    self.items(kind, ref.namespace, missing.read.labels)
                else:
                    self._reads[missing.read] = None

    def _start(self, key: object, read: Callable[[], bool]) -> Future[bool]:
        if key not in self._asked:
            self._asked[key] = workers.submit(read)
        return self._asked[key]

    def _get(self, ref: Ref, *, record_failure: bool) -> bool:
        kind = obj = failure = None
        try:
            kind = self.cluster.kind_of(ref)
            obj = self.cluster.get(ref) if kind else None
        except ApiError as problem:
            resource = kind.resource if kind else ref.api_version
            failure = FailedRead("get", resource, ref.namespace, ref.name, problem.reason)
        with self._lock:
            if obj:
                self._got[ref] = obj
                self._changed_kinds.add((ref.group, ref.kind))
            self._unserved |= set() if kind or failure else {(ref.api_version, ref.kind)}
            return self._note(Read(ref), failure, record_failure=record_failure)

    def _list(self, kind: Kind, read: Read, settings: Mapping[str, bool], *, record_failure: bool) -> bool:
        selectors = (read.labels, self.cluster.addon.list_selectors.get(kind))
        labels, namespace = ",".join(filter(None, selectors)), read.ref.namespace
        failure, whole_in = None, frozenset[str]()
        try:
            found = list(self.cluster.items(kind, namespace, labels, read.fields, **settings))
        except ApiError as problem:
            found = []
            if isinstance(problem, NotRecordedError):
                found, whole_in = list(problem.seen), problem.whole_in
            failure = FailedRead("list", kind.resource, namespace, "", problem.reason, whole_in)
        with self._lock:
            place = self._metadata if settings.get("metadata_only") else self._listed
            place.update((Ref.of(obj), obj) for obj in found)
            if found:
                self._changed_kinds.add((kind.group, kind.name))
            self._reads |= {replace(read, ref=kind.ref("", each)): None for each in whole_in}
            return self._note(read, failure, record_failure=record_failure)

    def _note(self, read: Read, failure: FailedRead | None, *, record_failure: bool) -> bool:
        self._reads[read] = failure
        if failure and record_failure:
            self._failed.add(failure)
        return not failure
