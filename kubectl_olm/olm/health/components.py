"""Whether OLM is healthy. `status`, `doctor` and the gates of a run all ask here."""

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.commands import describe, kubectl
from kubectl_olm.kube.finding import Finding, Severity, apply_overrides, error, errors, warning
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.health.pods import PodFailure
from kubectl_olm.kube.health.rollout import pods_of, rollout_of
from kubectl_olm.kube.objects import Obj, condition, dig, is_deleting, is_true, map_at, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.catalogs import catalog_state
from kubectl_olm.olm.controllers import Controller
from kubectl_olm.olm.health.installation import (
    goes_without_packageserver,
    installation_of,
    own_controllers,
    own_csv,
    own_server,
)
from kubectl_olm.olm.health.packages_api import is_answering, why_down
from kubectl_olm.olm.health.packageserver import current_server, is_stuck
from kubectl_olm.olm.health.status import Component, Installation, Status
from kubectl_olm.olm.kinds import CATALOG, CSV, DEFAULT_NAMESPACE, PACKAGES_API, PACKAGESERVER
from kubectl_olm.olm.locate import could_search
from kubectl_olm.olm.v1 import V1_CRD
from kubectl_olm.olm.versions.release import ReleaseFacts

PACKAGES_API_COMPONENT = "packages API"
COMPONENT_NAMES = (*map(str, Controller), PACKAGESERVER, PACKAGES_API_COMPONENT)


def status_of(snapshot: Snapshot, facts: ReleaseFacts, installation: Installation | None = None) -> Status:
    installation = installation or installation_of(snapshot, facts)
    parts = components_of(snapshot) if installation.installed else ()
    findings = [*installation.findings, *(part.finding for part in parts if part.finding)]
    blind = not installation.installed and not could_search(snapshot)
    if not installation.installed and not blind:
        v1 = "; OLM v1 is, which this plugin does not manage" if V1_CRD in snapshot.objects else ""
        findings.append(
            error(Code.NOT_INSTALLED, f"OLM is not installed{v1}", None, "kubectl olm install VERSION")
        )
    healthy = bool(parts) and all(part.ready for part in parts) and not errors(findings)
    catalogs = tuple(catalog_component(catalog) for catalog in snapshot.all(CATALOG))
    findings += failed_read_findings(snapshot)
    if not errors(findings) and not snapshot.failed_reads:
        unready = (part for part in parts if not part.ready)
        findings += (error(Code.NOT_ROLLED_OUT, f"{each.ref} is {each.detail}", each.ref) for each in unready)
    return Status(
        installation=installation,
        healthy=healthy,
        parts=parts,
        catalogs=catalogs,
        findings=apply_overrides(findings),
        blind=blind,
    )


def failed_read_findings(snapshot: Snapshot) -> list[Finding]:
    if not snapshot.failed_reads:
        return []
    message = f"the picture is incomplete; could not {join(snapshot.failed_reads)}"
    fix = "ask for these permissions, or use an account that has them"
    if all(gap.is_unrecorded for gap in snapshot.failed_reads):
        resources = join(sorted({gap.resource.partition(".")[0] for gap in snapshot.failed_reads}))
        message = f"the picture is incomplete; the snapshot or dump may lack {resources}"
        fix = "ask for a file of: kubectl olm snapshot --to FILE"
    return [warning(Code.CANNOT_READ, message, None, fix)]


def components_of(snapshot: Snapshot) -> tuple[Component, ...]:
    running = own_controllers(snapshot)
    parts = [_controller_component(snapshot, role, running.get(role)) for role in Controller]
    if goes_without_packageserver(snapshot):
        return tuple(parts)
    parts.append(_csv_component(snapshot))
    return (*parts, _api_component(snapshot))


def own_pods(snapshot: Snapshot) -> list[Obj]:
    deployments = filter(None, (*own_controllers(snapshot).values(), own_server(snapshot)))
    return [pod for deployment in deployments for pod in pods_of(snapshot, deployment)]


