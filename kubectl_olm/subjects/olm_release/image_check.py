"""Checks with a short-lived pod that OLM's new images can be pulled, before anything changes.

The controllers use the Recreate strategy, so an image that cannot be pulled would take OLM down.
"""

from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.history.lock import MANAGED_BY_LABELS
from kubectl_olm.engine.model import Action, Plan, RequiredPermissions, RunContext, Step
from kubectl_olm.engine.running.waiting import Pending, Wait
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter, Permission, on_conflict
from kubectl_olm.kube.errors import ApiError, ignoring
from kubectl_olm.kube.finding import RefusedError, error
from kubectl_olm.kube.health.pods import container_states, failure_of
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, checksum, dig, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.addon import pod_specs
from kubectl_olm.olm.controllers import main_container, own_image

_COPIED_POD_FIELDS = (
    "nodeSelector",
    "nodeName",
    "tolerations",
    "imagePullSecrets",
    "priorityClassName",
    "runtimeClassName",
)
_SECURITY_CONTEXT = {
    "runAsNonRoot": True,
    "runAsUser": 1001,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def image_checks(plan: Plan) -> tuple[Step, ...]:
    """One step for each new image and set of scheduling constraints.

    A workload that does not exist yet needs none, since it can have no outage.
    """
    pods: dict[str, Obj] = {}
    written = plan.written
    for ref, content in written.items():
        old = plan.before.get(ref)
        if not old or own_image(old) == own_image(content):
            continue
        template = pod_specs(content)[0]
        container = main_container(template)
        spec = {key: template[key] for key in _COPIED_POD_FIELDS if key in template}
        if affinity := dig(template, "affinity", "nodeAffinity"):
            spec["affinity"] = {"nodeAffinity": affinity}
        account = kinds.SERVICE_ACCOUNT.ref(template.get("serviceAccountName", "default"), ref.namespace)
        if account in plan.before or account not in written:
            spec["serviceAccountName"] = account.name  # it may bring pull secrets
        name = f"kubectl-olm-image-check-{checksum([container['image'], spec])[:8]}"
        pods.setdefault(name, _pod(name, ref.namespace, spec, container))
    return tuple(Step(IMAGE_CHECK, Ref.of(pod), "its image is new", content=pod) for pod in pods.values())


def _pod(name: str, namespace: str, spec: Obj, original: Obj) -> Obj:
    container: Obj = {
        key: original[key] for key in ("image", "imagePullPolicy", "resources") if key in original
    }
    container |= {
        "name": "check",
        "command": list_at(original, "command")[:1],
        "args": ["--version"],
        "securityContext": _SECURITY_CONTEXT,
    }
    lifetime = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": 3600,
        "automountServiceAccountToken": False,
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": MANAGED_BY_LABELS},
        "spec": spec | lifetime | {"containers": [container]},
    }


class ImageCheck(Action):
    """Runs the pod and deletes it. In a rollback, only deletes the pod that an interrupted run left."""

    name = "image check"

    def run(self, step: Step, context: RunContext) -> None:
        pod = step.content or {}
        try:
            if not context.is_undoing:
                on_conflict(context.cluster, partial(_create, context.cluster, pod))
                context.waiter.until(Wait("the image check", partial(_pending_pull, pod)))
        finally:
            context.cluster.delete(step.ref, gracePeriodSeconds=0)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        with ignoring(409):
            cluster.create(step.content or {}, dry_run=True)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return {
            Permission("", kind.plural, verb, step.ref.namespace): () for verb in ("create", "get", "delete")
        }


IMAGE_CHECK = ImageCheck()


def _create(cluster: ClusterWriter, pod: Obj) -> None:
    try:
        cluster.create(pod)
    except ApiError as problem:
        if problem.status == 409:  # left by an interrupted run, so its result may be stale
            cluster.delete(Ref.of(pod), gracePeriodSeconds=0)
            raise
        message = f"the pod that checks the new image was refused: {problem}"
        fix = "skip the check with --no-image-check"
        raise RefusedError(error(Code.IMAGE_CHECK_REFUSED, message, Ref.of(pod), fix)) from problem


def _pending_pull(wanted: Obj, snapshot: Snapshot) -> Pending | None:
    pod = snapshot.get(Ref.of(wanted)) or wanted
    states = [state for state in container_states(pod) if state.get("name") == "check"]
    failure = failure_of(snapshot, pod)
    # Whatever goes wrong after the pull is not this check's concern.
    started = any(
        state.get("imageID") or state.get("state", {}).keys() & {"running", "terminated"} for state in states
    )
    if not started and (failure is None or failure.code in (Code.IMAGE_PULL, Code.UNSCHEDULABLE)):
        return Pending(f"pulling {wanted['spec']['containers'][0]['image']}", failure)
    return None
