"""Whether a Deployment runs only its newest pods, and if not, why."""

from dataclasses import dataclass

from kubectl_olm.base.codes import Code
from kubectl_olm.kube import kinds
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.health.pods import PodFailure, failure_of, is_finished
from kubectl_olm.kube.objects import (
    Obj,
    annotations_of,
    condition,
    dig,
    grouped,
    is_deleting,
    is_owned_by,
    is_true,
    labels_of,
    map_at,
    name_of,
    namespace_of,
    owners_of,
    selects,
)
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot, by_label, per_snapshot

_REVISION = "deployment.kubernetes.io/revision"
_LOST_NODE_SECONDS = 60  # a pod that outlives its deletion by this much has no kubelet left


@dataclass(frozen=True)
class Rollout:
    detail: str
    failure: PodFailure | None = None
    done: bool = False


def pods_of(snapshot: Snapshot, deployment: Obj) -> list[Obj]:
    """The pods that may still be running."""

    def may_run(pod: Obj) -> bool:
        overdue = snapshot.since(dig(pod, "metadata", "deletionTimestamp")) > _LOST_NODE_SECONDS
        return not is_finished(pod) and not (is_deleting(pod) and overdue)

    selector = map_at(deployment, "spec", "selector")
    pods = snapshot.all(kinds.POD, namespace_of(deployment))
    index = by_label(snapshot, kinds.POD, namespace_of(deployment))
    pods = min([pods, *(index.get(label, []) for label in map_at(selector, "matchLabels").items())], key=len)
    return [pod for pod in pods if selects(selector, labels_of(pod)) and may_run(pod)]


def rollout_of(snapshot: Snapshot, deployment: Obj) -> Rollout:
    status, wanted = map_at(deployment, "status"), map_at(deployment, "spec").get("replicas", 1)
    if wanted == 0:
        return Rollout("scaled to 0")
    if status.get("observedGeneration", 0) < deployment["metadata"].get("generation", 0):
        return Rollout("its last change has not been picked up yet")
    newest = _newest_replica_set(snapshot, deployment)
    # Where its pods were not read, its own status must do.
    has_pods = snapshot.has_listed(kinds.POD.ref("", namespace_of(deployment)))
    pods = pods_of(snapshot, deployment) if has_pods else []
    new = [pod for pod in pods if newest is None or is_owned_by(pod, "ReplicaSet", name_of(newest))]
    staying = [pod for pod in new if not is_deleting(pod)]
    updated, total = status.get("updatedReplicas", 0), status.get("replicas", 0)
    ready = min(updated, status.get("availableReplicas", 0))
    if pods:
        ready = min(ready, sum(is_true(pod, "Ready") for pod in staying))
    old = max(len(pods) - len(new), total - updated)
    if ready >= wanted and not old:
        return Rollout(f"{ready}/{wanted} pods ready", done=True)
    detail = f"{ready}/{wanted} new pods ready" + (f", {old} old still running" if old else "")
    failures = (failure for pod in staying if (failure := failure_of(snapshot, pod)))
    return Rollout(detail, next(failures, None) or _refused_pods(deployment, newest or deployment))


def _newest_replica_set(snapshot: Snapshot, deployment: Obj) -> Obj | None:
    revision = annotations_of(deployment).get(_REVISION)
    owned = replica_sets_of(snapshot, Ref.of(deployment))
    return next((each for each in owned if annotations_of(each).get(_REVISION) == revision), None)


def replica_sets_of(snapshot: Snapshot, deployment: Ref) -> list[Obj]:
    """Of those that happen to have been read."""
    return _replica_sets_by_owner(snapshot, deployment.namespace).get((deployment.kind, deployment.name), [])


@per_snapshot
def _replica_sets_by_owner(snapshot: Snapshot, namespace: str) -> dict[tuple[object, object], list[Obj]]:
    return grouped(
        snapshot.held(kinds.REPLICA_SET, namespace),
        lambda obj: ((each.get("kind"), each.get("name")) for each in owners_of(obj)),
    )


def _refused_pods(deployment: Obj, creator: Obj) -> PodFailure | None:
    if not is_true(creator, "ReplicaFailure"):
        return None
    summary = f"cannot create pods: {quoted(condition(creator, 'ReplicaFailure'))}"
    advice = "lift the quota or policy that the message names"
    return PodFailure(Code.PODS_REFUSED, Ref.of(deployment), summary, advice)
