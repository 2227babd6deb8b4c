"""A Lease that keeps a second run out, and frees itself soon after its holder dies."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from kubectl_olm.base.clock import seconds_of
from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.engine.settings import LockLostError, RunSettings
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter, on_conflict
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.objects import FIELD_MANAGER, Obj, dig

HISTORY_NAMESPACE = "kubectl-olm"
LOCK = kinds.LEASE.ref("lock", HISTORY_NAMESPACE)
MANAGED_BY_LABELS = {"app.kubernetes.io/managed-by": FIELD_MANAGER}
NAMESPACE_OBJECT = kinds.NAMESPACE.ref(HISTORY_NAMESPACE).bare_object(labels=MANAGED_BY_LABELS)
DURATION = 15
_RENEW_EVERY = 2
_RETRY_SECONDS = 90.0  # for one request of a run: enough for an API server to restart
_RELEASE_SECONDS = 5.0
_TRUSTED_FOR = DURATION - 5  # leaves a write time to land

OnWait = Callable[[str, str | None], None]  # what is awaited, and why; None once the wait is over


def live_holder(lease: Obj | None, now: float) -> str | None:
    fresh = now < seconds_of(dig(lease, "spec", "renewTime")) + DURATION
    return (dig(lease, "spec", "holderIdentity") or None) if fresh else None


def lease_object(holder: str, now: float) -> Obj:
    renewed = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    spec = {"holderIdentity": holder, "leaseDurationSeconds": DURATION, "renewTime": renewed}
    return LOCK.bare_object(labels=MANAGED_BY_LABELS) | {"spec": spec}


@contextmanager
def held_lock(
    cluster: ClusterWriter, holder: str, settings: RunSettings, on_wait: OnWait
) -> Iterator["Lock"]:
    usual, cluster.retry_seconds = cluster.retry_seconds, _RETRY_SECONDS
    lock = Lock(cluster, holder)
    lock.acquire(settings, on_wait)
    try:
        with cluster.clock.every(_RENEW_EVERY, lock.renew):
            yield lock
    finally:
        cluster.retry_seconds = _RELEASE_SECONDS
        with suppress(OlmError):  # it expires by itself
            lock.release()
        cluster.retry_seconds = usual


class Lock:
    def __init__(self, cluster: ClusterWriter, holder: str) -> None:
        self.cluster = cluster.guarded(self.check)  # no write leaves it unless the lock is still ours
        self._unguarded, self._holder = cluster, holder
        self._lease: Obj | None = None
        self._renewed = 0.0  # wall time, which runs on while a laptop sleeps
        self._taken_by: str | None = None
        self._mutex = threading.Lock()

    def acquire(self, settings: RunSettings, on_wait: OnWait) -> None:
        """Fails if the present holder renews the Lease, and otherwise waits until that expires."""
        clock = self._unguarded.clock
        first_seen: tuple[str, float] | None = None

        def attempt() -> bool:
            nonlocal first_seen
            lease = self._unguarded.get(LOCK)
            holder, stamp = live_holder(lease, self._unguarded.now()), dig(lease, "spec", "renewTime")
            if holder not in (None, self._holder):
                first_seen = first_seen or (stamp, clock.monotonic())
                if stamp != first_seen[0]:
                    message = f"another run is under way, held by {one_line(holder)}"
                    raise OlmError(message, "wait for it to end", code=Code.LOCKED)
                if clock.monotonic() - first_seen[1] < DURATION:
                    on_wait("the lock", f"held by {one_line(holder)}; it expires if that run is dead")
                    return False
            self._write(lease, self._holder)
            return True

        while not on_conflict(self._unguarded, attempt):
            clock.wait(0.5, settings.stop)
            settings.check()
        on_wait("the lock", None)

    def check(self) -> None:
        while not self._taken_by and self._unguarded.now() - self._renewed > _TRUSTED_FOR:
            self.renew()
        if self._taken_by:
            message = f"this run lost its lock to {self._taken_by}, and has stopped writing"
            raise LockLostError(message, code=Code.LOCK_LOST)

    def renew(self) -> None:
        self._hand_to(self._holder)

    def release(self) -> None:
        try:
            self._hand_to("")
        finally:
            self._taken_by = self._taken_by or "nobody"

    def _hand_to(self, holder: str) -> None:
        def attempt() -> None:
            lease, self._lease = self._lease or self._unguarded.get(LOCK), None
            if lease and (other := dig(lease, "spec", "holderIdentity")) != self._holder:
                self._taken_by = one_line(other or "another run")
            else:
                self._write(lease, holder)

        with self._mutex:
            if not self._taken_by:
                on_conflict(self._unguarded, attempt)

    def _write(self, lease: Obj | None, holder: str) -> None:
        started, wanted = self._unguarded.now(), lease_object(holder, self._unguarded.now())
        if lease:
            self._lease = self._unguarded.replace(lease | {"spec": wanted["spec"]})
        else:
            try:
                self._lease = self._unguarded.create(wanted)
            except ApiError as problem:
                if problem.status != 404:
                    raise
                self._unguarded.create(NAMESPACE_OBJECT)
                self._lease = self._unguarded.create(wanted)
        self._renewed = started
