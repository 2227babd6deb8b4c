"""A ClusterWriter over the store. Its requests pass the same Faults as those through the proxy."""

import copy
import json
import pickle
import threading
from dataclasses import replace

from kubectl_olm.engine.history.lock import HISTORY_NAMESPACE
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import Address
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.live.api import path_of
from kubectl_olm.kube.objects import FIELD_MANAGER, dig, namespace_of, uid_of
from kubectl_olm.kube.recorded.recording import is_selected
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.kinds import OLM_GROUP
from tests.support.memory.clock import KilledError
from tests.support.memory.fields import merged
from tests.support.memory.store import Store
from tests.support.proxy import Faults, Request


def _copied(value):
    """Several times quicker than copy.deepcopy."""
    return pickle.loads(pickle.dumps(value))


class MemoryApi:
    address = Address("memory", None, "default")
    addon = OLM
    retry_seconds = 15.0

    def __init__(self, store=None, manager=FIELD_MANAGER, faults=None):
        self.store, self._manager, self._faults = store or Store(), manager, faults or Faults()
        self.clock, self.now = self.store.clock, self.store.now
        self.killed = threading.Event()
        self._check = lambda: None

    def guarded(self, check):
        guarded = copy.copy(self)
        guarded._check = check
        return guarded

    def identity(self):
        return "admin"

    def allows(self, permission):
        return True

    def kubernetes_version(self):
        return 1, 34

    def api_versions(self, *, every=False):
        return sorted({kind.api_version for kind in self._kinds()})

    def served(self, api_version, verb="get"):
        return [kind for kind in self._kinds() if kind.api_version == api_version]

    def probe_api(self, api_version):
        return None

    def kind_of(self, ref):
        known = OLM.known_kinds.get((ref.api_version, ref.kind))
        return known or next((kind for kind in self._kinds() if kind.matches(ref)), None)

    def learn(self, crd):
        """It knows a kind as soon as its CRD is stored."""

    def log_tail(self, pod, container, lines, *, previous):
        return ()

    def ask_live(self, key, question):
        return question(self)

    def watch(self, kind, namespace, fields, on_change, stop):
        """The controllers have acted by the time a write returns."""

    def get(self, ref):
        return self.kind_of(ref) and self._request("GET", ref, None, lambda: self.store.objects.get(ref))

    def items(self, kind, namespace="", labels="", fields="", *, metadata_only=False, cached=False):
        def matches(obj):
            return namespace in ("", namespace_of(obj)) and is_selected(obj, labels, fields)

        found = self._request(
            "GET", kind.ref("", namespace), None, lambda: list(filter(matches, self.store.all(kind)))
        )
        for obj in found:
            yield {key: obj[key] for key in ("apiVersion", "kind", "metadata")} if metadata_only else obj

    def create(self, obj, *, dry_run=False):
        def made():
            if Ref.of(obj) in self.store.objects:
                raise ApiError(409, "already exists")
            return self.store.update(obj, self._manager)

        return self._write("POST", replace(Ref.of(obj), name=""), obj, made, dry_run)

    def replace(self, obj, subresource="", *, dry_run=False):
        def replaced():
            return self.store.existing(Ref.of(obj)) and self.store.update(obj, self._manager)

        return self._write("PUT", Ref.of(obj), obj, replaced, dry_run)

    def apply(self, obj, *, dry_run=False):
        return self._write("PATCH", Ref.of(obj), obj, lambda: self.store.apply(obj, self._manager), dry_run)

    def patch(self, ref, patch, subresource="", *, dry_run=False):
        def patched():
            obj = _copied(self.store.existing(ref))
            for each in patch if isinstance(patch, list) else ():
                *parents, key = each["path"].split("/")[1:]
                dig(obj, *parents)[key] = each["value"]
            return self.store.update(obj if isinstance(patch, list) else merged(obj, patch), self._manager)

        return self._write("PATCH", ref, patch, patched, dry_run)

    def delete(self, ref, *, dry_run=False, preconditions=None, **options):
        def deleted():
            if preconditions and uid_of(self.store.objects.get(ref)) not in (None, preconditions["uid"]):
                raise ApiError(409, "another object has that name")
            if not dry_run:
                self.store.delete(ref, options.get("propagationPolicy") == "Orphan")

        self._request("DELETE", ref, {}, deleted, dry_run)

    def _kinds(self):
        with self.store.mutex:
            built_in = (kind for kind in OLM.known_kinds.values() if not kind.group.endswith(OLM_GROUP))
            return [*built_in, *map(defined_kind, self.store.all(kinds.CRD))]

    def _write(self, method, ref, body, result, dry_run):
        return self._request(
            method,
            ref,
            body,
            result if dry_run else lambda: self.store.save(_copied(result())),
            dry_run,
        )

    def _request(self, method, ref, body, act, dry_run=False):
        if self.killed.is_set():
            raise KilledError
        if method != "GET":
            self._check()
        path = path_of(
            self.kind_of(ref) or kinds.Kind(ref.api_version, ref.kind, ref.kind), ref.namespace, ref.name
        )
        request = Request(
            method, path + "?dryRun=All" * dry_run, json.dumps(body, separators=(",", ":")).encode()
        )
        if status := self._faults.before(request):
            if status >= 300:
                raise ApiError(status, "injected")
            return {"message": "injected"}
        with self.store.mutex:
            reply = _copied(act())
            if request.is_write:
                self.store.controllers()
        self._faults.after(request)
        if request.is_write and ref.namespace != HISTORY_NAMESPACE and self._manager == FIELD_MANAGER:
            self.clock.wait(0.1)  # so that the journal gets its turns
        return reply
