"""Turns a release's two files into objects."""

import json
from collections.abc import Mapping
from typing import Any

from kubectl_olm import __version__
from kubectl_olm.base.cache import recall, remember
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.yaml_input import load_documents
from kubectl_olm.kube.objects import Obj, dig, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.versions.release import Release
from kubectl_olm.subjects.olm_release.releases.checksums import checksums_of
from kubectl_olm.subjects.olm_release.releases.completeness import flaw_of, gaps_of


def parse_release(tag: str, files: Mapping[str, bytes], place: str) -> Release:
    checksums = checksums_of(files)
    objects: dict[Ref, Obj] = {}
    for name, data in files.items():
        # An object that is in both files keeps its last form, as it would under kubectl.
        objects.update((Ref.of(obj), obj) for obj in _objects(data, checksums[name], f"{place}/{name}"))
    release = Release(tag, objects, checksums)
    if gaps := gaps_of(release):
        raise OlmError(f"{place} is not a complete OLM {tag}: {'; '.join(gaps)}", "fetch the release again")
    return release


def _objects(data: bytes, digest: str, name: str) -> list[Obj]:
    """JSON loads some twenty times faster than YAML, so each file is parsed only once."""
    key = f"parsed/{__version__}-{digest}"
    if parsed := recall(key):
        return list(json.loads(parsed))
    objects: list[Any] = []
    for document in load_documents(data, name):
        objects += list_at(document, "items") if dig(document, "kind") == "List" else [document]
    if not objects:
        raise OlmError(f"{name} is empty")
    for number, obj in enumerate(objects, 1):
        if flaw := flaw_of(obj):
            raise OlmError(f"{name}, document {number}: {flaw}")
    remember(key, json.dumps(objects, separators=(",", ":")).encode())
    return objects
