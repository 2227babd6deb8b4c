"""The last gate of a run: the catalogs and operators that worked before it must work again."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kubectl_olm.base.clock import seconds_of
from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.engine.running.waiting import Pending
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, Severity
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.health.pods import PodFailure, container_states, failure_of
from kubectl_olm.kube.health.rollout import pods_of, rollout_of
from kubectl_olm.kube.objects import Obj, dig, map_at
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.catalogs import catalog_pods, is_serving
from kubectl_olm.olm.changes.baseline import Baseline
from kubectl_olm.olm.changes.conditions import FAILED_GRACE
from kubectl_olm.olm.controllers import Controller, own_controllers
from kubectl_olm.olm.csvs import deployments_of, is_outgoing
from kubectl_olm.olm.health.components import catalog_component
from kubectl_olm.olm.health.operators import has_succeeded
from kubectl_olm.olm.kinds import CATALOG_LABEL, CSV

_RECONNECT_SECONDS = 5.0


@dataclass(frozen=True)
class _Unhealthy:
    ref: Ref
    state: str
    failure: PodFailure | None
    has_failed: bool = field(default=False, kw_only=True)


def read_for_recovery(reader: Reader, baseline: Baseline) -> None:
    reader.get(*baseline.ready_catalogs)
    for namespace in {ref.namespace for ref in baseline.ready_catalogs} - {reader.namespace}:
        reader.items(kinds.POD, namespace, CATALOG_LABEL, record_failure=False)
    # Workloads only add detail to the message, so permission to read them is optional.
    if baseline.working_operators:
        csvs = reader.snapshot([reader.items(CSV, cached=True)]).lenient()
        for ref in baseline.working_operators:
            if (csv := csvs.get(ref)) and not _has_recovered(csv):
                for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD):
                    reader.items(kind, ref.namespace, record_failure=False)


def pending_recovery(snapshot: Snapshot, baseline: Baseline) -> Pending | None:
    """What has not recovered yet, or None. A catalog or CSV that was deleted meanwhile is ignored."""
    snapshot = snapshot.lenient()
    catalogs = list(filter(None, map(snapshot.get, baseline.ready_catalogs)))
    csvs = filter(None, map(snapshot.get, baseline.working_operators))
    down = [
        *(_unhealthy_catalog(snapshot, each) for each in catalogs if not is_serving(each)),
        *(_unhealthy_operator(snapshot, each) for each in csvs if not _has_recovered(each)),
    ]
    if not down:
        stale = list(_not_reconnected(snapshot, catalogs))
        return Pending(f"catalog-operator has not reconnected to {join(stale)} yet") if stale else None
    worst = min(down, key=lambda each: (not each.failure or each.failure.may_pass, not each.has_failed))
    message = "these worked before the run and have not come back: "
    message += "; ".join(f"{each.ref} ({each.state})" for each in down)
    refs = tuple(each.ref for each in down)
    return Pending(
        f"{join(ref.path for ref in refs)} not back yet",
        worst.failure,
        finding=Finding(
            Code.NOT_BACK, Severity.ERROR, message, worst.ref, "kubectl olm doctor", affects=refs
        ),
        grace=FAILED_GRACE if worst.has_failed else None,
        awaited=frozenset(refs),
        culprit=worst.ref,
    )


def _has_recovered(csv: Obj) -> bool:
    return has_succeeded(csv) or is_outgoing(csv)


def _unhealthy_catalog(snapshot: Snapshot, catalog: Obj) -> _Unhealthy:
    """Never counts as failed by its state: a big catalog loads for minutes, and OLM reconnects slowly."""
    failures = (failure_of(snapshot, pod) for pod in catalog_pods(snapshot, Ref.of(catalog)))
    return _Unhealthy(Ref.of(catalog), catalog_component(catalog).detail, next(filter(None, failures), None))


def _unhealthy_operator(snapshot: Snapshot, csv: Obj) -> _Unhealthy:
    status, deployments = map_at(csv, "status"), filter(None, deployments_of(snapshot, csv).values())
    failures = (rollout_of(snapshot, each).failure for each in deployments)
    state = f"{status.get('phase')}, {quoted(status)}"
    failure = next(filter(None, failures), None)
    return _Unhealthy(Ref.of(csv), state, failure, has_failed=status.get("phase") == "Failed")


def _not_reconnected(snapshot: Snapshot, catalogs: list[Obj]) -> Iterator[Ref]:
    """The catalogs whose READY state was written by the old catalog-operator.

    They count only for the first few seconds after the new one has started.
    """
    operator = own_controllers(snapshot).get(Controller.CATALOG)
    pods = pods_of(snapshot, operator) if operator else []
    created = max((seconds_of(dig(pod, "metadata", "creationTimestamp")) for pod in pods), default=0)
    states = (each for pod in pods for each in container_states(pod))
    started = [seconds_of(dig(each, "state", "running", "startedAt")) for each in states]
    if snapshot.now - max([created, *started]) < _RECONNECT_SECONDS:
        for catalog in catalogs:
            connected = dig(catalog, "status", "connectionState", "lastConnect")
            if connected and seconds_of(connected) < created:
                yield Ref.of(catalog)
