"""What a run waits for: one rollout, and the health of the whole."""

from collections.abc import Collection
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.model import Plan
from kubectl_olm.engine.running.waiting import Pending
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import error
from kubectl_olm.kube.health.pods import container_states, has_crashed
from kubectl_olm.kube.health.rollout import pods_of, rollout_of
from kubectl_olm.kube.images import Image
from kubectl_olm.kube.objects import LAST_APPLIED, Obj, annotations_of, dig, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.merge import changes
from kubectl_olm.olm.addon import OLM, deployment_specs
from kubectl_olm.olm.controllers import (
    Controller,
    is_stuck,
    main_container,
    own_controllers,
    own_csv,
    own_image,
    own_pods,
    own_server,
)
from kubectl_olm.olm.health.components import components_of, failures_of
from kubectl_olm.olm.kinds import PACKAGESERVER

FAILED_GRACE = 45.0  # a healthy CSV passes through Failed, but does not stay there
_STEADY_SECONDS = 30.0


def deployment_rolled(snapshot: Snapshot, ref: Ref) -> Pending | None:
    deployment = snapshot.get(ref)
    if deployment is None:
        return Pending("it is gone")
    rollout = rollout_of(snapshot, deployment)
    return None if rollout.done else Pending(rollout.detail, rollout.failure)


def csv_rolled(snapshot: Snapshot, csv: Obj, generations: dict[Ref, object]) -> Pending | None:
    """Pending until the CSV's new pods are ready. It also reports olm-operator, if that has died."""
    pending = _not_taken_up(snapshot, csv, generations) or components_ready(snapshot, [PACKAGESERVER])
    if pending and is_stuck(snapshot):  # those pods are about to be replaced
        pending = Pending(pending.detail, finding=pending.finding)
    return pending and replace(pending, failure=pending.failure or failures_of(snapshot).get(Controller.OLM))


def _not_taken_up(snapshot: Snapshot, csv: Obj, generations: dict[Ref, object]) -> Pending | None:
    """For seconds after a CSV changes it still reads Succeeded, over the old pods.

    `generations` are its Deployments' from before the change. An admission webhook may keep one from
    ever matching the CSV, so any newer generation counts too.
    """
    for name, spec in deployment_specs(csv).items():
        ref = kinds.DEPLOYMENT.ref(name, Ref.of(csv).namespace)
        live = snapshot.get(ref)
        if live and generations.get(ref) == dig(live, "metadata", "generation"):
            wanted = ref.bare_object() | {"metadata": live["metadata"], "spec": spec}
            if any(change.new is not None for change in changes(OLM, live, wanted)):
                return Pending("olm-operator has not replaced its pods yet")
    return None


def annotations_taken_up(snapshot: Snapshot) -> Pending | None:
    """olm-operator copies a CSV's annotations to its pods, so a change of one alone replaces them."""
    csv, server = own_csv(snapshot), own_server(snapshot)
    wanted, actual = annotations_of(csv), annotations_of(map_at(server, "spec", "template"))
    if csv and server and any(wanted.get(key) != actual.get(key) for key in (*wanted, LAST_APPLIED)):
        return Pending("olm-operator has not replaced packageserver's pods yet")
    return None


def components_ready(snapshot: Snapshot, names: Collection[str]) -> Pending | None:
    waiting = [part for part in components_of(snapshot) if part.name in names and not part.ready]
    if not waiting:
        return None
    failures = failures_of(snapshot)
    failure = next((failures[part.name] for part in waiting if part.name in failures), None)
    failed = any(dig(snapshot.get(part.ref), "status", "phase") == "Failed" for part in waiting)
    api = components_of(snapshot)[-1]
    finding = (api.finding if not api.ready else None) or waiting[0].finding
    details = {part.name: part.progress or part.detail for part in waiting}
    detail = "; ".join(text if len(names) == 1 else f"{name}: {text}" for name, text in details.items())
    return Pending(detail, failure, finding=finding, grace=FAILED_GRACE if failed else None)


def stays_up(snapshot: Snapshot) -> Pending | None:
    """Pending until each container that has crashed has run for a while. It is Ready between crashes."""
    for pod in own_pods(snapshot):
        for state in filter(has_crashed, container_states(pod)):
            if snapshot.since(dig(state, "state", "running", "startedAt")) < _STEADY_SECONDS:
                return Pending(f"{Ref.of(pod)} has crashed, and must stay up for {_STEADY_SECONDS:g}s")
    return None


def healthy(snapshot: Snapshot, plan: Plan, names: Collection[str]) -> Pending | None:
    return _runs_the_plan(snapshot, plan) or components_ready(snapshot, names)


def _runs_the_plan(snapshot: Snapshot, plan: Plan) -> Pending | None:
    """Guards against a tool that has quietly put the old image back."""
    for ref, content in plan.written.items():
        if not deployment_specs(content):
            continue
        wanted, old, actual = map(own_image, (content, plan.before.get(ref), snapshot.get(ref)))
        if actual == old != wanted:
            message = f"{ref} has image {actual}, not {wanted}: something put it back during the run"
            return Pending(message, finding=error(Code.CHANGED_MEANWHILE, message, ref), grace=0)
    return None


def outgoing_pods_gone(snapshot: Snapshot) -> Pending | None:
    operator = own_controllers(snapshot).get(Controller.OLM)
    wanted = own_image(operator)
    if not (operator and wanted) or rollout_of(snapshot, operator).done:
        return None
    images = (Image.parse(main_container(pod["spec"])["image"]) for pod in pods_of(snapshot, operator))
    return None if all(map(wanted.same_build, images)) else Pending("the outgoing olm-operator still runs")
