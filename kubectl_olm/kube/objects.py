"""Accessors for Kubernetes objects, in which any field may be missing or null."""

import hashlib
import json
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

Obj = dict[str, Any]
K = TypeVar("K")
T = TypeVar("T")

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
FIELD_MANAGER = "kubectl-olm"


def dig(value: Any, *keys: str) -> Any:
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def list_at(value: Any, *keys: str) -> list[Any]:
    found = dig(value, *keys)
    return found if isinstance(found, list) else []


def map_at(value: Any, *keys: str) -> Obj:
    found = dig(value, *keys)
    return found if isinstance(found, dict) else {}


def is_object(value: Any) -> bool:
    """Whether an untrusted value has all that identifies an object."""
    identity = (dig(value, "apiVersion"), dig(value, "kind"), dig(value, "metadata", "name"))
    return all(part and isinstance(part, str) for part in identity)


def name_of(obj: Obj) -> str:
    return str(obj["metadata"]["name"])


def namespace_of(obj: Obj) -> str:
    return str(obj["metadata"].get("namespace") or "")


def labels_of(obj: Obj | None) -> Obj:
    return map_at(obj, "metadata", "labels")


def annotations_of(obj: Obj | None) -> Obj:
    return map_at(obj, "metadata", "annotations")


def finalizers_of(obj: Obj | None) -> list[str]:
    return list_at(obj, "metadata", "finalizers")


def owners_of(obj: Obj | None) -> list[Obj]:
    return list_at(obj, "metadata", "ownerReferences")


def field_entries(obj: Obj | None) -> list[Obj]:
    return list_at(obj, "metadata", "managedFields")


def uid_of(obj: Obj | None) -> str | None:
    return map_at(obj, "metadata").get("uid")


def is_owned_by(obj: Obj, kind: str, name: str) -> bool:
    return any(owner.get("kind") == kind and owner.get("name") == name for owner in owners_of(obj))


def is_deleting(obj: Obj | None) -> bool:
    return bool(dig(obj, "metadata", "deletionTimestamp"))


def condition(obj: Obj | None, kind: str) -> Obj:
    return next((each for each in list_at(obj, "status", "conditions") if each.get("type") == kind), {})


def is_true(obj: Obj | None, kind: str) -> bool:
    return condition(obj, kind).get("status") == "True"


def selects(selector: Obj, labels: Obj) -> bool:
    """Whether a LabelSelector matches. The empty one matches everything."""
    if any(labels.get(key) != value for key, value in map_at(selector, "matchLabels").items()):
        return False
    for term in list_at(selector, "matchExpressions"):
        operator, key = term.get("operator"), term.get("key")
        holds = labels.get(key) in list_at(term, "values") if operator in ("In", "NotIn") else key in labels
        if holds != (operator in ("In", "Exists")):
            return False
    return True


def checksum(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def grouped(items: Iterable[T], keys_of: Callable[[T], Iterable[K]]) -> dict[K, list[T]]:
    """An index, in which each item is listed under each of its keys."""
    index: dict[K, list[T]] = {}
    for item in items:
        for key in dict.fromkeys(keys_of(item)):
            index.setdefault(key, []).append(item)
    return index


def containers(pod_spec: Obj) -> list[Obj]:
    return [*list_at(pod_spec, "containers"), *list_at(pod_spec, "initContainers")]
