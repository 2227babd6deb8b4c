"""What an older API server would silently drop from a CRD. Planned regardless, it would never converge."""

from typing import Any

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.planning.planner import Goal
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import CEL_RULES
from kubectl_olm.kube.finding import info
from kubectl_olm.kube.snapshot import Snapshot

_CEL_BY_DEFAULT = (1, 25)


def fit_to_server(goal: Goal, snapshot: Snapshot) -> None:
    if snapshot.kubernetes is None or snapshot.kubernetes >= _CEL_BY_DEFAULT:
        return
    for ref in filter(kinds.CRD.matches, goal.contents):
        stored, live = _without_rules(goal.contents[ref]), snapshot.get(ref)
        # Rules that are there already show that the server's feature gate is on.
        if stored != goal.contents[ref] and _without_rules(live) == live:
            message = f"Kubernetes before 1.25 stores no CEL rules, so {ref.name} goes without its own"
            fix = "once Kubernetes is 1.25 or newer, upgrade to the same OLM version to add them"
            goal.contents[ref] = stored
            goal.findings.append(info(Code.CRD_RULES_DROPPED, message, ref, fix))


def _without_rules(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_rules(item) for item in value]
    if isinstance(value, dict):
        return {key: _without_rules(child) for key, child in value.items() if key != CEL_RULES}
    return value
