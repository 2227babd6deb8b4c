"""Proves that new images can be pulled before anything changes. The controllers' strategy is Recreate."""

from functools import partial

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.errors import ApiError
from kubectl_olm.diagnosis.installation import own_image
from kubectl_olm.diagnosis.pods import container_states, trouble_of
from kubectl_olm.execution.lock import OURS
from kubectl_olm.execution.waiting import Pending, Waiter
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import RefusedError
from kubectl_olm.model.finding import error
from kubectl_olm.model.objects import Obj, checksum, dig, listed
from kubectl_olm.model.plan import Action, Plan
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.workloads import main_container, pod_specs

_COPIED = (
    "nodeSelector",
    "nodeName",
    "tolerations",
    "imagePullSecrets",
    "priorityClassName",
    "runtimeClassName",
)
_SECURITY = {
    "runAsNonRoot": True,
    "runAsUser": 1001,
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "seccompProfile": {"type": "RuntimeDefault"},
}


def probe_pods(plan: Plan) -> list[Obj]:
    """One for each new image and way of being scheduled. What does not run yet can have no outage."""
    pods: dict[str, Obj] = {}
    for step in plan.steps:
        old = plan.before.get(step.ref)
        if step.action is not Action.ROLL_DEPLOYMENT or not old or own_image(old) == own_image(step.content):
            continue
        template = pod_specs(step.content or {})[0]
        container = main_container(template)
        spec = {key: template[key] for key in _COPIED if key in template}
        if affinity := dig(template, "affinity", "nodeAffinity"):
            spec["affinity"] = {"nodeAffinity": affinity}
        account = kinds.SERVICE_ACCOUNT.ref(template.get("serviceAccountName", "default"), step.ref.namespace)
        if account in plan.before or all(each.ref != account for each in plan.steps):
            spec["serviceAccountName"] = account.name  # it may bring pull secrets
        name = f"kubectl-olm-image-check-{checksum([container['image'], spec])[:8]}"
        pods.setdefault(name, _pod(name, step.ref.namespace, spec, container))
    return list(pods.values())


def _pod(name: str, namespace: str, spec: Obj, model: Obj) -> Obj:
    container: Obj = {key: model[key] for key in ("image", "imagePullPolicy", "resources") if key in model}
    container |= {
        "name": "check",
        "command": listed(model, "command")[:1],
        "args": ["--version"],
        "securityContext": _SECURITY,
    }
    lifetime = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": 3600,
        "automountServiceAccountToken": False,
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, "labels": OURS},
        "spec": spec | lifetime | {"containers": [container]},
    }


def check_images(api: Api, plan: Plan, waiter: Waiter) -> None:
    pods = probe_pods(plan)
    try:
        for pod in pods:
            api.client.on_conflict(partial(_create, api, pod))
        if pods:
            waiter.until("the image check", lambda snapshot: _unproven(snapshot, pods))
    finally:
        remove_probes(api, plan)


def remove_probes(api: Api, plan: Plan) -> None:
    for pod in probe_pods(plan):
        api.delete(Ref.of(pod), gracePeriodSeconds=0)


def _create(api: Api, pod: Obj) -> None:
    try:
        api.create(pod)
    except ApiError as problem:
        if problem.status == 409:  # a dead run's, whose verdict may be stale
            api.delete(Ref.of(pod), gracePeriodSeconds=0)
            raise
        message = f"the pod that checks the new image was refused: {problem}"
        raise RefusedError(
            error("image-check-refused", message, Ref.of(pod), "--no-image-check goes without it")
        ) from problem


def _unproven(snapshot: Snapshot, pods: list[Obj]) -> Pending | None:
    for wanted in pods:
        pod = snapshot.get(Ref.of(wanted)) or wanted
        states = [state for state in container_states(pod) if state.get("name") == "check"]
        trouble = trouble_of(snapshot, pod)
        # Whatever goes wrong after the pull is not this check's concern.
        started = any(
            state.get("imageID") or state.get("state", {}).keys() & {"running", "terminated"}
            for state in states
        )
        if not started and (trouble is None or trouble.code in ("image-pull", "unschedulable")):
            return Pending(f"pulling {wanted['spec']['containers'][0]['image']}", trouble)
    return None
