"""A CSV's version, phase, history and Deployments."""

import re
from itertools import takewhile

from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import patch
from kubectl_olm.kube.objects import Obj, dig, is_deleting, list_at, map_at, name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.addon import deployment_specs, olm_owner

_HISTORY_LIMIT = 20


def phase_of(obj: Obj | None) -> str | None:
    return map_at(obj, "status").get("phase")


def is_outgoing(csv: Obj) -> bool:
    return phase_of(csv) in ("Replacing", "Deleting") or is_deleting(csv)


def states_since_success(csv: Obj) -> list[Obj]:
    """Oldest first. A CSV that loops shows its cause in only some of them."""
    history = [*list_at(csv, "status", "conditions"), map_at(csv, "status")]
    return list(takewhile(lambda state: state.get("phase") != "Succeeded", reversed(history)))[::-1]


def seconds_unhealthy(snapshot: Snapshot, csv: Obj) -> float:
    states = states_since_success(csv)
    if len(states) > _HISTORY_LIMIT:  # OLM has dropped the oldest
        return float("inf")
    if not states:
        return 0
    return snapshot.since(states[0].get("lastTransitionTime")) if states[0] else snapshot.age_of(csv)


def install_again(csv: Ref) -> str:
    """The command that makes OLM check a CSV's requirements, and write its Deployments, now."""
    return patch(csv, status={"phase": "Pending", "reason": "NeedsReinstall"})


def deployment_refs(csv: Obj, namespace: str = "") -> list[Ref]:
    """Give `namespace` for a bundle's CSV, which is in none yet."""
    return [kinds.DEPLOYMENT.ref(name, namespace or namespace_of(csv)) for name in deployment_specs(csv)]


def deployments_of(snapshot: Snapshot, csv: Obj) -> dict[Ref, Obj | None]:
    return {ref: snapshot.get(ref) for ref in deployment_refs(csv)}


def own_deployments(snapshot: Snapshot, csv: Obj) -> list[Obj]:
    """Those that exist and belong to this CSV. Two versions name the same Deployment, and one owns it."""
    live = filter(None, deployments_of(snapshot, csv).values())
    return [each for each in live if olm_owner(each) in (None, Ref.of(csv))]


def version_of(csv: Obj) -> str:
    return str(dig(csv, "spec", "version") or name_of(csv)).removeprefix("v")


def owned_crds(csv: Obj | None) -> set[str]:
    return {str(dig(each, "name")) for each in list_at(csv, "spec", "customresourcedefinitions", "owned")}


def version_in_name(name: str) -> str | None:
    """By convention alone, so only for a CSV that neither the cluster nor the catalog has."""
    found = re.search(r"[.-]v?([0-9]+\.[0-9]+\.[0-9]+.*)", name)
    return found[1] if found else None
