"""Groups of reads that go together: a CRD's objects, a namespace's contents, a failed pod's evidence."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Generic, TypeVar

from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.crds import defined_kind, served_versions
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.health.pods import PodFailure
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, name_of
from kubectl_olm.kube.reader import Reader, workers
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import FailedRead, Read

T = TypeVar("T")

# These compute their answers and store nothing, so one that is down hides no object.
_METRICS_GROUPS = ("metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io")

CLUSTER_IDENTITY = kinds.NAMESPACE.ref("kube-system")
API_SERVER_ENDPOINTS = (
    kinds.ENDPOINTS.ref("kubernetes", "default"),
    kinds.ENDPOINT_SLICE.ref("kubernetes", "default"),
)


@dataclass(frozen=True)
class Inventory(Generic[T]):
    """A summary of each object of every kind that the garbage collector could delete."""

    items: list[T]
    cluster_scoped: frozenset[tuple[str, str]]  # group and kind
    gaps: tuple[FailedRead, ...]


def deletable_kinds(
    cluster: ClusterReader, virtual_apis: Collection[str]
) -> tuple[list[list[Kind]], list[FailedRead]]:
    """Each kind in all its versions, the preferred one first; and the APIs that did not answer."""

    def served(api_version: str) -> list[Kind] | FailedRead:
        try:
            return cluster.served(api_version, "delete")
        except ApiError as problem:
            return FailedRead("discover", api_version, "", "", problem.reason)

    apis = [
        each
        for each in cluster.api_versions(every=True)
        if each not in virtual_apis and each.partition("/")[0] not in _METRICS_GROUPS
    ]
    versions, gaps = defaultdict(list), []
    for answer in workers.map(served, apis):
        if isinstance(answer, FailedRead):
            gaps.append(answer)
        else:
            for kind in (each for each in answer if not (each.is_built_in and each.name == kinds.EVENT.name)):
                versions[kind.resource].append(kind)
    return list(versions.values()), gaps


def take_inventory(
    cluster: ClusterReader, namespace: str, virtual_apis: Collection[str], summary: Callable[[Obj], T | None]
) -> Inventory[T]:
    """Of one namespace, or with "" of the whole cluster. Only each object's summary stays in memory."""

    def listed(versions: list[Kind]) -> list[T] | FailedRead:
        """While a conversion webhook is down, only the version that objects are stored in can be read."""
        for kind in versions:
            try:
                return list(filter(None, map(summary, cluster.items(kind, namespace, metadata_only=True))))
            except ApiError as problem:
                failure = FailedRead("list", kind.resource, namespace, "", problem.reason)
                if problem.status == 405:  # it cannot be listed, so the garbage collector ignores it too
                    return []
        return failure

    served, gaps = deletable_kinds(cluster, virtual_apis)
    items: list[T] = []
    for answer in workers.map(listed, (each for each in served if each[0].namespaced or not namespace)):
        if isinstance(answer, FailedRead):
            gaps.append(answer)
        else:
            items += answer
    cluster_scoped = frozenset((each[0].group, each[0].name) for each in served if not each[0].namespaced)
    return Inventory(items, cluster_scoped, tuple(sorted(gaps)))


def read_custom_resources(reader: Reader, crds: Iterable[Obj]) -> None:
    for crd in crds:
        reader.cluster.learn(crd)
        kind = defined_kind(crd)
        if served_versions(crd):
            reader.items(kind, cached=kind in reader.cluster.addon.list_selectors)
        else:  # a list would answer 404, which reads as empty
            failure = FailedRead("list", kind.resource, "", "", "no version is served")
            reader.could_not(failure, Read(kind.ref("")))


def read_events(reader: Reader, ref: Ref) -> None:
    reader.items(kinds.EVENT, ref.namespace, fields=f"involvedObject.name={ref.name}")


def read_evidence(reader: Reader, failures: Iterable[PodFailure]) -> None:
    for failure in failures:
        read_events(reader, failure.ref)
        if failure.container:
            reader.log(failure.ref, failure.container, previous=failure.restarted)


def read_refs(reader: Reader, refs: Iterable[Ref]) -> None:
    """A ref with no name stands for all of its kind, which must be a known one."""
    for ref in refs:
        if ref.name:
            reader.get(ref)
        else:
            reader.items(reader.cluster.addon.known_kinds[ref.api_version, ref.kind], ref.namespace)


def read_contents(reader: Reader, holders: Collection[Obj], virtual_apis: Collection[str]) -> None:
    """All that deleting these CRDs and namespaces would delete. Of a namespace's objects, only metadata."""
    read_custom_resources(reader, (each for each in holders if each["kind"] == kinds.CRD.name))
    if namespaces := [name_of(each) for each in holders if each["kind"] == kinds.NAMESPACE.name]:
        served, gaps = deletable_kinds(reader.cluster, virtual_apis)
        for gap in gaps:
            reader.could_not(gap)
        for kind in (versions[0] for versions in served if versions[0].namespaced):
            for namespace in namespaces:
                reader.items(kind, namespace, metadata_only=True)
