"""Why a catalog does not serve."""

from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.commands import kubectl
from kubectl_olm.kube.finding import Finding, error, warning
from kubectl_olm.kube.health.evidence import quoted, warnings_of
from kubectl_olm.kube.health.pods import failure_of
from kubectl_olm.kube.objects import Obj, dig, labels_of, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.catalogs import catalog_pods, catalog_state


def _rejected_by_pod_security(snapshot: Snapshot, catalog: Obj) -> Finding | None:
    ref, status = Ref.of(catalog), map_at(catalog, "status")
    if "violates PodSecurity" not in str(status.get("message")):
        return None
    level = labels_of(snapshot.get(kinds.NAMESPACE.ref(ref.namespace))).get(
        "pod-security.kubernetes.io/enforce"
    )
    setting = dig(catalog, "spec", "grpcPodConfig", "securityContextConfig") or "not set"
    message = (
        f"{ref} gets no pod: namespace {ref.namespace} enforces the Pod"
        f" Security level {level or 'quoted below'},"
        f" and spec.grpcPodConfig.securityContextConfig is {setting}"
    )
    patch = kubectl(
        "patch",
        ref,
        "--type=merge",
        "-p",
        '{"spec":{"grpcPodConfig":{"securityContextConfig":"restricted"}}}',
    )
    fix = f"{patch} (if its image must run as root, move it to a namespace that enforces baseline)"
    return replace(error(Code.CATALOG_POD_SECURITY, message, ref, fix), evidence=(quoted(status),))


def _failing_pod(snapshot: Snapshot, catalog: Obj) -> Finding | None:
    ref = Ref.of(catalog)
    for pod in catalog_pods(snapshot, ref):
        if failure := failure_of(snapshot, pod):
            finding = failure.finding(snapshot)
            return replace(
                finding, ref=ref, message=f"{ref} is {catalog_state(catalog) or 'down'}: {finding.message}"
            )
    return None


def _not_connected(snapshot: Snapshot, catalog: Obj) -> Finding | None:
    ref, state, status = Ref.of(catalog), catalog_state(catalog), map_at(catalog, "status")
    address = dig(catalog, "spec", "address") or dig(status, "connectionState", "address")
    why = (
        quoted(status)
        if status.get("reason")
        else f"catalog-operator has no connection to {one_line(address or 'it')}"
    )
    report = error if status.get("reason") or state in ("TRANSIENT_FAILURE", "SHUTDOWN") else warning
    finding = report(
        Code.CATALOG_DOWN, f"{ref} is {one_line(state or 'not ready')}: {why}", ref, kubectl("describe", ref)
    )
    return replace(finding, evidence=warnings_of(snapshot, ref))


_RULES = (_rejected_by_pod_security, _failing_pod, _not_connected)


def is_serving(catalog: Obj) -> bool:
    """An idle connection is made again on use. A stale READY can outlast a refused pod."""
    return catalog_state(catalog) in ("READY", "IDLE") and not dig(catalog, "status", "reason")


def catalog_finding(snapshot: Snapshot, catalog: Obj) -> Finding | None:
    if is_serving(catalog):
        return None
    return next(finding for rule in _RULES if (finding := rule(snapshot, catalog)))
