"""The commands that make OLM look again at what it has given up on."""

import shlex

from kubectl_olm.base.text import one_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import caution, kubectl, patch
from kubectl_olm.kube.objects import Obj, is_owned_by
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.csvs import own_deployments
from kubectl_olm.olm.operators import Operator

REPAIR = "kubectl olm doctor --fix"
DATA_STAYS = "its CRDs, their objects and all else that it owns stay"


def operator_command(verb: str, operator: Operator, *more: str) -> str:
    """One of our own, which first checks what would be lost."""
    return shlex.join(
        ["kubectl", "olm", "operator", verb, operator.ref.name, "-n", operator.ref.namespace, *more]
    )


def run_again(plan: Ref) -> str:
    return patch(plan, status={"phase": "Installing"})


def resolve_again(operator: Operator, installed: str | None) -> str:
    """A Subscription that refers to an InstallPlan waits for it, even once it is gone."""
    forgotten = dict.fromkeys(("installPlanRef", "installplan", "state"))
    return patch(operator.ref, status={"currentCSV": installed, "installedCSV": installed, **forgotten})


def delete_alone(ref: Ref) -> str:
    """Whatever the object owns stays, be it a claim, a Secret or a custom resource."""
    return kubectl("delete", ref, "--cascade=orphan", "--ignore-not-found")


def stop_deployment(snapshot: Snapshot, ref: Ref) -> list[str]:
    """Deletes it and its pods, and nothing else that it owns."""
    owned = (
        each
        for each in snapshot.all(kinds.REPLICA_SET, ref.namespace)
        if is_owned_by(each, ref.kind, ref.name)
    )
    return [delete_alone(ref), *(kubectl("delete", Ref.of(each), "--ignore-not-found") for each in owned)]


def remove_csv(snapshot: Snapshot, csv: Obj) -> list[str]:
    """Deletes it and stops its Deployments. The next install adopts what else it owned."""
    stops = (stop_deployment(snapshot, Ref.of(each)) for each in own_deployments(snapshot, csv))
    return [delete_alone(Ref.of(csv)), *(command for stop in stops for command in stop)]


def reinstall(operator: Operator, name: str) -> str:
    """Removes whatever CSVs it has. Without `startingCSV`, OLM would then jump to the channel's head.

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
