"""Objects as trees in which list items have keys, so that they compare and merge one by one."""

import json
from collections.abc import Iterator
from typing import Any

from kubectl_olm.base.disclosure import is_flag
from kubectl_olm.kube import kinds
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldChange, FieldPath

ITEM_KEYS = {
    "containers": "name",
    "initContainers": "name",
    "volumes": "name",
    "env": "name",
    "imagePullSecrets": "name",
    "deployments": "name",
    "volumeMounts": "mountPath",
    "ports": "containerPort",
}
_COMMAND_LINES = ("command", "args")
_SETS = ("rules", "subjects", "tolerations", "envFrom")
_POD_FIELDS = (*ITEM_KEYS, *_COMMAND_LINES, "tolerations", "envFrom", "strategy")
# What a field's name means depends on the kind. In any other kind or field, a list is one value.
_KNOWN_FIELDS: dict[kinds.Kind, tuple[str, ...]] = {
    **dict.fromkeys((kinds.DEPLOYMENT, kinds.JOB, kinds.POD), _POD_FIELDS),
    **dict.fromkeys((kinds.ROLE, kinds.CLUSTER_ROLE), ("rules",)),
    **dict.fromkeys((kinds.ROLE_BINDING, kinds.CLUSTER_ROLE_BINDING), ("subjects",)),
    kinds.SERVICE_ACCOUNT: ("imagePullSecrets",),
}
# Half of one of these from each side would be invalid.
_ATOMIC_ITEMS = ("env", "volumes", "imagePullSecrets")
_LOOSE_MAPS = ("metadata", "labels", "annotations", "nodeSelector", "spec")


class Keyed(dict[str, Any]):
    """A list, by "[key]"."""


class Atomic(dict[str, Any]):
    """A map that is one value."""


def with_keyed_lists(addon: Addon, obj: Obj) -> Obj:
    ref = Ref.of(obj)
    added = dict.fromkeys(addon.keyed_kinds, (*_POD_FIELDS, "rules"))
    known = next((fields for kind, fields in (_KNOWN_FIELDS | added).items() if kind.matches(ref)), ())
    return dict(_branch(obj, "", known))


def _branch(value: Any, field: str, known: tuple[str, ...]) -> Any:
    if isinstance(value, dict):
        if field == "strategy" and field in known:
            return Atomic(value)
        return {key: _branch(child, key, known) for key, child in value.items()}
    if not isinstance(value, list) or field not in known:
        return value
    if field in _COMMAND_LINES:
        return _keyed(_flags(value))
    if not all(isinstance(item, dict) for item in value):
        return value
    if field in _SETS:
        return _keyed((json.dumps(item, sort_keys=True), Atomic(item)) for item in value)
    key = ITEM_KEYS.get(field)
    if key and all(key in item for item in value):
        return _keyed(
            (item[key], Atomic(item) if field in _ATOMIC_ITEMS else _branch(item, "", known))
            for item in value
        )
    return value


def with_plain_lists(tree: Any) -> Any:
    if isinstance(tree, Keyed):
        return [
            part
            for item in tree.values()
            for part in (item if isinstance(item, tuple) else [with_plain_lists(item)])
        ]
    if isinstance(tree, dict):
        return {key: with_plain_lists(child) for key, child in tree.items()}
    return tree


def _keyed(pairs: Iterator[tuple[object, Any]]) -> Keyed:
    keyed = Keyed()
    for key, item in pairs:
        label = f"[{key}]"
        while label in keyed:
            label = f"{label[:-1]} again]"
        keyed[label] = item
    return keyed


def _flags(words: list[str]) -> Iterator[tuple[str, tuple[str, ...]]]:
    """A flag and its value are one item, whether written with one dash or two, with `=` or without."""
    groups: list[list[str]] = []
    for word in map(str, words):
        previous = groups[-1][0] if groups and len(groups[-1]) == 1 else ""
        if previous.startswith("-") and "=" not in previous and not word.startswith("-"):
            groups[-1].append(word)
        else:
            groups.append([word])
    for group in groups:
        flag = group[0].partition("=")[0]
        # Any other word with a dash may hold a value. It keeps one dash, and `path_text` withholds it.
        dashes = "--" if is_flag(flag) else "-"
        yield dashes + flag.lstrip("-") if flag.startswith("-") else "word", tuple(group)


def _is_branch(value: Any) -> bool:
    return isinstance(value, dict) and not isinstance(value, Atomic)


def differences(old: Any, new: Any, path: FieldPath = ()) -> Iterator[FieldChange]:
    """An added map comes leaf by leaf, so that both sides can add to it; a list item comes whole."""
    if old == new:
        return
    if path and not path[-1].startswith("["):
        if old is None and _is_branch(new):
            old = {}
        elif new is None and _is_branch(old) and (isinstance(old, Keyed) or path[-1] in _LOOSE_MAPS):
            new = {}
    if _is_branch(old) and _is_branch(new):
        for key in {**old, **new}:
            yield from differences(old.get(key), new.get(key), (*path, key))
    else:
        yield FieldChange(path, old, new)


def put(tree: Obj, path: FieldPath, value: Any) -> None:
    """None removes the field, and the maps that it leaves empty."""
    key, rest = path[0], path[1:]
    if not rest and value is not None:
        tree[key] = value
    elif not rest:
        tree.pop(key, None)
    elif key in tree or value is not None:
        if not isinstance(tree.get(key), dict):
            tree[key] = Keyed() if rest[0].startswith("[") else {}
        put(tree[key], rest, value)
        if not tree[key]:
            del tree[key]
