"""Turns a recording into the snapshot file, and summarizes what it holds and what could not be read."""

import gzip
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import write_atomically
from kubectl_olm.base.text import redact_value, some
from kubectl_olm.catalogs.bundles import unpacked_manifests
from kubectl_olm.catalogs.catalog_reader import RECORDED_AS, CatalogReader
from kubectl_olm.doctor.logs import quotable_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, warning
from kubectl_olm.kube.health.evidence import quotable_output
from kubectl_olm.kube.objects import Obj, dig, labels_of, list_at, map_at, name_of, namespace_of, owners_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.recorded.archives import MAX_FILE_BYTES
from kubectl_olm.kube.recorded.cluster import RecordedCluster
from kubectl_olm.kube.recorded.recording import Recording, Refusal
from kubectl_olm.kube.recorded.snapshot_format import encode_snapshot
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.controllers import Controller
from kubectl_olm.olm.health.installation import installation_of
from kubectl_olm.olm.health.packages_api import EXPIRY_NOTE, certificate_expiry
from kubectl_olm.olm.health.status import read_olm
from kubectl_olm.olm.kinds import CATALOG, CSV, INSTALL_PLAN, PACKAGE, SUBSCRIPTION
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.snapshots.masking import Masker, without_secret_data
from kubectl_olm.subjects.olm_release.releases.source import Source


def snapshot_document(cluster: RecordedCluster, catalogs: CatalogReader, source: Source) -> Obj:
    """The snapshot's document, with only the values that may leave the cluster."""
    recording, published = cluster.recording, _installed_releases(cluster, source)

    def publish(manifest: Obj) -> Obj:
        published.append(manifest)
        return without_secret_data(manifest)

    extras = redact_value(recording.extras) | {RECORDED_AS: catalogs.record(publish)}
    bundles = {
        Ref.of(each): {str(n): json.dumps(publish(obj)) for n, obj in enumerate(unpacked_manifests(each))}
        for each in recording.held(kinds.CONFIG_MAP.ref(""))
        if any(owner.get("kind") == CATALOG.name for owner in owners_of(each))
    }
    published += (each for plan in recording.held(INSTALL_PLAN.ref("")) for each in _inline_manifests(plan))
    masker, document = Masker(recording, published), encode_snapshot(recording)
    objects = [
        ref.bare_object() | {"data": bundles[ref]}
        if (ref := Ref.of(obj)) in bundles
        else masker.masked(_slimmed(obj))
        for obj in document["objects"]
    ]
    texts = {key: redact_value(document[key]) for key in ("cluster", "reads")}
    logs = _quotable_logs(recording, document["logs"])
    return document | texts | {"objects": objects, "logs": logs, "extras": extras}


def _installed_releases(cluster: RecordedCluster, source: Source) -> list[Obj]:
    """The manifests of the installed releases that need no download. Their values are public."""
    with suppress(OlmError):
        read_olm(reader := Reader(cluster, lenient=True), None)
        running = reader.answer(lambda snapshot: installation_of(snapshot, known_facts())).versions
        tags = sorted(set(running) & set(source.local_tags()))
        return [obj for tag in tags for obj in source.load(tag).objects.values()]
    return []


def _inline_manifests(plan: Obj) -> Iterator[Obj]:
    for resource in (map_at(step, "resource") for step in list_at(plan, "status", "plan")):
        with suppress(ValueError):
            manifest = map_at(json.loads(resource.get("manifest") or "{}"))
            if "metadata" in manifest and resource.get("kind") != SUBSCRIPTION.name:
                yield {"kind": resource.get("kind")} | manifest


def _quotable_logs(recording: Recording, logs: list[Obj]) -> list[Obj]:
    """Filters each log line. A dropped line stays as an empty one, so that a tail has the same length."""
    objects = [obj for kind in (SUBSCRIPTION, CSV, INSTALL_PLAN) for obj in recording.held(kind.ref(""))]
    names = {str(dig(obj, "status", key)) for obj in objects for key in ("installedCSV", "currentCSV")}
    names, namespaces = names.union(map(name_of, objects)) - {"None"}, set(map(namespace_of, objects))

    def quotable(line: str, container: str) -> str:
        words, is_olms = quotable_output(line), container in tuple(Controller)
        return (words and is_olms and quotable_line(line, names, namespaces)) or words

    return [
        each | {"lines": [quotable(line, each["container"]) for line in each["lines"]]}
        if isinstance(each["lines"], list)
        else each
        for each in logs
    ]


def _slimmed(obj: Obj) -> Obj:
    """Cuts Secrets, Nodes and PackageManifests down to what the commands read."""
    ref = Ref.of(obj)
    if kinds.SECRET.matches(ref):
        return ref.bare_object(annotations={EXPIRY_NOTE: certificate_expiry(obj)})
    if kinds.NODE.matches(ref):
        return ref.bare_object(labels=labels_of(obj))
    if PACKAGE.matches(ref):  # its descriptions are most of it
        channels = []
        for channel in list_at(obj, "status", "channels"):
            kept = {key: dig(channel, "currentCSVDesc", key) for key in ("version", "installModes")}
            channels.append(channel | {"currentCSVDesc": kept})
        return obj | {"status": map_at(obj, "status") | {"channels": channels}}
    return obj


def write_snapshot(document: Obj, path: Path) -> int:
    """Writes the gzipped file, readable by its owner only, and returns its size."""
    text = json.dumps(document, separators=(",", ":")).encode()
    if len(text) > MAX_FILE_BYTES:
        message = f"the snapshot would unpack to more than the limit of {MAX_FILE_BYTES >> 20} MiB"
        raise OlmError(message, "leave some of it out with --no-custom-resources or --no-logs")
    write_atomically(path, data := gzip.compress(text, 6), 0o600)
    return len(data)


def count_contents(document: Obj) -> Obj:
    return {
        "objects": dict(Counter(obj["kind"] for obj in document["objects"]).most_common()),
        "logs": sum(isinstance(each["lines"], list) for each in document["logs"]),
        "packages": sum(
            blob["schema"] == "olm.package"
            for each in document["extras"][RECORDED_AS].values()
            for blob in each.get("blobs", ())
        ),
    }


def failed_read_warnings(recording: Recording, catalogs: CatalogReader) -> list[Finding]:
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
