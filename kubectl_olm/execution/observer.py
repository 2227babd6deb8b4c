"""Looks at OLM's workloads again whenever they change.

A watch only rings the bell; each verdict rests on a fresh read, so a lost event costs a second at most.
"""

import threading
import time
from collections.abc import Callable

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.reader import Reader
from kubectl_olm.cluster.snapshots import read_health
from kubectl_olm.cluster.watch import RESTARTED, follow
from kubectl_olm.model import kinds
from kubectl_olm.model.objects import Obj
from kubectl_olm.model.snapshot import Snapshot

_POLL_SECONDS = 1.0
_GATHER_SECONDS = 0.04  # a rollout's events come in bursts


class Observer:
    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._closed = threading.Event()
        self._bell = threading.Condition()
        self._rings = 0
        self._watching = False
        self._reading = threading.Lock()
        self._latest: tuple[float, Snapshot] | None = None

    def close(self) -> None:
        self._closed.set()

    def look(self, also: Callable[[Reader], object] | None = None) -> tuple[Snapshot, int]:
        """A snapshot begun after this call, and a mark for `wait`. Concurrent gates share one read."""
        asked, mark = time.monotonic(), self._rings
        with self._reading:
            self._start_watching()
            if also or self._latest is None or self._latest[0] < asked:
                started, reader = time.monotonic(), Reader(self._api)
                reader.namespace = self._namespace
                read_health(reader, self._namespace)
                if also:
                    also(reader)
                self._latest = started, reader.snapshot()
            return self._latest[1], mark

    def wait(self, mark: int) -> None:
        with self._bell:
            self._bell.wait_for(lambda: self._rings != mark, _POLL_SECONDS)
        time.sleep(_GATHER_SECONDS)

    def _start_watching(self) -> None:
        if not self._watching:
            self._watching = True
            named = {kinds.CSV: kinds.PACKAGESERVER, kinds.API_SERVICE: kinds.PACKAGES_API.name}
            for kind in (kinds.DEPLOYMENT, kinds.POD, *named):
                query = {"fieldSelector": f"metadata.name={named[kind]}"} if kind in named else {}
                follow(self._api, kind, self._namespace, query, self._ring, self._closed)

    def _ring(self, event: str, obj: Obj) -> None:
        if event != RESTARTED:
            with self._bell:
                self._rings += 1
                self._bell.notify_all()
