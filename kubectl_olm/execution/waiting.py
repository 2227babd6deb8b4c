"""The one way to wait: until a judge is content, or a pod's trouble will not pass, or time is up."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.reader import Reader
from kubectl_olm.cluster.snapshots import read_events
from kubectl_olm.diagnosis.health import own_pods, troubles_of
from kubectl_olm.diagnosis.pods import Trouble, trouble_of
from kubectl_olm.execution.control import Control, InterruptedRunError
from kubectl_olm.execution.observer import Observer
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import RefusedError
from kubectl_olm.model.finding import Finding, Severity, error
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.snapshot import Snapshot

# Long enough for a registry's hiccup or one crash to pass, short of the outage mattering.
TROUBLE_GRACE = 20.0
_WORKLOADS = (kinds.POD.resource, kinds.REPLICA_SET.resource, kinds.DEPLOYMENT.resource)


@dataclass(frozen=True)
class Pending:
    detail: str
    trouble: Trouble | None = None
    finding: Finding | None = None  # what to report if it stays so
    grace: float | None = None  # how long it may stay so, if less than the timeout
    awaited: frozenset[Ref] = frozenset()  # each gets the timeout, since OLM sees to them in turn
    culprit: Ref | None = None  # whose state the grace is counted for


Judge = Callable[[Snapshot], Pending | None]


class Waiter:
    def __init__(self, api: Api, namespace: str, control: Control) -> None:
        self.api, self.control = api, control
        self.observer = Observer(api, namespace)
        self.abandoned = threading.Event()  # another step has failed
        self._inherited: set[Ref] = set()

    def inherit_troubles(self) -> None:
        """What is there now gets the whole timeout: once cured, it may still back off for five minutes."""
        snapshot = self.observer.look()[0]
        troubled = (trouble.ref for trouble in troubles_of(snapshot).values())
        self._inherited = {*map(Ref.of, own_pods(snapshot)), *troubled}

    def until(self, subject: Ref | str, judge: Judge, also: Callable[[Reader], object] | None = None) -> None:
        started, since, alerted = time.monotonic(), dict[object, float](), set[object]()
        went, came = set[Ref](), set[Ref]()
        try:
            while True:
                self.check()
                snapshot, mark = self.observer.look(also)
                # Workloads in other namespaces only add detail; any other gap could pass for "nothing wrong".
                gaps = [
                    gap
                    for gap in snapshot.unseen
                    if gap.resource not in _WORKLOADS or gap.namespace == snapshot.namespace
                ]
                pending = Pending(f"could not {gaps[0]}") if gaps else judge(snapshot)
                if pending is None:
                    return
                self.control.progress.waiting(str(subject), pending.detail)
                now, trouble = time.monotonic(), pending.trouble
                if pending.awaited and not (pending.awaited <= went and went - pending.awaited <= came):
                    started, came, went = now, came | (went - pending.awaited), went | pending.awaited
                key = trouble.ref if trouble else (pending.culprit, pending.grace)
                since = {key: since.get(key, now)}
                grace = self._grace(pending)
                out_of_time = now - started >= self.control.timeout
                if out_of_time or (grace is not None and now - since[key] >= grace):
                    raise RefusedError(self._verdict(subject, pending, snapshot))
                if trouble and (key, trouble.code) not in alerted:
                    alerted.add((key, trouble.code))
                    self.control.progress.alert(
                        replace(self._explained(trouble, snapshot), severity=Severity.WARNING)
                    )
                self.observer.wait(mark)
        finally:
            self.control.progress.waiting(str(subject), None)

    def poll(self, subject: Ref, look: Callable[[], str | None]) -> None:
        """For what the observer does not watch. `look` says what is still amiss."""
        started, pause = time.monotonic(), 0.02
        try:
            while detail := look():
                self.check()
                self.control.progress.waiting(str(subject), detail)
                if time.monotonic() - started >= self.control.timeout:
                    raise RefusedError(self._timed_out(subject, detail))
                self.control.stop.wait(pause := min(pause * 1.5, 0.5))
        finally:
            self.control.progress.waiting(str(subject), None)

    def check(self) -> None:
        self.control.check()
        if self.abandoned.is_set():
            raise InterruptedRunError("another step failed")

    def _grace(self, pending: Pending) -> float | None:
        if pending.trouble is None:
            return pending.grace
        if pending.trouble.may_pass or pending.trouble.ref in self._inherited:
            return None
        return 0 if pending.trouble.lasting else TROUBLE_GRACE

    def _verdict(self, subject: Ref | str, pending: Pending, snapshot: Snapshot) -> Finding:
        if pending.trouble:
            cause = self._explained(pending.trouble, snapshot)
            if pending.awaited and pending.finding:
                return replace(pending.finding, evidence=(cause.message, *cause.evidence), fix=cause.fix)
            return cause
        if pending.finding and (pending.grace is not None or pending.awaited):
            return pending.finding
        timed_out = self._timed_out(subject, pending.detail)
        return (
            replace(timed_out, evidence=(pending.finding.message,), fix=pending.finding.fix)
            if pending.finding
            else timed_out
        )

    def _timed_out(self, subject: Ref | str, detail: str) -> Finding:
        message = f"timed out after {self.control.timeout:g}s waiting for {subject}: {detail}"
        return error(
            "timed-out", message, subject if isinstance(subject, Ref) else None, "--timeout allows more time"
        )

    def _explained(self, trouble: Trouble, snapshot: Snapshot) -> Finding:
        """Events and logs are read only now, and may sharpen the diagnosis."""
        reader = Reader(self.api)
        read_events(reader, trouble.ref)
        if trouble.container:
            reader.log(trouble.ref, trouble.container, trouble.restarted)
        evidence = reader.snapshot()
        pod = snapshot.get(trouble.ref) if trouble.container else None
        return ((pod and trouble_of(evidence, pod)) or trouble).finding(evidence)
