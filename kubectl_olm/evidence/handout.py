"""What of a capture is handed out, and the words that say so."""

import gzip
import json
from collections import Counter
from pathlib import Path

from kubectl_olm.base.cache import write_atomically
from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import some
from kubectl_olm.evidence.masking import Masker
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, warning
from kubectl_olm.kube.objects import Obj, dig, labels_of, list_at, map_at, owners_of
from kubectl_olm.kube.recorded.archives import MAX_FILE_BYTES
from kubectl_olm.kube.recorded.recording import Recording, Refusal
from kubectl_olm.kube.recorded.snapshot_format import encode_snapshot
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.bundles import unpacked_manifests
from kubectl_olm.olm.channels.catalog_reader import RECORDED_AS, CatalogReader
from kubectl_olm.olm.health.packages_api import EXPIRY_NOTE, certificate_expiry
from kubectl_olm.olm.kinds import CATALOG, PACKAGE, SUBSCRIPTION


def handout(recording: Recording, catalogs: CatalogReader) -> Obj:
    """The snapshot's document, with no credential left in it."""
    masker, document = Masker(recording.held(SUBSCRIPTION.ref(""))), encode_snapshot(recording)
    objects = [masker.masked(_slimmed(obj)) for obj in document["objects"]]
    texts = {key: masker.masked(document[key]) for key in ("cluster", "logs", "reads")}
    return (
        document
        | texts
        | {"objects": objects, "extras": recording.extras | {RECORDED_AS: catalogs.record(masker.masked)}}
    )


def _slimmed(obj: Obj) -> Obj:
    ref = Ref.of(obj)
    identity = (bare := ref.bare_object())["metadata"]
    if kinds.SECRET.matches(ref):
        return bare | {"metadata": identity | {"annotations": {EXPIRY_NOTE: certificate_expiry(obj)}}}
    if kinds.NODE.matches(ref):
        return bare | {"metadata": identity | {"labels": labels_of(obj)}}
    if kinds.CONFIG_MAP.matches(ref) and _is_a_bundle(obj):  # in a form that can be masked
        return bare | {"data": {str(n): json.dumps(each) for n, each in enumerate(unpacked_manifests(obj))}}
    if PACKAGE.matches(ref):  # its descriptions are most of it
        channels = [
            each
            | {
                "currentCSVDesc": {
                    key: dig(each, "currentCSVDesc", key) for key in ("version", "installModes")
                }
            }
            for each in list_at(obj, "status", "channels")
        ]
        return obj | {"status": map_at(obj, "status") | {"channels": channels}}
    return obj


def _is_a_bundle(config_map: Obj) -> bool:
    return any(owner.get("kind") == CATALOG.name for owner in owners_of(config_map))


def write_snapshot(document: Obj, path: Path) -> int:
    """Returns the file's size."""
    text = json.dumps(document, separators=(",", ":")).encode()
    if len(text) > MAX_FILE_BYTES:
        message = f"the snapshot would unpack to more than the limit of {MAX_FILE_BYTES >> 20} MiB"
        raise OlmError(message, "leave some of it out with --no-custom-resources or --no-logs")
    write_atomically(path, data := gzip.compress(text, 6), 0o600)
    return len(data)


def contents_of(document: Obj) -> Obj:
    return {
        "objects": dict(Counter(obj["kind"] for obj in document["objects"]).most_common()),
        "logs": sum(isinstance(each["lines"], list) for each in document["logs"]),
        "packages": sum(
            blob["schema"] == "olm.package"
            for each in document["extras"][RECORDED_AS].values()
            for blob in each.get("blobs", ())
        ),
    }


def gaps_of(recording: Recording, catalogs: CatalogReader) -> list[Finding]:
    places: dict[str, set[str]] = {}

    def note(what: str, refusal: object, where: str) -> None:
        if isinstance(refusal, Refusal):
            why = "forbidden" if refusal.status == 403 else refusal.message
            places.setdefault(f"{what} ({why})", set()).add(where)

    for read, refusal in recording.all_reads():
        note(read.ref.kind, refusal, read.ref.path.rstrip("/") or "cluster-wide")
    for key, tail in recording.logs.items():
        note("logs", tail, f"{key.namespace}/{key.pod}")
    for api_version, served in (recording.apis or {}).items():
        note("APIs", served, api_version)
    lines = [f"{what}: {some(sorted(where), 4)}" for what, where in sorted(places.items())]
    lines += map(str, catalogs.failures)
    message = "these could not be read, so they are unknown to whoever opens the snapshot"
    return [warning(Code.CANNOT_READ, message, evidence=lines)] if lines else []
