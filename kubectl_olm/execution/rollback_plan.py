"""Reads what a rollback needs to know, and plans it."""

from dataclasses import replace

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.reader import Reader
from kubectl_olm.cluster.snapshots import (
    read_custom_resources,
    read_health,
    read_namespace_contents,
    read_run_time_objects,
)
from kubectl_olm.execution.writes import as_admitted
from kubectl_olm.model import kinds
from kubectl_olm.model.checkpoint import Checkpoint
from kubectl_olm.model.finding import errors, warning
from kubectl_olm.model.plan import WRITES, Options, Plan
from kubectl_olm.model.release import ReleaseFacts
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.planning.checkpoint_goal import checkpoint_goal
from kubectl_olm.planning.crd_safety import narrowings
from kubectl_olm.planning.planner import plan_toward

_EDITS = ("edited-since", "local-change")


def plan_rollback(api: Api, checkpoint: Checkpoint, facts: ReleaseFacts, options: Options) -> Plan:
    snapshot = _read(api, checkpoint)
    goal = checkpoint_goal(snapshot, checkpoint, facts, options, {})
    plan, admitted = checkpoint.plan, {}
    for ref in {each.ref for each in goal.findings if each.ref and each.code in _EDITS}:
        written = [step.content for step in plan.steps if step.ref == ref and step.action in WRITES]
        admitted[ref] = as_admitted(
            api, snapshot.objects[ref], list(filter(None, [plan.before[ref], *written]))
        )
    if admitted:
        goal = checkpoint_goal(snapshot, checkpoint, facts, options, admitted)
    return plan_toward(goal, snapshot, options)


def plan_unattended_rollback(
    api: Api, checkpoint: Checkpoint, facts: ReleaseFacts, earlier: Options | None = None
) -> Plan:
    """Nobody can be asked, so it keeps later edits, and leaves a CRD that cannot go back without loss."""
    options = earlier or Options(allow=("operators-installed",), on_conflict="keep")
    plan = plan_rollback(api, checkpoint, facts, options)
    stuck = [each for each in errors(plan.findings) if each.ref and kinds.CRD.matches(each.ref)]
    if not stuck:
        return plan
    skip = tuple(f"{kinds.CRD.name}/{each.ref.name}" for each in stuck if each.ref)
    plan = plan_rollback(api, checkpoint, facts, replace(options, skip=(*options.skip, *skip)))
    return replace(
        plan, findings=(*(warning(each.code, each.message, each.ref) for each in stuck), *plan.findings)
    )


def _read(api: Api, checkpoint: Checkpoint) -> Snapshot:
    plan, reader = checkpoint.plan, Reader(api)
    reader.namespace = plan.namespace
    refs = {step.ref for step in plan.steps}
    crds = {kinds.CRD.ref(kind.resource) for kind in kinds.KNOWN.values() if kind.group == kinds.OLM_GROUP}
    reader.get(*refs, *crds)
    read_health(reader, plan.namespace)
    reader.items(kinds.CSV)
    snapshot = reader.snapshot()
    for crd in (snapshot.objects[ref] for ref in refs & snapshot.objects.keys() if kinds.CRD.matches(ref)):
        prior = plan.before.get(kinds.CRD.ref(crd["metadata"]["name"]))
        if prior is None or narrowings(crd, prior):
            read_custom_resources(reader, [crd])
    created = [ref for ref in refs - plan.before.keys() if snapshot.get(ref)]
    if any(map(kinds.CSV.matches, refs - plan.before.keys())):
        read_run_time_objects(reader)
    read_namespace_contents(reader, [ref.name for ref in created if kinds.NAMESPACE.matches(ref)])
    return reader.snapshot()
