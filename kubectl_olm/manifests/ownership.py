"""managedFields: who installed an object, and how its fields become ours."""

import copy
import json
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.objects import FIELD_MANAGER, LAST_APPLIED, Obj, dig, field_entries, map_at
from kubectl_olm.manifests.field_change import FieldPath
from kubectl_olm.manifests.keyed_lists import ITEM_KEYS, put
from kubectl_olm.manifests.normalize import normalized

INVENTED_MANAGER = "before-first-apply"
_BUILT_IN_CONTROLLERS = (
    *("kube-controller-manager", "clusterrole-aggregation-controller", "kube-apiserver"),
    *("openshift-controller-manager", "service-ca-operator"),
)
_INSTALLERS = (
    "kubectl-create",
    "kubectl-client-side-apply",
    "kubectl-replace",
    "kubectl",
    "kubectl-last-applied",
    "operator-sdk",
    INVENTED_MANAGER,
)
# Only an object's creator can own these: they never change afterwards.
_CREATORS_FIELDS = {
    "Deployment": ("f:spec", "f:selector"),
    "CustomResourceDefinition": ("f:spec", "f:group"),
    "ClusterRoleBinding": ("f:roleRef",),
    "RoleBinding": ("f:roleRef",),
}
_ANNOTATION = ("f:metadata", "f:annotations", f"f:{LAST_APPLIED}")
_KEY_FIELDS = ("name", "mountPath", "containerPort", "protocol")


def content_entries(obj: Obj | None) -> list[Obj]:
    return [entry for entry in field_entries(obj) if not entry.get("subresource")]


def user_entries(addon: Addon, obj: Obj | None) -> list[Obj]:
    """The managedFields entries of installers and editors, without those of controllers."""
    controllers = {*_BUILT_IN_CONTROLLERS, *addon.managers}
    return [
        entry
        for entry in content_entries(obj)
        if entry.get("manager") not in controllers
        and not entry.get("manager", "").startswith("openshift.io/")
    ]


def editors(addon: Addon, obj: Obj | None) -> list[str]:
    """The field managers that are neither a controller nor this program."""
    return sorted({entry.get("manager", "") for entry in user_entries(addon, obj)} - {FIELD_MANAGER})


def combined_entries(*objects: Obj | None) -> list[Obj]:
    """One entry for each manager but ours, with the fields that it has in any of these."""
    found: dict[object, Obj] = {}
    for entry in copy.deepcopy([each for obj in objects for each in content_entries(obj)]):
        if entry.get("manager") != FIELD_MANAGER:
            first = found.setdefault((entry.get("manager"), entry.get("operation")), entry)
            _add(first["fieldsV1"], entry["fieldsV1"])
    return list(found.values())


def installers(addon: Addon, objects: Iterable[Obj]) -> set[str]:
    """The field managers that installed the objects. Ask before the last-applied annotation is stripped."""
    names = set(_INSTALLERS)
    for obj in objects:
        signs = [_ANNOTATION, *filter(None, [_CREATORS_FIELDS.get(obj["kind"])])]
        for entry in content_entries(obj):
            if any(dig(entry, "fieldsV1", *sign) is not None for sign in signs):
                names.add(entry["manager"])
    return names - {FIELD_MANAGER, *addon.managers}


def converted(obj: Obj, managers: Collection[str]) -> list[Obj] | None:
    """The entries with the managers' merged into ours, or None if there are none to merge."""
    taken = [each for each in content_entries(obj) if each.get("manager") in managers or _is_our_update(each)]
    if not taken:
        return None
    fields = _our_fields(obj)
    for entry in taken:
        if entry.get("apiVersion") == obj["apiVersion"]:
            _add(fields, map_at(entry, "fieldsV1"))
    # Our manifests never hold these, so owning them would make the next apply remove them.
    metadata = (("f:metadata", key) for key in ("f:finalizers", "f:ownerReferences"))
    for path in (_ANNOTATION, *metadata, ("f:status",)):
        put(fields, path, None)
    return _with_ours(obj, fields, [entry for entry in field_entries(obj) if entry not in taken])


def claiming(addon: Addon, live: Obj, content: Obj) -> list[Obj] | None:
    """Entries under which applying `content` removes all that it lacks; None if it does already.

    An apply removes only what its manager alone owns. After a server-side install nobody owns the
    defaulted `rollingUpdate`, and it would stay to make a Recreate Deployment invalid.
    """
    ours = _our_fields(live)
    others = copy.deepcopy([each for each in field_entries(live) if not _is_ours(each)])
    claimed = False
    for path in dropped_fields(addon, live, content):
        rivals = [entry["fieldsV1"] for entry in others if dig(entry, "fieldsV1", *path) is not None]
        if rivals or dig(ours, *path) is None:
            claimed = True
            put(ours, path, {})
            for fields in rivals:
                put(fields, path, None)
    return _with_ours(live, ours, [entry for entry in others if entry.get("fieldsV1")]) if claimed else None


def dropped_fields(addon: Addon, live: Obj, content: Obj) -> Iterator[FieldPath]:
    """The fields that `live` has and `content` lacks, in the notation of managedFields."""

    def walk(old: Any, new: Any, path: FieldPath) -> Iterator[FieldPath]:
        theirs = _members(live, new, path)
        for key, child in _members(live, old, path).items():
            # A map that is sent with only its defaults stays, so each of its other fields must be claimed.
            is_sent = isinstance(child, dict) and dig(content, *(each[2:] for each in (*path, key)))
            if key in theirs or (child and (is_sent or key in ("f:labels", "f:annotations"))):
                yield from walk(child, theirs.get(key), (*path, key))
            else:
                yield (*path, key)

    yield from walk(normalized(addon, live), normalized(addon, content), ())
    recreates = dig(content, "spec", "strategy", "type") == "Recreate"
    if recreates and dig(live, "spec", "strategy", "rollingUpdate"):
        yield ("f:spec", "f:strategy", "f:rollingUpdate")


