"""What an API server and the garbage collector do to objects. No defaults, validation or admission."""

import itertools
import threading

from kubectl_olm.base.clock import timestamp
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind, defining
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.objects import dig, field_entries, finalizers_of, is_deleting, owners_of, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import OLM_GROUP
from tests.support.memory.clock import SkippingClock
from tests.support.memory.fields import entries_of, leaves, merged, owners_in, release_changed_fields, without


def _pruned(value, schema):
    if not isinstance(value, dict) or schema.get("x-kubernetes-preserve-unknown-fields"):
        return value
    known = schema.get("properties", {})
    return {key: _pruned(child, known[key]) for key, child in value.items() if key in known}


class Store:
    def __init__(self):
        self.objects, self.clock, self.mutex = {}, SkippingClock(), threading.RLock()
        self.controllers = lambda: None
        self._counter = itertools.count(1)

    def now(self):
        return 1_800_000_000 + self.clock.monotonic()

    def all(self, kind):
        return [obj for ref, obj in self.objects.items() if kind.matches(ref)]

    def crd_of(self, ref):
        return defining(self.all(kinds.CRD), ref)

    def existing(self, ref):
        if ref not in self.objects:
            raise ApiError(404, f"{ref} not found")
        return self.objects[ref]

    def update(self, obj, manager):
        old = self.objects.get(Ref.of(obj), {})
        owners = owners_in(field_entries(obj) or field_entries(old))
        changed = release_changed_fields(owners, old, obj)
        owners.setdefault((manager, "Update"), set()).update(changed)
        return self._with_server_metadata(obj, owners)

    def apply(self, config, manager):
        old = self.objects.get(Ref.of(config), {})
        owners, wanted = owners_in(field_entries(old)), set(leaves(config))
        dropped, obj = owners.pop((manager, "Apply"), set()) - wanted, old
        for path in dropped - {path for paths in owners.values() for path in paths}:
            obj = without(obj, path, config) if dig(config, *path) is None else obj
        obj = merged(obj, config)
        release_changed_fields(owners, old, obj)
        return self._with_server_metadata(obj, owners | {(manager, "Apply"): wanted})

    def save(self, obj):
        ref = Ref.of(obj)
        if obj != self.objects.get(ref):
            obj = merged(obj, {"metadata": {"resourceVersion": str(next(self._counter))}})
            self.objects[ref] = obj
        if is_deleting(obj) and not finalizers_of(obj):
            self.delete(ref)
        elif kinds.CRD.matches(ref):
            self.objects |= {
                Ref.of(each): self._pruned_by_schema(each) for each in self.all(defined_kind(obj))
            }
        return obj

    def delete(self, ref, orphan=False):
        if (obj := self.objects.get(ref)) is None:
            return
        if finalizers_of(obj):
            self.save(merged(obj, {"metadata": {"deletionTimestamp": timestamp(self.now())}}))
            return
        del self.objects[ref]
        for other in list(self.objects):
            inside = other.namespace == ref.name if kinds.NAMESPACE.matches(ref) else False
            owners = owners_of(each := self.objects.get(other))
            rest = [owner for owner in owners if owner["uid"] != uid_of(obj)]
            if inside or (kinds.CRD.matches(ref) and defined_kind(obj).matches(other)):
                self.delete(other)
            elif rest != owners and (rest or orphan):
                self.save(merged(each, {"metadata": {"ownerReferences": rest or None}}))
            elif rest != owners:
                self.delete(other)

    def _with_server_metadata(self, obj, owners):
        ref = Ref.of(obj)
        old, version = self.objects.get(ref), dig(obj, "metadata", "resourceVersion")
        if old and version not in (None, old["metadata"]["resourceVersion"]):
            raise ApiError(409, f"{ref} has been modified")
        if ref.namespace:
            self.existing(kinds.NAMESPACE.ref(ref.namespace))
        if ref.group == OLM_GROUP and not self.crd_of(ref):
            raise ApiError(404, f"{ref.kind} is not served")
        metadata = {
            "uid": uid_of(old) or f"uid-{next(self._counter)}",
            "resourceVersion": dig(old, "metadata", "resourceVersion"),
            "managedFields": entries_of(owners, obj["apiVersion"]) or None,
        }
        metadata |= {key: None for key in ("labels", "annotations") if not obj["metadata"].get(key)}
        return self._pruned_by_schema(merged(obj, {"metadata": metadata}))

    def _pruned_by_schema(self, obj):
        crd = self.crd_of(Ref.of(obj))
        envelope = {key: obj[key] for key in ("apiVersion", "kind", "metadata")}
        return (
            _pruned(obj, crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]) | envelope if crd else obj
        )
