"""What a run on an operator waits for."""

from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.engine.model import RunContext, Step
from kubectl_olm.engine.running.waiting import Pending, Wait
from kubectl_olm.kube.finding import error
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.health.pods import container_states, failure_of, has_crashed
from kubectl_olm.kube.health.rollout import pods_of
from kubectl_olm.kube.objects import condition, dig, map_at, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.addon import olm_owner
from kubectl_olm.olm.changes.conditions import FAILED_GRACE
from kubectl_olm.olm.csvs import own_deployments, phase_of
from kubectl_olm.olm.health.operators import is_csv_healthy, unready_deployments
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN
from kubectl_olm.olm.ownership import read_run_time_objects
from kubectl_olm.olm.subscription_config import fields_not_applied


def runs(step: Step, context: RunContext) -> Wait:
    """Waits until the step's CSV is healthy. With `lasts` it is a soak, in which no pod may crash."""
    plan_name, replaced = step.args.get("installPlan"), step.args.get("replaces")
    restarts: dict[object, int] = {}

    def condition(snapshot: Snapshot) -> Pending | None:
        pending = plan_name and _plan_is_done(snapshot, INSTALL_PLAN.ref(plan_name, step.ref.namespace))
        pending = pending or csv_runs(snapshot, step.ref)
        if not pending and replaced and snapshot.get(CSV.ref(replaced, step.ref.namespace)):
            pending = Pending(f"OLM has not deleted {replaced} yet")
        return (_new_crash(snapshot, step.ref, restarts) if "lasts" in step.args else None) or pending

    return Wait(step.ref, condition, lasts=step.args.get("lasts", 0))


def is_reinstalled(step: Step, context: RunContext) -> Wait:
    """Waits until OLM has acted on a restored CSV, whatever comes of it."""

    def condition(snapshot: Snapshot) -> Pending | None:
        status = map_at(snapshot.get(step.ref), "status")
        is_unseen = status.get("reason") in (None, "NeedsReinstall", "RequirementsUnknown")
        is_early = is_unseen or status.get("phase") == "InstallReady"
        return Pending("OLM has not installed it again yet") if is_early else None

    return Wait(step.ref, condition)


def is_configured(step: Step, context: RunContext) -> Wait:
    """Waits until OLM has put a Subscription's new config into the step's Deployment."""

    def condition(snapshot: Snapshot) -> Pending | None:
        csv, live = snapshot.get(CSV.ref(step.args["csv"], step.ref.namespace)), snapshot.get(step.ref)
        if not (csv and live):
            return Pending("it, or its CSV, does not exist")
        fields = fields_not_applied(live, csv, step.args["config"], step.args["former"])
        return Pending(f"OLM has not changed its {join(fields)} yet") if fields else None

    return Wait(step.ref, condition)


def _plan_is_done(snapshot: Snapshot, ref: Ref) -> Pending | None:
    plan = snapshot.get(ref)
    if phase_of(plan) == "Failed":
        message = f"{ref} has failed: {quoted(condition(plan, 'Installed'))}"
        return Pending(message, finding=error(Code.INSTALL_PLAN_FAILED, message, ref), grace=0)
    if plan is None or phase_of(plan) == "Complete":
        return None
    return Pending(one_line(f"its InstallPlan is being carried out. {dig(plan, 'status', 'message') or ''}"))


def csv_runs(snapshot: Snapshot, ref: Ref) -> Pending | None:
    """None if the CSV is healthy, else what it still lacks."""
    if (csv := snapshot.get(ref)) is None:
        return Pending("it does not exist")
    if is_csv_healthy(snapshot, csv):
        return None
    status, unready = map_at(csv, "status"), unready_deployments(snapshot, csv)
    detail = join(f"{each.name}: {rollout.detail}" for each, rollout in unready.items())
    message = f"{ref} is {status.get('phase', 'new')}: {quoted(status)}"
    return Pending(
        detail or one_line(f"{status.get('phase', 'new')}: {status.get('message') or ''}"),
        next((rollout.failure for rollout in unready.values() if rollout.failure), None),
        finding=error(Code.CSV_NOT_SUCCEEDED, message, ref),
        grace=FAILED_GRACE if status.get("phase") == "Failed" else None,
    )


def _new_crash(snapshot: Snapshot, ref: Ref, restarts: dict[object, int]) -> Pending | None:
    """Counts restarts, since a pod in a crash loop is ready between its crashes."""
    csv = snapshot.get(ref)
    for pod in (
        pod for each in (own_deployments(snapshot, csv) if csv else ()) for pod in pods_of(snapshot, each)
    ):
        for state in container_states(pod):
            now = state.get("restartCount", 0)
            if restarts.setdefault((uid_of(pod), state.get("name")), now) < now and has_crashed(state):
                failure = failure_of(snapshot, pod)
                message = f"{Ref.of(pod)} crashed during the soak"
                finding = error(Code.CRASH_LOOP, message, Ref.of(pod))
                return Pending(message, failure and replace(failure, lasting=True), finding=finding, grace=0)
    return None


def is_gone(step: Step, context: RunContext) -> Wait:
    """Waits until nothing that OLM made for the step's CSV is left, in any namespace."""

    def condition(snapshot: Snapshot) -> Pending | None:
        own = [
            ref
            for ref, obj in snapshot.objects.items()
            if olm_owner(obj) == step.ref and not CSV.matches(ref)
        ]
        return Pending(f"{join(sorted(own))} still there") if own else None

    return Wait(step.ref, condition, read_run_time_objects)
