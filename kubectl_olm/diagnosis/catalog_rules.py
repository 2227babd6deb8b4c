"""Why a catalog does not serve."""

from dataclasses import replace

from kubectl_olm.diagnosis.evidence import quoted, warnings_of
from kubectl_olm.diagnosis.pods import trouble_of
from kubectl_olm.model import kinds
from kubectl_olm.model.finding import Finding, error, warning
from kubectl_olm.model.objects import Obj, dig, labels_of, mapped
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.text import kubectl, one_line


def catalog_state(catalog: Obj | None) -> str | None:
    return mapped(catalog, "status", "connectionState").get("lastObservedState")


def catalog_pods(snapshot: Snapshot, catalog: Ref) -> list[Obj]:
    return [
        pod
        for pod in snapshot.all(kinds.POD, catalog.namespace)
        if labels_of(pod).get("olm.catalogSource") == catalog.name
    ]


def _rejected_by_pod_security(snapshot: Snapshot, catalog: Obj) -> Finding | None:
    ref, status = Ref.of(catalog), mapped(catalog, "status")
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
    return replace(error("catalog-pod-security", message, ref, fix), evidence=(quoted(status),))


def _pod_in_trouble(snapshot: Snapshot, catalog: Obj) -> Finding | None:
    ref = Ref.of(catalog)
    for pod in catalog_pods(snapshot, ref):
        if trouble := trouble_of(snapshot, pod):
            finding = trouble.finding(snapshot)
            return replace(
                finding, ref=ref, message=f"{ref} is {catalog_state(catalog) or 'down'}: {finding.message}"
            )
    return None


def _not_connected(snapshot: Snapshot, catalog: Obj) -> Finding | None:
    ref, state, status = Ref.of(catalog), catalog_state(catalog), mapped(catalog, "status")
    address = dig(catalog, "spec", "address") or dig(status, "connectionState", "address")
    why = (
        quoted(status)
        if status.get("reason")
        else f"catalog-operator has no connection to {one_line(address or 'it')}"
    )
    report = error if status.get("reason") or state in ("TRANSIENT_FAILURE", "SHUTDOWN") else warning
    finding = report(
        "catalog-down", f"{ref} is {one_line(state or 'not ready')}: {why}", ref, kubectl("describe", ref)
    )
    return replace(finding, evidence=warnings_of(snapshot, ref))


_RULES = (_rejected_by_pod_security, _pod_in_trouble, _not_connected)


def catalog_finding(snapshot: Snapshot, catalog: Obj) -> Finding | None:
    # An idle connection is made again on use. A stale READY can outlast a refused pod.
    if catalog_state(catalog) in ("READY", "IDLE") and not dig(catalog, "status", "reason"):
        return None
    return next(finding for rule in _RULES if (finding := rule(snapshot, catalog)))
