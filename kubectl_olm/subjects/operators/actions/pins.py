"""The actions that set and remove a pin."""

from collections.abc import Collection, Iterable, Mapping

from kubectl_olm.base.clock import timestamp
from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.model import Action, Plan, RequiredPermissions, RunContext, Step, step_permissions
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, is_deleting
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import SUBSCRIPTION
from kubectl_olm.olm.operators import OperatorNamespace
from kubectl_olm.olm.pins import Pin, is_pin, pin_manifest, pin_ref


class SetPin(Action):
    name = "pin"
    is_restorable = False

    def step(self, subscription: Ref, version: str, *, is_lasting: bool) -> Step:
        how_long = "until it is unpinned" if is_lasting else "for this hop"
        args = {"subscription": subscription.name, "version": version, "lasting": is_lasting}
        reason = f"OLM must choose {version} for {subscription.name}, {how_long}"
        return Step(self, pin_ref(subscription, is_lasting=is_lasting), reason, args=args)

    def run(self, step: Step, context: RunContext) -> None:
        cluster = context.cluster
        context.waiter.poll(step.ref, lambda: "being deleted" if is_deleting(cluster.get(step.ref)) else None)
        if (live := cluster.get(step.ref)) and not is_pin(live):
            raise OlmError("a CSV that is no pin has its name", code=Code.CONFLICT)
        if (manifest := _manifest(step, cluster)) is None:
            raise OlmError(f"Subscription {step.args['subscription']} is gone", code=Code.CHANGED_MEANWHILE)
        cluster.apply(manifest)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        if manifest := _manifest(step, cluster):  # else an earlier step restores its Subscription
            cluster.apply(manifest, dry_run=True)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return step_permissions(step, kind, "create", "patch", "delete")


def _manifest(step: Step, cluster: ClusterWriter) -> Obj | None:
    """Made at the write, since a restored Subscription has a new UID."""
    owner = cluster.get(SUBSCRIPTION.ref(step.args["subscription"], step.ref.namespace))
    return owner and pin_manifest(owner, step.args["version"], is_lasting=step.args["lasting"])


class RemovePin(Action):
    name = "unpin"
    is_restorable = False

    def step(self, pin: Pin) -> Step:
        owner = pin.subscription and pin.subscription.name
        reason = f"{pin.package} need not stay at {pin.version} any more"
        return Step(self, pin.ref, reason, args={"subscription": owner, "lasting": pin.is_lasting})

    def removes(self, step: Step, plan: Plan) -> Collection[Ref]:
        """A temporary one lives too briefly to own anything, and the check takes a list of every kind."""
        return (step.ref,) if step.args["lasting"] else ()

    def run(self, step: Step, context: RunContext) -> None:
        cluster = context.cluster
        if is_pin(cluster.get(step.ref)):
            cluster.delete(step.ref, propagationPolicy=context.propagation_policy(step))
        context.waiter.poll(step.ref, lambda: "being deleted" if is_pin(cluster.get(step.ref)) else None)
        if name := step.args["subscription"]:
            _have_olm_resolve(cluster, SUBSCRIPTION.ref(name, step.ref.namespace))

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        cluster.delete(step.ref, dry_run=True)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return step_permissions(step, kind, "delete")


def _have_olm_resolve(cluster: ClusterWriter, subscription: Ref) -> None:
    """It does so only when a Subscription changes. The status is OLM's, whoever manages the rest."""
    last = dig(cluster.get(subscription), "status", "lastUpdated")
    now = timestamp(cluster.now() + (last == timestamp(cluster.now())))
    with ignoring(404):
        cluster.patch(subscription, {"status": {"lastUpdated": now}}, "status")


PIN, UNPIN = SetPin(), RemovePin()


def temporary_pin_steps(namespace: OperatorNamespace, versions: Mapping[Ref, str]) -> Iterable[Step]:
    """Leaves exactly these temporary pins in the namespace."""
    wanted = [PIN.step(ref, version, is_lasting=False) for ref, version in versions.items()]
    kept = {step.ref for step in wanted}
    return [
        *wanted,
        *(UNPIN.step(pin) for pin in namespace.pins if not pin.is_lasting and pin.ref not in kept),
    ]
