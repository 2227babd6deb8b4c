"""Adapts a release's objects to what an older API server accepts."""

import copy
from typing import Any

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.planning.planner import Goal
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import CEL_RULES
from kubectl_olm.kube.finding import info
from kubectl_olm.kube.objects import Obj, containers, list_at
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.addon import pod_specs

_CEL_BY_DEFAULT = (1, 25)
_LIST_KEYS_DEFAULTED = (1, 20)


def fit_to_server(goal: Goal, snapshot: Snapshot) -> None:
    if snapshot.kubernetes and snapshot.kubernetes < _LIST_KEYS_DEFAULTED:
        for ref in filter(kinds.DEPLOYMENT.matches, goal.contents):
            goal.contents[ref] = with_port_protocols(goal.contents[ref])
    if snapshot.kubernetes and snapshot.kubernetes < _CEL_BY_DEFAULT:
        _drop_cel_rules(goal, snapshot)


def with_port_protocols(workload: Obj) -> Obj:
    """A copy with each port's protocol. That is part of the list's key, so an apply may need it."""
    workload = copy.deepcopy(workload)
    for container in (each for pod in pod_specs(workload) for each in containers(pod)):
        for port in list_at(container, "ports"):
            port.setdefault("protocol", "TCP")
    return workload


def _drop_cel_rules(goal: Goal, snapshot: Snapshot) -> None:
    """Leaves out CEL rules. The server would drop them silently, so the plan would never converge."""
    for ref in filter(kinds.CRD.matches, goal.contents):
        stored, live = without_cel_rules(goal.contents[ref]), snapshot.get(ref)
        # Rules that are there already show that the server's feature gate is on.
        if stored != goal.contents[ref] and without_cel_rules(live) == live:
            message = f"Kubernetes before 1.25 stores no CEL rules, so {ref.name} is written without them"
            fix = "once Kubernetes is 1.25 or newer, upgrade to the same OLM version to add them"
            goal.contents[ref] = stored
            goal.findings.append(info(Code.CRD_RULES_DROPPED, message, ref, fix))


def without_cel_rules(value: Any) -> Any:
    if isinstance(value, list):
        return [without_cel_rules(item) for item in value]
    if isinstance(value, dict):
        return {key: without_cel_rules(child) for key, child in value.items() if key != CEL_RULES}
    return value
