"""A live cluster: Kubernetes' verbs on plain dicts."""

import copy
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any
from urllib.parse import quote

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.cluster import Address, ClusterWriter, Permission
from kubectl_olm.kube.crds import defined_kind, schemas
from kubectl_olm.kube.errors import ApiError, ignoring
from kubectl_olm.kube.kinds import POD, Kind
from kubectl_olm.kube.live.client import JSON, RETRY_SECONDS, Client
from kubectl_olm.kube.objects import FIELD_MANAGER, Obj, dig, list_at
from kubectl_olm.kube.ref import Ref

PAGE_SIZE = 500
_APPLY = "application/apply-patch+yaml"
_ANSWER_SECONDS = 10
_METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"

_WATCH_SECONDS = 120
RESTARTED = "RESTARTED"


def group_path(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"


def path_of(kind: Kind, namespace: str = "", name: str = "") -> str:
    parts = [*(["namespaces", namespace] if namespace and kind.namespaced else []), kind.plural, name]
    return group_path(kind.api_version) + "".join(f"/{quote(part, safe=':')}" for part in parts if part)


class Api:
    """A ClusterWriter, whose methods are described there."""

    def __init__(self, client: Client, addon: Addon, manager: str = FIELD_MANAGER) -> None:
        connection = client.connection
        self.client, self.clock, self.addon = client, client.clock, addon
        self.address = Address(connection.server, connection.context, connection.namespace)
        self.retry_seconds = RETRY_SECONDS
        self._manager = manager
        self._before_write: Callable[[], None] = lambda: None
        self._kinds = dict(addon.known_kinds)
        self._discovery_lock = threading.Lock()

    def guarded(self, check: Callable[[], None]) -> "Api":
        guarded = copy.copy(self)
        guarded._before_write = check
        return guarded

    def request(
        self, method: str, path: str, query: Obj | None = None, body: Any = None, **settings: Any
    ) -> Any:
        settings |= {"before_write": self._before_write, "retry_seconds": self.retry_seconds}
        return self.client.request(method, path, query, body, **settings)

    def now(self) -> float:
        return self.client.now()

    def identity(self) -> str | None:
        with suppress(ApiError):
            review = self._review("authentication.k8s.io", "SelfSubjectReview", {})
            return str(dig(review, "status", "userInfo", "username"))
        return None

    def allows(self, permission: Permission) -> bool:
        resource, _, subresource = permission.resource.partition("/")
        attributes = asdict(permission) | {"resource": resource, "subresource": subresource}
        spec = {"spec": {"resourceAttributes": attributes}}
        review = self._review("authorization.k8s.io", "SelfSubjectAccessReview", spec)
        return bool(dig(review, "status", "allowed"))

    def kubernetes_version(self) -> tuple[int, int] | None:
        with suppress(ApiError):
            if match := re.match(r"v([1-9])\.([0-9]+)", str(dig(self._get("/version"), "gitVersion"))):
                return int(match[1]), int(match[2])
        return None

    def api_versions(self, *, every: bool = False) -> list[str]:
        groups = list_at(self.request("GET", "/apis"), "groups")
        chosen = (
            list_at(group, "versions") if every else [group.get("preferredVersion")] for group in groups
        )
        return ["v1", *(dig(version, "groupVersion") for versions in chosen for version in versions)]

    def served(self, api_version: str, verb: str = "get") -> list[Kind]:
        return [
            Kind(api_version, each["kind"], each["name"], namespaced=each["namespaced"])
            for each in list_at(self._get(group_path(api_version), tries=6), "resources")
            if "/" not in each["name"] and verb in list_at(each, "verbs")
        ]

    def probe_api(self, api_version: str) -> str | None:
        try:
            self.request("GET", group_path(api_version), tries=1, timeout=_ANSWER_SECONDS)
        except OlmError as problem:
            if problem.code is Code.UNAUTHORIZED:  # it is the API server's login that was refused
                return "Unauthorized"
            return None if getattr(problem, "status", 0) == 403 else problem.message
        return None

    def kind_of(self, ref: Ref) -> Kind | None:
        key = (ref.api_version, ref.kind)
        if key not in self._kinds:
            with self._discovery_lock:
                self._kinds.update(((kind.api_version, kind.name), kind) for kind in self.served(key[0]))
        return self._kinds.get(key)

    def learn(self, crd: Obj) -> None:
        for version in schemas(crd):
            kind = defined_kind(crd, version)
            self._kinds[kind.api_version, kind.name] = kind

    def get(self, ref: Ref) -> Obj | None:
        return self._get(self.path(ref)) if self.kind_of(ref) else None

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
        query: Obj = {"limit": PAGE_SIZE, "labelSelector": labels, "fieldSelector": fields}
        query = {key: value for key, value in query.items() if value}
        position = {"resourceVersion": "0"} if cached else {}
        accept = _METADATA_ONLY if metadata_only else JSON
        while True:
            try:
                page = self._get(path_of(kind, namespace), query | position, accept=accept)
            except ApiError as problem:
                if problem.status != 410 or "continue" not in position:
                    raise
                position = {}  # the token expired; callers key items by name, so repeats are harmless
                continue
            for item in list_at(page, "items"):
                yield {**item, "apiVersion": kind.api_version, "kind": kind.name}
            if not (token := dig(page, "metadata", "continue")):
                return
            position = {"continue": token}

    def log_tail(self, pod: Ref, container: str, lines: int, *, previous: bool) -> tuple[str, ...]:
        query = {"container": container, "tailLines": lines, "previous": previous, "limitBytes": 2**20}
        path = path_of(POD, pod.namespace, pod.name) + "/log"
        return tuple(self.request("GET", path, query, accept="*/*", tries=1).splitlines())

    def forwarded(self, pod: Ref, port: int) -> AbstractContextManager[Path]:
        from kubectl_olm.kube.live.port_forward import forwarded

        return forwarded(self.client, self.path(pod), port)

    def ask_live(self, key: str, question: Callable[[ClusterWriter], list[Obj]]) -> list[Obj]:
        return question(self)

    def create(self, obj: Obj, *, dry_run: bool = False) -> Obj:
        return self._write("POST", self.path(Ref.of(obj)).rpartition("/")[0], obj, JSON, dry_run=dry_run)

    def replace(self, obj: Obj, subresource: str = "", *, dry_run: bool = False) -> Obj:
        return self._write("PUT", self.path(Ref.of(obj), subresource), obj, JSON, dry_run=dry_run)

    def apply(self, obj: Obj, *, dry_run: bool = False) -> Obj:
        return self._write("PATCH", self.path(Ref.of(obj)), obj, _APPLY, dry_run=dry_run)

    def patch(self, ref: Ref, patch: Obj | list[Obj], subresource: str = "", *, dry_run: bool = False) -> Obj:
        content_type = f"application/{'json' if isinstance(patch, list) else 'merge'}-patch+json"
        return self._write("PATCH", self.path(ref, subresource), patch, content_type, dry_run=dry_run)

    def delete(self, ref: Ref, *, dry_run: bool = False, **options: Any) -> None:
        body = {"propagationPolicy": "Background", **options, **({"dryRun": ["All"]} if dry_run else {})}
        with ignoring(404):
            self.request("DELETE", self.path(ref), {"dryRun": "All"} if dry_run else None, body)

    def watch(
        self, kind: Kind, namespace: str, fields: str, on_change: Callable[[], None], stop: threading.Event
    ) -> None:
        def on_event(event: str, obj: Obj) -> None:
            if event != RESTARTED:
                on_change()

        query = {"fieldSelector": fields} if fields else {}
        follow(self.client, path_of(kind, namespace), query, on_event, stop)

    def path(self, ref: Ref, subresource: str = "") -> str:
        kind = self.kind_of(ref)
        if kind is None:
            raise ApiError(404, f"the cluster does not serve {ref.kind} in {ref.api_version}")
        return path_of(kind, ref.namespace, ref.name) + (f"/{subresource}" if subresource else "")

    def _get(self, path: str, query: Obj | None = None, **settings: Any) -> Obj | None:
        with ignoring(404):
            return dict(self.request("GET", path, query, **settings))
        return None

    def _write(self, method: str, path: str, body: Any, content_type: str, *, dry_run: bool) -> Obj:
        query = {"fieldManager": self._manager} | ({"force": "true"} if content_type == _APPLY else {})
        query |= {"dryRun": "All"} if dry_run else {}
        return dict(self.request(method, path, query, body, content_type=content_type))

    def _review(self, group: str, kind: str, spec: Obj) -> Obj:
        """Reviews store nothing."""
        body = {"apiVersion": f"{group}/v1", "kind": kind, **spec}
        return dict(self.request("POST", f"/apis/{group}/v1/{kind.lower()}s", {"dryRun": "All"}, body))


def follow(
    client: Client,
    path: str,
    query: Obj,
    on_event: Callable[[str, Obj], None],
    stop: threading.Event,
    pause: float = 0.5,
) -> None:
    """Reports events from a background thread until `stop` is set.

    Each new watch starts with a RESTARTED event and then replays the current objects, so there
    is no position to lose when one expires.
    """

    def keep_watching() -> None:
        while not stop.is_set():
            events = client.stream(path, query | {"resourceVersion": 0}, _WATCH_SECONDS)
            with suppress(OlmError), closing(events):
                on_event(RESTARTED, {})
                for event in events:
                    if stop.is_set() or event.get("type") == "ERROR":
                        break
                    on_event(event["type"], event["object"])
            stop.wait(pause)

    threading.Thread(target=keep_watching, daemon=True).start()
