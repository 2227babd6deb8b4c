"""Whether a plan that was shown or saved still holds. Plans are compared as documents."""

from collections.abc import Iterator

from kubectl_olm.base.codes import LOSSES
from kubectl_olm.base.text import join, one_line
from kubectl_olm.kube.objects import Obj, list_at
from kubectl_olm.kube.ref import Ref


def staleness(saved: Obj, current: Obj) -> list[str]:
    """How the plan that would be made now differs from an earlier one."""
    if saved["cluster"]["id"] != current["cluster"]["id"]:
        return [f"it was made for another cluster ({one_line(saved['cluster'].get('server'))})"]
    found = [
        f"{key} was {saved[key]} and is now {current[key]}"
        for key in ("from", "namespace")
        if saved[key] != current[key]
    ]
    found += [
        f"the release's {name} has another checksum"
        for name, digest in current["release"].items()
        if saved["release"].get(name) != digest
    ]
    found += _unlisted_losses(saved["findings"], current["findings"])
    return (
        found + list(_changed_objects(saved, current, "before"))
        or list(_changed_objects(saved, current, "after"))
        or list(_changed_steps(saved, current))
    )


def _unlisted_losses(shown: list[Obj], current: list[Obj]) -> list[str]:
    """--allow accepts the losses that the admin has seen, and none that have come up since."""
    seen = set(_losses(shown))
    return [loss for loss in dict.fromkeys(_losses(current)) if loss not in seen]


def _losses(findings: list[Obj]) -> Iterator[str]:
    for finding in (each for each in findings if each["code"] in LOSSES):
        if affected := list_at(finding, "affects"):
            yield from (f"{Ref.from_document(each)} is now at risk" for each in affected)
        else:
            yield finding["message"]


def _changed_objects(saved: Obj, current: Obj, side: str) -> Iterator[str]:
    old, new = (
        {Ref.from_document(each["object"]): each[side] for each in plan["objects"]}
        for plan in (saved, current)
    )
    for ref in sorted({*old, *new}):
        if old.get(ref) == new.get(ref):
            continue
        if side == "after":
            yield f"{ref} would be written differently"
        elif not old.get(ref):
            yield f"{ref} has appeared"
        else:
            yield f"{ref} {'has changed' if new.get(ref) else 'is gone'}"


def _changed_steps(saved: Obj, current: Obj) -> Iterator[str]:
    def essentials(plan: Obj) -> dict[str, object]:
        return {
            step["id"]: (step["action"], step["object"], step["needs"]) for step in list_at(plan, "steps")
        }

    old, new = essentials(saved), essentials(current)
    if differing := sorted(old.keys() ^ new.keys()) or [each for each in old if old[each] != new[each]]:
        yield f"these steps differ: {join(differing)}"
