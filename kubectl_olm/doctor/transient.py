"""Tells transient states, which a healthy install or upgrade passes through, from lasting ones."""

from dataclasses import replace

from kubectl_olm.engine.history.run import State
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, Severity
from kubectl_olm.kube.health.rollout import rollout_of
from kubectl_olm.kube.objects import Obj, dig, field_entries, labels_of
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.controllers import current_server, olm_deployments, own_csv
from kubectl_olm.olm.csvs import phase_of, seconds_unhealthy
from kubectl_olm.olm.health.components import failures_of
from kubectl_olm.olm.kinds import CATALOG_LABEL, CSV, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot

GRACE_SECONDS = 45.0  # seconds; a healthy CSV passes through Pending and Failed, but does not stay there
_JUST_NOW = 30.0


def as_transient(finding: Finding, *, when: bool = True) -> Finding:
    """Lowers an error to a warning, if `when` holds."""
    if not when or finding.severity is not Severity.ERROR:
        return finding
    return replace(finding, severity=Severity.WARNING, message=f"{finding.message} (this may pass)")


def is_run_under_way(snapshot: OlmSnapshot) -> bool:
    """One of our runs is under way, and will judge the outcome itself."""
    return any(run.state is State.RUNNING for run in snapshot.runs)


def may_be_transient(snapshot: OlmSnapshot, csv: Obj) -> bool:
    return seconds_unhealthy(snapshot, csv) < GRACE_SECONDS or is_run_under_way(snapshot)


def is_olm_rolling(snapshot: Snapshot) -> bool:
    """Somebody has just changed OLM, and none of its pods has failed."""
    csv = own_csv(snapshot)
    unhealthy = seconds_unhealthy(snapshot, csv) if csv else 0
    if failures_of(snapshot) or unhealthy > GRACE_SECONDS:
        return False
    deployments = olm_deployments(snapshot)
    moving = [
        each for each in deployments if dig(each, "spec", "replicas") and not rollout_of(snapshot, each).done
    ]
    if csv and (phase_of(csv) != "Succeeded" or not current_server(snapshot)):
        moving.append(csv)
    return any(
        snapshot.since(each.get("time")) < GRACE_SECONDS for obj in moving for each in field_entries(obj)
    )


def has_recent_changes(snapshot: Snapshot) -> bool:
    """Something has just changed, so objects that were read a moment apart may not fit together."""
    stamps = [
        dig(each, "status", "lastUpdated") or each["metadata"].get("creationTimestamp")
        for each in snapshot.held(SUBSCRIPTION)
    ]
    stamps += [dig(each, "status", "lastTransitionTime") for each in snapshot.held(CSV)]
    pods = (pod for pod in snapshot.held(kinds.POD) if CATALOG_LABEL in labels_of(pod))
    stamps += [dig(pod, "metadata", "creationTimestamp") for pod in pods]
    return any(snapshot.since(stamp) < _JUST_NOW for stamp in stamps)
