"""Runs and checkpoints as they are stored. Every later version must still read what this one writes."""

import gzip
import json
import zlib

from kubectl_olm.model.checkpoint import Checkpoint
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.finding import warning
from kubectl_olm.model.objects import Obj, dig
from kubectl_olm.model.plan import Action, Operation, Options, Plan, Step
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.run import Run, State

FORMAT = 1
_RUN_KEYS = {
    "id": "id",
    "operation": "operation",
    "from": "source",
    "to": "target",
    "state": "state",
    "user": "user",
    "holder": "holder",
    "started": "started",
    "ended": "ended",
    "totalSteps": "total_steps",
    "parts": "parts",
    "rollingBack": "rolling_back",
    "error": "error",
    "steps": "steps",
    "rollbackSteps": "rollback_steps",
    "rollbackOptions": "rollback_options",
}
_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, EOFError, gzip.BadGzipFile, zlib.error)


def encode_run(run: Run) -> str:
    return json.dumps({"format": FORMAT} | {key: getattr(run, field) for key, field in _RUN_KEYS.items()})


def decode_run(text: str, name: str) -> Run:
    try:
        stored = _checked(json.loads(text), name)
        stored["state"] = State(stored["state"])
        int(stored["id"])
        return Run(**{field: stored[key] for key, field in _RUN_KEYS.items()})
    except _DAMAGE as problem:
        raise OlmError(
            f"{name} is damaged: it is not a run's record", "delete it to forget that run"
        ) from problem


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    plan = checkpoint.plan
    touched = {step.ref for step in plan.steps}
    stored = {
        "format": FORMAT,
        "operation": plan.operation,
        "from": plan.source,
        "to": plan.target,
        "namespace": plan.namespace,
        "options": plan.options.document(),
        "limits": [each.message for each in plan.findings if each.code == "rollback-limited"],
        "steps": [_encode_step(step) for step in plan.steps],
        "before": [obj for ref, obj in plan.before.items() if ref in touched],
        "unhealthyParts": checkpoint.unhealthy_parts,
        "readyCatalogs": [ref.document() for ref in checkpoint.ready_catalogs],
        "workingOperators": [ref.document() for ref in checkpoint.working_operators],
        "hadPackagesApi": checkpoint.had_packages_api,
        "checkImages": checkpoint.check_images,
    }
    return gzip.compress(json.dumps(stored, separators=(",", ":")).encode(), compresslevel=3)


def decode_checkpoint(data: bytes, name: str) -> Checkpoint:
    try:
        stored = _checked(json.loads(gzip.decompress(data)), name)
        plan = Plan(
            Operation(stored["operation"]),
            stored["from"],
            stored["to"],
            stored["namespace"],
            tuple(map(_decode_step, stored["steps"])),
            tuple(warning("rollback-limited", message) for message in stored["limits"]),
            Options.from_document(stored["options"]),
            {Ref.of(obj): obj for obj in stored["before"]},
        )
        return Checkpoint(
            plan,
            tuple(stored["unhealthyParts"]),
            tuple(map(Ref.from_document, stored["readyCatalogs"])),
            tuple(map(Ref.from_document, stored["workingOperators"])),
            stored["hadPackagesApi"],
            stored["checkImages"],
        )
    except _DAMAGE as problem:
        raise damaged_checkpoint(name) from problem


def damaged_checkpoint(name: str) -> OlmError:
    fix = "go to a release directly: kubectl olm upgrade VERSION --allow unfinished-run"
    return OlmError(f"the checkpoint of {name} is damaged or incomplete", fix, code="checkpoint-damaged")


def _checked(stored: Obj, name: str) -> Obj:
    if dig(stored, "format") > FORMAT:
        raise OlmError(
            f"{name} has format {stored['format']}, and this version reads up to {FORMAT}",
            "use a newer kubectl-olm",
        )
    return stored


def _encode_step(step: Step) -> Obj:
    return {
        "action": step.action,
        "object": step.ref.document(),
        "reason": step.reason,
        "needs": step.needs,
        "content": step.content,
        "managers": step.managers,
        "sweep": step.sweep,
        "ifUnused": step.if_unused,
    }


def _decode_step(stored: Obj) -> Step:
    return Step(
        Action(stored["action"]),
        Ref.from_document(stored["object"]),
        stored["reason"],
        tuple(stored["needs"]),
        stored["content"],
        tuple(stored["managers"]),
        stored["sweep"],
        stored["ifUnused"],
    )
