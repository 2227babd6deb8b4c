"""What changes in a CRD that no comparator knows, or that the objects cannot show."""

from collections.abc import Iterator
from typing import Any

from kubectl_olm.kube.crds import served_versions
from kubectl_olm.kube.objects import Obj, dig, list_at, map_at
from kubectl_olm.manifests.crd_safety.versions import is_comparable, transitions
from kubectl_olm.manifests.field_change import FieldPath, path_text

_JUDGED_ELSEWHERE = ("scope", "versions", "preserveUnknownFields", "served", "storage", "schema")
_ONLY_SHOWN = ("additionalPrinterColumns", "deprecated", "deprecationWarning")
_FREE_TO_ADD = {"shortNames", "categories", "selectableFields", "scale"}


def unchecked_changes(old: Obj, new: Obj) -> Iterator[str]:
    if not is_comparable(old, new):
        yield "everything, since only v1 CRDs can be compared"
        return
    kept = set(served_versions(old)) & set(served_versions(new))
    before, after = (dict(_settings(_spec(crd, kept))) for crd in (old, new))
    for path in {**before, **after}:
        if before.get(path) != after.get(path) and (path in before or _FREE_TO_ADD.isdisjoint(path)):
            yield path_text(path)
    for each in transitions(old, new):
        if each.is_converted:
            yield f"the schema of {each.version}, to which a webhook converts"
            continue
        if each.version not in served_versions(old) and each.version in list_at(
            old, "status", "storedVersions"
        ):
            yield f"the schema of {each.version}, whose stored fields may not all be served"
        for change in each.changes:
            if not change.is_known:
                yield f"{change.keyword} of {path_text(change.path) or 'the object'}"


def _spec(crd: Obj, versions: set[str]) -> Obj:
    """With the API server's defaults. Where a conversion webhook runs is for its installer to fill in."""
    spec, names = crd["spec"], map_at(crd, "spec", "names")
    return {
        **spec,
        "names": {"singular": names["kind"].lower(), "listKind": f"{names['kind']}List", **names},
        "conversion": dig(spec, "conversion", "strategy") or "None",
        **{f"versions[{each['name']}]": each for each in spec["versions"] if each["name"] in versions},
    }


def _settings(value: Any, path: FieldPath = ()) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, list):
        yield from (((*path, f"[{item}]"), item) for item in value)
    elif isinstance(value, dict) and (value or path[-1] == "subresources"):
        for key in value:
            if key not in (*_JUDGED_ELSEWHERE, *_ONLY_SHOWN):
                yield from _settings(value[key], (*path, key))
    else:
        yield path, value
