"""The actions that remove a CSV, and that restore one with the objects that OLM made for it."""

from collections.abc import Collection, Iterable
from functools import partial

from kubectl_olm.engine.actions.apply import entries_patch, escalation
from kubectl_olm.engine.model import Action, Plan, RequiredPermissions, RunContext, Step, step_permissions
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter, Permission
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import (
    FIELD_MANAGER,
    Obj,
    dig,
    field_entries,
    is_deleting,
    list_at,
    name_of,
    namespace_of,
    owners_of,
    uid_of,
)
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.manifests.merge import merge, user_edits
from kubectl_olm.manifests.ownership import combined_entries, editors
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.changes.actions import reinstall
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.kinds import CSV, OLM_GROUP, OPERATOR

_CLEANUP_SECONDS = 15.0
_SETTLE_SECONDS = 2.0
_ALLOCATED = ("clusterIP", "clusterIPs")  # of a Service, by the API server


class RemoveCsv(Action):
    """Deletes a CSV, but not the `spared` objects, which the restored version will own."""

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
    """Deletes OLM's Operator object, and its label everywhere: OLM would create it again from those."""

    name = "forget"
    is_restorable = False

    def step(self, subscription: Obj) -> Step:
        ref = OPERATOR.ref(f"{dig(subscription, 'spec', 'name')}.{namespace_of(subscription)}")
        return Step(self, ref, "OLM's index of the operator's objects")

    def run(self, step: Step, context: RunContext) -> None:
        cluster, settled_at = context.cluster, context.cluster.clock.monotonic() + _SETTLE_SECONDS

        def look() -> str | None:
            nonlocal settled_at
            if operator := cluster.get(step.ref):
                settled_at = cluster.clock.monotonic() + _SETTLE_SECONDS
                unlabelled = {"metadata": {"labels": {_component_label(operator): None}}}
                for each in list_at(operator, "status", "components", "refs"):
                    with ignoring(404):
                        cluster.patch(Ref.from_document(each), unlabelled)
                if "status" in operator:  # else OLM has not listed what is labelled yet
                    cluster.delete(step.ref)
            return "OLM may make it again" if cluster.clock.monotonic() < settled_at else None

        context.waiter.poll(step.ref, look)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        cluster.delete(step.ref, dry_run=True)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return step_permissions(step, kind, "get", "delete")


def _component_label(operator: Obj) -> str:
    """The label of an Operator's objects. Its status has it, since OLM shortens a long name."""
    terms = list_at(operator, "status", "components", "labelSelector", "matchExpressions")
    return str(terms[0]["key"]) if terms else f"{OLM_GROUP}/{name_of(operator)}"


class Restore(Action):
    """Writes an object back as the checkpoint has it, and keeps what users have edited since."""

    name = "restore"
    is_restorable = False

    def step(self, prior: Obj, reason: str, subscription: Ref | None = None) -> Step:
        """Give `subscription` for a CSV."""
        args = {"subscription": subscription.document()} if subscription else {}
        return Step(self, Ref.of(prior), reason, content=prior, args=args)

    def run(self, step: Step, context: RunContext) -> None:
        cluster = context.cluster
        # olm-operator finds the Subscription's spec.config by the name of the installed CSV.
        if "subscription" in step.args and (
            live := cluster.get(Ref.from_document(step.args["subscription"]))
        ):
            cluster.patch(Ref.of(live), {"status": {"installedCSV": step.ref.name}}, "status")

        def write(live: Obj | None) -> Obj | None:
            if _is_being_deleted(live):
                context.waiter.poll(
                    step.ref, lambda: "being deleted" if _is_being_deleted(cluster.get(step.ref)) else None
                )
                live = cluster.get(step.ref)
            return self._write(step.content or {}, live, cluster, dry_run=False)

        def restore_managers(live: Obj | None) -> Obj | None:
            """Restores managedFields, or users' edits would pass for ours and be overwritten next time."""
            ours = [each for each in field_entries(live) if each.get("manager") == FIELD_MANAGER]
            entries = [*ours, *combined_entries(step.content, live)]
            return live and cluster.patch(step.ref, entries_patch(live, entries))

        context.update(step.ref, write)
        if editors(OLM, step.content):
            context.update(step.ref, restore_managers)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        with ignoring(404):  # an earlier step restores its CRD
            self._write(step.content or {}, cluster.get(step.ref), cluster, dry_run=True)

    def _write(self, prior: Obj, live: Obj | None, cluster: ClusterWriter, *, dry_run: bool) -> Obj | None:
        wanted = _as_new(prior, cluster)
        if live is None:
            return cluster.create(wanted, dry_run=dry_run)
        if CSV.matches(Ref.of(live)):
            reinstall(Ref.of(live), cluster, dry_run=dry_run)
            return None
        wanted = merge(OLM, wanted, user_edits(OLM, live, prior), lambda _: True).content
        own = {
            key: live["metadata"][key] for key in live["metadata"].keys() & {"resourceVersion", "finalizers"}
        }
        tokens = {key: live[key] for key in live.keys() & {"secrets"}}
        return cluster.replace(wanted | tokens | {"metadata": wanted["metadata"] | own}, dry_run=dry_run)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        creating = Permission(kind.group, kind.plural, "create", step.ref.namespace)
        return step_permissions(step, kind, "update") | {creating: ()} | escalation(step.content or {}, plan)


def _is_being_deleted(live: Obj | None) -> bool:
    return is_deleting(live) or phase_of(live) == "Deleting"


def _as_new(prior: Obj, cluster: ClusterWriter) -> Obj:
    """An object without what the API server fills in, and with its owners' present UIDs."""
    metadata = {
        key: prior["metadata"][key]
        for key in prior["metadata"].keys() & {"name", "namespace", "labels", "annotations"}
    }
    owners = []
    for owner, ref in zip(owners_of(prior), owner_refs(prior), strict=True):
        if uid := uid_of(cluster.get(ref)):
            owners.append(owner | {"uid": uid})
    fields = {key: value for key, value in prior.items() if key not in ("status", "secrets")}
    if prior["kind"] == kinds.SERVICE.name and prior["spec"].get("clusterIP") != "None":
        fields["spec"] = {key: value for key, value in prior["spec"].items() if key not in _ALLOCATED}
    return fields | {"metadata": metadata | ({"ownerReferences": owners} if owners else {})}


REMOVE_CSV, FORGET, RESTORE = RemoveCsv(), Forget(), Restore()
