"""Parses a release's crds.yaml and olm.yaml, and rejects truncated, mislabelled or altered files."""

import hashlib
import json
import re
from collections.abc import Mapping
from typing import Any

from kubectl_olm import __version__
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import recall, remember
from kubectl_olm.base.yaml_input import load_documents
from kubectl_olm.kube.crds import defining, storage_version
from kubectl_olm.kube.kinds import CRD, NAMESPACE
from kubectl_olm.kube.objects import Obj, dig, is_object, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.addon import OLM, pod_specs
from kubectl_olm.olm.controllers import Controller, controllers
from kubectl_olm.olm.kinds import CSV, OLM_GROUP, PACKAGESERVER
from kubectl_olm.olm.versions.release import Release, known_facts
from kubectl_olm.olm.versions.tags import as_tag

# Fields that the planner reads. They come late in their documents, so a truncated file lacks one.
_REQUIRED: dict[str, dict[str, type]] = {
    "CustomResourceDefinition": {
        "spec.group": str,
        "spec.scope": str,
        "spec.names.kind": str,
        "spec.names.plural": str,
        "spec.versions": list,
    },
    "Deployment": {"spec.selector": dict, "spec.template.spec.containers": list},
    "ClusterServiceVersion": {
        "spec.install.spec.deployments": list,
        "spec.apiservicedefinitions.owned": list,
    },
    "ClusterRoleBinding": {"roleRef.kind": str, "roleRef.name": str},
    "RoleBinding": {"roleRef.kind": str, "roleRef.name": str},
    "CatalogSource": {"spec.sourceType": str},
}
_LISTS_OF_MAPS = {
    "versions",
    "containers",
    "deployments",
    "owned",
    "subjects",
    "rules",
    "volumes",
    "env",
    "ports",
}
_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9]+")
SUMS_FILE = "SHA256SUMS"


def parse_release(tag: str, files: Mapping[str, bytes], location: str) -> Release:
    checksums = checksums_of(files)
    objects: dict[Ref, Obj] = {}
    for name, data in files.items():
        # An object that is in both files keeps its last form, as it would under kubectl.
        objects.update((Ref.of(obj), obj) for obj in _objects(data, checksums[name], f"{location}/{name}"))
    release = Release(tag, objects, checksums)
    if missing := _missing_parts(release):
        message = f"{location} is not a complete OLM {tag}: {'; '.join(missing)}"
        raise OlmError(message, "fetch the release again")
    return release


def _objects(data: bytes, digest: str, name: str) -> list[Obj]:
    """The objects in one file. They are cached as JSON, which loads some twenty times faster than YAML."""
    key = f"parsed/{__version__}-{digest}"
    if parsed := recall(key):
        return list(json.loads(parsed))
    objects: list[Any] = []
    for document in load_documents(data, name):
        objects += list_at(document, "items") if dig(document, "kind") == "List" else [document]
    if not objects:
        raise OlmError(f"{name} is empty")
    for number, obj in enumerate(objects, 1):
        if reason := why_invalid(obj):
            raise OlmError(f"{name}, document {number}: {reason}")
    remember(key, json.dumps(objects, separators=(",", ":")).encode())
    return objects


def why_invalid(obj: Any) -> str | None:
    """Why a document is not a usable object, or None if it is one."""
    identity = (dig(obj, "apiVersion"), dig(obj, "kind"), dig(obj, "metadata", "name"))
    if not is_object(obj) or not _API_VERSION.fullmatch(identity[0]):
        return "not a Kubernetes object: it needs apiVersion, kind and metadata.name"
    what = f"{identity[1]} {identity[2]}"
    known = OLM.known_kinds.get(identity[:2])
    if known and known.namespaced != bool(dig(obj, "metadata", "namespace")):
        return f"{what} {'needs' if known.namespaced else 'cannot have'} a metadata.namespace"
    for path, expected in _REQUIRED.get(identity[1], {}).items():
        if not isinstance(dig(obj, *path.split(".")), expected):
            return f"{what} has no valid {path}; the file may be cut short"
    if identity[1] == CRD.name:
        named = all(isinstance(dig(each, "name"), str) for each in obj["spec"]["versions"])
        return None if named and storage_version(obj) else f"{what} has no storage version; is it cut short?"
    if any(
        not dig(each, "image") for spec in pod_specs(obj) for each in list_at(spec, "containers") or [None]
    ):
        return f"{what} has a container without an image"
    # In a kind that we do not know, a field called `rules` or `args` may hold anything.
    field = _field_of_wrong_type(obj if known else {"metadata": obj["metadata"]})
    return f"{what}: {field} has the wrong type" if field else None


def _field_of_wrong_type(value: Any) -> str | None:
    for key, child in value.items() if isinstance(value, dict) else ():
        if child is None:
            continue
        if key in ("labels", "annotations", "metadata") and not isinstance(child, dict):
            return str(key)
        wanted = str if key in ("args", "command") else dict if key in _LISTS_OF_MAPS else None
        if wanted and not (isinstance(child, list) and all(isinstance(each, wanted) for each in child)):
            return str(key)
        for each in child if isinstance(child, list) else [child]:
            if inner := _field_of_wrong_type(each):
                return f"{key}.{inner}"
    return None


def _missing_parts(release: Release) -> list[str]:
    objects, facts = release.objects, known_facts()
    present = controllers(objects.values())
    missing = [f"it has no {role} Deployment" for role in Controller if role not in present]
    csv = objects.get(CSV.ref(PACKAGESERVER, release.namespace))
    if csv is None:
        missing.append(f"it has no {PACKAGESERVER} ClusterServiceVersion")
    elif (version := as_tag(dig(csv, "spec", "version"))) != release.tag:
        missing.append(f"its {PACKAGESERVER} ClusterServiceVersion says {version or 'no version'}")
    if NAMESPACE.ref(release.namespace) not in objects:
        missing.append(f"it has no Namespace {release.namespace}")
    crds = [obj for ref, obj in objects.items() if CRD.matches(ref)]
    lacking = {ref.kind for ref in objects if ref.group == OLM_GROUP and not defining(crds, ref)}
    missing += [f"it has no CRD for {kind}" for kind in sorted(lacking)]
    if release.tag in facts.tags:
        expected = (ref for ref, span in facts.inventory.items() if CRD.matches(ref) and release.tag in span)
        missing += [f"it has no CRD {ref.name}" for ref in expected if ref not in objects]
    return missing


def checksums_of(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(data).hexdigest() for name, data in files.items()}


def sums_text(files: Mapping[str, bytes]) -> bytes:
    """The content of a SHA256SUMS file, in the format of sha256sum."""
    return "".join(f"{digest}  {name}\n" for name, digest in checksums_of(files).items()).encode()


def verify_checksums(files: Mapping[str, bytes], sums: bytes, location: str) -> None:
    rows = [line.split() for line in sums.decode("utf-8-sig", "replace").splitlines()]
    expected = {row[1].lstrip("*").removeprefix("./"): row[0].lower() for row in rows if len(row) == 2}
    for name, digest in checksums_of(files).items():
        if name not in expected:
            raise OlmError(
                f"{location}/{SUMS_FILE} has no checksum for {name}; it takes UTF-8 sha256sum output"
            )
        if expected[name] != digest:
            raise OlmError(
                f"{location}/{name} does not match its checksum in {SUMS_FILE}",
                f"pull the release again; if you edited the file on purpose, update or delete {SUMS_FILE}",
            )
