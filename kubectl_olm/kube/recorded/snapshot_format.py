"""A recording as a snapshot file holds it. Every later version must still read what this one writes."""

from collections.abc import Callable
from typing import Any, TypeVar

from kubectl_olm.base.clock import timestamp
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.kube.cluster import Address
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, is_object
from kubectl_olm.kube.recorded.recording import LogKey, Recording, Refusal
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Read

T = TypeVar("T")
FORMAT = 1
_KIND = "kubectl-olm snapshot"


def is_snapshot(value: Any) -> bool:
    return bool(dig(value, "kind") == _KIND)


def encode_snapshot(recording: Recording) -> Obj:
    def kinds(served: list[Kind]) -> list[Obj]:
        return [{"kind": each.name, "plural": each.plural, "namespaced": each.namespaced} for each in served]

    address = recording.address
    return {
        "kind": _KIND,
        "format": FORMAT,
        "taken": recording.taken,
        "cluster": {"server": address.server, "context": address.context, "namespace": address.namespace},
        "kubernetes": recording.kubernetes,
        "isAdmin": recording.is_admin,
        "apis": {version: _stored(each, kinds) for version, each in (recording.apis or {}).items()},
        "silences": recording.silences,
        "reads": [
            {"of": read.ref.document(), "labels": read.labels, "fields": read.fields}
            | {"refusal": refusal and refusal._asdict()}
            for read, refusal in recording.all_reads()
        ],
        "objects": list(recording.all_objects()),
        "logs": [key._asdict() | {"lines": _stored(lines, list)} for key, lines in recording.logs.items()],
        "extras": recording.extras,
    }


def decode_snapshot(stored: Obj, name: str) -> Recording:
    try:
        if stored["format"] > FORMAT:
            message = f"{name} has format {stored['format']}, and this version reads up to {FORMAT}"
            raise OlmError(message, "use a newer kubectl-olm")
        return _decoded(stored)
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, OSError) as problem:
        message = f"{name} is a damaged snapshot ({one_line(repr(problem), 100)})"
        raise OlmError(message, "take it again") from problem


def _decoded(stored: Obj) -> Recording:
    def kinds(version: str) -> Callable[[Any], list[Kind]]:
        return lambda served: [
            Kind(version, str(each["kind"]), str(each["plural"]), bool(each["namespaced"])) for each in served
        ]

    def log(each: Obj) -> tuple[str, ...] | Refusal:
        return _read(each["lines"], lambda lines: tuple(map(str, lines)))

    cluster, version = stored["cluster"], stored["kubernetes"]
    timestamp(stored["taken"])
    recording = Recording(
        address=Address(
            str(cluster["server"]), cluster["context"] and str(cluster["context"]), str(cluster["namespace"])
        ),
        taken=float(stored["taken"]),
        kubernetes=(int(version[0]), int(version[-1])) if version else None,
        is_admin=bool(stored["isAdmin"]),
        apis={key: _read(served, kinds(key)) for key, served in stored["apis"].items()},
        silences={key: why and str(why) for key, why in stored["silences"].items()},
        logs={LogKey(*map(each.__getitem__, LogKey._fields)): log(each) for each in stored["logs"]},
        extras=dict(stored["extras"]),
    )
    if not all(map(is_object, stored["objects"])):
        raise ValueError("an object has no apiVersion, kind or name")
    recording.add(stored["objects"])
    for each in stored["reads"]:
        read = Read(Ref.from_document(each["of"]), str(each["labels"]), str(each["fields"]))
        recording.note(read, _refusal(each["refusal"]) if each["refusal"] else None)
    return recording


def _stored(answer: T | Refusal, encode: Callable[[T], list[Any]]) -> Obj | list[Any]:
    return answer._asdict() if isinstance(answer, Refusal) else encode(answer)


def _read(stored: Any, decode: Callable[[Any], T]) -> T | Refusal:
    return _refusal(stored) if isinstance(stored, dict) else decode(stored)


def _refusal(stored: Obj) -> Refusal:
    return Refusal(int(stored["status"]), one_line(stored["message"], 1000))
