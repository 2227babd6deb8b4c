"""Simulates the scheduler and the kubelet: binds pods and writes their status.

Without a runtime nothing runs, and every container is simulated. Injected faults are always simulated.
"""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Protocol

from kubectl_olm.base.clock import timestamp
from kubectl_olm.kube import kinds
from kubectl_olm.kube.health.pods import container_states
from kubectl_olm.kube.live.api import Api
from kubectl_olm.kube.objects import (
    Obj,
    containers,
    dig,
    is_deleting,
    labels_of,
    list_at,
    name_of,
    namespace_of,
    uid_of,
)
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.controllers import Controller
from kubectl_olm.olm.versions.tags import older
from kubectl_olm.sandbox.watch_cache import WatchCache, olm_version_of

HANGS = 0  # no answer at all, as behind a firewall
NODE_NAME = "sandbox"
CRASH_LOG = "Error: unknown flag: --set-workload-user-id"
_RESTART_AFTER, _RESTART_UNTIL = 0.1, 0.25
_UNSCHEDULABLE = {"reason": "Unschedulable", "message": "0/1 nodes are available: 1 Insufficient cpu."}
_EVENT_REASONS = {"CrashLoopBackOff": "BackOff", "ContainerCreating": "FailedMount"}
_COMPLETED = {"terminated": {"exitCode": 0, "reason": "Completed"}}


@dataclass
class Behaviour:
    """The faults and delays that the sandbox injects. Tests and the demo change them while it runs."""

    # These select pods by an OLM version, an `app` label, a label's key or a part of an image's name.
    # Of several words, such as "packageserver v0.31.0", each must match.
    unschedulable: set[str] = field(default_factory=set)
    slow: dict[str, float] = field(default_factory=dict)  # seconds that a new pod takes to start working
    unpullable: set[str] = field(default_factory=set)
    crashing: set[str] = field(default_factory=set)
    between_crashes: set[str] = field(default_factory=set)  # ready again, for now
    misconfigured: set[str] = field(default_factory=set)

    # These name OLM versions.
    breaks_catalogs: set[str] = field(default_factory=set)
    breaks_operators: set[str] = field(default_factory=set)

    stale_seconds: float = 0.4  # how long a changed CSV still reads Succeeded
    logs: dict[str, str] = field(default_factory=dict)  # by the start of a pod's name
    packages: list[Obj] = field(default_factory=list)
    packages_api_status: int = 200  # or HANGS


class PodRun(Protocol):
    address: str | None  # None until it is set up
    mount_failure: str | None

    def status_of(self, container: str) -> Obj | None:
        """The container's status: None if it is simulated, and empty until it has started."""

    def stop(self) -> bool:
        """Asks it to stop, and says whether it has."""


class Runtime(Protocol):
    def start(self, pod: Obj) -> PodRun: ...

    def log(self, pod: Ref, name: str, *, previous: bool) -> str | None: ...


