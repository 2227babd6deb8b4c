"""Why a pod does not work, including the states that a run would simply wait out."""

from kubectl_olm.base.codes import Code
from kubectl_olm.doctor.transient import GRACE_SECONDS, as_transient
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.health.evidence import events_of, quoted
from kubectl_olm.kube.health.pods import PodFailure, container_states, failure_of, is_finished
from kubectl_olm.kube.health.rollout import pods_of, rollout_of
from kubectl_olm.kube.objects import Obj, condition, dig, is_deleting, is_true
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot

_MOUNT_SECONDS = 20
_START_SECONDS = 300


def stalled_pod(snapshot: Snapshot, pod: Obj, *, overdue: bool = False) -> Finding | None:
    """Why a pod is not Ready. `overdue` means that its Deployment's progress deadline has passed."""
    if is_deleting(pod) or is_true(pod, "Ready") or is_finished(pod):
        return None
    ref, age = Ref.of(pod), snapshot.age_of(pod)
    if failure := failure_of(snapshot, pod):
        return as_transient(failure.finding(snapshot), when=failure.may_pass and age < GRACE_SECONDS)
    warnings = [each for each in events_of(snapshot, ref) if each.get("type") == "Warning"]
    said = f": {quoted(warnings[-1])}" if warnings else ""
    is_running = any(dig(state, "state", "running") is not None for state in container_states(pod))
    if not warnings and not overdue and age < _START_SECONDS:
        return None
    if is_running:
        advice, limit = "correct what its readiness or startup probe reports", _START_SECONDS
        stall = PodFailure(Code.NEVER_READY, ref, f"runs, but is not Ready{said}", advice)
    else:
        advice, limit = "supply what its events ask for", _MOUNT_SECONDS
        stall = PodFailure(Code.CONTAINER_CREATING, ref, f"is stuck in ContainerCreating{said}", advice)
    return as_transient(stall.finding(snapshot), when=not overdue and age < limit)


def stalled_deployment(snapshot: Snapshot, deployment: Obj) -> Finding | None:
    rollout = rollout_of(snapshot, deployment)
    if rollout.done:
        return None
    failure, pods = rollout.failure, pods_of(snapshot, deployment)
    if failure and failure.ref == Ref.of(deployment):
        return failure.finding(snapshot)
    overdue = condition(deployment, "Progressing").get("reason") == "ProgressDeadlineExceeded"
    suspects = [pod for pod in pods if failure is None or Ref.of(pod) == failure.ref]
    return next(filter(None, (stalled_pod(snapshot, pod, overdue=overdue) for pod in suspects)), None)
