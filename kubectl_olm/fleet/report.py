"""Where each cluster of a fleet stands."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.engine.history.run import State
from kubectl_olm.kube.finding import Finding, errors, info
from kubectl_olm.kube.objects import Obj, dig


class ClusterState(StrEnum):
    FAILED = "failed"
    ROLLED_BACK = "rolled-back"
    UNREACHABLE = "unreachable"
    REFUSED = "refused"
    UNHEALTHY = "unhealthy"
    NOT_STARTED = "not-started"
    PLANNED = "planned"
    UPGRADED = "upgraded"
    UP_TO_DATE = "up-to-date"
    HEALTHY = "healthy"

    @property
    def is_good(self) -> bool:
        return self in (self.PLANNED, self.UPGRADED, self.UP_TO_DATE, self.HEALTHY)


@dataclass(frozen=True, kw_only=True)
class Report:
    context: str
    state: ClusterState
    version: str | None = None
    findings: tuple[Finding, ...] = ()
    identity: str | None = None  # the UID of kube-system
    steps: int | None = None
    run: str | None = None  # the one that is resumed, or has ended
    unwell: frozenset[str] = frozenset()  # its operators and catalogs that were, just after the run
    operators: list[Obj] | None = field(default=None, compare=False)

    def document(self) -> Obj:
        more = {"steps": self.steps, "run": self.run, "operators": self.operators}
        return {
            "context": self.context,
            "state": self.state.value,
            "version": self.version,
            "findings": [each.document() for each in self.findings],
        } | {key: value for key, value in more.items() if value is not None}


def findings_in(document: Obj) -> tuple[Finding, ...]:
    return tuple(map(Finding.from_document, document["findings"]))


def state_after(result: Obj) -> ClusterState:
    """Of the document that `upgrade`, `resume` or `rollback` prints."""
    codes, ended = {each.code for each in errors(findings_in(result))}, dig(result, "run", "state")
    if ended == State.ROLLED_BACK:
        return ClusterState.ROLLED_BACK
    if ended:
        return ClusterState.FAILED if codes or ended != State.SUCCEEDED else ClusterState.UPGRADED
    if codes:
        return ClusterState.UNREACHABLE if Code.UNREACHABLE in codes else ClusterState.REFUSED
    return ClusterState.PLANNED if result["steps"] else ClusterState.UP_TO_DATE


def one_for_each_cluster(reports: Iterable[Report], places: Mapping[str, str]) -> list[Report]:
    """Of several contexts for one cluster, the one that got furthest stands for all.

    Where a cluster has not said who it is, what the kubeconfig says of it must do: that is in `places`.
    """
    reports = sorted(reports, key=lambda each: (-list(ClusterState).index(each.state), each.context))
    identities = {places.get(each.context): each.identity for each in reports if each.identity}
    alike: dict[str, list[Report]] = {}
    for each in reports:
        place = places.get(each.context, each.context)
        alike.setdefault(each.identity or identities.get(place) or place, []).append(each)

    def merged(first: Report, *others: Report) -> Report:
        message = f"context {join(each.context for each in others)} is this same cluster, and counts once"
        return replace(first, findings=(*first.findings, *[info(Code.SAME_CLUSTER, message)] * bool(others)))

    return sorted((merged(*each) for each in alike.values()), key=lambda each: each.context)
