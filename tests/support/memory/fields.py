"""Simulates managedFields, with every list as one atomic value."""

from functools import reduce

from kubectl_olm.kube.objects import dig, map_at

_UNOWNED = {"apiVersion", "kind", "status"}


def leaves(obj):
    """The value at each path that can have an owner."""

    def walk(value, path):
        if isinstance(value, dict) and value:
            for key, child in value.items():
                yield from walk(child, (*path, key))
        elif value is not None:
            yield path, value

    metadata = {key: value for key in ("labels", "annotations") if (value := map_at(obj, "metadata", key))}
    metadata |= {key: value for key in ("ownerReferences",) if (value := dig(obj, "metadata", key))}
    own = {key: value for key, value in obj.items() if key not in {*_UNOWNED, "metadata"}}
    return {
        path: value for path, value in walk(own | ({"metadata": metadata} if metadata else {}), ()) if path
    }


def owners_in(entries):
    def paths(tree, path):
        children = {key[2:]: child for key, child in tree.items() if key.startswith("f:")}
        return {each for key, child in children.items() for each in paths(child, (*path, key))} or {path}

    return {(each["manager"], each["operation"]): paths(each["fieldsV1"], ()) for each in entries if each}


def entries_of(owners, api_version):
    def tree(paths):
        root = {}
        for path in sorted(paths):
            reduce(lambda node, key: node.setdefault(f"f:{key}", {}), path, root)
        return root

    common = {"apiVersion": api_version, "fieldsType": "FieldsV1"}
    return [
        {"manager": manager, "operation": operation, **common, "fieldsV1": tree(paths)}
        for (manager, operation), paths in sorted(owners.items())
        if paths
    ]


def release_changed_fields(owners, old, new):
    """Takes every changed or removed field from its owners, and returns the changed ones."""
    before, after = leaves(old), leaves(new)
    changed = {path for path, value in after.items() if before.get(path) != value}
    for paths in owners.values():
        paths -= changed | (before.keys() - after.keys())
    return changed


def merged(target, patch):
    """RFC 7386."""
    if not isinstance(patch, dict):
        return patch
    target = target if isinstance(target, dict) else {}
    return {
        key: merged(target.get(key), patch[key]) if key in patch else target[key]
        for key in {**target, **patch}
        if patch.get(key, True) is not None
    }


def without(value, path, kept):
    """Also drops the maps that it empties, unless one is `kept`."""
    if not isinstance(value, dict) or path[0] not in value:
        return value
    rest = without(value[path[0]], path[1:], dig(kept, path[0])) if path[1:] else None
    is_gone = not rest and (not path[1:] or dig(kept, path[0]) is None)
    return {
        key: rest if key == path[0] else child
        for key, child in value.items()
        if key != path[0] or not is_gone
    }
