"""The judges that a run must satisfy: of one rollout, of the whole, and of what worked before."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from kubectl_olm.diagnosis.catalog_rules import catalog_pods
from kubectl_olm.diagnosis.evidence import quoted
from kubectl_olm.diagnosis.health import catalog_part, own_pods, parts_of, troubles_of
from kubectl_olm.diagnosis.installation import own_controllers, own_image
from kubectl_olm.diagnosis.pods import container_states, has_crashed, trouble_of
from kubectl_olm.diagnosis.rollout import pods_of, rollout_of
from kubectl_olm.execution.waiting import Pending
from kubectl_olm.model import kinds
from kubectl_olm.model.checkpoint import Checkpoint
from kubectl_olm.model.finding import Finding, Severity, error
from kubectl_olm.model.objects import Obj, dig, is_true, mapped
from kubectl_olm.model.plan import Action, Plan
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.run import seconds_of
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.text import join
from kubectl_olm.model.workloads import Controller, Image, deployment_specs, main_container
from kubectl_olm.planning.merge import changes

COMEBACK_GRACE = 45.0
_RECONNECT_SECONDS = 5.0
_STEADY_SECONDS = 30.0


def deployment_rolled(snapshot: Snapshot, ref: Ref) -> Pending | None:
    deployment = snapshot.get(ref)
    if deployment is None:
        return Pending("it is gone")
    rollout = rollout_of(snapshot, deployment)
    return None if rollout.done else Pending(rollout.detail, rollout.trouble)


def csv_rolled(snapshot: Snapshot, csv: Obj, generations: dict[Ref, object]) -> Pending | None:
    """Only olm-operator moves a CSV on, and it may have died since its own rollout."""
    pending = _not_taken_up(snapshot, csv, generations) or parts_ready(snapshot, [kinds.PACKAGESERVER])
    return pending and replace(pending, trouble=pending.trouble or troubles_of(snapshot).get(Controller.OLM))


def _not_taken_up(snapshot: Snapshot, csv: Obj, generations: dict[Ref, object]) -> Pending | None:
    """For seconds after a CSV changes it still reads Succeeded, over the old pods.

    `generations` are its Deployments' from before the change. An admission webhook may keep one from
    ever matching the CSV, so any newer generation counts too.
    """
    for name, spec in deployment_specs(csv).items():
        ref = kinds.DEPLOYMENT.ref(name, Ref.of(csv).namespace)
        live = snapshot.get(ref)
        if live and generations.get(ref) == dig(live, "metadata", "generation"):
            wanted = {
                "apiVersion": ref.api_version,
                "kind": ref.kind,
                "metadata": live["metadata"],
                "spec": spec,
            }
            if any(change.new is not None for change in changes(live, wanted)):
                return Pending("olm-operator has not replaced its pods yet")
    return None


def parts_ready(snapshot: Snapshot, names: Collection[str]) -> Pending | None:
    waiting = [part for part in parts_of(snapshot) if part.name in names and not part.ready]
    if not waiting:
        return None
    troubles = troubles_of(snapshot)
    trouble = next((troubles[part.name] for part in waiting if part.name in troubles), None)
    failed = any(dig(snapshot.get(part.ref), "status", "phase") == "Failed" for part in waiting)
    api = parts_of(snapshot)[-1]
    finding = (api.finding if not api.ready else None) or waiting[0].finding
    detail = "; ".join(part.detail if len(names) == 1 else f"{part.name}: {part.detail}" for part in waiting)
    return Pending(detail, trouble, finding, COMEBACK_GRACE if failed else None)


def stays_up(snapshot: Snapshot) -> Pending | None:
    """A pod in a crash loop is ready between its crashes."""
    for pod in own_pods(snapshot):
        for state in filter(has_crashed, container_states(pod)):
            if snapshot.now - seconds_of(dig(state, "state", "running", "startedAt")) < _STEADY_SECONDS:
                return Pending(f"{Ref.of(pod)} has crashed, and must stay up for {_STEADY_SECONDS:g}s")
    return None


def healthy(snapshot: Snapshot, plan: Plan, names: Collection[str]) -> Pending | None:
    return _runs_the_plan(snapshot, plan) or parts_ready(snapshot, names)


def _runs_the_plan(snapshot: Snapshot, plan: Plan) -> Pending | None:
    """Guards against a tool that has quietly put the old image back."""
    for step in plan.steps:
        if step.action is not Action.ROLL_DEPLOYMENT:
            continue
        wanted, old, actual = map(
            own_image, (step.content, plan.before.get(step.ref), snapshot.get(step.ref))
        )
        if actual == old != wanted:
            message = f"{step.ref} has image {actual}, not {wanted}: something put it back during the run"
            return Pending(message, finding=error("changed-meanwhile", message, step.ref), grace=0)
    return None


def outgoing_pods_gone(snapshot: Snapshot) -> Pending | None:
    operator = own_controllers(snapshot).get(Controller.OLM)
    wanted = own_image(operator)
    if not (operator and wanted) or rollout_of(snapshot, operator).done:
        return None
    images = (Image.parse(main_container(pod["spec"])["image"]) for pod in pods_of(snapshot, operator))
    return None if all(map(wanted.same_build, images)) else Pending("the outgoing olm-operator still runs")


def came_back(snapshot: Snapshot, checkpoint: Checkpoint) -> Pending | None:
    """One that was deleted or replaced meanwhile is not missed."""
    catalogs = [each for ref in checkpoint.ready_catalogs if (each := snapshot.get(ref))]
    down = {Ref.of(each): catalog_part(each).detail for each in catalogs if not catalog_part(each).ready}
    for csv in filter(None, map(snapshot.get, checkpoint.working_operators)):
        if (phase := dig(csv, "status", "phase")) not in ("Succeeded", "Replacing", "Deleting"):
            down[Ref.of(csv)] = f"{phase}, {quoted(mapped(csv, 'status'))}"
    if not down:
        stale = list(_not_reconnected(snapshot, catalogs))
        return Pending(f"catalog-operator has not reconnected to {join(stale)} yet") if stale else None
    message = "these worked before the run and have not come back: " + "; ".join(
        f"{ref} ({why})" for ref, why in down.items()
    )
    pods = {ref: catalog_pods(snapshot, ref) for ref in down}
    troubles = [trouble for each in pods.values() for pod in each if (trouble := trouble_of(snapshot, pod))]
    evidence = tuple(f"{trouble.ref} {trouble.summary}" for trouble in troubles)
    finding = Finding("not-back", Severity.ERROR, message, next(iter(down)), None, evidence, tuple(down))
    # A big catalog takes minutes to load. While its pod is starting cleanly, only the timeout applies.
    loading = not troubles and all(any(map(_is_starting, each)) for each in pods.values())
    return Pending(
        join(f"{ref} ({why})" for ref, why in down.items()),
        None,
        finding,
        None if loading else COMEBACK_GRACE,
    )


def _is_starting(pod: Obj) -> bool:
    return not is_true(pod, "Ready") and not any(state.get("restartCount") for state in container_states(pod))


def _not_reconnected(snapshot: Snapshot, catalogs: list[Obj]) -> Iterator[Ref]:
    """READY is the old catalog-operator's word until the new one has connected. It gets a moment to."""
    operator = own_controllers(snapshot).get(Controller.CATALOG)
    pods = pods_of(snapshot, operator) if operator else []
    born = max((seconds_of(dig(pod, "metadata", "creationTimestamp")) for pod in pods), default=0)
    started = [
        seconds_of(dig(each, "state", "running", "startedAt"))
        for pod in pods
        for each in container_states(pod)
    ]
    if snapshot.now - max([born, *started]) < _RECONNECT_SECONDS:
        for catalog in catalogs:
            connected = dig(catalog, "status", "connectionState", "lastConnect")
            if connected and seconds_of(connected) < born:
                yield Ref.of(catalog)
