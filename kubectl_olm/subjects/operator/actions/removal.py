"""The actions that take a version of an operator away."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial

from kubectl_olm.engine.actions.action import Action, Needs, permits
from kubectl_olm.engine.plan import Plan, Step
from kubectl_olm.engine.running.context import RunContext
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.errors import ApiError, ignoring
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, list_at, name_of, namespace_of, owners_of
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.kube.workloads import deployment_specs
from kubectl_olm.olm.bundles import owned_crds
from kubectl_olm.olm.kinds import OLM_GROUP

_CLEANUP_SECONDS = 15.0
_CALM_SECONDS = 2.0


class RemoveCsv(Action):
    """The garbage collector takes what the CSV owns, but for what is spared, and never a custom resource."""

    name = "remove-csv"
    is_restorable = False

    def step(self, ref: Ref, reason: str, spared: Iterable[Ref] = ()) -> Step:
        return Step(self, ref, reason, args={"spared": [each.document() for each in spared]})

    def run(self, step: Step, context: RunContext) -> None:
        cluster, spared = context.cluster, set(map(Ref.from_document, step.args["spared"]))
        if csv := cluster.get(step.ref):
            deployments = {kinds.DEPLOYMENT.ref(name, step.ref.namespace) for name in deployment_specs(csv)}
            doomed = {step.ref, *deployments - spared}
            for ref in sorted({*spared, *_resources_owned_by(cluster, csv, doomed)}):
                context.update(ref, partial(_disown, cluster, doomed))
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

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> Needs:
        return permits(step, kind, "delete")


def _resources_owned_by(cluster: ClusterWriter, csv: Obj, owners: Collection[Ref]) -> Iterator[Ref]:
    for crd in filter(None, map(cluster.get, map(kinds.CRD.ref, owned_crds(csv)))):
        cluster.learn(crd)
        try:
            held = list(cluster.items(defined_kind(crd), namespace_of(csv), metadata_only=True, cached=True))
        except ApiError as problem:
            if "conversion webhook" not in problem.message:  # which a failed version does not serve
                raise
            continue
        yield from (Ref.of(obj) for obj in held if any(each in owners for each in owner_refs(obj)))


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

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> Needs:
        return permits(step, kind, "get", "delete")


def label_of(operator: Obj) -> str:
    """OLM shortens a long name, and says how."""
    terms = list_at(operator, "status", "components", "labelSelector", "matchExpressions")
    return str(terms[0]["key"]) if terms else f"{OLM_GROUP}/{name_of(operator)}"


REMOVE_CSV, FORGET = RemoveCsv(), Forget()
