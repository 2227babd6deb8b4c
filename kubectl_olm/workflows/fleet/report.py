"""Where each cluster of a fleet stands."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import quote

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.kube.finding import Finding, info
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref

if TYPE_CHECKING:
    from kubectl_olm.subjects.operators.listing import Row


class ClusterState(StrEnum):
    FAILED = "failed"
    ROLLED_BACK = "rolled-back"
    UNREACHABLE = "unreachable"
    REFUSED = "refused"
    UNHEALTHY = "unhealthy"
    BLOCKED = "blocked"  # from its next cluster upgrade
    UNKNOWN = "unknown"
    NOT_STARTED = "not-started"
    PLANNED = "planned"
    UPGRADED = "upgraded"
    UP_TO_DATE = "up-to-date"
    HEALTHY = "healthy"
    READY = "ready"

    @property
    def is_good(self) -> bool:
        return self in (self.PLANNED, self.UPGRADED, self.UP_TO_DATE, self.HEALTHY, self.READY)


class Endpoint(NamedTuple):
    """Checksums of a context's entries in the kubeconfig."""

    cluster: str
    user: str


class Identity(NamedTuple):
    uid: str  # of kube-system, which a clone has too
    servers: frozenset[str]  # the holders of the API servers' Leases, which change at each start


@dataclass(frozen=True)
class Drift:
    """How one operator of one cluster stands to its file."""

    ref: Ref
    runs: str | None
    has_work: bool
    is_refused: bool
    item: Obj = field(compare=False)  # its OperatorPlan
    ending: str | None = None  # after a sync


@dataclass(frozen=True, kw_only=True)
class Report:
    context: str
    state: ClusterState
    version: str | None = None
    findings: tuple[Finding, ...] = ()
    identity: Identity | None = None
    steps: int | None = None
    run: str | None = None  # the one that is resumed, or has ended
    unhealthy: frozenset[Ref] = frozenset()  # its operators and catalogs that were, just after the run
    operators: "list[Row] | None" = field(default=None, compare=False)
    drift: tuple[Drift, ...] | None = field(default=None, compare=False)
    readiness: Obj | None = field(default=None, compare=False)
    blockers: tuple[tuple[str, str], ...] = ()  # of its next cluster upgrade: each package, and what it needs
    unknown_catalogs: frozenset[str] | None = None  # of the names in --read-catalog; None if it was not asked

    @property
    def summary(self) -> str:
        return str(self.state) if self.drift else f"{self.state}, at {self.version or 'an unknown version'}"

    def document(self) -> Obj:
        rows = None if self.operators is None else [each.document() for each in self.operators]
        items = None if self.drift is None else [each.item for each in self.drift]
        more = {
            "steps": self.steps,
            "run": self.run,
            "operators": rows,
            "items": items,
            "readiness": self.readiness,
        }
        return {
            "context": self.context,
            "state": self.state.value,
            "version": self.version,
            "findings": [each.document() for each in self.findings],
        } | {key: value for key, value in more.items() if value is not None}


def file_of(folder: Path, context: str, suffix: str = ".log") -> Path:
    return folder / f"{quote(context, safe='@')[-200:]}{suffix}"


def one_for_each_cluster(reports: Iterable[Report], endpoints: Mapping[str, Endpoint]) -> list[Report]:
    """Of several contexts for one cluster, the one that got furthest stands for all.

    An identity alone does not prove that, since clones share it. Nor does an address alone, since a gateway
    may choose the cluster by who logs in.
    """
    reports = sorted(reports, key=lambda each: (-list(ClusterState).index(each.state), each.context))
    identities = {endpoints[each.context]: each.identity for each in reports if each.identity}
    alike: dict[object, list[Report]] = {}
    for each in reports:
        if endpoint := endpoints.get(each.context):
            alike.setdefault((endpoint.cluster, identities.get(endpoint, endpoint.user)), []).append(each)
        else:
            alike[each.context] = [each]

    def merged(first: Report, *others: Report) -> Report:
        message = f"context {join(each.context for each in others)} is this same cluster, and counts once"
        return replace(first, findings=(*first.findings, *[info(Code.SAME_CLUSTER, message)] * bool(others)))

    return sorted((merged(*each) for each in alike.values()), key=lambda each: each.context)
