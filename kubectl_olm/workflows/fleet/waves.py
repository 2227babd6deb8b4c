"""A task on every cluster, and an upgrade in waves. It keeps no state: each cluster has its own."""

import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError, as_error
from kubectl_olm.base.text import count
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, error, info
from kubectl_olm.kube.objects import dig, uid_of
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.reads import CLUSTER_IDENTITY
from kubectl_olm.workflows.fleet import tasks
from kubectl_olm.workflows.fleet.children import Children, Halt
from kubectl_olm.workflows.fleet.report import ClusterState, Endpoint, Identity, Report, one_for_each_cluster
from kubectl_olm.workflows.fleet.tasks import Member, Task, Upgrade


class FleetEvents:
    def phase(self, text: str, clusters: int) -> None:
        """A part of the work begins, on this many clusters."""

    def running(self, contexts: list[str], *, is_halting: bool) -> None:
        """Several times a second."""

    def clear(self) -> None:
        """No child runs any more."""

    def ended(self, report: Report) -> None:
        """A child is through."""


@dataclass(frozen=True, kw_only=True)
class Access:
    log_in: Callable[[str], Endpoint]  # may prompt
    entrance: Callable[[str], Callable[[], Member]]  # what it returns is pickled, and called in the child


class Fleet:
    def __init__(self, contexts: list[str], access: Access, parallel: int, events: FleetEvents) -> None:
        self.halt, self._access, self._events = Halt(), access, events
        self._children = Children[Report](parallel, self.halt, self._tick)
        self._endpoints: dict[str, Endpoint] = {}
        self._shut_out: list[Report] = []
        for context in contexts:
            try:
                self._endpoints[context] = access.log_in(context)
            except OlmError as problem:
                self._shut_out.append(_report(context, ClusterState.UNREACHABLE, Finding.of(problem)))

    def survey(self, title: str, task: Task, seconds: float) -> list[Report]:
        """For a task that only reads."""
        silence = error(Code.UNREACHABLE, f"it gave no result within {seconds:g}s")
        reports = {name: _report(name, ClusterState.NOT_STARTED, _stopped()) for name in self._endpoints}
        work = partial(self._work, partial(_with_identity, task), ClusterState.UNREACHABLE)
        self._events.phase(title, len(reports))
        for name, report in self._children.run(self._endpoints, work, seconds, lambda: True):
            if report or not self.halt.times:
                reports[name] = report or _report(name, ClusterState.UNREACHABLE, silence)
                self._events.ended(reports[name])
        self._events.clear()
        return one_for_each_cluster([*reports.values(), *self._shut_out], self._endpoints)

    def roll_out(self, upgrade: Upgrade, planned: list[Report], canaries: int, soak: float) -> list[Report]:
        """Runs exactly those plans. After the first failure no other cluster is begun."""
        reports = {each.context: each for each in planned}
        queue = in_turn(planned, upgrade.tag)
        twins = _possible_twins([reports[name] for name in queue])
        queue.sort(key=twins.__contains__)
        first, rest = queue[:canaries], queue[canaries:]
        reports |= {name: replace(reports[name], state=ClusterState.NOT_STARTED) for name in queue}
        upgrading, checking = partial(tasks.carry_out, upgrade), partial(tasks.check_after_the_soak, upgrade)
        failed = self._wave("Upgrading the canaries", first, upgrading, reports)
        if first and (rest or soak) and not (failed or self.halt.times):
            self._soak(soak)
            failed = self._wave("Checking the canaries again", first, checking, reports, to_the_last=True)
        for names in ([name for name in rest if name not in twins], [name for name in rest if name in twins]):
            failed = failed or self._wave("Upgrading", names, upgrading, reports)
        why = info(Code.NOT_STARTED, f"it was not begun, since {failed[0]} failed") if failed else _stopped()
        return [
            replace(each, findings=(why,)) if each.state is ClusterState.NOT_STARTED else each
            for each in reports.values()
        ]

    def dry_run(self, upgrade: Upgrade, planned: list[Report]) -> list[Report]:
        reports = {each.context: each for each in planned}
        self._wave(
            "Dry run",
            in_turn(planned, upgrade.tag),
            partial(tasks.carry_out, upgrade),
            reports,
            to_the_last=True,
        )
        return list(reports.values())

    def _wave(
        self,
        title: str,
        names: list[str],
        task: Callable[[Report, Member], Report],
        reports: dict[str, Report],
        *,
        to_the_last: bool = False,
    ) -> list[str]:
        """Returns those that failed. A free place is filled at once, so none waits for a slow one."""
        failed: list[str] = []
        lost = error(
            Code.INTERRUPTED, "it was stopped before it gave a result", None, "run the command again"
        )

        def work(name: str) -> Callable[[], Report]:
            return self._work(partial(task, reports[name]), ClusterState.FAILED, name)

        if names and not self.halt.times:
            self._events.phase(title, len(names))
        results = self._children.run(
            self._logged_in(names), work, math.inf, lambda: to_the_last or not failed
        )
        for name, report in results:
            reports[name] = report or _report(name, ClusterState.FAILED, lost)
            self._events.ended(reports[name])
            failed += [] if reports[name].state.is_good else [name]
        self._events.clear()
        return failed

    def _logged_in(self, names: Iterable[str]) -> list[str]:
        """A token may have expired while the admin was asked, or the canaries soaked."""
        for name in names:
            with suppress(OlmError):  # its child will say so
                if not self.halt.times:
                    self._access.log_in(name)
        return list(names)

    def _tick(self, contexts: list[str]) -> None:
        self._events.running(contexts, is_halting=bool(self.halt.times))

    def _soak(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        if seconds:
            self._events.phase(f"Soaking for {count(round(seconds), 'second')}", 0)
        while time.monotonic() < end and not self.halt.times:
            self._tick([])
            time.sleep(0.2)

    def _work(self, task: Task, otherwise: ClusterState, context: str) -> Callable[[], Report]:
        return partial(_in_the_child, task, self._access.entrance(context), otherwise, context)


def _in_the_child(task: Task, enter: Callable[[], Member], otherwise: ClusterState, context: str) -> Report:
    try:
        return task(enter())
    except Exception as problem:
        return _report(context, otherwise, Finding.of(as_error(problem)))


def in_turn(reports: list[Report], tag: str) -> list[str]:
    """The contexts to upgrade. One that is half done is at risk already, so it goes first.

    One at that version, whose plan only takes its fields over, would prove nothing as a canary.
    """
    planned = (each for each in reports if each.state is ClusterState.PLANNED)
    return [
        each.context
        for each in sorted(planned, key=lambda each: (not each.run, each.version == tag, each.context))
    ]


def _possible_twins(queue: list[Report]) -> set[str]:
    """Those with the identity of an earlier one. Each may be a clone, or that cluster by another address."""
    earliest = {each.identity: each.context for each in reversed(queue)}
    return {each.context for each in queue if each.identity and earliest[each.identity] != each.context}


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


def _stopped() -> Finding:
    return info(Code.NOT_STARTED, "it was not begun, since the command was stopped")
