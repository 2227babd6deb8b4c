"""Tells a whole release from a truncated, mislabelled or foreign one."""

import re
from typing import Any

from kubectl_olm.kube.crds import defining, storage_version
from kubectl_olm.kube.kinds import CRD, KNOWN, NAMESPACE
from kubectl_olm.kube.objects import dig, is_object, list_at
from kubectl_olm.kube.workloads import pod_specs
from kubectl_olm.olm.controllers import Controller, controllers
from kubectl_olm.olm.kinds import CSV, OLM_GROUP, PACKAGESERVER
from kubectl_olm.olm.versions.release import Release, known_facts
from kubectl_olm.olm.versions.tags import as_tag

# Fields that the planner reads. They stand late in their documents, so a cut file loses one.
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


def flaw_of(obj: Any) -> str | None:
    """What keeps one document from being a usable object."""
    identity = (dig(obj, "apiVersion"), dig(obj, "kind"), dig(obj, "metadata", "name"))
    if not is_object(obj) or not _API_VERSION.fullmatch(identity[0]):
        return "not a Kubernetes object: it needs apiVersion, kind and metadata.name"
    what = f"{identity[1]} {identity[2]}"
    known = KNOWN.get(identity[:2])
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
    field = _misshapen(obj if known else {"metadata": obj["metadata"]})
    return f"{what}: {field} has the wrong type" if field else None


def _misshapen(value: Any) -> str | None:
    for key, child in value.items() if isinstance(value, dict) else ():
        if child is None:
            continue
        if key in ("labels", "annotations", "metadata") and not isinstance(child, dict):
            return str(key)
        wanted = str if key in ("args", "command") else dict if key in _LISTS_OF_MAPS else None
        if wanted and not (isinstance(child, list) and all(isinstance(each, wanted) for each in child)):
            return str(key)
        for each in child if isinstance(child, list) else [child]:
            if inner := _misshapen(each):
                return f"{key}.{inner}"
    return None


def gaps_of(release: Release) -> list[str]:
    objects, facts = release.objects, known_facts()
    present = controllers(objects.values())
    gaps = [f"it has no {role} Deployment" for role in Controller if role not in present]
    csv = objects.get(CSV.ref(PACKAGESERVER, release.namespace))
    if csv is None:
        gaps.append(f"it has no {PACKAGESERVER} ClusterServiceVersion")
    elif (version := as_tag(dig(csv, "spec", "version"))) != release.tag:
        gaps.append(f"its {PACKAGESERVER} ClusterServiceVersion says {version or 'no version'}")
    if NAMESPACE.ref(release.namespace) not in objects:
        gaps.append(f"it has no Namespace {release.namespace}")
    crds = [obj for ref, obj in objects.items() if CRD.matches(ref)]
    lacking = {ref.kind for ref in objects if ref.group == OLM_GROUP and not defining(crds, ref)}
    gaps += [f"it has no CRD for {kind}" for kind in sorted(lacking)]
    if release.tag in facts.tags:
        expected = (ref for ref, span in facts.inventory.items() if CRD.matches(ref) and release.tag in span)
        gaps += [f"it has no CRD {ref.name}" for ref in expected if ref not in objects]
    return gaps
