"""The groups of reads that several commands share."""

from collections.abc import Iterable

from kubectl_olm.cluster.errors import ApiError
from kubectl_olm.cluster.reader import Reader, workers
from kubectl_olm.model import kinds
from kubectl_olm.model.crds import defined_kind, served_versions
from kubectl_olm.model.objects import Obj, dig, listed
from kubectl_olm.model.ref import Ref

CLUSTER_IDENTITY = kinds.NAMESPACE.ref("kube-system")
API_SERVER_ENDPOINTS = (
    kinds.ENDPOINTS.ref("kubernetes", "default"),
    kinds.ENDPOINT_SLICE.ref("kubernetes", "default"),
)
_RUN_TIME_KINDS = (
    kinds.API_SERVICE,
    kinds.CLUSTER_ROLE,
    kinds.CLUSTER_ROLE_BINDING,
    kinds.VALIDATING_WEBHOOK,
    kinds.MUTATING_WEBHOOK,
)


def read_health(reader: Reader, namespace: str) -> None:
    reader.get(kinds.PACKAGES_API, kinds.CSV.ref(kinds.PACKAGESERVER, namespace))
    reader.ask(kinds.PACKAGE.api_version)
    for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD):
        reader.items(kind, namespace)


def read_run_time_objects(reader: Reader) -> None:
    """What OLM makes outside its namespaces, where the garbage collector cannot follow."""
    for kind in _RUN_TIME_KINDS:
        reader.items(kind, labels="olm.owner")
    reader.items(kinds.ROLE_BINDING, "kube-system")


def read_custom_resources(reader: Reader, crds: Iterable[Obj], cached: bool = False) -> None:
    for crd in crds:
        reader.api.learn(crd)
        kind = defined_kind(crd)
        if served_versions(crd):
            reader.items(kind, cached=cached and kind == kinds.CSV)
        else:  # a list would answer 404, which reads as empty
            reader.could_not("list", kind.resource, "", "", ApiError(404, "no version is served"))


def read_events(reader: Reader, ref: Ref) -> None:
    reader.items(kinds.EVENT, ref.namespace, fields=f"involvedObject.name={ref.name}")


def read_namespace_contents(reader: Reader, namespaces: Iterable[str]) -> None:
    """The metadata of everything that deleting these namespaces would delete."""
    namespaces = list(namespaces)
    if not namespaces:
        return
    groups = listed(reader.api.client.request("GET", "/apis"), "groups")
    versions = ["v1", *(dig(group, "preferredVersion", "groupVersion") for group in groups)]

    def deletable(api_version: str) -> list[kinds.Kind]:
        try:
            return reader.api.served(api_version, "delete")
        except ApiError as problem:
            reader.could_not("discover", api_version, "", "", problem)
            return []

    # The packages API stores nothing, and is often down by now.
    for served in workers.map(deletable, (each for each in versions if each != kinds.PACKAGE.api_version)):
        for kind in served:
            for namespace in namespaces if kind.namespaced and kind.name != kinds.EVENT.name else ():
                reader.items(kind, namespace, metadata_only=True)
