"""Why a catalog does not serve, or serves old content."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line
from kubectl_olm.doctor.rules.pods import stalled_pod
from kubectl_olm.doctor.transient import as_transient
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, describe, error, fix_options, patch, warning
from kubectl_olm.kube.health.connections import (
    Obstacle,
    blocking_policies,
    container_names,
    opt_out,
    sidecars,
    with_obstacles,
)
from kubectl_olm.kube.health.evidence import quoted, warnings_of
from kubectl_olm.kube.health.pods import failure_of
from kubectl_olm.kube.health.rollout import pods_of
from kubectl_olm.kube.objects import Obj, condition, dig, is_true, labels_of, list_at, map_at, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot, per_snapshot
from kubectl_olm.manifests.pod_security import ENFORCE
from kubectl_olm.olm.catalogs import BAD_INTERVAL, catalog_error, catalog_pods, catalog_state, is_serving
from kubectl_olm.olm.controllers import Controller, own_controllers
from kubectl_olm.olm.kinds import CATALOG_LABEL, UPDATE_POD_LABEL

_SERVER = "registry-server"
_LOADING_SECONDS = 600  # a large catalog takes minutes
_REDIAL_SECONDS = 150  # catalog-operator backs off for up to two minutes
_PORT = 50051


def _rejected_by_pod_security(snapshot: Snapshot, catalog: Obj) -> Finding | None:
    ref, status = Ref.of(catalog), map_at(catalog, "status")
    if "violates PodSecurity" not in str(status.get("message")):
        return None
    level = labels_of(snapshot.get(kinds.NAMESPACE.ref(ref.namespace))).get(ENFORCE)
    setting = dig(catalog, "spec", "grpcPodConfig", "securityContextConfig") or "not set"
    message = (
        f"{ref} gets no pod: namespace {ref.namespace} enforces the Pod"
        f" Security level {level or 'quoted below'},"
        f" and spec.grpcPodConfig.securityContextConfig is {setting}"
    )
    fix = fix_options(
        patch(ref, spec={"grpcPodConfig": {"securityContextConfig": "restricted"}}),
        "if its image must run as root, move it to a namespace that enforces baseline",
    )
    return error(Code.CATALOG_POD_SECURITY, message, ref, fix, [quoted(status)])


def _sidecar(snapshot: Snapshot, catalog: Obj) -> Finding | None:
    """catalog-operator takes a pod's first container for its own, and replaces a pod where that differs."""
    ref = Ref.of(catalog)
    for pod in catalog_pods(snapshot, ref):
        names = [each.get("name") for each in list_at(pod, "spec", "containers")]
        added = [name for name in names if name != _SERVER]
        extracts = dig(catalog, "spec", "grpcPodConfig", "extractContent")
        if _SERVER in names and added and (extracts or names[0] != _SERVER):
            message = (
                f"a webhook injects the container {added[0]} into the pods of {ref},"
                " so OLM does not know them as its own, and replaces them endlessly"
            )
            command = opt_out(added[0], ref)
            fix = fix_options(
                command and f"opt its pods out: {command}",
                f"have that webhook skip pods with the label {CATALOG_LABEL};"
                " they also get the CatalogSource's annotations",
            )
            return error(Code.CATALOG_SIDECAR, message, ref, fix)
    return None


def _stalled_pod(snapshot: Snapshot, catalog: Obj) -> Finding | None:
    ref = Ref.of(catalog)
    for pod in catalog_pods(snapshot, ref):
        finding = stalled_pod(snapshot, pod)
        if finding and (finding.code is not Code.NEVER_READY or snapshot.age_of(pod) > _LOADING_SECONDS):
            message = f"{ref} is {one_line(catalog_state(catalog) or 'down')}: {finding.message}"
            return replace(finding, ref=ref, message=message)
    return None


def _not_connected(snapshot: Snapshot, catalog: Obj) -> Finding | None:
    ref, state, problem = Ref.of(catalog), catalog_state(catalog), catalog_error(catalog)
    address = dig(catalog, "spec", "address") or dig(catalog, "status", "connectionState", "address")
    why = problem or f"catalog-operator has no connection to {one_line(address or 'it')}"
    message = f"{ref} is {one_line(state or 'not ready')}: {why}"
    finding = error(Code.CATALOG_DOWN, message, ref, describe(ref), warnings_of(snapshot, ref))
    has_failed = problem or state in ("TRANSIENT_FAILURE", "SHUTDOWN")
    finding = finding if problem else with_obstacles(finding, _obstacles(snapshot, ref))
    return as_transient(finding, when=not has_failed or _is_starting(snapshot, ref))


def _obstacles(snapshot: Snapshot, catalog: Ref) -> Iterator[Obstacle]:
    """What may block catalog-operator's connection to the catalog's ready pods."""
    operator = own_controllers(snapshot).get(Controller.CATALOG)
    servers = [pod for pod in catalog_pods(snapshot, catalog) if is_true(pod, "Ready")]
    for pod in servers:
        yield from sidecars(pod, [_SERVER], catalog, catalog)
    if not (operator and servers):
        return
    for namespace in (catalog.namespace, namespace_of(operator)):
        snapshot.all(kinds.NETWORK_POLICY, namespace)
    for client in pods_of(snapshot, operator):
        yield from sidecars(client, container_names(operator), Ref.of(operator), None)
        yield from blocking_policies(snapshot, servers[0], _PORT, client)


def _is_starting(snapshot: Snapshot, catalog: Ref) -> bool:
    return any(
        snapshot.since(condition(pod, "Ready").get("lastTransitionTime")) < _REDIAL_SECONDS
        if is_true(pod, "Ready")
        else snapshot.age_of(pod) < _LOADING_SECONDS
        for pod in catalog_pods(snapshot, catalog)
    )


@per_snapshot
def why_not_serving(snapshot: Snapshot, ref: Ref) -> Finding | None:
    """A sidecar is looked for in any state, since a pod that is replaced endlessly is READY in between."""
    catalog = snapshot.objects[ref]
    rules = (_rejected_by_pod_security, _stalled_pod, _not_connected) if not is_serving(catalog) else ()
    return next(filter(None, (rule(snapshot, catalog) for rule in (_sidecar, *rules))), None)


def why_outdated(snapshot: Snapshot, ref: Ref) -> Finding | None:
    catalog = snapshot.objects[ref]
    status = map_at(catalog, "status")
    for pod in catalog_pods(snapshot, ref, UPDATE_POD_LABEL) if is_serving(catalog) else ():
        if failure := failure_of(snapshot, pod):
            cause = failure.finding(snapshot)
            message = f"{ref} serves old content, since it cannot update itself: {cause.message}"
            return warning(Code.CATALOG_STALE, message, ref, cause.fix, cause.evidence)
    interval = str(dig(catalog, "spec", "updateStrategy", "registryPoll", "interval"))
    if status.get("reason") == BAD_INTERVAL and f'"{interval}"' in str(status.get("message")):
        message = f"{ref} has a polling interval that is no duration, so OLM polls it every 15 minutes"
        fix = patch(ref, spec={"updateStrategy": {"registryPoll": {"interval": "15m"}}})
        return warning(Code.CATALOG_INTERVAL, message, ref, fix, [quoted(status)])
    return None
