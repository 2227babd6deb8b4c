"""Fills a recording from a live cluster with whatever it is asked. It asks the cluster nothing twice."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import TypeVar

from kubectl_olm.kube.cluster import EVERYTHING, ClusterReader, ClusterWriter
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.recorded.cluster import RecordedCluster, SharedNamespace
from kubectl_olm.kube.recorded.recording import LogKey, Recording, Refusal
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Read

T = TypeVar("T")
LOG_LINES = 500


class Recorder(RecordedCluster):
    def __init__(
        self,
        live: ClusterReader,
        shared_namespace: SharedNamespace,
        is_wanted: Callable[[Kind], bool],
        *,
        with_logs: bool,
    ) -> None:
        version = live.kubernetes_version()  # the first answer sets the clock
        recording = Recording(address=live.address, taken=live.now(), kubernetes=version)
        super().__init__(recording, live.addon, shared_namespace)
        self._live, self._is_wanted, self._with_logs = live, is_wanted, with_logs
        with suppress(ApiError):
            self.recording.is_admin = live.allows(EVERYTHING)

    def discover(self, down: Collection[str]) -> None:
        """An API that is `down` is not asked: it might never answer."""

        def served(api_version: str) -> list[Kind] | Refusal:
            if api_version in down:
                return Refusal(503, "its APIService does not answer")
            return _or_refusal(lambda: self._live.served(api_version))

        versions = self._live.api_versions(every=True)
        self.recording.apis = dict(zip(versions, workers.map(served, versions), strict=True))

    def now(self) -> float:
        return self._live.now()

    def obtain(self, kind: Kind, read: Read, *, cached: bool = False) -> None:
        live, recording, ref = self._live, self.recording, read.ref
        if not self._is_wanted(kind) or self._covers(read) or recording.refusal_of(read):
            return
        try:
            if ref.name:
                recording.add(list(filter(None, [live.get(ref)])))
            else:
                recording.add(list(live.items(kind, ref.namespace, read.labels, read.fields, cached=cached)))
            recording.note(read)
        except ApiError as problem:
            recording.note(read, Refusal(problem.status, problem.message))

    def probe_api(self, api_version: str) -> str | None:
        if api_version not in self.recording.silences:
            self.recording.silences[api_version] = self._live.probe_api(api_version)
        return super().probe_api(api_version)

    def log_tail(self, pod: Ref, container: str, lines: int, *, previous: bool) -> tuple[str, ...]:
        key, logs = LogKey(pod.namespace, pod.name, container, previous), self.recording.logs
        if self._with_logs and key not in logs:
            logs[key] = _or_refusal(lambda: self._live.log_tail(pod, container, LOG_LINES, previous=previous))
        return super().log_tail(pod, container, lines, previous=previous)

    def ask_live(self, key: str, question: Callable[[ClusterWriter], list[Obj]]) -> list[Obj]:
        answers = self.recording.extras.setdefault("answers", {})
        if key not in answers:
            answers[key] = self._live.ask_live(key, question)
        return list(answers[key])

    def forwarded(self, pod: Ref, port: int) -> AbstractContextManager[Path]:
        return self._live.forwarded(pod, port)


def _or_refusal(ask: Callable[[], T]) -> T | Refusal:
    try:
        return ask()
    except ApiError as problem:
        return Refusal(problem.status, problem.message)
