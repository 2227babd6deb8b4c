"""Says in a line how a CRD's versions change, where the full difference runs to thousands."""

from collections.abc import Iterator

from kubectl_olm.base.text import count, join
from kubectl_olm.kube.objects import Obj, map_at
from kubectl_olm.manifests.field_change import FieldChange

_NAMED = 3


def version_changes(change: FieldChange) -> Iterator[FieldChange]:
    old, new = ({each["name"]: each for each in versions or ()} for versions in (change.old, change.new))
    for name in {**old, **new}:
        if old.get(name) == new.get(name):
            continue
        before, after = (
            set(_fields(map_at(side.get(name), "schema", "openAPIV3Schema"))) for side in (old, new)
        )
        news = [
            _named(word, fields)
            for word, fields in (("adds", after - before), ("drops", before - after))
            if fields
        ]
        detail = f" ({'; '.join(news) or 'descriptions, rules or columns change'})" if name in old else ""
        yield FieldChange(
            (*change.path, f"[{name}]"),
            _size(old[name], before) if name in old else None,
            _size(new[name], after) + detail if name in new else None,
        )


def _size(version: Obj, fields: set[str]) -> str:
    return count(len(fields), "field") + (", stored" if version.get("storage") else "")


def _fields(schema: Obj, path: str = "") -> Iterator[str]:
    for name, child in map_at(schema.get("items", schema), "properties").items():
        yield f"{path}{name}"
        yield from _fields(child, f"{path}{name}.")


def _named(word: str, fields: set[str]) -> str:
    roots = sorted(
        (each for each in fields if each.rpartition(".")[0] not in fields), key=lambda each: (len(each), each)
    )
    more = f" and {len(roots) - _NAMED} more" if len(roots) > _NAMED else ""
    return f"{word} {join(roots[:_NAMED])}{more}"
