"""Reading CustomResourceDefinitions."""

from collections.abc import Iterable

from kubectl_olm.kube import kinds
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, checksum, dig, list_at, map_at, name_of
from kubectl_olm.kube.ref import Ref

CEL_RULES = "x-kubernetes-validations"
LIST_TYPE, LIST_KEYS = "x-kubernetes-list-type", "x-kubernetes-list-map-keys"


def storage_version(crd: Obj) -> str | None:
    return next((each.get("name") for each in list_at(crd, "spec", "versions") if dig(each, "storage")), None)


def served_versions(crd: Obj) -> list[str]:
    return [each["name"] for each in list_at(crd, "spec", "versions") if each.get("served")]


def listed_version(crd: Obj) -> str | None:
    """The version to read objects in. Where none is served no list can show them, so ask that first."""
    served, stored = served_versions(crd), storage_version(crd)
    return served[0] if served and stored not in served else stored


def schemas(crd: Obj | None) -> dict[str, Obj]:
    versions = list_at(crd, "spec", "versions")
    return {each["name"]: map_at(each, "schema", "openAPIV3Schema") for each in versions}


def is_converted_by_webhook(crd: Obj | None) -> bool:
    return bool(dig(crd, "spec", "conversion", "strategy") == "Webhook")


def defined_kind(crd: Obj, version: str | None = None) -> Kind:
    spec = crd["spec"]
    api_version = f"{spec['group']}/{version or listed_version(crd)}"
    return Kind(api_version, spec["names"]["kind"], spec["names"]["plural"], spec.get("scope") != "Cluster")


def defining(crds: Iterable[Obj], ref: Ref) -> Obj | None:
    of_that_name = (crd for crd in crds if crd["spec"]["names"]["kind"] == ref.kind)
    return next((crd for crd in of_that_name if crd["spec"]["group"] == ref.group), None)


def fingerprint(crd: Obj) -> str:
    """A digest of the schemas, which is the same for a manifest and for the live CRD."""
    return checksum(schemas(crd))[:12]


def is_crd_or_namespace(ref: Ref) -> bool:
    """Deleting either of these deletes all the objects that it holds."""
    return kinds.CRD.matches(ref) or kinds.NAMESPACE.matches(ref)


def holds(holder: Obj, ref: Ref) -> bool:
    if holder["kind"] == kinds.NAMESPACE.name:
        return ref.namespace == name_of(holder)
    return holder["kind"] == kinds.CRD.name and defined_kind(holder).matches(ref)
