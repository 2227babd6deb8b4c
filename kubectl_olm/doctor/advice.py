"""Commands that `doctor` advises: to make OLM retry, and to remove things without losing data."""

from kubectl_olm.base.text import one_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import caution, describe, kubectl, patch
from kubectl_olm.kube.health.rollout import replica_sets_of
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.csvs import own_deployments
from kubectl_olm.olm.operators import Operator

REPAIR = "kubectl olm doctor --fix"
DATA_STAYS = "its CRDs, their objects and all else that it owns stay"


def run_again(plan: Ref) -> str:
    """Makes OLM retry a failed InstallPlan."""
    return patch(plan, status={"phase": "Installing"})


def resolve_again(operator: Operator, installed: str | None) -> str:
    """Clears a Subscription's InstallPlan, which it would wait for even once that is deleted."""
    forgotten = dict.fromkeys(("installPlanRef", "installplan", "state"))
    return patch(operator.ref, status={"currentCSV": installed, "installedCSV": installed, **forgotten})


def delete_alone(ref: Ref) -> str:
    """Deletes an object, and orphans what it owns, be it a claim, a Secret or a custom resource."""
    return kubectl("delete", ref, "--cascade=orphan", "--ignore-not-found")


def stop_deployment(snapshot: Snapshot, ref: Ref) -> list[str]:
    """Deletes a Deployment and its pods, and nothing else that it owns."""
    snapshot.all(kinds.REPLICA_SET, ref.namespace)  # raises if they were not read
    owned = replica_sets_of(snapshot, ref)
    return [delete_alone(ref), *(kubectl("delete", Ref.of(each), "--ignore-not-found") for each in owned)]


def remove_csv(snapshot: Snapshot, csv: Obj) -> list[str]:
    """Deletes a CSV and stops its Deployments. The next install adopts what else it owned."""
    stops = (stop_deployment(snapshot, Ref.of(each)) for each in own_deployments(snapshot, csv))
    return [delete_alone(Ref.of(csv)), *(command for stop in stops for command in stop)]


def reinstall(operator: Operator, name: str) -> str:
    """Removes an operator's CSVs, and has OLM install CSV `name` rather than the channel's head.

    The spec is changed only once they are gone: while one exists, that makes OLM resolve, and then
    overwrite the Subscription's status with the one that it began with.
    """
    removals = (command for csv in operator.csvs for command in remove_csv(operator.snapshot, csv))
    return " && ".join(
        [*removals, patch(operator.ref, spec={"startingCSV": name}), resolve_again(operator, None)]
    )


def replace_with(operator: Operator, name: str) -> str:
    consequence = f"stops the operator until OLM has installed {one_line(name)}; {DATA_STAYS}"
    return caution(consequence, reinstall(operator, name))


def unexplained(ref: Ref) -> str:
    """The advice where only OLM's own message is known."""
    return f"no rule knows why; {describe(ref)}"
