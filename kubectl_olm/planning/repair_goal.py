"""The goal of `doctor --fix`: the few repairs that cannot lose anything."""

from collections.abc import Iterable

from kubectl_olm.model import kinds
from kubectl_olm.model.finding import Finding
from kubectl_olm.model.objects import CSV_FINALIZER
from kubectl_olm.model.plan import Action, Operation, Step
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.planning.essence import as_written
from kubectl_olm.planning.planner import Goal
from kubectl_olm.planning.removal_goal import leftovers

# By finding: the only kind that its repair may delete, and why that is safe.
_DELETIONS = {
    "dead-apiservice": (kinds.API_SERVICE, "nothing serves it, and it blocks namespace deletion"),
    "unpack-failed": (kinds.JOB, "OLM unpacks again only once the failed Job is gone"),
    "bad-certificate": (kinds.SECRET, "olm-operator issues a new certificate when this Secret is missing"),
}


def repair_goal(snapshot: Snapshot, version: str | None, findings: Iterable[Finding]) -> Goal:
    goal = Goal(Operation.FIX, version, version, snapshot.namespace or kinds.DEFAULT_NAMESPACE)
    for finding in findings:
        ref = finding.ref
        if ref is None or snapshot.get(ref) is None:
            continue
        if finding.code in _DELETIONS and _DELETIONS[finding.code][0].matches(ref):
            goal.steps.append(Step(Action.PRUNE, ref, _DELETIONS[finding.code][1]))
        elif finding.code == "packageserver-stuck":
            goal.contents[ref] = as_written(snapshot.objects[ref])
        elif finding.code == "stranded-finalizer":
            reason = f"OLM made it for {ref.name}, and its finalizer would have deleted it"
            goal.steps += (Step(Action.PRUNE, each, reason) for each in leftovers(snapshot, [ref]))
            goal.steps.append(Step(Action.REMOVE_FINALIZER, ref, f"no controller will clear {CSV_FINALIZER}"))
    return goal
