"""The JSON Patch from one object to another, as kustomize takes it.

Each position and each old value is tested first, so on a later release it fails rather than misses.
"""

from collections.abc import Iterator
from typing import Any

from kubectl_olm.kube.objects import Obj, dig


def json_patch(old: Any, new: Any, path: str = "") -> Iterator[Obj]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            inner = f"{path}/{key.replace('~', '~0').replace('/', '~1')}"
            if key not in old:
                yield {"op": "add", "path": inner, "value": new[key]}
            elif key not in new:
                yield {"op": "remove", "path": inner}
            else:
                yield from json_patch(old[key], new[key], inner)
    elif isinstance(old, list) and isinstance(new, list) and _names(old) == _names(new)[: len(old)]:
        for index, (before, after) in enumerate(zip(old, new, strict=False)):
            if before != after:
                yield {"op": "test", "path": f"{path}/{index}/name", "value": before["name"]}
                yield from json_patch(before, after, f"{path}/{index}")
        yield from ({"op": "add", "path": f"{path}/-", "value": item} for item in new[len(old) :])
    else:
        yield {"op": "test", "path": path, "value": old}
        yield {"op": "replace", "path": path, "value": new}


def _names(items: list[Any]) -> list[Any]:
    """An item with no name is known only by all of it."""
    return [("named", name) if (name := dig(item, "name")) else item for item in items]
