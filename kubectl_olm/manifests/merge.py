"""The three-way merge: what differs between a base and the live object is carried to the target."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kubectl_olm.kube import kinds
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.objects import FIELD_MANAGER, Obj, dig, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldChange, FieldPath, path_text
from kubectl_olm.manifests.keyed_lists import differences, put, with_keyed_lists, with_plain_lists
from kubectl_olm.manifests.normalize import normalized, same_value
from kubectl_olm.manifests.ownership import content_entries, owning_entries, user_entries
from kubectl_olm.manifests.schema import without_schema_defaults, without_unknown_fields

_GENERATOR = ("metadata", "annotations", "controller-gen.kubebuilder.io/version")


@dataclass(frozen=True)
class Conflict:
    edit: FieldChange  # from the base's value to the live one
    theirs: Any

    def describe(self, base: str, target: str) -> str:
        edit = self.edit
        values = f"{base} has {edit.shown(edit.old)}, the cluster has {edit.shown(edit.new)}"
        return f"{path_text(edit.path)}: {values}, {target} has {edit.shown(self.theirs)}"


@dataclass(frozen=True)
class Merged:
    content: Obj
    kept: tuple[FieldChange, ...]
    conflicts: tuple[Conflict, ...]


def _tree(addon: Addon, obj: Obj) -> Obj:
    return with_keyed_lists(addon, normalized(addon, obj))


def changes(addon: Addon, old: Obj, new: Obj) -> list[FieldChange]:
    found = differences(_tree(addon, old), _tree(addon, new))
    # Annotations too: some tools keep a copy of the whole manifest there.
    is_secret = kinds.SECRET.matches(Ref.of(new))
    return [
        replace(each, is_secret=is_secret and each.path[:2] != ("metadata", "labels"))
        for each in found
        if each.path != ("apiVersion",) and not same_value(each.path[-1], each.old, each.new)
    ]


def local_edits(
    addon: Addon, live: Obj, bases: Sequence[Obj], schema: Obj | None = None
) -> list[FieldChange]:
    """How `live` differs from the closest of `bases`. A value that any base has is no edit."""
    nearest = min(
        (changes(addon, base, without_schema_defaults(live, schema, base)) for base in bases), key=len
    )
    if live["kind"] == "CustomResourceDefinition":  # its spec is always the release's
        nearest = [edit for edit in nearest if edit.path[0] == "metadata" and edit.path != _GENERATOR]
    trees = [_tree(addon, base) for base in bases] if nearest else []
    return [edit for edit in nearest if not any(_holds(tree, edit.path, edit.new) for tree in trees)]


def merge(
    addon: Addon,
    target: Obj,
    edits: Iterable[FieldChange],
    keep: Callable[[FieldChange], bool] = lambda _: False,
) -> Merged:
    """`keep` says whether an edit wins a conflict. Conflicts are reported either way."""
    edits = list(edits)
    if not edits:
        return Merged(target, (), ())
    result, theirs = with_keyed_lists(addon, target), _tree(addon, target)
    kept, conflicts = [], []
    for edit in edits:
        if _holds(theirs, edit.path, edit.new):
            continue
        namesake = _port_of_that_name(theirs, edit)
        has_no_place = namesake or (edit.new is not None and _item_is_gone(theirs, edit.path))
        if has_no_place or not _holds(theirs, edit.path, edit.old):
            conflicts.append(Conflict(edit, namesake or dig(theirs, *edit.path)))
            if has_no_place or not keep(edit):
                continue
        put(result, edit.path, edit.new)
        kept.append(edit)
    return Merged(with_plain_lists(result), tuple(kept), tuple(conflicts))


def _port_of_that_name(tree: Obj, edit: FieldChange) -> Obj | None:
    """Ports are keyed by number, but their names must differ too."""
    if edit.path[-2:-1] != ("ports",) or edit.old is not None or not dig(edit.new, "name"):
        return None
    ports = (dig(tree, *edit.path[:-1]) or {}).values()
    return next((port for port in ports if port.get("name") == edit.new["name"]), None)


def _holds(tree: Obj, path: FieldPath, value: Any) -> bool:
    return same_value(path[-1], dig(tree, *path), value)


def _item_is_gone(tree: Obj, path: FieldPath) -> bool:
    """An edit inside a container that the target no longer has."""
    inside = (path[: index + 1] for index, key in enumerate(path[:-1]) if key.startswith("["))
    return any(dig(tree, *item) is None for item in inside)


def pending_changes(addon: Addon, live: Obj, content: Obj, schema: Obj | None) -> list[FieldChange]:
    """What writing `content` would change. `schema` is the one that the object will be under by then."""
    stored = without_schema_defaults(without_unknown_fields(live, schema), schema, content)
    return changes(addon, stored, content) or list(_emptied(stored, content))


def _emptied(live: Obj, content: Obj) -> Iterator[FieldChange]:
    """The empty maps that an older schema has left behind by pruning their fields."""
    for key, value in map_at(live, "spec").items():
        owned = (map_at(entry, "fieldsV1", "f:spec", f"f:{key}") for entry in content_entries(live))
        if value == {} and key not in map_at(content, "spec") and any(each.keys() - {"."} for each in owned):
            yield FieldChange(("spec", key), {}, None)


def user_edits(addon: Addon, live: Obj, base: Obj) -> list[FieldChange]:
    """What somebody has set since `base`: no controller, nor a webhook on a write of ours."""
    people = [entry for entry in user_entries(addon, live) if entry.get("manager") != FIELD_MANAGER]
    edits = (edit for edit in local_edits(addon, live, [base]) if edit.new is not None)
    return [edit for edit in edits if any(entry in people for entry in owning_entries(live, edit.path))]
