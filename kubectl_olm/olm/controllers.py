"""OLM's own workloads: its two controllers, and packageserver with the CSV that it is made from."""

from collections.abc import Iterable
from enum import StrEnum

from kubectl_olm.kube import kinds
from kubectl_olm.kube.health.rollout import pods_of, rollout_of
from kubectl_olm.kube.images import Image
from kubectl_olm.kube.objects import Obj, containers, dig, is_deleting, labels_of, list_at, name_of
from kubectl_olm.kube.snapshot import Snapshot, per_snapshot
from kubectl_olm.olm.addon import pod_specs
from kubectl_olm.olm.kinds import CSV, PACKAGESERVER

_POD_SETTINGS = ("nodeSelector", "tolerations", "affinity", "imagePullSecrets", "priorityClassName")
_SET_BY_OLM = "OPERATOR_CONDITION_NAME"


class Controller(StrEnum):
    OLM = "olm-operator"
    CATALOG = "catalog-operator"


_BINARIES = {"olm": Controller.OLM, "catalog": Controller.CATALOG}


def main_container(pod_spec: Obj) -> Obj:
    """OLM's own container, even where a sidecar was put first."""
    ours = (*Controller, "packageserver")
    every = containers(pod_spec)
    return next((each for each in every if each.get("name") in ours), every[0] if every else {})


def controller_role(obj: Obj) -> Controller | None:
    """Which of OLM's controllers a Deployment is, told by the program that it runs."""
    if obj["kind"] != "Deployment":
        return None
    for container in containers(pod_specs(obj)[0]):
        for program in list_at(container, "command")[:1]:
            role = _BINARIES.get(str(program).rpartition("/")[2])
            if role and role in (name_of(obj), labels_of(obj).get("app"), container.get("name")):
                return role
    return None


def controllers(objects: Iterable[Obj]) -> dict[Controller, Obj]:
    return {role: obj for obj in objects if (role := controller_role(obj))}


def own_csv(snapshot: Snapshot) -> Obj | None:
    """packageserver's CSV."""
    return snapshot.get(CSV.ref(PACKAGESERVER, snapshot.namespace)) if snapshot.namespace else None


def own_server(snapshot: Snapshot) -> Obj | None:
    """packageserver's Deployment."""
    namespace = snapshot.namespace
    return snapshot.get(kinds.DEPLOYMENT.ref(PACKAGESERVER, namespace)) if namespace else None


@per_snapshot
def own_controllers(snapshot: Snapshot) -> dict[Controller, Obj]:
    return controllers(snapshot.all(kinds.DEPLOYMENT, snapshot.namespace)) if snapshot.namespace else {}


def own_image(workload: Obj | None) -> Image | None:
    """The image of OLM's own container in a Deployment or a CSV."""
    specs = pod_specs(workload) if workload else []
    return Image.parse(str(main_container(specs[0]).get("image"))) if specs else None


def olm_deployments(snapshot: Snapshot) -> list[Obj]:
    return list(filter(None, (*own_controllers(snapshot).values(), own_server(snapshot))))


def own_pods(snapshot: Snapshot) -> list[Obj]:
    return [pod for deployment in olm_deployments(snapshot) for pod in pods_of(snapshot, deployment)]


def current_server(snapshot: Snapshot) -> Obj | None:
    """packageserver's Deployment, if it has the image and command that its CSV asks for."""
    csv, server = own_csv(snapshot), own_server(snapshot)
    wanted, actual = own_image(csv), own_image(server)
    if not (csv and server and wanted and actual and (wanted == actual or wanted.same_build(actual))):
        return None
    commands = [list_at(main_container(pod_specs(obj)[0]), "command") for obj in (csv, server)]
    return server if commands[0] == commands[1] else None


def server_blocks_its_csv(snapshot: Snapshot) -> bool:
    """olm-operator waits for a Deployment to be ready before it looks at whether the CSV has changed."""
    csv, server = own_csv(snapshot), own_server(snapshot)
    waits = dig(csv, "status", "phase") in ("Installing", "Failed") and not is_deleting(csv)
    return waits and server is not None and not rollout_of(snapshot, server).done


def is_stuck(snapshot: Snapshot) -> bool:
    """packageserver's CSV has changed, but its old pods are not ready, so olm-operator does not act."""
    csv, server = own_csv(snapshot), current_server(snapshot)
    return server_blocks_its_csv(snapshot) and not (csv and server and _settings(csv) == _settings(server))


def _settings(workload: Obj) -> list[object]:
    pod = pod_specs(workload)[0]
    container = main_container(pod)
    variables = {each.get("name"): each.get("value") or None for each in list_at(container, "env")}
    variables.pop(_SET_BY_OLM, None)
    values = (container.get("args"), container.get("resources"), *map(pod.get, _POD_SETTINGS))
    return [variables, *(each or None for each in values)]
