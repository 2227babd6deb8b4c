"""What a CatalogSource says of itself, and its pods."""

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, labels_of, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.labels import CATALOG_LABEL


def catalog_state(catalog: Obj | None) -> str | None:
    return map_at(catalog, "status", "connectionState").get("lastObservedState")


def catalog_pods(snapshot: Snapshot, catalog: Ref) -> list[Obj]:
    return [
        pod
        for pod in snapshot.all(kinds.POD, catalog.namespace, CATALOG_LABEL)
        if labels_of(pod).get(CATALOG_LABEL) == catalog.name
    ]
