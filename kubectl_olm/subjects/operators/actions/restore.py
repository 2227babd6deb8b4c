"""The action that brings back an object that OLM had made, with OLM's own marks on it."""

from kubectl_olm.engine.actions.apply import entries_patch, escalation
from kubectl_olm.engine.model import Action, Plan, RequiredPermissions, RunContext, Step, step_permissions
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter, Permission
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import FIELD_MANAGER, Obj, field_entries, is_deleting, owners_of, uid_of
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.manifests.merge import merge, user_edits
from kubectl_olm.manifests.ownership import combined_entries, editors
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.changes.actions import reinstall
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.kinds import CSV

_ALLOCATED = ("clusterIP", "clusterIPs")


class Restore(Action):
    """What people have edited since stays. A CSV that owned it may have a new UID by now."""

    name = "restore"
    is_restorable = False

    def step(self, prior: Obj, reason: str, subscription: Ref | None = None) -> Step:
        """A CSV names its Subscription."""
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
            if _is_going(live):
                context.waiter.poll(
                    step.ref, lambda: "being deleted" if _is_going(cluster.get(step.ref)) else None
                )
                live = cluster.get(step.ref)
            return self._write(step.content or {}, live, cluster, dry_run=False)

        def credit_editors(live: Obj | None) -> Obj | None:
            """Else their edits would pass for ours, and the next upgrade would overwrite them unasked."""
            ours = [each for each in field_entries(live) if each.get("manager") == FIELD_MANAGER]
            entries = [*ours, *combined_entries(step.content, live)]
            return live and cluster.patch(step.ref, entries_patch(live, entries))

        context.update(step.ref, write)
        if editors(OLM, step.content):
            context.update(step.ref, credit_editors)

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


def _is_going(live: Obj | None) -> bool:
    return is_deleting(live) or phase_of(live) == "Deleting"


def _as_new(prior: Obj, cluster: ClusterWriter) -> Obj:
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


RESTORE = Restore()
