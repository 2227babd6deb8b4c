"""Whether the catalogs and operators that worked before a run work again."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_olm.cluster.reader import Reader
from kubectl_olm.diagnosis.catalog_rules import catalog_pods
from kubectl_olm.diagnosis.csv_rules import deployments_of
from kubectl_olm.diagnosis.evidence import quoted
from kubectl_olm.diagnosis.health import catalog_part
from kubectl_olm.diagnosis.installation import own_controllers
from kubectl_olm.diagnosis.pods import Trouble, container_states, trouble_of
from kubectl_olm.diagnosis.rollout import pods_of, rollout_of
from kubectl_olm.execution.gates import FAILED_GRACE
from kubectl_olm.execution.waiting import Pending
from kubectl_olm.model import kinds
from kubectl_olm.model.checkpoint import Checkpoint
from kubectl_olm.model.finding import Finding, Severity
from kubectl_olm.model.objects import Obj, dig, mapped
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.run import seconds_of
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.text import join
from kubectl_olm.model.workloads import Controller

_RECONNECT_SECONDS = 5.0
_WORKING = ("Succeeded", "Replacing", "Deleting")


@dataclass(frozen=True)
class _Absentee:
    ref: Ref
    state: str
    trouble: Trouble | None
    has_failed: bool = False


def read_comeback(reader: Reader, checkpoint: Checkpoint) -> None:
    reader.get(*checkpoint.ready_catalogs)
    for namespace in {ref.namespace for ref in checkpoint.ready_catalogs} - {checkpoint.plan.namespace}:
        reader.items(kinds.POD, namespace, "olm.catalogSource")
    if checkpoint.working_operators:
        csvs = reader.snapshot([reader.items(kinds.CSV, cached=True)])
        for ref in checkpoint.working_operators:
            if dig(csvs.get(ref), "status", "phase") not in (None, *_WORKING):
                for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD):
                    reader.items(kind, ref.namespace)


def came_back(snapshot: Snapshot, checkpoint: Checkpoint) -> Pending | None:
    """One that was deleted or replaced meanwhile is not missed."""
    catalogs = list(filter(None, map(snapshot.get, checkpoint.ready_catalogs)))
    csvs = filter(None, map(snapshot.get, checkpoint.working_operators))
    down = [
        *(_absent_catalog(snapshot, each) for each in catalogs if not catalog_part(each).ready),
        *(_absent_operator(snapshot, each) for each in csvs if dig(each, "status", "phase") not in _WORKING),
    ]
    if not down:
        stale = list(_not_reconnected(snapshot, catalogs))
        return Pending(f"catalog-operator has not reconnected to {join(stale)} yet") if stale else None
    worst = min(down, key=lambda each: (not each.trouble or each.trouble.may_pass, not each.has_failed))
    message = "these worked before the run and have not come back: "
    message += "; ".join(f"{each.ref} ({each.state})" for each in down)
    refs = tuple(each.ref for each in down)
    return Pending(
        f"{join(ref.path for ref in refs)} not back yet",
        worst.trouble,
        Finding("not-back", Severity.ERROR, message, worst.ref, "kubectl olm doctor", affects=refs),
        FAILED_GRACE if worst.has_failed else None,
        frozenset(refs),
        worst.ref,
    )


def _absent_catalog(snapshot: Snapshot, catalog: Obj) -> _Absentee:
    """Its state proves no failure: a big one loads for minutes, and OLM redials it with a long back-off."""
    troubles = (trouble_of(snapshot, pod) for pod in catalog_pods(snapshot, Ref.of(catalog)))
    return _Absentee(Ref.of(catalog), catalog_part(catalog).detail, next(filter(None, troubles), None))


def _absent_operator(snapshot: Snapshot, csv: Obj) -> _Absentee:
    status, deployments = mapped(csv, "status"), filter(None, deployments_of(snapshot, csv).values())
    troubles = (rollout_of(snapshot, each).trouble for each in deployments)
    state = f"{status.get('phase')}, {quoted(status)}"
    return _Absentee(Ref.of(csv), state, next(filter(None, troubles), None), status.get("phase") == "Failed")


def _not_reconnected(snapshot: Snapshot, catalogs: list[Obj]) -> Iterator[Ref]:
    """READY is the old catalog-operator's word until the new one has connected. It gets a moment to."""
    operator = own_controllers(snapshot).get(Controller.CATALOG)
    pods = pods_of(snapshot, operator) if operator else []
    born = max((seconds_of(dig(pod, "metadata", "creationTimestamp")) for pod in pods), default=0)
    started = [
        seconds_of(dig(each, "state", "running", "startedAt"))
        for pod in pods
        for each in container_states(pod)
    ]
    if snapshot.now - max([born, *started]) < _RECONNECT_SECONDS:
        for catalog in catalogs:
            connected = dig(catalog, "status", "connectionState", "lastConnect")
            if connected and seconds_of(connected) < born:
                yield Ref.of(catalog)
