"""What a rollback of OLM does beyond putting objects back."""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.engine.model import Checkpoint, Operation, Plan, Step
from kubectl_olm.engine.planning.planner import live_unless_deleting
from kubectl_olm.engine.planning.undo import undo_goal
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.finding import Finding, error, info
from kubectl_olm.kube.objects import Obj, finalizers_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.addon import is_made_by_olm
from kubectl_olm.olm.changes.baseline import Baseline
from kubectl_olm.olm.changes.planning import cleanup_steps, finalizer_in_play, finalizer_removal, plan_olm
from kubectl_olm.olm.health.components import read_health
from kubectl_olm.olm.kinds import CATALOG, CSV, CSV_FINALIZER, OLM_KINDS, PACKAGESERVER
from kubectl_olm.olm.ownership import is_operator, not_part_of_olm, read_run_time_objects
from kubectl_olm.olm.versions.release import known_facts


def plan_olm_undo(cluster: ClusterWriter, checkpoint: Checkpoint, options: Options) -> Plan:
    plan = checkpoint.plan
    reader = Reader(cluster, plan.namespace, lenient=True)
    reader.get(*(step.ref for step in plan.steps), *(kinds.CRD.ref(kind.resource) for kind in OLM_KINDS))
    read_health(reader, plan.namespace)
    reader.items(CSV)
    created = plan.written.keys() - plan.before.keys()
    if any(map(CSV.matches, created)):
        read_run_time_objects(reader)
    snapshot = reader.snapshot()
    # OLM makes its own objects again, unless a repair deleted them because it would not.
    derived = [
        ref for ref, obj in plan.before.items() if is_made_by_olm(obj) and plan.operation is not Operation.FIX
    ]
    touched = {step.ref for step in plan.steps} & plan.before.keys() - plan.deleted
    dropped = sorted(
        ref for ref in touched if CATALOG.matches(ref) and not live_unless_deleting(snapshot, ref)
    )
    goal = undo_goal(cluster, reader, plan, options, [*derived, *dropped])
    goal.findings += (
        info(Code.STAYS_AWAY, f"{ref} was deleted since the run, and stays away", ref) for ref in dropped
    )
    goal.findings += _stranded_operators(reader.snapshot(), created)
    goal.steps += reader.answer(lambda snapshot: list(_cleanup(snapshot, checkpoint, created)))
    return reader.answer(lambda snapshot: plan_olm(goal, snapshot, options))


def _cleanup(snapshot: Snapshot, checkpoint: Checkpoint, created: set[Ref]) -> Iterator[Step]:
    plan = checkpoint.plan
    server = CSV.ref(PACKAGESERVER, plan.namespace)
    if server in created and not Baseline.of(checkpoint).had_packages_api:
        yield from cleanup_steps(snapshot, plan.namespace, created)
    elif _predates_finalizer(plan.from_version, plan.before.get(server)) and finalizer_in_play(snapshot):
        yield finalizer_removal(plan.namespace, f"{plan.from_version or 'the earlier OLM'} never clears")


def _stranded_operators(snapshot: Snapshot, created: set[Ref]) -> Iterator[Finding]:
    operators = tuple(filter(is_operator, not_part_of_olm(snapshot, created)))
    if operators and kinds.CRD.ref(CSV.resource) in created:
        message = f"undoing the install would leave these operators with no OLM: {join(operators)}"
        fix = "remove them, or --allow operators-installed"
        yield replace(error(Code.OPERATORS_INSTALLED, message, operators[0], fix), affects=operators)


def _predates_finalizer(version: str | None, csv: Obj | None) -> bool:
    """An OLM of unknown version shows it by its own CSV."""
    if version:
        return not known_facts().clears_finalizer(version)
    return csv is not None and CSV_FINALIZER not in finalizers_of(csv)
