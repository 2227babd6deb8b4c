"""The actions that take a version of an operator away."""

from collections.abc import Collection, Iterable
from functools import partial

from kubectl_olm.engine.model import Action, Plan, RequiredPermissions, RunContext, Step, step_permissions
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, list_at, name_of, owners_of
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.olm.kinds import OLM_GROUP

_CLEANUP_SECONDS = 15.0
_CALM_SECONDS = 2.0


class RemoveCsv(Action):
    """`spared` are objects that the version which comes back will own."""

    name = "remove-csv"
    is_restorable = False

    def step(self, ref: Ref, reason: str, spared: Iterable[Ref] = ()) -> Step:
        return Step(self, ref, reason, args={"spared": [each.document() for each in spared]})

    def removes(self, step: Step, plan: Plan) -> Collection[Ref]:
        return (step.ref,)

    def may_remove(self, step: Step, plan: Plan) -> Collection[Ref]:
        """OLM makes the CSV their owner again each time that it tries to install it."""
        return self.keeps(step)

    def run(self, step: Step, context: RunContext) -> None:
        cluster = context.cluster
        if cluster.get(step.ref):
            for ref in sorted(set(self.keeps(step))):
                context.update(ref, partial(_disown, cluster, [step.ref]))
            context.replies.clear()
            cluster.delete(step.ref)
        context.waiter.poll(step.ref, lambda: "being deleted" if cluster.get(step.ref) else None)
        # Without a finalizer OLM deletes these afterwards, by name, and would take one that we had restored.
        deadline = cluster.clock.monotonic() + _CLEANUP_SECONDS
        context.waiter.poll(
            step.ref,
            lambda: (
                "OLM is deleting its roles"
                if cluster.clock.monotonic() < deadline and _has_roles(cluster, step.ref)
                else None
            ),
        )

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        cluster.delete(step.ref, dry_run=True)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return step_permissions(step, kind, "delete")


def _disown(cluster: ClusterWriter, owners: Collection[Ref], live: Obj | None) -> Obj | None:
    if live is None or not any(each in owners for each in owner_refs(live)):
        return None
    kept = [each for each, ref in zip(owners_of(live), owner_refs(live), strict=True) if ref not in owners]
    metadata = {"ownerReferences": kept or None, "resourceVersion": live["metadata"]["resourceVersion"]}
    return cluster.patch(Ref.of(live), {"metadata": metadata})


def _has_roles(cluster: ClusterWriter, csv: Ref) -> bool:
    labels = f"olm.owner={csv.name},olm.owner.namespace={csv.namespace}"
    held = (kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING)
    return any(list(cluster.items(kind, labels=labels, metadata_only=True)) for kind in held)


class Forget(Action):
    """OLM makes the Operator object again as long as anything carries its label."""

    name = "forget"
    is_restorable = False

    def run(self, step: Step, context: RunContext) -> None:
        cluster, calm_at = context.cluster, context.cluster.clock.monotonic() + _CALM_SECONDS

        def look() -> str | None:
            nonlocal calm_at
            if operator := cluster.get(step.ref):
                calm_at = cluster.clock.monotonic() + _CALM_SECONDS
                unlabelled = {"metadata": {"labels": {label_of(operator): None}}}
                for each in list_at(operator, "status", "components", "refs"):
                    with ignoring(404):
                        cluster.patch(Ref.from_document(each), unlabelled)
                if "status" in operator:  # else OLM has not listed what is labelled yet
                    cluster.delete(step.ref)
            return "OLM may make it again" if cluster.clock.monotonic() < calm_at else None

        context.waiter.poll(step.ref, look)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        cluster.delete(step.ref, dry_run=True)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return step_permissions(step, kind, "get", "delete")


def label_of(operator: Obj) -> str:
    """OLM shortens a long name, and says how."""
    terms = list_at(operator, "status", "components", "labelSelector", "matchExpressions")
    return str(terms[0]["key"]) if terms else f"{OLM_GROUP}/{name_of(operator)}"


REMOVE_CSV, FORGET = RemoveCsv(), Forget()
