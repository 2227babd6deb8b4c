"""An upgrade or an install as a row of runs. Each is planned when the one before it is done."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.engine.history.run import State
from kubectl_olm.engine.history.store import read_history, runs_in
from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.running.runner import Events
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.finding import Finding, RefusedError, error, raise_first_error, warning
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.olm.approval import is_held_at_manual, stays_manual
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.ranges import is_newer
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.hop import HopRequest, propose_hop, propose_preparation
from kubectl_olm.subjects.operators.path import Course, Destination, course_of
from kubectl_olm.subjects.operators.recovery import rollback_of
from kubectl_olm.subjects.operators.route import Route, is_pending
from kubectl_olm.subjects.operators.subject import OperatorSubject

_POLL_SECONDS = 0.3


class Journey:
    def __init__(
        self,
        cluster: ClusterWriter,
        catalogs: CatalogReader,
        request: HopRequest,
        timeout: float,
        events: Events,
    ) -> None:
        self._cluster, self._catalogs, self._request = cluster, catalogs, request
        self._timeout, self._events, self._ref = timeout, events, request.subscription

    def upgrade(self, route: Route, to: Destination) -> Iterator[Callable[[], Proposal]]:
        """The caller runs each, and stops at the first that does not succeed."""
        operator, course = route.operator, route.course
        to = replace(to, version=route.to)  # the head that was shown, wherever the catalog moves meanwhile
        # OLM would approve an Automatic Subscription's next plan by itself, unchecked.
        must_prepare = operator.needs_new_plan or (operator.is_automatic and not operator.pending)
        has_work = route.has_work
        while has_work:
            channel = course.hops[0].channel if course.hops else course.channel
            prepare = partial(propose_preparation, self._cluster, self._request, channel, is_end=False)
            if course.is_whole and not course.hops:
                yield partial(prepare, is_end=not course.goes_on)
                return
            if must_prepare or channel != operator.channel_name:
                yield prepare
            elif not (course.hops or to.version):
                return  # nothing says that there is more
            operator = self._await_plan()
            if course.hops and not is_pending(operator, course.hops[0]):  # if it is stale, the next is right
                yield prepare
                operator = self._await_plan()
            yield self._hop(operator, course, to)
            operator, must_prepare = Operator.read(Reader(self._cluster, lenient=True), self._ref), False
            course = course_of(operator, self._catalogs, self._cluster, to)
            raise_first_error(course.findings)
            has_work = course.leads_on_from(operator) or course.releases(operator)

    def install(self, subscribe: Callable[[], Proposal]) -> Iterator[Callable[[], Proposal]]:
        yield subscribe
        name = name_of(self._await_plan().unfinished_plan or {})
        yield partial(propose_hop, self._cluster, self._request, name, (), is_end=True)

    def way_back(self) -> Callable[[], Proposal] | None:
        """Undoes a preparation that no hop has followed."""
        last = OperatorSubject(self._ref).own_runs(runs_in(read_history(self._cluster)))[-1:]
        if not last or (last[0].operation, last[0].state) != (Operation.PREPARE, State.SUCCEEDED):
            return None
        return partial(rollback_of, self._cluster, self._ref, Options(allow=(Code.MANAGED_ELSEWHERE,)))

    def what_it_leaves(self) -> list[Finding]:
        """Goes by the cluster, however the runs have ended."""
        if not is_held_at_manual(self._cluster.get(self._ref)):
            return []
        return [
            stays_manual(self._ref, Operator.read(Reader(self._cluster, lenient=True), self._ref).version)
        ]

    def _hop(self, operator: Operator, expected: Course, to: Destination) -> Callable[[], Proposal]:
        assert operator.pending
        version, findings = operator.pending.traits.version, []
        course = expected if expected.is_whole else course_of(operator, self._catalogs, self._cluster, to)
        is_end = course.is_whole and not course.goes_on and [hop.version for hop in course.hops] == [version]
        if (
            to.version
            and is_newer(version, to.version)
            and version not in (hop.version for hop in expected.hops)
        ):
            findings.append(
                error(Code.NO_UPGRADE_PATH, f"OLM goes to {version} next, past {to.version}", self._ref)
            )
        elif expected.hops and version != expected.hops[0].version:
            message = f"OLM goes to {version} next, where its catalog suggests {expected.hops[0].version}"
            findings.append(warning(Code.PATH_UNKNOWN, message, self._ref))
        name = name_of(operator.unfinished_plan or {})
        return partial(propose_hop, self._cluster, self._request, name, findings, is_end=is_end)

    def _await_plan(self) -> Operator:
        """It only reads, so it needs no run."""
        clock = self._cluster.clock
        deadline = clock.monotonic() + self._timeout
        try:
            while not (operator := Operator.read(Reader(self._cluster, lenient=True), self._ref)).pending:
                said = [
                    quoted(each) for each in operator.failed_conditions if "Deprecated" not in each["type"]
                ]
                self._events.waiting("OLM's InstallPlan", join(said) or "it has made none yet")
                if clock.monotonic() > deadline or operator.failed_condition("BundleUnpackFailed"):
                    message = f"OLM has made no InstallPlan for {self._ref}"
                    raise RefusedError(
                        error(Code.TIMED_OUT, message, self._ref, command("doctor", self._ref), said)
                    )
                clock.wait(_POLL_SECONDS)
        finally:
            self._events.waiting("OLM's InstallPlan", None)
        return operator