def our_share(addon: Addon, live: Obj, content: Obj) -> Obj:
    """`content` without the fields that only another manager owns and that already have their value."""

    def walk(value: Any, wanted: Any, actual: Any, path: FieldPath) -> Any:
        members = _members(live, value, path)
        if not members or not any(dig(fields, *path) for fields in foreign):
            return value
        wanted_members, actual_members, kept = _members(live, wanted, path), _members(live, actual, path), {}
        for key, child in members.items():
            inner = (*path, key)
            same = key in wanted_members and wanted_members[key] == actual_members.get(key)
            theirs = dig(ours, *inner) is None and any(dig(fields, *inner) is not None for fields in foreign)
            is_item_key = path and path[-1].startswith("k:") and key[2:] in _KEY_FIELDS
            if key == "f:metadata" or is_item_key or not (same and theirs):
                kept[key] = walk(child, wanted_members.get(key), actual_members.get(key), inner)
        if isinstance(value, list):
            return list(kept.values())
        return {key[2:]: child for key, child in kept.items()}

    ours = _our_fields(live)
    foreign = [
        map_at(each, "fieldsV1") for each in field_entries(live) if each.get("manager") != FIELD_MANAGER
    ]
    return dict(walk(content, normalized(addon, content), normalized(addon, live), ()))


def owning_entries(live: Obj, path: FieldPath) -> list[Obj]:
    """The entries that own a field, a part of it, or the indivisible value that it is in."""

    def depth(fields: Obj, rest: FieldPath) -> int:
        """How far along the path the entry's last field is; negative if it leaves the path."""
        if not rest or not fields:
            return len(path) - len(rest)
        along = (depth(child, rest[1:]) for key, child in fields.items() if _tree_key(key) == rest[0])
        return max(along, default=-1)

    # Whoever made a map still owns it once all its keys are others'. That looks like an indivisible value.
    depths = [(depth(each["fieldsV1"], path), each) for each in field_entries(live) if each.get("fieldsV1")]
    deepest = max([0, *(reached for reached, _ in depths)])
    return [entry for reached, entry in depths if reached == deepest]


def _tree_key(key: str) -> str:
    if not key.startswith("k:"):
        return key[2:]
    identity = json.loads(key[2:])
    return f"[{next((identity[field] for field in _KEY_FIELDS if field in identity), '')}]"


def _members(obj: Obj, value: Any, path: FieldPath) -> Obj:
    """The parts of a value that can have owners of their own. Only Deployments have keyed lists."""
    if isinstance(value, dict):
        return {f"f:{key}": child for key, child in value.items()}
    key = ITEM_KEYS.get(path[-1][2:]) if obj["kind"] == "Deployment" and isinstance(value, list) else None
    if key is None:
        return {}
    members = {}
    for item in value:
        identity = {key: item.get(key)}
        if key == "containerPort":
            identity["protocol"] = item.get("protocol", "TCP")
        members[f"k:{json.dumps(identity, separators=(',', ':'))}"] = item
    return members


def _is_ours(entry: Obj) -> bool:
    return (entry.get("manager"), entry.get("operation")) == (FIELD_MANAGER, "Apply")


def _is_our_update(entry: Obj) -> bool:
    return entry.get("manager") == FIELD_MANAGER and not _is_ours(entry)


def _our_fields(obj: Obj) -> Obj:
    return copy.deepcopy(map_at(next(filter(_is_ours, field_entries(obj)), None), "fieldsV1"))


def _with_ours(obj: Obj, fields: Obj, entries: list[Obj]) -> list[Obj]:
    ours = {"manager": FIELD_MANAGER, "operation": "Apply", "apiVersion": obj["apiVersion"]}
    mine = [ours | {"fieldsType": "FieldsV1", "fieldsV1": fields}] if fields else []
    return mine + [entry for entry in entries if not _is_ours(entry)]


def _add(fields: Obj, more: Obj) -> None:
    for key, child in more.items():
        _add(fields.setdefault(key, {}), child)


def restored(live: Obj, prior: Obj) -> list[Obj]:
    """The entries as they were, and those that subresources and newcomers have gained since."""
    known = {FIELD_MANAGER, INVENTED_MANAGER, *(entry.get("manager") for entry in content_entries(prior))}
    since = [
        each for each in field_entries(live) if each.get("subresource") or each.get("manager") not in known
    ]
    return content_entries(prior) + since


def same_entries(one: list[Obj], other: list[Obj]) -> bool:
    def comparable(entries: list[Obj]) -> set[str]:
        return {json.dumps(entry | {"time": None}, sort_keys=True) for entry in entries}

    return comparable(one) == comparable(other)


def claiming_for(addon: Addon, manager: str, live: Obj, content: Obj) -> list[Obj] | None:
    """As `claiming`, for an apply that another tool will make."""

    def swapped(entries: list[Obj]) -> list[Obj]:
        names = {manager: FIELD_MANAGER, FIELD_MANAGER: manager}
        return [each | {"manager": names.get(each["manager"], each["manager"])} for each in entries]

    metadata = live["metadata"] | {"managedFields": swapped(field_entries(live))}
    entries = claiming(addon, live | {"metadata": metadata}, content)
    return entries and swapped(entries)
