"""A Lease that keeps a second run out, and frees itself soon after its holder dies."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.errors import ApiError
from kubectl_olm.execution.control import Control, LockLostError
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.objects import FIELD_MANAGER, Obj, dig
from kubectl_olm.model.run import seconds_of
from kubectl_olm.model.text import one_line

LOCK = kinds.LEASE.ref("lock", kinds.CHECKPOINT_NAMESPACE)
OURS = {"app.kubernetes.io/managed-by": FIELD_MANAGER}
NAMESPACE_OBJECT = {
    "apiVersion": "v1",
    "kind": "Namespace",
    "metadata": {"name": LOCK.namespace, "labels": OURS},
}
DURATION = 15
_RENEW_EVERY = 2
_TRUSTED_FOR = DURATION - 5  # leaves a write time to land


def live_holder(lease: Obj | None, now: float) -> str | None:
    fresh = now < seconds_of(dig(lease, "spec", "renewTime")) + DURATION
    return (dig(lease, "spec", "holderIdentity") or None) if fresh else None


def lease_object(holder: str, now: float) -> Obj:
    renewed = datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    return {
        "apiVersion": LOCK.api_version,
        "kind": LOCK.kind,
        "metadata": {"name": LOCK.name, "namespace": LOCK.namespace, "labels": OURS},
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": DURATION, "renewTime": renewed},
    }


@contextmanager
def held_lock(api: Api, holder: str, control: Control) -> Iterator[None]:
    """While it is held, no write leaves this client unless the lock is still ours."""
    lock, done = _Lock(api, holder), threading.Event()
    lock.acquire(control)
    api.client.before_write = control.check_lock = lock.check
    threading.Thread(target=lock.keep, args=(done,), daemon=True, name="lock").start()
    try:
        yield
    finally:
        done.set()
        api.client.patience = min(api.client.patience, 5)
        with suppress(OlmError):  # it expires by itself
            lock.release()
        api.client.before_write = control.check_lock = lambda: None


class _Lock:
    def __init__(self, api: Api, holder: str) -> None:
        self._api, self._holder = api, holder
        self._lease: Obj | None = None
        self._renewed = 0.0  # wall time, which runs on while a laptop sleeps
        self._taken_by: str | None = None
        self._mutex = threading.Lock()

    def acquire(self, control: Control) -> None:
        """A holder that renews is alive and we give up; one that does not is waited out."""
        first_seen: tuple[str, float] | None = None

        def attempt() -> bool:
            nonlocal first_seen
            lease = self._api.get(LOCK)
            holder, stamp = live_holder(lease, self._api.client.now()), dig(lease, "spec", "renewTime")
            if holder not in (None, self._holder):
                first_seen = first_seen or (stamp, time.monotonic())
                if stamp != first_seen[0]:
                    raise OlmError(
                        f"another run is under way, held by {one_line(holder)}",
                        "wait for it to end",
                        code="locked",
                    )
                if time.monotonic() - first_seen[1] < DURATION:
                    control.progress.waiting(
                        "the lock", f"held by {one_line(holder)}; it expires if that run is dead"
                    )
                    return False
            self._write(lease, self._holder)
            return True

        while not self._api.client.on_conflict(attempt):
            control.stop.wait(0.5)
            control.check()
        control.progress.waiting("the lock", None)

    def check(self) -> None:
        while not self._taken_by and time.time() - self._renewed > _TRUSTED_FOR:
            self._hand_to(self._holder)
        if self._taken_by:
            raise LockLostError(
                f"this run lost its lock to {self._taken_by}, and has stopped writing", code="lock-lost"
            )

    def keep(self, done: threading.Event) -> None:
        while not done.wait(_RENEW_EVERY):
            with suppress(OlmError):
                self._hand_to(self._holder)

    def release(self) -> None:
        self._hand_to("")
        self._taken_by = self._taken_by or "nobody"

    def _hand_to(self, holder: str) -> None:
        def attempt() -> None:
            lease, self._lease = self._lease or self._api.get(LOCK), None
            if lease and (other := dig(lease, "spec", "holderIdentity")) != self._holder:
                self._taken_by = one_line(other or "another run")
            else:
                self._write(lease, holder)

        with self._mutex:
            if not self._taken_by:
                self._api.client.on_conflict(attempt)

    def _write(self, lease: Obj | None, holder: str) -> None:
        started, wanted = time.time(), lease_object(holder, self._api.client.now())
        if lease:
            self._lease = self._api.replace(lease | {"spec": wanted["spec"]}, guarded=False)
        else:
            try:
                self._lease = self._api.create(wanted, guarded=False)
            except ApiError as problem:
                if problem.status != 404:
                    raise
                self._api.create(NAMESPACE_OBJECT, guarded=False)
                self._lease = self._api.create(wanted, guarded=False)
        self._renewed = started