def failures_of(snapshot: Snapshot) -> dict[str, PodFailure]:
    """What keeps each part's newest pods from running."""
    deployments: dict[str, Obj | None] = {str(role): obj for role, obj in own_controllers(snapshot).items()}
    deployments[PACKAGESERVER] = own_server(snapshot) if is_stuck(snapshot) else current_server(snapshot)
    found = {name: rollout_of(snapshot, obj).failure for name, obj in deployments.items() if obj}
    return {name: failure for name, failure in found.items() if failure}


def catalog_component(catalog: Obj) -> Component:
    state = catalog_state(catalog)
    ref = Ref.of(catalog)
    return Component(
        ref.path,
        ref,
        one_line(state or dig(catalog, "status", "reason") or "no status"),
        ready=state == "READY",
    )


def _absent(snapshot: Snapshot, name: str, ref: Ref) -> Component:
    known = snapshot.lacks(ref)
    return Component(name, ref, "missing" if known else "could not be read")


def _controller_component(snapshot: Snapshot, role: Controller, deployment: Obj | None) -> Component:
    if deployment is None:
        ref = kinds.DEPLOYMENT.ref(str(role), snapshot.namespace or DEFAULT_NAMESPACE)
        return _absent(snapshot, str(role), ref)
    rollout = rollout_of(snapshot, deployment)
    return Component(
        str(role),
        Ref.of(deployment),
        rollout.detail,
        rollout_finding(snapshot, deployment),
        ready=rollout.done,
    )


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
    return Finding(
        Code.PACKAGESERVER_STUCK, Severity.ERROR, message, csv, fix, cause.evidence if cause else ()
    )


def _csv_component(snapshot: Snapshot) -> Component:
    name, csv, server = PACKAGESERVER, own_csv(snapshot), current_server(snapshot)
    if csv is None:
        return _absent(snapshot, name, CSV.ref(name, snapshot.namespace or DEFAULT_NAMESPACE))
    ref, status = Ref.of(csv), map_at(csv, "status")
    phase = "being deleted" if is_deleting(csv) else one_line(status.get("phase") or "not started")
    finding = None
    if server is None and not snapshot.knows(kinds.DEPLOYMENT, ref.namespace):
        return Component(name, ref, f"CSV {phase}, but its pods could not be read")
    if (unready := own_server(snapshot)) and is_stuck(snapshot):
        detail, finding = f"CSV {phase}, held up by its former pods", _stuck_finding(snapshot, ref, unready)
    elif server is None:
        detail = f"CSV {phase}, but its pods are not the ones that it asks for"
    else:
        rollout = rollout_of(snapshot, server)
        detail, finding = f"CSV {phase}, {rollout.detail}", rollout_finding(snapshot, server)
        if rollout.done and phase == "Succeeded":
            return Component(name, ref, detail, ready=True)
    words = "" if phase == "Succeeded" else f" ({quoted(status)})"
    fallback = error(Code.PACKAGESERVER_NOT_READY, f"{ref} is not ready: {detail}{words}", ref, describe(ref))
    return Component(name, ref, detail, finding or fallback)


def _api_component(snapshot: Snapshot) -> Component:
    # If packageserver has no pods, that is the cause, and is reported as such.
    explained = not dig(own_server(snapshot), "status", "availableReplicas")
    ref, service = PACKAGES_API, snapshot.get(PACKAGES_API)
    if service is None:
        part = _absent(snapshot, PACKAGES_API_COMPONENT, ref)
        if explained or part.detail != "missing":
            return part
        fix = "olm-operator makes it again; if it does not, read that pod's log"
        return Component(
            part.name, ref, part.detail, error(Code.PACKAGES_API_DOWN, f"{ref} is missing", ref, fix)
        )
    if is_answering(snapshot):
        return Component(
            PACKAGES_API_COMPONENT, ref, f"APIService {name_of(service)} is Available", ready=True
        )
    detail = f"not Available ({one_line(condition(service, 'Available').get('reason') or 'no status')})"
    if is_true(service, "Available"):
        detail = "Available, but it does not answer"
    return Component(PACKAGES_API_COMPONENT, ref, detail, None if explained else why_down(snapshot, service))
