"""Turns a release's two files into objects."""

import json
from collections.abc import Mapping
from typing import Any

from kubectl_olm import __version__
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.objects import Obj, dig, listed
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.release import Release
from kubectl_olm.model.yaml_input import load_documents
from kubectl_olm.releases.cache import recall, remember
from kubectl_olm.releases.checksums import checksums_of
from kubectl_olm.releases.completeness import flaw_of, gaps_of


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
        objects += listed(document, "items") if dig(document, "kind") == "List" else [document]
    if not objects:
        raise OlmError(f"{name} is empty")
    for number, obj in enumerate(objects, 1):
        if flaw := flaw_of(obj):
            raise OlmError(f"{name}, document {number}: {flaw}")
    remember(key, json.dumps(objects, separators=(",", ":")).encode())
    return objects
