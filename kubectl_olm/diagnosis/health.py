"""Whether OLM is healthy. `status`, `doctor` and the gates of a run all ask here."""

from kubectl_olm.diagnosis.evidence import quoted
from kubectl_olm.diagnosis.installation import (
    goes_without_packageserver,
    installation_of,
    own_controllers,
    own_csv,
)
from kubectl_olm.diagnosis.packages_api import is_answering, why_down
from kubectl_olm.diagnosis.packageserver import current_server, is_stuck, own_server
from kubectl_olm.diagnosis.pods import Trouble
from kubectl_olm.diagnosis.rollout import pods_of, rollout_of
from kubectl_olm.model import kinds
from kubectl_olm.model.finding import Finding, Severity, error, errors, settle, warning
from kubectl_olm.model.objects import Obj, condition, dig, is_deleting, is_true, mapped, name_of
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.release import ReleaseFacts
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.status import Installation, Part, Status
from kubectl_olm.model.text import join, kubectl, one_line
from kubectl_olm.model.workloads import Controller

PACKAGES_API_PART = "packages API"
PART_NAMES = (*map(str, Controller), kinds.PACKAGESERVER, PACKAGES_API_PART)


def status_of(snapshot: Snapshot, facts: ReleaseFacts, installation: Installation | None = None) -> Status:
    installation = installation or installation_of(snapshot, facts)
    parts = parts_of(snapshot) if installation.installed else ()
    findings = [*installation.findings, *(part.finding for part in parts if part.finding)]
    blind = not installation.installed and not snapshot.could_see(kinds.DEPLOYMENT)
    if not installation.installed and not blind:
        findings.append(error("not-installed", "OLM is not installed", None, "kubectl olm install VERSION"))
    healthy = bool(parts) and all(part.ready for part in parts) and not errors(findings)
    catalogs = tuple(catalog_part(catalog) for catalog in snapshot.all(kinds.CATALOG))
    findings += unseen_findings(snapshot)
    return Status(installation, healthy, parts, catalogs, settle(findings), blind)


def unseen_findings(snapshot: Snapshot) -> list[Finding]:
    if not snapshot.unseen:
        return []
    message = f"the picture is incomplete; could not {join(snapshot.unseen)}"
    return [
        warning("cannot-read", message, None, "ask for these permissions, or use an account that has them")
    ]


def parts_of(snapshot: Snapshot) -> tuple[Part, ...]:
    running = own_controllers(snapshot)
    parts = [_controller_part(snapshot, role, running.get(role)) for role in Controller]
    if goes_without_packageserver(snapshot):
        return tuple(parts)
    parts.append(_csv_part(snapshot))
    return (*parts, _api_part(snapshot, explained=not _server_runs(snapshot)))


def own_pods(snapshot: Snapshot) -> list[Obj]:
    deployments = filter(None, (*own_controllers(snapshot).values(), own_server(snapshot)))
    return [pod for deployment in deployments for pod in pods_of(snapshot, deployment)]


def troubles_of(snapshot: Snapshot) -> dict[str, Trouble]:
    """What keeps each part's newest pods from running."""
    deployments: dict[str, Obj | None] = {str(role): obj for role, obj in own_controllers(snapshot).items()}
    deployments[kinds.PACKAGESERVER] = (
        own_server(snapshot) if is_stuck(snapshot) else current_server(snapshot)
    )
    found = {name: rollout_of(snapshot, obj).trouble for name, obj in deployments.items() if obj}
    return {name: trouble for name, trouble in found.items() if trouble}


def catalog_part(catalog: Obj) -> Part:
    state = dig(catalog, "status", "connectionState", "lastObservedState")
    ref = Ref.of(catalog)
    return Part(
        ref.path, ref, state == "READY", one_line(state or dig(catalog, "status", "reason") or "no status")
    )


def _absent(snapshot: Snapshot, name: str, kind: kinds.Kind, ref: Ref) -> Part:
    known = snapshot.lacks(kind, ref.name, ref.namespace)
    return Part(name, ref, False, "missing" if known else "could not be read")


