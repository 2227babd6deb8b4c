"""Tells an operator that is broken, so that an upgrade may be its cure, from one that is still installing."""

from kubectl_olm.kube.objects import Obj, annotations_of, map_at
from kubectl_olm.olm.csvs import is_outgoing, phase_of, seconds_unhealthy
from kubectl_olm.olm.groups import blames_its_group
from kubectl_olm.olm.health.operators import unready_deployments
from kubectl_olm.olm.operators import Operator

# Holds a CSV's properties while they are hidden from the resolver.
HIDDEN_PROPERTIES = "kubectl-olm/hidden-properties"
_INSTALL_SECONDS = 300  # after which OLM itself calls an install failed
# OLM sets these anew whatever the phase, so such a CSV cannot stay Replacing; or it waits for the old one.
_INCURABLE = (
    "CannotModifyStaticOperatorGroupProvidedAPIs",
    "InterOperatorGroupOwnerConflict",
    "InvalidInstallModes",
    "NoTargetNamespaces",
    "OperatorConditionNotUpgradeable",
)


def fails_forward(group: Obj) -> bool:
    return map_at(group, "spec").get("upgradeStrategy") == "TechPreviewUnsafeFailForward"


def is_hidden(csv: Obj | None) -> bool:
    return HIDDEN_PROPERTIES in annotations_of(csv)


def broken_csv(operator: Operator) -> Obj | None:
    """Its newest CSV, if that will not succeed by itself, and a newer one could replace it.

    The older ones, if OLM is stuck in a hop, are all Replacing. It may need the Deployments and their pods.
    """
    if not operator.csvs:
        return None
    newest, *older = operator.csvs
    status = map_at(newest, "status")
    if phase_of(newest) == "Succeeded" or is_outgoing(newest) or not all(map(is_outgoing, older)):
        return None
    if blames_its_group(status) or status.get("reason") in _INCURABLE:
        return None
    if not operator.awaits_csv and phase_of(operator.unfinished_plan) in ("Installing", "Failed"):
        return None  # not all of its bundle is there
    # A pod that restarts makes a CSV Failed for a moment, with this reason.
    has_failed = phase_of(newest) == "Failed" and status.get("reason") != "ComponentUnhealthy"
    snapshot = operator.snapshot
    if has_failed or any(map(is_hidden, older)) or seconds_unhealthy(snapshot, newest) > _INSTALL_SECONDS:
        return newest
    failures = (each.failure for each in unready_deployments(snapshot, newest).values())
    return newest if any(each and not each.may_pass for each in failures) else None
