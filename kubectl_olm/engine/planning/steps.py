"""The steps that bring one object from what it is to what it should be."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from kubectl_olm.base.text import join
from kubectl_olm.engine.actions.action import Action
from kubectl_olm.engine.actions.bookkeeping import CONVERT_TO_SSA, STRIP_ANNOTATION
from kubectl_olm.engine.actions.replace_crd import REPLACE_CRD
from kubectl_olm.engine.plan import Step, with_unique_ids
from kubectl_olm.kube.objects import LAST_APPLIED, Obj, annotations_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.crd_summary import version_changes
from kubectl_olm.manifests.field_change import FieldChange, path_text
from kubectl_olm.manifests.ownership import content_entries

_NAMED_FIELDS = 3
_VERSIONS = ("spec", "versions")


def takeover_steps(live: Obj, installers: Collection[str]) -> Iterator[Step]:
    ref = Ref.of(live)
    if LAST_APPLIED in annotations_of(live):
        yield Step(STRIP_ANNOTATION, ref, "client-side apply left a copy of the old manifest on it")
    if managers := sorted(
        {each["manager"] for each in content_entries(live) if each.get("manager") in installers}
    ):
        yield Step(CONVERT_TO_SSA, ref, f"its fields belong to {join(managers)}", managers=tuple(managers))


def write_step(action: Action, content: Obj, found: list[FieldChange]) -> Step:
    versions = _VERSIONS if action is REPLACE_CRD else None
    shown = (
        each
        for change in found
        for each in (version_changes(change) if change.path == versions else [change])
    )
    return Step(action, Ref.of(content), _summary(found), content=content, changes=tuple(shown))


def _summary(found: list[FieldChange]) -> str:
    names = sorted(dict.fromkeys(map(_short_name, found)), key=lambda name: name not in ("image", "schema"))
    more = f" and {len(names) - _NAMED_FIELDS} more" if len(names) > _NAMED_FIELDS else ""
    return f"changes {join(names[:_NAMED_FIELDS])}{more}"


def _short_name(change: FieldChange) -> str:
    path = change.path
    if path == _VERSIONS:
        return "schema"
    # The field right below the innermost container, or below a spec.
    starts = [index for index, key in enumerate(path[:-1]) if key in ("spec", "metadata")]
    starts += [index + 1 for index, key in enumerate(path[:-2]) if key == "containers"]
    return path_text(path[max(starts, default=-1) + 1 :][:1])


def in_sequence(*stages: Iterable[Step]) -> list[Step]:
    """The steps of one stage run side by side, once those of the one before are done."""
    steps: list[Step] = []
    needs: tuple[str, ...] = ()
    filled = list(filter(None, map(list, stages)))
    unique = iter(with_unique_ids([step for stage in filled for step in stage]))
    for stage in ([next(unique) for _ in each] for each in filled):
        steps += (replace(step, needs=needs) for step in stage)
        needs = tuple(step.id for step in stage)
    return steps
