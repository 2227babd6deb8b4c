"""A fleet's clusters, and how a task is run on each. It keeps no state: each cluster has its own."""

import math
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Protocol

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError, as_error
from kubectl_olm.base.text import count
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter
from kubectl_olm.kube.finding import Finding, error, info
from kubectl_olm.kube.objects import dig, uid_of
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.reads import CLUSTER_IDENTITY
from kubectl_olm.workflows.fleet.processes import ChildProcesses, StopRequests
from kubectl_olm.workflows.fleet.report import ClusterState, Endpoint, Identity, Report, one_for_each_cluster

NOT_STARTED = info(Code.NOT_STARTED, "it was not begun, since the command was stopped")


def matching_contexts(names: list[str], patterns: Iterable[str]) -> list[str]:
    """A pattern with ! in front leaves its contexts out. A typo in either kind must not pass."""
    chosen, left_out = set[str](), set[str]()
    for pattern in patterns:
        glob = pattern.removeprefix("!")
        if not (found := {name for name in names if name == glob or fnmatchcase(name, glob)}):
            raise OlmError(f"no context matches {glob!r}", "kubectl config get-contexts")
        (chosen if glob == pattern else left_out).update(found)
    if not chosen - left_out:
        raise OlmError("--contexts leaves no context", "name some, such as '*,!test-*'")
    return sorted(chosen - left_out)


@dataclass(frozen=True)
class Member:
    """One cluster, as its child process sees it."""

    context: str
    cluster: ClusterWriter
    namespace: str | None
    log: Callable[[Report], None]


Task = Callable[[Member], Report]


class Access(Protocol):
    """How the caller reaches the clusters, and lets its user stop."""

    def log_in(self, context: str) -> Endpoint:
        """May prompt."""

    def connector(self, context: str) -> Callable[[], Member]:
        """What it returns is pickled, and called in the child."""

    def may_stop(self, requests: StopRequests) -> AbstractContextManager[None]: ...


class FleetEvents(Protocol):
    def phase(self, text: str, clusters: int) -> None:
        """A part of the work begins, on this many clusters."""

    def running(self, contexts: list[str], *, is_stopping: bool) -> None:
        """Several times a second."""

    def clear(self) -> None:
        """No child runs any more."""

    def ended(self, report: Report) -> None:
        """A child is through."""


@dataclass(frozen=True)
class Wave:
    reports: list[Report]  # of the clusters that were begun
    was_stopped: bool

    @property
    def failed(self) -> list[str]:
        return [each.context for each in self.reports if not each.state.is_good]

    @property
    def has_succeeded(self) -> bool:
        return not (self.failed or self.was_stopped)


class Fleet:
    def __init__(self, contexts: list[str], access: Access, parallel: int, events: FleetEvents) -> None:
        """Logs in to each context in turn."""
        self._access, self._events, self._stops = access, events, StopRequests()
        self._children = ChildProcesses[Report](parallel, self._stops, self._tick)
        self._endpoints: dict[str, Endpoint] = {}
        self._failed_logins: list[Report] = []
        for context in contexts:
            try:
                self._endpoints[context] = access.log_in(context)
            except OlmError as problem:
                self._failed_logins.append(_report(context, ClusterState.UNREACHABLE, Finding.of(problem)))

    @property
    def was_stopped(self) -> bool:
        return bool(self._stops.count)

    def read_all(self, title: str, task: Task, seconds: float) -> list[Report]:
        """For a task that only reads. Contexts that lead to one cluster get one report."""
        silence = error(Code.UNREACHABLE, f"it gave no result within {seconds:g}s")
        reports = {name: _report(name, ClusterState.NOT_STARTED, NOT_STARTED) for name in self._endpoints}
        work = partial(self._work, partial(_with_identity, task), ClusterState.UNREACHABLE)
        self._events.phase(title, len(reports))
        with self._access.may_stop(self._stops):
            ended = self._children.run(self._endpoints, work, seconds, may_go_on=_has_answered)
            for name, report in ended:
                if report or not self.was_stopped:
                    reports[name] = report or _report(name, ClusterState.UNREACHABLE, silence)
                    self._events.ended(reports[name])
        self._events.clear()
        return one_for_each_cluster([*reports.values(), *self._failed_logins], self._endpoints)

    def run_wave(self, title: str, tasks: Mapping[str, Task], *, despite_failures: bool = False) -> Wave:
        """Runs each context's task. A free place is filled at once, so none waits for a slow one."""
        wave = Wave([], was_stopped=False)
        message = "it was stopped before it gave a result"
        lost = error(Code.INTERRUPTED, message, None, "run the command again")

        def work(name: str) -> Callable[[], Report]:
            return self._work(tasks[name], ClusterState.FAILED, name)

        if tasks and not self.was_stopped:
            self._events.phase(title, len(tasks))
        with self._access.may_stop(self._stops):
            self._log_in_again(tasks)
            ended = self._children.run(
                tasks, work, math.inf, may_start=lambda: despite_failures or not wave.failed
            )
            for name, report in ended:
                wave.reports.append(report or _report(name, ClusterState.FAILED, lost))
                self._events.ended(wave.reports[-1])
        self._events.clear()
        return replace(wave, was_stopped=self.was_stopped)

    def soak(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        with self._access.may_stop(self._stops):
            if seconds:
                self._events.phase(f"Soaking for {count(round(seconds), 'second')}", 0)
            while time.monotonic() < end and not self.was_stopped:
                self._tick([])
                time.sleep(0.2)

    def _log_in_again(self, contexts: Iterable[str]) -> None:
        """A token may have expired while the user was asked, or the canaries soaked."""
        for name in contexts:
            with suppress(OlmError):  # its child will say so
                if not self.was_stopped:
                    self._access.log_in(name)

    def _tick(self, contexts: list[str]) -> None:
        self._events.running(contexts, is_stopping=self.was_stopped)

    def _work(self, task: Task, on_error: ClusterState, context: str) -> Callable[[], Report]:
        return partial(_in_the_child, task, self._access.connector(context), on_error, context)


def _in_the_child(task: Task, connect: Callable[[], Member], on_error: ClusterState, context: str) -> Report:
    member = None
    try:
        report = task(member := connect())
    except Exception as problem:
        report = _report(context, on_error, Finding.of(as_error(problem)))
    if member:
        member.log(report)
    return report


def _has_answered(report: Report) -> bool:
    """Else reads may still hang, and would hold up those of the next cluster."""
    return report.identity is not None


def _with_identity(task: Task, member: Member) -> Report:
    namespace = workers.submit(member.cluster.get, CLUSTER_IDENTITY)
    servers = workers.submit(_api_servers, member.cluster)
    report = task(member)
    with suppress(OlmError):
        if report.state is not ClusterState.UNREACHABLE and (uid := uid_of(namespace.result())):
            return replace(report, identity=Identity(uid, servers.result()))
    return report


def _api_servers(cluster: ClusterReader) -> frozenset[str]:
    with suppress(OlmError):
        leases = cluster.items(kinds.LEASE, CLUSTER_IDENTITY.name, "apiserver.kubernetes.io/identity")
        return frozenset(str(dig(each, "spec", "holderIdentity")) for each in leases)
    return frozenset()


def _report(context: str, state: ClusterState, finding: Finding) -> Report:
    return Report(context=context, state=state, findings=(finding,))
