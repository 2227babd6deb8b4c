"""A plan as a document for `-o json`, `--out` and `--plan`, and the check that a saved one is not stale."""

import json
import shlex
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path

from kubectl_olm.base.codes import LOSSES, Code
from kubectl_olm.base.disclosure import chosen, hidden
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import write_atomically
from kubectl_olm.base.text import join, one_line
from kubectl_olm.base.yaml_input import load_documents, read_file
from kubectl_olm.engine.model import API_VERSION, Plan
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.finding import Finding, error
from kubectl_olm.kube.objects import Obj, checksum, dig, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.normalize import normalized
from kubectl_olm.manifests.ownership import user_entries
from kubectl_olm.manifests.serialize import document_text

SCHEMA_FILE = Path(__file__).with_name("plan.schema.json")
_RUN_BY = {"Plan": "upgrade", "OperatorPlan": "operator upgrade", "OperatorPlanList": "operator upgrade"}


def _digest(addon: Addon, obj: Obj | None) -> str | None:
    """A digest of the content without its withheld values, which could be guessed from it.

    The generation and the times in managedFields show when such a value has changed.
    """
    if obj is None:
        return None
    plain = normalized(addon, obj)
    if (safe := chosen(plain, hidden)) == plain:
        return checksum(plain)
    edits = sorted(str(entry.get("time")) for entry in user_entries(addon, obj))
    return checksum([safe, obj["metadata"].get("generation"), edits])


def plan_document(
    plan: Plan, cluster: Obj, digest: Callable[[Addon, Obj | None], str | None] = _digest
) -> Obj:
    """It identifies objects by a digest, since a resourceVersion changes with every status update."""
    addon, after = plan.subject.addon, plan.written
    objects = [
        {
            "object": ref.document(),
            "before": digest(addon, plan.before.get(ref)),
            "after": digest(addon, after.get(ref)),
        }
        for ref in sorted({*plan.before, *after})
    ]
    return {
        "apiVersion": API_VERSION,
        "kind": "Plan",
        "operation": plan.operation.value,
        "from": plan.from_version,
        "to": plan.to_version,
        "namespace": plan.namespace,
        "reversible": plan.reversible,
        "cluster": cluster,
        "release": dict(plan.checksums),
        "options": plan.options.document(),
        "findings": list(map(finding_document, plan.findings)),
        "steps": [step.document() for step in plan.steps],
        "objects": objects,
    }


def finding_document(finding: Finding) -> Obj:
    """`affects` lists the objects at risk. Where it cannot say what is lost, `losses` does."""
    is_itemized = finding.code in LOSSES and not finding.affects
    return finding.document() | (
        {"losses": [each.document() for each in finding.losses]} if is_itemized else {}
    )


def write_plan(document: Obj, path: Path) -> None:
    text = document_text(document, "json" if path.suffix == ".json" else "yaml")
    try:
        write_atomically(path, text.encode(), 0o600)
    except OSError as problem:
        raise OlmError(f"cannot write {path}: {problem.strerror}") from problem


def read_plan(
    path: Path,
    kinds: Collection[str] = ("Plan",),
    schema: Path = SCHEMA_FILE,
    made_by: str = "kubectl olm plan VERSION --out FILE",
) -> Obj:
    from jsonschema import Draft202012Validator
    from jsonschema.exceptions import best_match

    again = f"make a new one with: {made_by}"
    documents = load_documents(read_file(path), str(path))
    kind = str(dig(documents[0], "kind")) if len(documents) == 1 else None
    if kind not in _RUN_BY:
        raise OlmError(f"{path} is not a saved plan", again)
    if kind not in kinds:
        run = shlex.join(["kubectl", "olm", *_RUN_BY[kind].split(), f"--plan={path}"])
        raise OlmError(f"{path} is for '{_RUN_BY[kind]}': its kind is {kind}", f"run it with: {run}")
    document: Obj = documents[0]
    if document.get("apiVersion") != API_VERSION:
        found = one_line(document.get("apiVersion"), 40)
        raise OlmError(
            f"{path} has the format {found}; this version reads {API_VERSION}", "use a newer kubectl-olm"
        )
    if flaw := best_match(Draft202012Validator(json.loads(schema.read_bytes())).iter_errors(document)):
        raise OlmError(f"{path} is damaged at {flaw.json_path}: {one_line(flaw.message, 120)}", again)
    return document


def stale_finding(path: Path, changes: Iterable[str], made_by: str) -> Finding:
    message = one_line(f"{path} is out of date: {join(changes)}", 4000)
    return error(Code.PLAN_STALE, message, None, f"plan again: {made_by}")


def other_cluster(saved: Obj, current: Obj) -> list[str]:
    is_same = saved["id"] == current["id"]
    return [] if is_same else [f"it was made for another cluster ({one_line(saved.get('server'))})"]


def staleness(saved: Obj, current: Obj) -> list[str]:
    """How the plan that would be made now differs from an earlier one."""
    if elsewhere := other_cluster(saved["cluster"], current["cluster"]):
        return elsewhere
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
    found += dict.fromkeys(unlisted_losses(saved["findings"], current["findings"]))
    return (
        found + list(_changed_objects(saved, current, "before"))
        or list(_changed_objects(saved, current, "after"))
        or list(_changed_steps(saved, current))
    )


def unlisted_losses(saved: list[Obj], current: list[Obj]) -> Iterator[str]:
    """--allow accepts the losses that the admin has seen, and none that have come up since."""
    saved, current = ([each for each in side if each["code"] in LOSSES] for side in (saved, current))
    at_risk = {Ref.from_document(ref) for each in saved for ref in list_at(each, "affects")}
    listed = [loss for each in saved for loss in list_at(each, "losses")]
    # Earlier releases saved no `losses`. Their finding covers its object, whose digest shows any later edit.
    covered = [
        (each["code"], each["object"])
        for each in saved
        if "object" in each and not each.keys() & {"losses", "affects"}
    ]
    for finding in current:
        affected = map(Ref.from_document, list_at(finding, "affects"))
        yield from (f"{ref} is now at risk" for ref in affected if ref not in at_risk)
        is_covered = (finding["code"], finding.get("object")) in covered
        if not is_covered and any(loss not in listed for loss in list_at(finding, "losses")):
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
