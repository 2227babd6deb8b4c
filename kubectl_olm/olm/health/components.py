"""Whether each of OLM's components is healthy. `status`, `doctor` and the gates all ask here."""

from dataclasses import dataclass, field, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, describe, error, kubectl
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.health.pods import PodFailure
from kubectl_olm.kube.health.rollout import rollout_of
from kubectl_olm.kube.objects import Obj, condition, dig, is_deleting, is_true, map_at
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_refs
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.catalogs import catalog_error, catalog_state, is_serving
from kubectl_olm.olm.controllers import (
    Controller,
    current_server,
    is_stuck,
    own_controllers,
    own_csv,
    own_server,
)
from kubectl_olm.olm.health.installation import ships_without_packageserver
from kubectl_olm.olm.health.packages_api import is_answering, why_down
from kubectl_olm.olm.kinds import CSV, DEFAULT_NAMESPACE, PACKAGE, PACKAGES_API, PACKAGESERVER

# A healthy upgrade passes through these, so they are not worth showing while a run waits.
_PHASES_OF_AN_UPGRADE = ("Failed", "Pending", "InstallReady")
PACKAGES_API_COMPONENT = "packages API"
COMPONENT_NAMES = (*map(str, Controller), PACKAGESERVER, PACKAGES_API_COMPONENT)


@dataclass(frozen=True)
class Component:
    """The health of one of OLM's parts, or of a catalog."""

    name: str
    ref: Ref
    detail: str
    finding: Finding | None = None
    ready: bool = field(default=False, kw_only=True)
    progress: str | None = field(default=None, kw_only=True)  # shown instead of `detail` during a run


def health_refs(namespace: str) -> tuple[Ref, ...]:
    workloads = (kind.ref("", namespace) for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD))
    return PACKAGES_API, CSV.ref(PACKAGESERVER, namespace), *workloads


def read_health(reader: Reader, namespace: str) -> None:
    read_refs(reader, health_refs(namespace))
    reader.ask(PACKAGE.api_version)


def components_of(snapshot: Snapshot) -> tuple[Component, ...]:
    running = own_controllers(snapshot)
    parts = [_controller_component(snapshot, role, running.get(role)) for role in Controller]
    if ships_without_packageserver(snapshot):
        return tuple(parts)
    return (*parts, _csv_component(snapshot), _api_component(snapshot))


def failures_of(snapshot: Snapshot) -> dict[str, PodFailure]:
    """What keeps each component's newest pods from running, by the component's name."""
    deployments: dict[str, Obj | None] = {str(role): obj for role, obj in own_controllers(snapshot).items()}
    deployments[PACKAGESERVER] = own_server(snapshot) if is_stuck(snapshot) else current_server(snapshot)
    found = {name: rollout_of(snapshot, obj).failure for name, obj in deployments.items() if obj}
    return {name: failure for name, failure in found.items() if failure}


def catalog_component(catalog: Obj) -> Component:
    ref, state, reason = Ref.of(catalog), catalog_state(catalog), dig(catalog, "status", "reason")
    detail = f"{state}, but {reason}" if state and catalog_error(catalog) else state or reason or "no status"
    return Component(ref.path, ref, one_line(detail), ready=is_serving(catalog))


def _absent(snapshot: Snapshot, name: str, ref: Ref) -> Component:
    return Component(name, ref, "missing" if snapshot.lacks(ref) else "could not be read")


def _controller_component(snapshot: Snapshot, role: Controller, deployment: Obj | None) -> Component:
    if deployment is None:
        ref = kinds.DEPLOYMENT.ref(str(role), snapshot.namespace or DEFAULT_NAMESPACE)
        return _absent(snapshot, str(role), ref)
    rollout, finding = rollout_of(snapshot, deployment), rollout_finding(snapshot, deployment)
    return Component(str(role), Ref.of(deployment), rollout.detail, finding, ready=rollout.done)


def rollout_finding(snapshot: Snapshot, deployment: Obj) -> Finding | None:
    rollout, ref = rollout_of(snapshot, deployment), Ref.of(deployment)
    if rollout.done:
        return None
    if rollout.failure:
        return rollout.failure.finding(snapshot)
    stopped = dig(deployment, "spec", "replicas") == 0
    fix = kubectl("scale", ref, "--replicas=1") if stopped else describe(ref)
    return error(Code.NOT_ROLLED_OUT, f"{ref} is not rolled out: {rollout.detail}", ref, fix)


def _stuck_finding(snapshot: Snapshot, csv: Ref, server: Obj) -> Finding:
    rollout = rollout_of(snapshot, server)
    cause = rollout.failure and rollout.failure.finding(snapshot)
    message = (
        f"{csv} has changed, but olm-operator does not replace pods that are not ready:"
        f" {cause.message if cause else rollout.detail}"
    )
    fix = "kubectl olm doctor --fix"
    return error(Code.PACKAGESERVER_STUCK, message, csv, fix, cause.evidence if cause else ())


def _csv_component(snapshot: Snapshot) -> Component:
    name, csv, server = PACKAGESERVER, own_csv(snapshot), current_server(snapshot)
    if csv is None:
        return _absent(snapshot, name, CSV.ref(name, snapshot.namespace or DEFAULT_NAMESPACE))
    ref, status = Ref.of(csv), map_at(csv, "status")
    phase = "being deleted" if is_deleting(csv) else one_line(status.get("phase") or "not started")

    def component(pods: str, finding: Finding | None = None, *, ready: bool = False) -> Component:
        shown = "Installing" if phase in _PHASES_OF_AN_UPGRADE else phase
        return Component(
            name, ref, f"CSV {phase}, {pods}", finding, ready=ready, progress=f"CSV {shown}, {pods}"
        )

    if server is None and not snapshot.knows(kinds.DEPLOYMENT, ref.namespace):
        return component("but its pods could not be read")
    if (unready := own_server(snapshot)) and is_stuck(snapshot):
        return component("held up by its former pods", _stuck_finding(snapshot, ref, unready))
    pods, finding = "but its pods are not the ones that it asks for", None
    if server is not None:
        rollout = rollout_of(snapshot, server)
        if rollout.done and phase == "Succeeded":
            return component(rollout.detail, ready=True)
        pods, finding = rollout.detail, rollout_finding(snapshot, server)
    reason = "" if phase == "Succeeded" else f" ({quoted(status)})"
    message = f"{ref} is not ready: CSV {phase}, {pods}{reason}"
    return component(pods, finding or error(Code.PACKAGESERVER_NOT_READY, message, ref, describe(ref)))


def _api_component(snapshot: Snapshot) -> Component:
    # If packageserver has no pods, that is the cause, and is reported as such.
    explained = not dig(own_server(snapshot), "status", "availableReplicas")
    ref, service = PACKAGES_API, snapshot.get(PACKAGES_API)
    if service is None:
        part = _absent(snapshot, PACKAGES_API_COMPONENT, ref)
        if explained or not snapshot.lacks(ref):
            return part
        fix = "olm-operator makes it again; if it does not, read that pod's log"
        return replace(part, finding=error(Code.PACKAGES_API_DOWN, f"{ref} is missing", ref, fix))
    if is_answering(snapshot):
        return Component(PACKAGES_API_COMPONENT, ref, f"APIService {ref.name} is Available", ready=True)
    detail = f"not Available ({one_line(condition(service, 'Available').get('reason') or 'no status')})"
    if is_true(service, "Available"):
        detail = "Available, but it does not answer"
    return Component(PACKAGES_API_COMPONENT, ref, detail, None if explained else why_down(snapshot, service))
