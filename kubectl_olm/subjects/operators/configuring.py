"""A run that changes a Subscription's `spec.config`, and watches the operator take it."""

from kubectl_olm.engine.actions.wait import SOAK, WAIT
from kubectl_olm.engine.model import Step
from kubectl_olm.kube.objects import Obj, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.csvs import deployment_refs, own_deployments
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.subscription_config import config_changes, config_of, fields_not_applied
from kubectl_olm.subjects.operators.actions.subscription import CONFIGURE


def config_stages(operator: Operator, config: Obj, soak: float, *, awaits_health: bool) -> list[list[Step]]:
    """None if it has that config already."""
    if not (changes := config_changes(operator.subscription, config)):
        return []
    stages, former = [[CONFIGURE.step(operator.ref, config, changes)]], config_of(operator.subscription)
    if csv := operator.csv:
        stages.append(_config_waits(csv, operator.ref.namespace, config, former))
        if awaits_health:
            stages += [[WAIT.step(Ref.of(csv), "runs", "until it is healthy")], soak_steps(Ref.of(csv), soak)]
    return stages


def new_csv_config_waits(snapshot: Snapshot, operator: Operator, new: Obj) -> list[Step]:
    """OLM finds the config by `installedCSV`, so a new CSV may first succeed without it, and then roll again.

    There are none if the running Deployments lack it too, as when a webhook rewrites them.
    """
    config, old = config_of(operator.subscription), operator.csv
    if not config:
        return []
    if old and any(fields_not_applied(each, old, config, {}) for each in own_deployments(snapshot, old)):
        return []
    return _config_waits(new, operator.ref.namespace, config, {})


def _config_waits(csv: Obj, namespace: str, config: Obj, former: Obj) -> list[Step]:
    settings = {"csv": name_of(csv), "config": config, "former": former}
    reason = "until OLM has put the config into it"
    return [WAIT.step(each, "configured", reason, **settings) for each in deployment_refs(csv, namespace)]


def soak_steps(csv: Ref, seconds: float) -> list[Step]:
    return (
        [SOAK.step(csv, "runs", f"it must stay healthy for {seconds:g}s", lasts=seconds)] if seconds else []
    )
