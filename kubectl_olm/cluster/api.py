"""Kubernetes verbs on plain dicts."""

import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from kubectl_olm.cluster.client import JSON, Client
from kubectl_olm.cluster.errors import ApiError
from kubectl_olm.model.crds import defined_kind, schemas
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.kinds import KNOWN, POD, Kind
from kubectl_olm.model.objects import FIELD_MANAGER, Obj, dig, listed
from kubectl_olm.model.ref import Ref

PAGE_SIZE = 500
_ANSWER_SECONDS = 10
_METADATA_ONLY = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"


def group_path(api_version: str) -> str:
    return f"/{'apis' if '/' in api_version else 'api'}/{quote(api_version)}"


def path_of(kind: Kind, namespace: str = "", name: str = "") -> str:
    parts = [*(["namespaces", namespace] if namespace and kind.namespaced else []), kind.plural, name]
    return group_path(kind.api_version) + "".join(f"/{quote(part, safe=':')}" for part in parts if part)


class Api:
    def __init__(self, client: Client, manager: str = FIELD_MANAGER) -> None:
        self.client = client
        self._manager = manager
        self._kinds = dict(KNOWN)
        self._discovery_lock = threading.Lock()

    def learn(self, crd: Obj) -> None:
        """Knows a CRD's kind before discovery lists it."""
        for version in schemas(crd):
            kind = defined_kind(crd, version)
            self._kinds[kind.api_version, kind.name] = kind

    def kind_of(self, ref: Ref) -> Kind | None:
        """None if the cluster does not serve the kind."""
        key = (ref.api_version, ref.kind)
        if key not in self._kinds:
            with self._discovery_lock:
                self._kinds.update(((kind.api_version, kind.name), kind) for kind in self.served(key[0]))
        return self._kinds.get(key)

    def served(self, api_version: str, verb: str = "get", tries: int = 6) -> list[Kind]:
        resources = listed(self._get(group_path(api_version), tries=tries), "resources")
        return [
            Kind(api_version, each["kind"], each["name"], each["namespaced"])
            for each in resources
            if "/" not in each["name"] and verb in listed(each, "verbs")
        ]

    def why_no_answer(self, api_version: str) -> str | None:
        """Asks an aggregated API itself. The probe behind its APIService trusts any certificate."""
        try:
            self.client.request("GET", group_path(api_version), tries=1, timeout=_ANSWER_SECONDS)
        except OlmError as problem:
            if problem.code == "unauthorized":  # it is the API server's login that was refused
                return "Unauthorized"
            return None if getattr(problem, "status", 0) == 403 else problem.message
        return None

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
        **settings: Any,
    ) -> Iterator[Obj]:
        """Pages through a list; a kind that is not served has no items.

        `cached` reads the API server's watch cache. That may lag by a moment, but a selector then
        skips ten thousand copied CSVs without decoding each from etcd.
        """
        query: Obj = {"limit": PAGE_SIZE, "labelSelector": labels, "fieldSelector": fields}
        query = {key: value for key, value in query.items() if value}
        position = {"resourceVersion": "0"} if cached else {}
        accept = _METADATA_ONLY if metadata_only else JSON
        while True:
            try:
                page = self._get(path_of(kind, namespace), query | position, accept=accept, **settings)
            except ApiError as problem:
                if problem.status != 410 or "continue" not in position:
                    raise
                position = {}  # the token expired; callers key items by name, so repeats are harmless
                continue
            for item in listed(page, "items"):
                yield {**item, "apiVersion": kind.api_version, "kind": kind.name}
            if not (token := dig(page, "metadata", "continue")):
                return
            position = {"continue": token}

    def create(self, obj: Obj, dry_run: bool = False, **settings: Any) -> Obj:
        collection = self.path(Ref.of(obj)).rpartition("/")[0]
        return self._write("POST", collection, obj, {}, dry_run, **settings)

    def replace(self, obj: Obj, subresource: str = "", dry_run: bool = False, **settings: Any) -> Obj:
        return self._write("PUT", self.path(Ref.of(obj), subresource), obj, {}, dry_run, **settings)

    def apply(self, obj: Obj, dry_run: bool = False) -> Obj:
        content_type = "application/apply-patch+yaml"
        path = self.path(Ref.of(obj))
        return self._write("PATCH", path, obj, {"force": "true"}, dry_run, content_type=content_type)

    def patch(self, ref: Ref, patch: Obj | list[Obj], subresource: str = "", dry_run: bool = False) -> Obj:
        """A list is a JSON Patch, a dict a merge patch."""
        content_type = f"application/{'json' if isinstance(patch, list) else 'merge'}-patch+json"
        return self._write(
            "PATCH", self.path(ref, subresource), patch, {}, dry_run, content_type=content_type
        )

    def delete(self, ref: Ref, dry_run: bool = False, **options: Any) -> None:
        body = {"propagationPolicy": "Background", **options, **({"dryRun": ["All"]} if dry_run else {})}
        try:
            self.client.request("DELETE", self.path(ref), {"dryRun": "All"} if dry_run else None, body)
        except ApiError as problem:
            if problem.status != 404:
                raise

    def log_tail(self, pod: Ref, container: str, previous: bool, lines: int) -> tuple[str, ...]:
        query = {"container": container, "tailLines": lines, "previous": previous, "limitBytes": 2**20}
        path = path_of(POD, pod.namespace, pod.name) + "/log"
        return tuple(self.client.request("GET", path, query, accept="*/*", tries=1).splitlines())

    def path(self, ref: Ref, subresource: str = "") -> str:
        kind = self.kind_of(ref)
        if kind is None:
            raise ApiError(404, f"the cluster does not serve {ref.kind} in {ref.api_version}")
        return path_of(kind, ref.namespace, ref.name) + (f"/{subresource}" if subresource else "")

    def _get(self, path: str, query: Obj | None = None, **settings: Any) -> Obj | None:
        try:
            return dict(self.client.request("GET", path, query, **settings))
        except ApiError as problem:
            if problem.status != 404:
                raise
        return None

    def _write(self, method: str, path: str, body: Any, query: Obj, dry_run: bool, **settings: Any) -> Obj:
        query = {"fieldManager": self._manager, **query, **({"dryRun": "All"} if dry_run else {})}
        return dict(self.client.request(method, path, query, body, **settings))
