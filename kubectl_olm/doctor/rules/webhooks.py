"""Webhooks and aggregated APIs that the API server cannot call."""

import re
from collections.abc import Iterator

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, error, patch
from kubectl_olm.kube.health.connections import (
    Obstacle,
    blocking_policies,
    container_names,
    sidecars,
    with_obstacles,
)
from kubectl_olm.kube.health.evidence import events_of
from kubectl_olm.kube.health.rollout import pods_of
from kubectl_olm.kube.objects import Obj, dig, grouped, is_true, list_at, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot, per_snapshot
from kubectl_olm.olm.addon import olm_owner
from kubectl_olm.olm.install_plans import step_resources
from kubectl_olm.olm.kinds import PACKAGES_API

_FAILED_CALL = re.compile(r"Post \W*https://([a-z0-9-]+)\.([a-z0-9-]+)\.svc:(\d{1,5})")
_VALIDATED_CRD = re.compile(r"against new CRD's schema for \W*([a-z0-9.-]+)")
_NO_SERVICE = re.compile(r"conversion webhook for .* failed.*service \S+ not found", re.DOTALL)
_HTTPS = 443


def broken_conversion(snapshot: Snapshot, plan: Obj, said: str, retry: str) -> Finding | None:
    """OLM reads a CRD's objects before it updates the CRD, and installs the webhook only after that."""
    validated = _VALIDATED_CRD.search(said)
    if not validated:
        return None
    crd = kinds.CRD.ref(validated[1])
    steps = step_resources(plan)
    planned = (kinds.CRD.ref(each["name"]) for each in steps if each.get("kind") == kinds.CRD.name)
    gone = {ref: service for ref in (crd, *planned) if (service := _missing_webhook(snapshot, ref))}
    if snapshot.why_unknown(crd) and _NO_SERVICE.search(said) and (call := next(_failed_calls(said), None)):
        gone[crd] = call[0]
    if crd not in gone:
        return None
    message = (
        f"{Ref.of(plan)} failed: OLM cannot read the objects of {join(gone)}."
        f" Their conversion webhook is gone: there is no {join(dict.fromkeys(gone.values()))}"
    )
    switch_off = (patch(ref, spec={"conversion": {"strategy": "None", "webhook": None}}) for ref in gone)
    fix = (
        "the CRD and its objects must stay. Switch conversion off, which rewrites no object; the install"
        " switches it on again. Until the operator runs, let nothing write those objects, since they are"
        f" read unconverted: {' && '.join([*switch_off, retry])}"
    )
    return error(Code.CONVERSION_BROKEN, message, crd, fix, [said])


def _missing_webhook(snapshot: Snapshot, crd: Ref) -> Ref | None:
    service = map_at(snapshot.get(crd), "spec", "conversion", "webhook", "clientConfig", "service")
    ref = kinds.SERVICE.ref(service["name"], service["namespace"]) if service else None
    return ref if ref and snapshot.lacks(ref) else None


def with_call_obstacles(snapshot: Snapshot, finding: Finding) -> Finding:
    """Adds what blocks the call, if the API server has failed to call a Service for the finding's object."""
    ref = finding.ref
    if ref is None or ref == PACKAGES_API:
        return finding
    events = (each.get("message") for each in events_of(snapshot, ref))
    said = [dig(snapshot.objects.get(ref), "status"), *events]
    calls = dict.fromkeys(_failed_calls(str(said)))
    for api in _unavailable_apis(snapshot).get(ref, ()):
        if service := map_at(api, "spec", "service"):
            target = kinds.SERVICE.ref(service["name"], service["namespace"])
            calls[target, service.get("port", _HTTPS)] = None
    return with_obstacles(finding, (each for call in calls for each in _obstacles_to(snapshot, *call)))


@per_snapshot
def _unavailable_apis(snapshot: Snapshot) -> dict[Ref | None, list[Obj]]:
    """Operators' APIServices that are down, by their CSV."""
    apis = (each for each in snapshot.held(kinds.API_SERVICE) if Ref.of(each) != PACKAGES_API)
    return grouped((each for each in apis if not is_true(each, "Available")), lambda api: [olm_owner(api)])


def _failed_calls(said: str) -> Iterator[tuple[Ref, int]]:
    for name, namespace, port in _FAILED_CALL.findall(said):
        yield kinds.SERVICE.ref(name, namespace), int(port)


def _obstacles_to(snapshot: Snapshot, ref: Ref, port: int) -> Iterator[Obstacle]:
    spec = map_at(snapshot.get(ref), "spec")
    selector = map_at(spec, "selector")
    if not selector:
        return
    target = next(
        (each.get("targetPort", port) for each in list_at(spec, "ports") if each["port"] == port), port
    )
    snapshot.all(kinds.NETWORK_POLICY, ref.namespace)
    for deployment in snapshot.all(kinds.DEPLOYMENT, ref.namespace):
        if selector.items() <= map_at(deployment, "spec", "template", "metadata", "labels").items():
            for pod in pods_of(snapshot, deployment):
                names = container_names(deployment)
                yield from sidecars(pod, names, Ref.of(deployment), olm_owner(deployment))
                yield from blocking_policies(snapshot, pod, target)
