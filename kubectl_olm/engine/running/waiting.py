"""The one way to wait: until a condition holds, or a pod's failure will not pass, or time is up."""

import itertools
import threading
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.history.lock import Lock
from kubectl_olm.engine.settings import InterruptedRunError, RunSettings
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.finding import Finding, RefusedError, Severity, error
from kubectl_olm.kube.health.pods import PodFailure, failure_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_evidence
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot

# Long enough for a registry's hiccup or one crash to pass, short of the outage mattering.
FAILURE_GRACE = 20.0
_POLL_SECONDS = 1.0
_GATHER_SECONDS = 0.04  # a rollout's events come in bursts


class WaitEvents:
    """Reports on a wait while it lasts. This base class reports nothing."""

    def waiting(self, subject: str, state: str | None) -> None:
        """What a wait is stuck on; None when it is over."""

    def alert(self, finding: Finding) -> None:
        """Something that the admin should see before the run ends."""


@dataclass(frozen=True)
class Pending:
    """Why a condition does not hold yet."""

    detail: str
    failure: PodFailure | None = None
    _: KW_ONLY
    finding: Finding | None = None  # what to report if it stays so
    grace: float | None = None  # how long it may stay so, if less than the timeout
    awaited: frozenset[Ref] = frozenset()  # each gets the timeout: a controller handles them in turn
    culprit: Ref | None = None  # whose state the grace is counted for


Condition = Callable[[Snapshot], Pending | None]


@dataclass(frozen=True)
class Wait:
    what: Ref | str
    condition: Condition
    also_read: Callable[[Reader], object] | None = None  # beyond what the subject observes
    success: Finding | None = None  # what to tell the admin once it holds
    lasts: float = 0  # how long it must hold without a break


class Observer:
    """Reads a subject's objects again whenever they change.

    A watch only says when to look. Each check reads afresh, so a lost event costs at most a second.
    """

    def __init__(
        self,
        cluster: ClusterWriter,
        namespace: str,
        watched: Iterable[Ref],
        read: Callable[[Reader, str], None],
    ) -> None:
        self._cluster, self._namespace, self._watched, self._read = cluster, namespace, watched, read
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
                self._read(reader, self._namespace)
                if also:
                    also(reader)
                reader.snapshot()
                self._latest = started, reader
            return self._latest[1], changed

    def wait(self, changed: threading.Event) -> None:
        self._cluster.clock.wait(_POLL_SECONDS, changed)
        self._cluster.clock.wait(_GATHER_SECONDS)

    def _start_watching(self) -> None:
        for ref in self._watched:
            if kind := self._cluster.kind_of(ref):
                fields = f"metadata.name={ref.name}" if ref.name else ""
                self._cluster.watch(kind, ref.namespace, fields, self._on_change, self._closed)

    def _on_change(self) -> None:
        changed, self._changed = self._changed, threading.Event()
        changed.set()


class Waiter:
    def __init__(self, lock: Lock, observer: Observer, settings: RunSettings, events: WaitEvents) -> None:
        self._lock, self._observer, self._settings, self._events = lock, observer, settings, events
        self._clock = lock.cluster.clock
        self.abandoned = threading.Event()  # another step has failed
        # Their failures get the whole timeout: once fixed, a pod may still back off for five minutes.
        self.tolerated_pods: set[Ref] = set()

    def until(self, wait: Wait) -> None:
        started, since, alerted = self._clock.monotonic(), dict[object, float](), set[object]()
        went, came, held_since = set[Ref](), set[Ref](), started
        try:
            while True:
                self.check()
                reader, changed = self._observer.look(wait.also_read)
                pending = reader.answer(partial(_pending, wait.condition))
                now = self._clock.monotonic()
                if pending is None and now - held_since >= wait.lasts:
                    return
                if pending is None:
                    self._events.waiting(str(wait.what), f"it must stay so for {wait.lasts:g}s")
                    since = {}
                    self._observer.wait(changed)
                    continue
                self._events.waiting(str(wait.what), pending.detail)
                held_since, failure = now, pending.failure
                if pending.awaited and not (pending.awaited <= went and went - pending.awaited <= came):
                    started, came, went = now, came | (went - pending.awaited), went | pending.awaited
                key = failure.ref if failure else (pending.culprit, pending.grace)
                since = {key: since.get(key, now)}
                grace = self._grace(pending)
                is_past_grace = grace is not None and now - since[key] >= grace
                if is_past_grace or now - started >= self._settings.timeout + wait.lasts:
                    raise RefusedError(self._failure_finding(wait.what, pending, reader.snapshot()))
                if failure and (key, failure.code) not in alerted:
                    alerted.add((key, failure.code))
                    cause = self._with_evidence(failure, reader.snapshot())
                    self._events.alert(replace(cause, severity=Severity.WARNING))
                self._observer.wait(changed)
        finally:
            self._events.waiting(str(wait.what), None)

    def poll(self, what: Ref, look: Callable[[], str | None]) -> None:
        """Waits for an object that the observer does not watch. `look` says what is still wrong."""
        started, pause = self._clock.monotonic(), 0.02
        try:
            while detail := look():
                self.check()
                self._events.waiting(str(what), detail)
                if self._clock.monotonic() - started >= self._settings.timeout:
                    raise RefusedError(self._timed_out(what, detail))
                self._clock.wait(pause := min(pause * 1.5, 0.5), self._settings.stop)
        finally:
            self._events.waiting(str(what), None)

    def check(self) -> None:
        """Raises if the run must stop. Called wherever that is safe."""
        self._settings.check()
        self._lock.check()
        if self.abandoned.is_set():
            raise InterruptedRunError("another step failed")

    def _grace(self, pending: Pending) -> float | None:
        if pending.failure is None:
            return pending.grace
        if pending.failure.may_pass or pending.failure.ref in self.tolerated_pods:
            return None
        return 0 if pending.failure.lasting else FAILURE_GRACE

    def _failure_finding(self, what: Ref | str, pending: Pending, snapshot: Snapshot) -> Finding:
        if pending.failure:
            cause = self._with_evidence(pending.failure, snapshot)
            if pending.awaited and pending.finding:
                return replace(pending.finding, evidence=(cause.message, *cause.evidence), fix=cause.fix)
            return cause
        if pending.finding and (pending.grace is not None or pending.awaited):
            return pending.finding
        timed_out = self._timed_out(what, pending.detail)
        if pending.finding:
            return replace(timed_out, evidence=(pending.finding.message,), fix=pending.finding.fix)
        return timed_out

    def _timed_out(self, what: Ref | str, detail: str) -> Finding:
        message = f"timed out after {self._settings.timeout:g}s waiting for {what}: {detail}"
        ref = what if isinstance(what, Ref) else None
        return error(Code.TIMED_OUT, message, ref, "--timeout allows more time")

    def _with_evidence(self, failure: PodFailure, snapshot: Snapshot) -> Finding:
        """Reads the pod's events and log, which may give a more exact cause."""
        reader = Reader(self._lock.cluster)
        read_evidence(reader, [failure])
        evidence = reader.snapshot()
        pod = snapshot.get(failure.ref) if failure.container else None
        return ((pod and failure_of(evidence, pod)) or failure).finding(evidence)


def _pending(condition: Condition, snapshot: Snapshot) -> Pending | None:
    """Evaluates the condition. A failed read keeps it pending."""
    return Pending(f"could not {snapshot.failed_reads[0]}") if snapshot.failed_reads else condition(snapshot)
