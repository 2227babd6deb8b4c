"""Whether an operator is healthy. `status`, `doctor`, `operator list` and the gates all ask here.

It is healthy when its newest CSV has succeeded, and each of that CSV's Deployments exists and is rolled out.
The phase alone is not enough: OLM may leave it at Succeeded for minutes after a Deployment has broken.
An upgrade that waits for approval does not count against it. Nor does a Deployment that could not be read.
"""

from dataclasses import dataclass

from kubectl_olm.kube import kinds
from kubectl_olm.kube.health.rollout import Rollout, rollout_of
from kubectl_olm.kube.objects import Obj, dig, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.csvs import deployment_refs, own_deployments, phase_of
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator


@dataclass(frozen=True)
class OperatorCount:
    total: int
    unhealthy: tuple[Ref, ...]  # Subscriptions, and CSVs that have none


def is_healthy(operator: Operator) -> bool:
    csv = operator.csv
    return csv is not None and not operator.incoming_csv and is_csv_healthy(operator.snapshot, csv)


def is_csv_healthy(snapshot: Snapshot, csv: Obj) -> bool:
    return has_succeeded(csv) and not (
        missing_deployments(snapshot, csv) or unready_deployments(snapshot, csv)
    )


def has_succeeded(csv: Obj) -> bool:
    """The part of health that is OLM's own verdict, and all that a change of OLM itself waits for.

    That run must not be rolled back for a pod that restarts by itself, nor need permission to read workloads.
    """
    return phase_of(csv) == "Succeeded"


def missing_deployments(snapshot: Snapshot, csv: Obj) -> list[Ref]:
    """Those that do not exist, or that belong to another CSV."""
    own = set(map(Ref.of, own_deployments(snapshot, csv)))
    return [ref for ref in deployment_refs(csv) if ref not in own and not snapshot.why_unknown(ref)]


def unready_deployments(snapshot: Snapshot, csv: Obj) -> dict[Ref, Rollout]:
    """One that is scaled to 0 is not among them: a bundle may ship it so, and OLM calls that a success."""
    wanted = (each for each in own_deployments(snapshot, csv) if dig(each, "spec", "replicas") != 0)
    return {Ref.of(each): rollout for each in wanted if not (rollout := rollout_of(snapshot, each)).done}


def read_deployments(reader: Reader, namespace: str = "", *, record_failure: bool = True) -> None:
    """Reads what the health of the CSVs in `reader` depends on, with no request for each CSV."""
    if not reader.items(kinds.DEPLOYMENT, namespace, "olm.owner", record_failure=record_failure).result():
        # This fails too, which marks every Deployment as unknown.
        reader.items(kinds.DEPLOYMENT, namespace, record_failure=False)
        return
    # One that is not in that list may only have lost its label.
    for each in namespaces_lacking_deployments(reader.snapshot()):
        reader.items(kinds.DEPLOYMENT, each, record_failure=False)


def namespaces_lacking_deployments(snapshot: Snapshot) -> set[str]:
    """Those with a CSV whose Deployment is not in the snapshot."""
    lacking = (
        csv for csv in snapshot.held(CSV) if any(ref not in snapshot.objects for ref in deployment_refs(csv))
    )
    return set(map(namespace_of, lacking))


def read_operators(reader: Reader) -> None:
    """Starts the reads that `count_operators` needs."""
    for kind in (CSV, SUBSCRIPTION):
        reader.items(kind, cached=True, record_failure=False)
    reader.items(kinds.DEPLOYMENT, labels="olm.owner", record_failure=False)


def count_operators(reader: Reader) -> OperatorCount | None:
    """None if they may not be listed."""
    if not all(map(reader.snapshot().knows, (CSV, SUBSCRIPTION))):
        return None
    read_deployments(reader, record_failure=False)
    snapshot = OlmSnapshot.of(reader.snapshot())
    health = {operator.ref: is_healthy(operator) for operator in snapshot.operators()}
    health |= {Ref.of(csv): is_csv_healthy(snapshot, csv) for csv in snapshot.unsubscribed_csvs()}
    return OperatorCount(len(health), tuple(ref for ref, healthy in health.items() if not healthy))