def _controller_part(snapshot: Snapshot, role: Controller, deployment: Obj | None) -> Part:
    if deployment is None:
        ref = kinds.DEPLOYMENT.ref(str(role), snapshot.namespace or kinds.DEFAULT_NAMESPACE)
        return _absent(snapshot, str(role), kinds.DEPLOYMENT, ref)
    rollout = rollout_of(snapshot, deployment)
    return Part(
        str(role), Ref.of(deployment), rollout.done, rollout.detail, rollout_finding(snapshot, deployment)
    )


def rollout_finding(snapshot: Snapshot, deployment: Obj) -> Finding | None:
    rollout, ref = rollout_of(snapshot, deployment), Ref.of(deployment)
    if rollout.done:
        return None
    if rollout.trouble:
        return rollout.trouble.finding(snapshot)
    stopped = dig(deployment, "spec", "replicas") == 0
    fix = kubectl("scale", ref, "--replicas=1") if stopped else kubectl("describe", ref)
    return error("not-rolled-out", f"{ref} is not rolled out: {rollout.detail}", ref, fix)


def _server_runs(snapshot: Snapshot) -> bool:
    return bool(dig(own_server(snapshot), "status", "availableReplicas"))


def _stuck_finding(snapshot: Snapshot, csv: Ref, server: Obj) -> Finding:
    rollout = rollout_of(snapshot, server)
    cause = rollout.trouble and rollout.trouble.finding(snapshot)
    message = (
        f"{csv} has changed, but olm-operator does not replace pods that are not ready:"
        f" {cause.message if cause else rollout.detail}"
    )
    fix = "kubectl olm doctor --fix"
    return Finding("packageserver-stuck", Severity.ERROR, message, csv, fix, cause.evidence if cause else ())


def _csv_part(snapshot: Snapshot) -> Part:
    name, csv, server = kinds.PACKAGESERVER, own_csv(snapshot), current_server(snapshot)
    if csv is None:
        return _absent(
            snapshot, name, kinds.CSV, kinds.CSV.ref(name, snapshot.namespace or kinds.DEFAULT_NAMESPACE)
        )
    ref, status = Ref.of(csv), mapped(csv, "status")
    phase = "being deleted" if is_deleting(csv) else one_line(status.get("phase") or "not started")
    finding = None
    if server is None and not snapshot.could_see(kinds.DEPLOYMENT, ref.namespace):
        return Part(name, ref, False, f"CSV {phase}, but its pods could not be read")
    if (unready := own_server(snapshot)) and is_stuck(snapshot):
        detail, finding = f"CSV {phase}, held up by its former pods", _stuck_finding(snapshot, ref, unready)
    elif server is None:
        detail = f"CSV {phase}, but its pods are not the ones that it asks for"
    else:
        rollout = rollout_of(snapshot, server)
        detail, finding = f"CSV {phase}, {rollout.detail}", rollout_finding(snapshot, server)
        if rollout.done and phase == "Succeeded":
            return Part(name, ref, True, detail)
    words = "" if phase == "Succeeded" else f" ({quoted(status)})"
    fallback = error(
        "packageserver-not-ready", f"{ref} is not ready: {detail}{words}", ref, kubectl("describe", ref)
    )
    return Part(name, ref, False, detail, finding or fallback)


def _api_part(snapshot: Snapshot, explained: bool) -> Part:
    """`explained`: packageserver has no pods, which is the cause and is reported as such."""
    ref, service = kinds.PACKAGES_API, snapshot.get(kinds.PACKAGES_API)
    if service is None:
        part = _absent(snapshot, PACKAGES_API_PART, kinds.API_SERVICE, ref)
        if explained or part.detail != "missing":
            return part
        fix = "olm-operator makes it again; if it does not, read that pod's log"
        return Part(
            part.name, ref, False, part.detail, error("packages-api-down", f"{ref} is missing", ref, fix)
        )
    if is_answering(snapshot):
        return Part(PACKAGES_API_PART, ref, True, f"APIService {name_of(service)} is Available")
    detail = f"not Available ({one_line(condition(service, 'Available').get('reason') or 'no status')})"
    if is_true(service, "Available"):
        detail = "Available, but it does not answer"
    return Part(PACKAGES_API_PART, ref, False, detail, None if explained else why_down(snapshot, service))
