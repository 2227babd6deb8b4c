"""The actions that delete OLM's objects and its finalizer."""

from collections.abc import Collection
from functools import partial

from kubectl_olm.engine.actions.action import Action
from kubectl_olm.engine.actions.prune import Prune
from kubectl_olm.engine.plan import Operation, Plan, Step
from kubectl_olm.engine.running.context import RunContext
from kubectl_olm.engine.running.waiting import Wait
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter, on_conflict
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.objects import Obj, field_entries, finalizers_of, is_deleting, labels_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import UnknownError
from kubectl_olm.olm.changes.conditions import outgoing_pods_gone
from kubectl_olm.olm.kinds import CSV, PACKAGES_API, PACKAGESERVER
from kubectl_olm.olm.labels import CSV_FINALIZER
from kubectl_olm.olm.reads import read_run_time_objects
from kubectl_olm.olm.remains import leftovers


class OlmPrune(Prune):
    """With `all_matching` it deletes the packages API, and all else that OLM has made by then."""

    def run(self, step: Step, context: RunContext) -> None:
        if not step.all_matching:
            super().run(step, context)
            return
        plan, reader = context.plan, Reader(context.cluster)
        read_run_time_objects(reader)
        reader.get(PACKAGES_API, kinds.DEPLOYMENT.ref(PACKAGESERVER, plan.namespace))
        roles = list(filter(kinds.CLUSTER_ROLE.matches, plan.deleted))
        reader.get(*roles)
        snapshot = reader.snapshot()
        for gap in snapshot.failed_reads:
            raise UnknownError(f"could not {gap}")
        everything = plan.operation is Operation.UNINSTALL and kinds.CRD.ref(CSV.resource) in plan.deleted
        owners = {*plan.deleted, CSV.ref(PACKAGESERVER, plan.namespace)}
        found = {PACKAGES_API, *leftovers(snapshot, None if everything else owners)}
        found |= {ref for ref in roles if _is_revived(snapshot.get(ref))}
        for ref in sorted(found, key=lambda ref: "aggregationRule" not in snapshot.objects.get(ref, ())):
            context.cluster.delete(ref)

    def await_removal(self, planned: Obj, context: RunContext) -> None:
        if not CSV.matches(Ref.of(planned)):  # its finalizer is a later step's
            super().await_removal(planned, context)


def _is_revived(role: Obj | None) -> bool:
    """Kubernetes' update of an aggregated role makes it again, bare, if OLM has deleted it just then."""
    if role is None or labels_of(role) or "aggregationRule" in role:
        return False
    return {entry.get("manager") for entry in field_entries(role)} <= {"clusterrole-aggregation-controller"}


class RemoveFinalizer(Action):
    name = "remove-finalizer"
    is_restorable = False

    def removes(self, step: Step, plan: Plan) -> Collection[Ref]:
        """A CSV that waits for its finalizer goes with it."""
        return (step.ref,) if not step.all_matching and is_deleting(plan.before.get(step.ref)) else ()

    def run(self, step: Step, context: RunContext) -> None:
        refs = [step.ref]
        if step.all_matching:
            # The outgoing controller would put it straight back.
            context.waiter.until(Wait(step.ref, outgoing_pods_gone))
            csvs = context.cluster.items(CSV, metadata_only=True)
            refs = [Ref.of(csv) for csv in csvs if CSV_FINALIZER in finalizers_of(csv)]
        for ref in refs:
            on_conflict(context.cluster, partial(_release, context.cluster, ref))

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        with ignoring(404):
            cluster.patch(step.ref, {"metadata": {"finalizers": None}}, dry_run=True)


def _release(cluster: ClusterWriter, ref: Ref) -> None:
    csv = cluster.get(ref)
    if csv and CSV_FINALIZER in finalizers_of(csv):
        others = [each for each in finalizers_of(csv) if each != CSV_FINALIZER]
        metadata = {"finalizers": others or None, "resourceVersion": csv["metadata"]["resourceVersion"]}
        with ignoring(404):  # the reply was lost, and the CSV went with its finalizer
            cluster.patch(ref, {"metadata": metadata})


OLM_PRUNE, REMOVE_FINALIZER = OlmPrune(), RemoveFinalizer()
