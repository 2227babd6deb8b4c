"""How packageserver's Deployment stands to the CSV that olm-operator makes it from."""

from kubectl_olm.kube.health.rollout import rollout_of
from kubectl_olm.kube.objects import Obj, dig, is_deleting, list_at
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.kube.workloads import pod_specs
from kubectl_olm.olm.controllers import main_container
from kubectl_olm.olm.health.installation import own_csv, own_image, own_server

_POD_SETTINGS = ("nodeSelector", "tolerations", "affinity", "imagePullSecrets", "priorityClassName")
_SET_BY_OLM = "OPERATOR_CONDITION_NAME"


def current_server(snapshot: Snapshot) -> Obj | None:
    """The Deployment, once it runs the program that the CSV asks for."""
    csv, server = own_csv(snapshot), own_server(snapshot)
    wanted, actual = own_image(csv), own_image(server)
    if not (csv and server and wanted and actual and (wanted == actual or wanted.same_build(actual))):
        return None
    commands = [list_at(main_container(pod_specs(obj)[0]), "command") for obj in (csv, server)]
    return server if commands[0] == commands[1] else None


def holds_up_its_csv(snapshot: Snapshot) -> bool:
    """olm-operator waits for a Deployment to be ready before it looks at whether the CSV has changed."""
    csv, server = own_csv(snapshot), own_server(snapshot)
    waits = dig(csv, "status", "phase") in ("Installing", "Failed") and not is_deleting(csv)
    return waits and server is not None and not rollout_of(snapshot, server).done


def is_stuck(snapshot: Snapshot) -> bool:
    """The CSV asks for other pods than the unready ones, and olm-operator will not act on it."""
    csv, server = own_csv(snapshot), current_server(snapshot)
    return holds_up_its_csv(snapshot) and not (csv and server and _settings(csv) == _settings(server))


def _settings(workload: Obj) -> list[object]:
    pod = pod_specs(workload)[0]
    container = main_container(pod)
    variables = {each.get("name"): each.get("value") or None for each in list_at(container, "env")}
    variables.pop(_SET_BY_OLM, None)
    values = (container.get("args"), container.get("resources"), *map(pod.get, _POD_SETTINGS))
    return [variables, *(each or None for each in values)]
