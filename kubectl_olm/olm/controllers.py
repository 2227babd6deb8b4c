"""Which workloads are OLM's own."""

from collections.abc import Iterable
from enum import StrEnum

from kubectl_olm.kube.objects import Obj, labels_of, list_at, name_of
from kubectl_olm.kube.workloads import containers, pod_specs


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
