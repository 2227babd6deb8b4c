"""What the subjects that change OLM's own objects have in common."""

from collections.abc import Collection, Iterable, Mapping

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.actions.apply import (
    APPLY,
    CONVERT_TO_SSA,
    REPLACE_CRD,
    RESTORE_OWNERSHIP,
    STRIP_ANNOTATION,
)
from kubectl_olm.engine.actions.wait import WAIT
from kubectl_olm.engine.model import Action, Checkpoint, Plan, Step, Subject
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.addon import OLM, deployment_specs
from kubectl_olm.olm.changes.actions import NUDGE, OLM_PRUNE, REMOVE_FINALIZER, ROLL_DEPLOYMENT
from kubectl_olm.olm.changes.baseline import Baseline
from kubectl_olm.olm.changes.planning import EDGE_RULES, removal_order
from kubectl_olm.olm.changes.undo import plan_olm_undo
from kubectl_olm.olm.controllers import own_pods
from kubectl_olm.olm.health.components import failures_of, health_refs, read_health
from kubectl_olm.olm.kinds import CATALOG, CSV, OPERATOR_GROUP, PACKAGE, SUBSCRIPTION
from kubectl_olm.olm.ownership import deleted_with, is_olm_managed, is_operator, not_part_of_olm


class OlmManagedSubject(Subject):
    """A subject whose objects OLM's controllers reconcile, and create other objects for."""

    addon = OLM
    virtual_apis = (PACKAGE.api_version,)

    def foreign_objects(self, snapshot: Snapshot, ours: Collection[Ref]) -> dict[Ref, Obj]:
        return not_part_of_olm(snapshot, ours)

    def is_disposable(self, obj: Obj) -> bool:
        return is_olm_managed(obj) or super().is_disposable(obj)

    def logical_owner(self, obj: Obj) -> Ref | None:
        return deleted_with(obj)

    def has_generated_objects(self, ref: Ref) -> bool:
        return any(kind.matches(ref) for kind in (CSV, SUBSCRIPTION, CATALOG, OPERATOR_GROUP))


class OlmSubject(OlmManagedSubject):
    title = "OLM"
    where_to_look = "'kubectl olm status' shows each part's version and health"
    actions: tuple[Action, ...] = (
        *(STRIP_ANNOTATION, CONVERT_TO_SSA, REPLACE_CRD, APPLY, ROLL_DEPLOYMENT),
        *(REMOVE_FINALIZER, RESTORE_OWNERSHIP, OLM_PRUNE, NUDGE, WAIT),
    )
    edge_rules = EDGE_RULES

    def write_action(self, content: Obj) -> Action:
        return ROLL_DEPLOYMENT if deployment_specs(content) else super().write_action(content)

    def step_order(self, steps: list[Step], objects: Mapping[Ref, Obj]) -> Iterable[tuple[Step, Step]]:
        return removal_order(steps, objects)

    def loss_code(self, holder: Ref, held: Collection[Ref]) -> Code:
        return Code.OPERATORS_INSTALLED if all(map(is_operator, held)) else super().loss_code(holder, held)

    def propose_undo(self, cluster: ClusterWriter, checkpoint: Checkpoint, options: Options) -> Plan:
        return plan_olm_undo(cluster, checkpoint, options)

    def observed(self, namespace: str) -> tuple[Ref, ...]:
        return health_refs(namespace)

    def observe(self, reader: Reader, namespace: str) -> None:
        read_health(reader, namespace)

    def was_unhealthy(self, checkpoint: Checkpoint) -> bool:
        return bool(Baseline.of(checkpoint).unhealthy_parts)

    def own_pods(self, snapshot: Snapshot) -> set[Ref]:
        return {*map(Ref.of, own_pods(snapshot)), *(each.ref for each in failures_of(snapshot).values())}
