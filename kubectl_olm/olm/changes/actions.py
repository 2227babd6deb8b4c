"""The actions on OLM's own objects: reconcile now, roll out, delete, and remove OLM's finalizer."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.actions.apply import Apply
from kubectl_olm.engine.actions.prune import Prune
from kubectl_olm.engine.model import (
    Action,
    Operation,
    Plan,
    RequiredPermissions,
    RunContext,
    Step,
    step_permissions,
)
from kubectl_olm.engine.running.waiting import Pending, Wait
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter, on_conflict
from kubectl_olm.kube.errors import ApiError, ignoring
from kubectl_olm.kube.finding import warning
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, field_entries, finalizers_of, is_deleting, labels_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot, UnknownError
from kubectl_olm.olm.addon import deployment_specs
from kubectl_olm.olm.changes.baseline import Baseline
from kubectl_olm.olm.changes.conditions import csv_rolled, deployment_rolled, outgoing_pods_gone
from kubectl_olm.olm.controllers import (
    Controller,
    controller_role,
    is_stuck,
    own_image,
    server_blocks_its_csv,
)
from kubectl_olm.olm.csvs import deployment_refs
from kubectl_olm.olm.kinds import CSV, CSV_FINALIZER, PACKAGES_API, PACKAGESERVER
from kubectl_olm.olm.ownership import leftovers, read_run_time_objects

_TOUCHED = "kubectl-olm/nudge"
_REINSTALL_EVERY = 10.0


def reinstall(csv: Ref, cluster: ClusterWriter, *, dry_run: bool = False) -> None:
    """Sets the CSV to Pending, from where olm-operator rewrites its Deployment, ready or not.

    Deleting the Deployment would be worse.
    """
    status = {"phase": "Pending", "reason": "NeedsReinstall", "message": "requested by kubectl-olm"}
    cluster.patch(csv, {"status": status}, "status", dry_run=dry_run)


def replaced_after(step: Step) -> list[Ref]:
    """The CSVs that OLM deletes in the upgrades that the step sets off."""
    return [CSV.ref(name, step.ref.namespace) for name in step.args.get("replaced", ())]


class Nudge(Action):
    """Makes OLM reconcile an object now. A CSV is reinstalled; another is annotated for a moment."""

    name = "nudge"
    is_restorable = False

    def removes(self, step: Step, plan: Plan) -> Collection[Ref]:
        return replaced_after(step)

    def run(self, step: Step, context: RunContext) -> None:
        self._send(step.ref, context.cluster, dry_run=False)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        self._send(step.ref, cluster, dry_run=True)

    def _send(self, ref: Ref, cluster: ClusterWriter, *, dry_run: bool) -> None:
        with ignoring(404):
            if CSV.matches(ref):
                reinstall(ref, cluster, dry_run=dry_run)
                return
            for value in ("true", None):
                cluster.patch(ref, {"metadata": {"annotations": {_TOUCHED: value}}}, dry_run=dry_run)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        if CSV.matches(step.ref):
            kind = replace(kind, plural=f"{kind.plural}/status")
        return step_permissions(step, kind, "patch")


NUDGE = Nudge()


class RollDeployment(Apply):
    """Writes a controller's Deployment or packageserver's CSV, and waits for the new pods."""

    name = "roll-deployment"

    def run(self, step: Step, context: RunContext) -> None:
        watched = Baseline.of(context.checkpoint).watched_parts(context.plan)
        if not kinds.DEPLOYMENT.matches(step.ref):
            self._roll_csv(step, context, watched)
            return
        self.write(step, context)
        if controller_role(step.content or {}) in (None, *watched):
            context.waiter.until(Wait(step.ref, lambda snapshot: deployment_rolled(snapshot, step.ref)))
        if PACKAGESERVER in watched and _leaves_a_reinstall_due(step, context.plan):
            _reinstall(CSV.ref(PACKAGESERVER, step.ref.namespace), context)

    def _roll_csv(self, step: Step, context: RunContext, watched: Collection[str]) -> None:
        cluster = context.cluster
        refs = deployment_refs(step.content or {}, step.ref.namespace)
        generations = {ref: dig(cluster.get(ref), "metadata", "generation") for ref in refs}
        csv = self.write(step, context)
        if deployment_specs(csv) == deployment_specs(context.plan.before.get(step.ref) or {"kind": ""}):
            generations.clear()
        told_at: float | None = None

        def rolled(snapshot: Snapshot) -> Pending | None:
            nonlocal told_at
            # At first not every difference shows. Later, telling it again and again would be a loop.
            if (server_blocks_its_csv(snapshot) and told_at is None) or (
                is_stuck(snapshot) and cluster.clock.monotonic() > (told_at or 0) + _REINSTALL_EVERY
            ):
                told_at = cluster.clock.monotonic()
                _reinstall(step.ref, context)
            told_at = told_at or 0
            return csv_rolled(snapshot, csv, generations) if PACKAGESERVER in watched else None

        context.waiter.until(Wait(step.ref, rolled))


def _leaves_a_reinstall_due(step: Step, plan: Plan) -> bool:
    """Whether the new olm-operator will reinstall packageserver. The run starts that, to see it end."""
    is_another = own_image(step.content) != own_image(plan.before.get(step.ref))
    is_rolled = CSV.ref(PACKAGESERVER, step.ref.namespace) in plan.written
    return controller_role(step.content or {}) is Controller.OLM and is_another and not is_rolled


def _reinstall(csv: Ref, context: RunContext) -> None:
    try:
        with ignoring(404):
            reinstall(csv, context.cluster)
    except ApiError as problem:
        message = f"olm-operator could not be told to install {csv} again: {problem}"
        context.note(warning(Code.PACKAGESERVER_STUCK, message, csv))


ROLL_DEPLOYMENT = RollDeployment()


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
