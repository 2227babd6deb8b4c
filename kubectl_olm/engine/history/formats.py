"""Runs and checkpoints as they are stored. Every later version must still read what this one writes."""

import gzip
import json
import zlib
from dataclasses import asdict

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.history.run import Attempt, AttemptKind, Run, State
from kubectl_olm.engine.model import Checkpoint, Operation, Plan, Step, Subject, with_unique_ids
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.finding import warning
from kubectl_olm.kube.objects import Obj, dig
from kubectl_olm.kube.ref import Ref

RUN_FORMAT = 1
CHECKPOINT_FORMAT = 2  # in 1, the keys of the baseline stand among those of the checkpoint
# The only subject of the first release. A record that names no subject is of this one.
FIRST_SUBJECT = "olm"
_RUN_KEYS = {
    "id": "id",
    "operation": "operation",
    "from": "from_version",
    "to": "to_version",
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


class UnreadableRunError(OlmError):
    """What is stored of one run is damaged, or is of a newer release. Other runs are not affected."""


def encode_run(run: Run) -> str:
    stored: Obj = {"format": RUN_FORMAT} | {key: getattr(run, field) for key, field in _RUN_KEYS.items()}
    stored |= {"subject": run.subject} if run.subject != FIRST_SUBJECT else {}
    stored |= {"companions": run.companions} if run.companions else {}
    stored |= {"attempts": list(map(_encode_attempt, run.attempts))} if run.attempts else {}
    return json.dumps(stored | ({} if run.accepted is None else {"acceptedLosses": run.accepted}))


def decode_run(text: str, name: str) -> Run:
    try:
        stored = _checked(json.loads(text), name, RUN_FORMAT)
        stored["state"] = State(stored["state"])
        int(stored["id"])
        return Run(
            **{field: stored[key] for key, field in _RUN_KEYS.items()},
            subject=stored.get("subject", FIRST_SUBJECT),
            companions=tuple(stored.get("companions", ())),
            attempts=tuple(map(_decode_attempt, stored.get("attempts", ()))),
            accepted=tuple(stored["acceptedLosses"]) if "acceptedLosses" in stored else None,
        )
    except _DAMAGE as problem:
        message = f"{name} is damaged: it is not a run's record"
        raise OlmError(message, "delete it to forget that run") from problem


def encode_checkpoint(checkpoint: Checkpoint) -> bytes:
    plan = checkpoint.plan
    touched = {step.ref for step in plan.steps}
    stored = {
        "format": CHECKPOINT_FORMAT,
        "operation": plan.operation,
        "from": plan.from_version,
        "to": plan.to_version,
        "namespace": plan.namespace,
        "options": plan.options.document(),
        "limits": [each.message for each in plan.findings if each.code == Code.ROLLBACK_LIMITED],
        "steps": [_encode_step(step) for step in plan.steps],
        "before": [obj for ref, obj in plan.before.items() if ref in touched],
        "baseline": checkpoint.baseline,
    }
    if plan.subject.key == FIRST_SUBJECT:  # so that OLM can be recovered with whichever release is at hand
        stored = checkpoint.baseline | stored | {"format": 1}
    return gzip.compress(json.dumps(stored, separators=(",", ":")).encode(), compresslevel=3)


def decode_checkpoint(data: bytes, name: str, subject: Subject) -> Checkpoint:
    try:
        stored = _checked(json.loads(gzip.decompress(data)), name, CHECKPOINT_FORMAT)
        del stored["format"]
        plan = Plan(
            subject=subject,
            operation=Operation(stored.pop("operation")),
            from_version=stored.pop("from"),
            to_version=stored.pop("to"),
            namespace=stored.pop("namespace"),
            steps=with_unique_ids([_decode_step(each, subject) for each in stored.pop("steps")]),
            findings=tuple(warning(Code.ROLLBACK_LIMITED, message) for message in stored.pop("limits")),
            options=Options.from_document(stored.pop("options")),
            before={Ref.of(obj): obj for obj in stored.pop("before")},
        )
        return Checkpoint(plan, baseline=stored.get("baseline", stored))
    except _DAMAGE as problem:
        message = f"the checkpoint of {name} is damaged or incomplete"
        raise UnreadableRunError(message, code=Code.CHECKPOINT_DAMAGED) from problem


def _checked(stored: Obj, name: str, newest: int) -> Obj:
    if dig(stored, "format") > newest:
        message = f"{name} has format {stored['format']}, and this version reads up to {newest}"
        raise UnreadableRunError(message, "use a newer kubectl-olm")
    return stored


def _encode_attempt(attempt: Attempt) -> Obj:
    return {key: value for key, value in asdict(attempt).items() if value or key != "reason"}


def _decode_attempt(stored: Obj) -> Attempt:
    texts = {key: stored[key] for key in ("user", "started", "ended", "error")}
    return Attempt(
        what=AttemptKind(stored["what"]), state=State(stored["state"]), reason=stored.get("reason"), **texts
    )


def _encode_step(step: Step) -> Obj:
    return {
        "action": step.action.name,
        "object": step.ref.document(),
        "reason": step.reason,
        "needs": step.needs,
        "content": step.content,
        "managers": step.managers,
        "sweep": step.all_matching,
        "ifUnused": step.if_unused,
    } | ({"args": step.args} if step.args else {})


def _decode_step(stored: Obj, subject: Subject) -> Step:
    return Step(
        subject.action(stored["action"]),
        Ref.from_document(stored["object"]),
        stored["reason"],
        needs=tuple(stored["needs"]),
        content=stored["content"],
        managers=tuple(stored["managers"]),
        all_matching=stored["sweep"],
        if_unused=stored["ifUnused"],
        args=stored.get("args", {}),
    )