def node_object(kubelet_port: int) -> Obj:
    labels = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    status = {
        "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return kinds.NODE.ref(NODE_NAME).bare_object(labels=labels) | {"status": status}


@dataclass
class _BoundPod:
    slow_seconds: float
    bound_at: float = field(default_factory=time.monotonic)
    run: PodRun | None = None

    @property
    def age(self) -> float:
        """Seconds since its containers started; negative while a slow pod is still starting."""
        return time.monotonic() - self.bound_at - self.slow_seconds


class Node:
    def __init__(self, api: Api, cache: WatchCache, behaviour: Behaviour, runtime: Runtime | None) -> None:
        self._api, self._cache, self._behaviour, self._runtime = api, cache, behaviour, runtime
        self._bound: dict[str | None, _BoundPod] = {}
        self._reported: dict[str | None, Obj] = {}

    def reconcile(self, pod: Obj) -> None:
        bound = self._bound.get(uid_of(pod))
        if is_deleting(pod):
            if not (bound and bound.run) or bound.run.stop():
                self._api.delete(Ref.of(pod), gracePeriodSeconds=0)
        elif bound or (bound := self._bind(pod)):
            self._report(pod, self._status(pod, bound))

    def stop_force_deleted(self) -> None:
        """Stops the pods that are gone without ever having had a deletionTimestamp."""
        for uid in self._bound.keys() - set(map(uid_of, self._cache.all(kinds.POD))):
            if run := self._bound.pop(uid).run:
                run.stop()

    def _bind(self, pod: Obj) -> _BoundPod | None:
        if list_at(pod, "spec", "schedulingGates"):
            return None
        if not dig(pod, "spec", "nodeName"):
            if _matches_any(self._behaviour.unschedulable, pod):
                unscheduled = {"type": "PodScheduled", "status": "False", **_UNSCHEDULABLE}
                self._report(pod, {"conditions": [unscheduled]})
                return None
            binding = {"metadata": {"name": name_of(pod)}, "target": {"kind": "Node", "name": NODE_NAME}}
            self._api.request("POST", self._api.path(Ref.of(pod), "binding"), body=binding)
        slow = (seconds for name, seconds in self._behaviour.slow.items() if _matches_any([name], pod))
        return self._bound.setdefault(uid_of(pod), _BoundPod(max(slow, default=0)))

    def _status(self, pod: Obj, bound: _BoundPod) -> Obj:
        fault = self._fault(pod, bound)
        if fault and bound.run and bound.run.stop():
            bound.run = None
        if self._runtime and not fault and not bound.run:
            bound.run = self._runtime.start(pod)
        unpulled = [
            _initial_status(each) | _pull_failure(each)
            for each in list_at(pod, "spec", "initContainers")
            if any(name in each["image"] for name in list(self._behaviour.unpullable))
        ]
        fault = _waiting("PodInitializing", "") if unpulled else fault
        states = [
            _initial_status(each) | (fault or self._state(pod, bound, each))
            for each in list_at(pod, "spec", "containers")
        ]
        exits = [dig(each, "state", "terminated", "exitCode") for each in states]
        started = any("running" in each["state"] or each["restartCount"] for each in states)
        ended = "Failed" if any(exits) else "Succeeded"
        status = {
            "phase": ended if None not in exits else "Running" if started else "Pending",
            "conditions": [{"type": "Ready", "status": str(all(each["ready"] for each in states))}],
            "containerStatuses": states,
            "initContainerStatuses": unpulled or None,
        }
        address = bound.run and bound.run.address
        return status | ({"podIP": address, "podIPs": [{"ip": address}]} if address else {})

    def _fault(self, pod: Obj, bound: _BoundPod) -> Obj | None:
        behaviour, crash = self._behaviour, {"terminated": {"exitCode": 2, "reason": "Error"}}
        if _matches_any(behaviour.unpullable, pod):
            return _pull_failure(pod["spec"]["containers"][0])
        if pod["spec"].get("restartPolicy") == "Never":
            return None
        if _matches_any(behaviour.misconfigured, pod):
            return _waiting("CreateContainerConfigError", "image has non-numeric user")
        if _matches_any(behaviour.crashing, pod):
            back_off = _waiting("CrashLoopBackOff", "back-off 20s restarting failed container")
            return back_off | {"restartCount": 3, "lastState": crash}
        if _matches_any(behaviour.between_crashes, pod):
            running = {"running": {"startedAt": pod["metadata"]["creationTimestamp"]}}
            return {"state": running, "ready": True, "restartCount": 1, "lastState": crash}
        return {"state": {"running": {}}} if bound.age < 0 else None

    def _state(self, pod: Obj, bound: _BoundPod, container: Obj) -> Obj:
        if run := bound.run:
            real = run.status_of(container["name"]) if run.address else {}
            if real is not None:
                return real or _waiting("ContainerCreating", run.mount_failure or "") | {"imageID": ""}
        if pod["spec"].get("restartPolicy") == "Never":
            return {"state": _COMPLETED}
        is_controller = labels_of(pod).get("app") in tuple(Controller)
        if is_controller and bound.age > _RESTART_AFTER and not older(olm_version_of(pod), "v0.26.0"):
            restarted = {"restartCount": 1, "lastState": _COMPLETED, "ready": bound.age > _RESTART_UNTIL}
            return {"state": {"running": {}}} | restarted
        return {"state": {"running": {}}, "ready": True}

    def _report(self, pod: Obj, status: Obj) -> None:
        if status == self._reported.get(uid_of(pod)):
            return
        now = timestamp(time.time())
        for waiting in (dig(each, "state", "waiting") for each in container_states({"status": status})):
            if dig(waiting, "message"):
                self._warn(pod, _EVENT_REASONS.get(waiting["reason"], "Failed"), waiting["message"], now)
        bound = self._bound.get(uid_of(pod))
        if bound and bound.age < 0 and any("readinessProbe" in each for each in containers(pod["spec"])):
            self._warn(pod, "Unhealthy", "Readiness probe failed: connection refused", now)
        # A merge patch replaces a whole list, so no earlier state lingers.
        dated = [each | {"lastTransitionTime": now} for each in status["conditions"]]
        self._cache.note(self._api.patch(Ref.of(pod), {"status": status | {"conditions": dated}}, "status"))
        self._reported[uid_of(pod)] = status

    def _warn(self, pod: Obj, reason: str, message: str, now: str) -> None:
        event = kinds.EVENT.ref(f"{name_of(pod)}.{time.time_ns():x}", namespace_of(pod)).bare_object()
        event |= {"type": "Warning", "reason": reason, "message": message, "lastTimestamp": now}
        self._api.create(event | {"involvedObject": Ref.of(pod).document()})


def _matches_any(names: Collection[str], pod: Obj) -> bool:
    """Whether one of `names` selects the pod, as described in `Behaviour`."""

    def matches(word: str) -> bool:
        in_image = any(word in each["image"] for each in containers(pod["spec"]))
        return in_image or word in (olm_version_of(pod), labels_of(pod).get("app"), *labels_of(pod))

    return any(all(map(matches, name.split())) for name in list(names))


def _initial_status(container: Obj) -> Obj:
    image = container["image"]
    return {"name": container["name"], "image": image, "imageID": image, "restartCount": 0, "ready": False}


def _pull_failure(container: Obj) -> Obj:
    message = f'failed to pull image "{container["image"]}": not found'
    return _waiting("ErrImagePull", message) | {"imageID": ""}


def _waiting(reason: str, message: str) -> Obj:
    return {"state": {"waiting": {"reason": reason, "message": message}}}
