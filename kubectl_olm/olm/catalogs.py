"""What a CatalogSource says of itself, and its pods."""

import re

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, labels_of, list_at, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.kube.workloads import pod_specs
from kubectl_olm.olm.controllers import Controller, main_container
from kubectl_olm.olm.health.installation import own_controllers
from kubectl_olm.olm.labels import CATALOG_LABEL


def catalog_state(catalog: Obj | None) -> str | None:
    return map_at(catalog, "status", "connectionState").get("lastObservedState")


def catalog_pods(snapshot: Snapshot, catalog: Ref, label: str = CATALOG_LABEL) -> list[Obj]:
    pods = snapshot.all(kinds.POD, catalog.namespace, CATALOG_LABEL)
    return [pod for pod in pods if labels_of(pod).get(label) == catalog.name]


def global_catalog_namespace(snapshot: Snapshot) -> str | None:
    """The one whose catalogs serve every namespace. None if catalog-operator's flags do not spell it out."""
    operator = own_controllers(snapshot).get(Controller.CATALOG)
    container = main_container(pod_specs(operator)[0]) if operator else {}
    words = " ".join(map(str, (*list_at(container, "command"), *list_at(container, "args"))))
    flag = re.search(r" --?namespace[= ]([a-z0-9-]+)", words)
    return flag[1] if flag else None
