"""The steps that bring one object from what it is to what it should be."""

from collections.abc import Collection, Iterator

from kubectl_olm.model import kinds
from kubectl_olm.model.objects import CSV_FINALIZER, LAST_APPLIED, Obj, annotations_of, mapped
from kubectl_olm.model.plan import Action, Change, Step, path_text
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.text import join
from kubectl_olm.model.workloads import deployment_specs
from kubectl_olm.planning.crd_summary import version_changes
from kubectl_olm.planning.merge import changes
from kubectl_olm.planning.ownership import content_entries
from kubectl_olm.planning.schema import pruned, without_schema_defaults

_NAMED_FIELDS = 3
_VERSIONS = ("spec", "versions")


def takeover_steps(live: Obj, installers: Collection[str]) -> Iterator[Step]:
    ref = Ref.of(live)
    if LAST_APPLIED in annotations_of(live):
        yield Step(Action.STRIP_ANNOTATION, ref, "client-side apply left a copy of the old manifest on it")
    if managers := sorted(
        {each["manager"] for each in content_entries(live) if each.get("manager") in installers}
    ):
        yield Step(
            Action.CONVERT_TO_SSA, ref, f"its fields belong to {join(managers)}", managers=tuple(managers)
        )


def write_step(live: Obj | None, content: Obj, schema: Obj | None, why_missing: str) -> Step | None:
    """`schema` is the one that the object will be under by then."""
    ref = Ref.of(content)
    rolls = Action.ROLL_DEPLOYMENT if deployment_specs(content) else Action.APPLY
    action = Action.REPLACE_CRD if kinds.CRD.matches(ref) else rolls
    if live is None:
        return Step(action, ref, why_missing, content=content)
    stored = without_schema_defaults(pruned(live, schema), schema, content)
    found = changes(stored, content) or list(_emptied(stored, content))
    if not found:
        return None
    versions = _VERSIONS if action is Action.REPLACE_CRD else None
    shown = [
        each
        for change in found
        for each in (version_changes(change) if change.path == versions else [change])
    ]
    return Step(action, ref, _summary(found), content=content, changes=tuple(shown))


def _emptied(live: Obj, content: Obj) -> Iterator[Change]:
    """An older schema drops the fields that it lacks, but leaves their map behind."""
    for key, value in mapped(live, "spec").items():
        owned = (mapped(entry, "fieldsV1", "f:spec", f"f:{key}") for entry in content_entries(live))
        if value == {} and key not in mapped(content, "spec") and any(each.keys() - {"."} for each in owned):
            yield Change(("spec", key), {}, None)


def unsticking_step(content: Obj) -> Step:
    """Rolling a CSV that is right already writes nothing but its phase."""
    reason = "olm-operator does not replace its unready pods unless it is told to install the CSV again"
    return Step(Action.ROLL_DEPLOYMENT, Ref.of(content), reason, content=content)


def finalizer_sweep(namespace: str, reason: str) -> Step:
    ref = kinds.CSV.ref(kinds.PACKAGESERVER, namespace)
    return Step(
        Action.REMOVE_FINALIZER, ref, f"{reason} {CSV_FINALIZER}, so it comes off every CSV", sweep=True
    )


def _summary(found: list[Change]) -> str:
    names = sorted(dict.fromkeys(map(_short_name, found)), key=lambda name: name not in ("image", "schema"))
    more = f" and {len(names) - _NAMED_FIELDS} more" if len(names) > _NAMED_FIELDS else ""
    return f"changes {join(names[:_NAMED_FIELDS])}{more}"


def _short_name(change: Change) -> str:
    path = change.path
    if path == _VERSIONS:
        return "schema"
    # The field right below the innermost container, or below a spec.
    starts = [index for index, key in enumerate(path[:-1]) if key in ("spec", "metadata")]
    starts += [index + 1 for index, key in enumerate(path[:-2]) if key == "containers"]
    return path_text(path[max(starts, default=-1) + 1 :][:1])
