"""What the rest of the program may ask of a cluster, live or in memory."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, TypeVar

from kubectl_olm.base.clock import Clock, retry
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref

T = TypeVar("T")


@dataclass(frozen=True, order=True)
class Permission:
    """One thing that RBAC may allow."""

    group: str
    resource: str
    verb: str
    namespace: str = ""
    name: str = ""


EVERYTHING = Permission("*", "*", "*")


@dataclass(frozen=True)
class Address:
    server: str
    context: str | None
    namespace: str  # the context's


class ClusterReader(Protocol):
    address: Address
    addon: Addon
    clock: Clock

    def now(self) -> float:
        """The API server's time, so that laptops with wrong clocks agree about a Lease."""

    def identity(self) -> str | None:
        """Who the cluster says we are. None before Kubernetes 1.28, which cannot say."""

    def allows(self, permission: Permission) -> bool: ...

    def kubernetes_version(self) -> tuple[int, int] | None: ...

    def api_versions(self, *, every: bool = False) -> list[str]:
        """The preferred one of each group, or every one."""

    def served(self, api_version: str, verb: str = "get") -> list[Kind]: ...

    def probe_api(self, api_version: str) -> str | None:
        """Why an aggregated API does not answer, or None. Its APIService's own probe ignores certificates."""

    def kind_of(self, ref: Ref) -> Kind | None:
        """None if the cluster does not serve the kind."""

    def learn(self, crd: Obj) -> None:
        """Makes a CRD's kind known before discovery lists it."""

    def get(self, ref: Ref) -> Obj | None: ...

    def items(
        self,
        kind: Kind,
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        *,
        metadata_only: bool = False,
        cached: bool = False,
    ) -> Iterator[Obj]:
        """A kind that is not served has no items.

        `cached` reads the API server's watch cache. That may lag by a moment, but a selector then
        skips ten thousand objects without decoding each from etcd.
        """

    def log_tail(self, pod: Ref, container: str, lines: int, *, previous: bool) -> tuple[str, ...]: ...

    def forwarded(self, pod: Ref, port: int) -> AbstractContextManager[Path]:
        """A Unix socket that takes one connection to the pod's port."""

    def ask_live(self, key: str, question: Callable[["ClusterWriter"], list[Obj]]) -> list[Obj]:
        """Runs a check that needs dry runs or Secrets. A snapshot file keeps only its answer, under `key`."""


class ClusterWriter(ClusterReader, Protocol):
    retry_seconds: float  # how long one request is tried again

    def guarded(self, check: Callable[[], None]) -> "ClusterWriter":
        """The same cluster, with `check` called before each try of each write."""

    def create(self, obj: Obj, *, dry_run: bool = False) -> Obj: ...

    def replace(self, obj: Obj, subresource: str = "", *, dry_run: bool = False) -> Obj: ...

    def apply(self, obj: Obj, *, dry_run: bool = False) -> Obj:
        """Server-side, and by force."""

    def patch(self, ref: Ref, patch: Obj | list[Obj], subresource: str = "", *, dry_run: bool = False) -> Obj:
        """A list is a JSON Patch, a dict a merge patch."""

    def delete(self, ref: Ref, *, dry_run: bool = False, **options: Any) -> None:
        """An object that is gone already is no error."""

    def watch(
        self, kind: Kind, namespace: str, fields: str, on_change: Callable[[], None], stop: threading.Event
    ) -> None:
        """Calls back, from any thread, until `stop` is set. It may miss a change."""


def on_conflict(cluster: ClusterWriter, read_and_write: Callable[[], T]) -> T:
    """Repeats a read-modify-write that lost a race, or whose first reply was lost."""
    return retry(
        read_and_write,
        lambda problem, _: getattr(problem, "status", 0) == 409,
        cluster.retry_seconds,
        cluster.clock,
    )
