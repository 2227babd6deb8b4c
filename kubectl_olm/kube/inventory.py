"""Lists the metadata of every object of every kind that the garbage collector could delete."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Generic, TypeVar

from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.snapshot import FailedRead

T = TypeVar("T")

# These compute their answers and store nothing, so one that is down hides no object.
_METRICS_GROUPS = ("metrics.k8s.io", "custom.metrics.k8s.io", "external.metrics.k8s.io")


@dataclass(frozen=True)
class Inventory(Generic[T]):
    items: list[T]
    cluster_scoped: frozenset[tuple[str, str]]  # group and kind
    gaps: tuple[FailedRead, ...]


def deletable_kinds(
    cluster: ClusterReader, storeless_apis: Collection[str]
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
        if each not in storeless_apis and each.partition("/")[0] not in _METRICS_GROUPS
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
    cluster: ClusterReader,
    namespace: str,
    storeless_apis: Collection[str],
    summary: Callable[[Obj], T | None],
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

    served, gaps = deletable_kinds(cluster, storeless_apis)
    items: list[T] = []
    for answer in workers.map(listed, (each for each in served if each[0].namespaced or not namespace)):
        if isinstance(answer, FailedRead):
            gaps.append(answer)
        else:
            items += answer
    cluster_scoped = frozenset((each[0].group, each[0].name) for each in served if not each[0].namespaced)
    return Inventory(items, cluster_scoped, tuple(sorted(gaps)))
