"""Stands in for the scheduler and the kubelet: it binds pods and writes their status. Nothing runs."""

import time

from kubectl_olm.cluster.api import Api
from kubectl_olm.model import kinds
from kubectl_olm.model.objects import Obj, dig, is_deleting, labels_of, listed, name_of, namespace_of
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.run import timestamp
from kubectl_olm.model.version import older
from kubectl_olm.model.workloads import Controller
from kubectl_olm.sandbox.behaviour import Behaviour
from kubectl_olm.sandbox.mirror import Mirror, version_run_by

NODE_NAME = "sandbox"
CRASH_LOG = "Error: unknown flag: --set-workload-user-id"
_RESTART_AFTER, _RESTART_UNTIL = 0.1, 0.25


def node_object(kubelet_port: int) -> Obj:
    labels = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    metadata = {"name": NODE_NAME, "labels": labels}
    return {"apiVersion": "v1", "kind": "Node", "metadata": metadata, "status": status}


class Node:
    def __init__(self, api: Api, mirror: Mirror, behaviour: Behaviour) -> None:
        self._api, self._mirror, self._behaviour = api, mirror, behaviour
        self._started: dict[str, float] = {}
        self._reported: dict[str, list[Obj]] = {}

    def tend(self, pod: Obj) -> None:
        ref, uid = Ref.of(pod), pod["metadata"]["uid"]
        if is_deleting(pod):
            self._api.delete(ref, gracePeriodSeconds=0)
            return
        if uid not in self._started:
            if not dig(pod, "spec", "nodeName"):
                binding = {"metadata": {"name": ref.name}, "target": {"kind": "Node", "name": NODE_NAME}}
                self._api.client.request("POST", self._api.path(ref, "binding"), body=binding)
            self._started[uid] = time.monotonic()
        states = [self._state(pod, container) for container in listed(pod, "spec", "containers")]
        if states != self._reported.get(uid):
            self._report(pod, states)
            self._reported[uid] = states

    def _state(self, pod: Obj, container: Obj) -> Obj:
        image, behaviour = container["image"], self._behaviour
        age = time.monotonic() - self._started[pod["metadata"]["uid"]]

        def among(faults: set[str]) -> bool:
            return any(fault in image or fault == version_run_by(pod) for fault in faults)

        def waiting(reason: str, message: str) -> Obj:
            return {"state": {"waiting": {"reason": reason, "message": message}}}

        state: Obj = {
            "name": container["name"],
            "image": image,
            "imageID": "",
            "restartCount": 0,
            "ready": False,
        }
        if among(behaviour.unpullable):
            return state | waiting("ErrImagePull", f'failed to pull image "{image}": not found')
        state["imageID"] = image
        if pod["spec"].get("restartPolicy") == "Never":
            return state | {"state": {"terminated": {"exitCode": 0, "reason": "Completed"}}}
        if among(behaviour.misconfigured):
            return state | waiting("CreateContainerConfigError", "image has non-numeric user")
        crash = {"terminated": {"exitCode": 2, "reason": "Error"}}
        if among(behaviour.crashing):
            back_off = waiting("CrashLoopBackOff", "back-off 20s restarting failed container")
            return state | back_off | {"restartCount": 3, "lastState": crash}
        if among(behaviour.between_crashes):
            running = {"running": {"startedAt": pod["metadata"]["creationTimestamp"]}}
            return state | {"state": running, "ready": True, "restartCount": 1, "lastState": crash}
        restarts = labels_of(pod).get("app") in tuple(Controller) and not older(
            version_run_by(pod), "v0.26.0"
        )
        if restarts and age > _RESTART_AFTER:
            state |= {"restartCount": 1, "lastState": {"terminated": {"exitCode": 0, "reason": "Completed"}}}
        return state | {
            "state": {"running": {}},
            "ready": not (restarts and _RESTART_AFTER < age < _RESTART_UNTIL),
        }

    def _report(self, pod: Obj, states: list[Obj]) -> None:
        ready, now = all(state["ready"] for state in states), timestamp(time.time())
        finished = all("terminated" in state["state"] for state in states)
        started = any("running" in state["state"] or state["restartCount"] for state in states)
        conditions = [{"type": "Ready", "status": str(ready), "lastTransitionTime": now}]
        # A merge patch replaces the whole list, so no earlier state lingers.
        status = {
            "phase": "Succeeded" if finished else "Running" if started else "Pending",
            "conditions": conditions,
            "containerStatuses": states,
        }
        for waiting in filter(None, (dig(state, "state", "waiting") for state in states)):
            self._warn(pod, waiting, now)
        self._mirror.note(self._api.patch(Ref.of(pod), {"status": status}, "status"))

    def _warn(self, pod: Obj, waiting: Obj, now: str) -> None:
        name = f"{name_of(pod)}.{time.time_ns():x}"
        self._api.create(
            {
                "apiVersion": "v1",
                "kind": kinds.EVENT.name,
                "metadata": {"name": name, "namespace": namespace_of(pod)},
                "involvedObject": Ref.of(pod).document(),
                "type": "Warning",
                "reason": "BackOff" if "BackOff" in waiting["reason"] else "Failed",
                "message": waiting["message"],
                "lastTimestamp": now,
            }
        )
