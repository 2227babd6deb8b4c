"""Looks at a subject again whenever its objects change.

A watch only says when to look; each verdict rests on a fresh read, so a lost event costs a second at most.
"""

import itertools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.reader import Reader

if TYPE_CHECKING:
    from kubectl_olm.engine.subject import Subject

_POLL_SECONDS = 1.0
_GATHER_SECONDS = 0.04  # a rollout's events come in bursts


class Observer:
    def __init__(self, cluster: ClusterWriter, subject: "Subject", namespace: str) -> None:
        self._cluster, self._subject, self._namespace = cluster, subject, namespace
        self._closed, self._changed = threading.Event(), threading.Event()
        self._reading = threading.Lock()
        self._turns = itertools.count()
        self._latest: tuple[int, Reader] | None = None

    def close(self) -> None:
        self._closed.set()

    def look(self, also: Callable[[Reader], object] | None = None) -> tuple[Reader, threading.Event]:
        """A reading begun after this call, and what to `wait` on next. Concurrent waits share one reading."""
        asked, changed = next(self._turns), self._changed
        with self._reading:
            if self._latest is None:
                self._start_watching()
            if also or self._latest is None or self._latest[0] < asked:
                started, reader = next(self._turns), Reader(self._cluster, self._namespace)
                self._subject.observe(reader, self._namespace)
                if also:
                    also(reader)
                reader.snapshot()
                self._latest = started, reader
            return self._latest[1], changed

    def wait(self, changed: threading.Event) -> None:
        self._cluster.clock.wait(_POLL_SECONDS, changed)
        self._cluster.clock.wait(_GATHER_SECONDS)

    def _start_watching(self) -> None:
        for ref in self._subject.observed(self._namespace):
            if kind := self._cluster.kind_of(ref):
                fields = f"metadata.name={ref.name}" if ref.name else ""
                self._cluster.watch(kind, ref.namespace, fields, self._on_change, self._closed)

    def _on_change(self) -> None:
        changed, self._changed = self._changed, threading.Event()
        changed.set()
