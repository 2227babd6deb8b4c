"""One version of an operator as manifests, and the InstallPlan that holds or points to them."""

import base64
import json
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.yaml_input import MAX_BYTES, check_size, load_documents, load_values
from kubectl_olm.catalogs.graph import Gvk, Traits
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj, annotations_of, dig, list_at, map_at, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.workloads import deployment_specs
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION

PROPERTIES = "operatorframework.io/properties"
# OLM writes these in today's API version, whatever the manifest says.
TYPED_KINDS = {
    kind.name: kind
    for kind in (
        *(kinds.ROLE, kinds.ROLE_BINDING, kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING),
        *(kinds.SERVICE, kinds.SERVICE_ACCOUNT, kinds.SECRET, kinds.CONFIG_MAP),
    )
}
_GZIP = 16 + zlib.MAX_WBITS


@dataclass(frozen=True)
class Bundle:
    csv: Obj
    objects: tuple[Obj, ...] = ()  # the others

    @classmethod
    def of(cls, manifests: Iterable[Obj]) -> "Bundle | None":
        """None without a CSV that can be installed. A catalog makes one up from a few labels, for display."""
        found = [obj for obj in manifests if dig(obj, "kind") and dig(obj, "metadata", "name")]
        for csv in (obj for obj in found if obj["kind"] == CSV.name and deployment_specs(obj)):
            others = (obj for obj in found if obj is not csv and obj.get("apiVersion"))
            return cls(csv | {"apiVersion": CSV.api_version}, tuple(others))
        return None

    @property
    def name(self) -> str:
        return name_of(self.csv)

    @property
    def crds(self) -> dict[str, Obj]:
        """With the conversion that OLM will give them."""
        converted = {
            name
            for each in list_at(self.csv, "spec", "webhookdefinitions")
            for name in list_at(each, "conversionCRDs")
        }
        webhook = {"conversion": {"strategy": "Webhook"}}
        return {
            name_of(obj): obj | {"spec": obj["spec"] | webhook} if name_of(obj) in converted else obj
            for obj in self.objects
            if obj["kind"] == kinds.CRD.name
        }

    @property
    def is_whole(self) -> bool:
        return self.crds.keys() >= owned_crds(self.csv)


def version_of(csv: Obj) -> str:
    return str(dig(csv, "spec", "version") or name_of(csv)).removeprefix("v")


def owned_crds(csv: Obj | None) -> set[str]:
    return {str(dig(each, "name")) for each in list_at(csv, "spec", "customresourcedefinitions", "owned")}


def traits_of(csv: Obj) -> Traits:
    """What OLM has noted on it, and what it says itself."""

    def apis(relation: str) -> Iterator[Gvk]:
        for each in list_at(csv, "spec", "customresourcedefinitions", relation):
            yield Gvk.of(map_at(each) | {"group": str(dig(each, "name")).partition(".")[2]})
        yield from (Gvk.of(map_at(each)) for each in list_at(csv, "spec", "apiservicedefinitions", relation))

    noted = Traits.of_text(annotations_of(csv).get(PROPERTIES))
    return replace(
        noted,
        version=version_of(csv),
        provides=noted.provides.union(apis("owned")),
        requires=noted.requires.union(apis("required")),
    )


@dataclass(frozen=True, kw_only=True)
class Planned:
    """A CSV that an InstallPlan would create. The plan says this much, wherever the manifests are."""

    name: str
    replaces: str
    traits: Traits


def planned_csvs(plan: Obj | None) -> dict[str, Planned]:
    found = {}
    for _, resource, manifest in _steps(plan):
        if resource.get("kind") == CSV.name:
            name, is_inline = str(resource.get("name")), "metadata" in manifest
            found[name] = Planned(
                name=name,
                replaces=str((map_at(manifest, "spec") if is_inline else manifest).get("replaces") or ""),
                traits=traits_of(manifest) if is_inline else Traits.of_text(manifest.get("properties")),
            )
    return found


def planned_bundle(reader: Reader, plan: Obj, name: str) -> Bundle | None:
    """None if the ConfigMap that it was unpacked into is gone, or may not be read."""
    manifests, unpacked = [], set()
    for owner, resource, manifest in _steps(plan):
        if owner == name and "metadata" in manifest:
            api_version = f"{resource.get('group') or ''}/{resource.get('version')}".lstrip("/")
            manifests.append({"apiVersion": api_version, "kind": step_kind(resource)} | manifest)
        elif owner == name:
            unpacked.add(kinds.CONFIG_MAP.ref(str(manifest.get("name")), str(manifest.get("namespace"))))
    for ref in unpacked:
        if not (files := reader.snapshot(reader.get(ref, record_failure=False)).lenient().get(ref)):
            return None
        manifests += unpacked_manifests(files)
    return Bundle.of(manifests)


def unpacked_manifests(files: Obj) -> list[Obj]:
    """Of a ConfigMap that OLM has unpacked a bundle into."""
    name = str(Ref.of(files))
    plain = [
        obj
        for text in map_at(files, "data").values()
        for obj in load_values(text.encode(), name, last_key_wins=True)
    ]
    return plain + [obj for text in map_at(files, "binaryData").values() for obj in _unzipped(text, name)]


def step_kind(resource: Obj) -> str:
    """A step of kind Secret copies a catalog's pull secret, so a bundle's own has another."""
    return kinds.SECRET.name if resource.get("kind") == "BundleSecret" else str(resource.get("kind"))


def _steps(plan: Obj | None) -> Iterator[tuple[str, Obj, Obj]]:
    for step in list_at(plan, "status", "plan"):
        resource = map_at(step, "resource")
        if resource.get("kind") != SUBSCRIPTION.name:
            yield step.get("resolving"), resource, _decoded(resource.get("manifest") or "{}")


@lru_cache(maxsize=256)
def _decoded(text: str) -> Obj:
    return map_at(json.loads(text))


@lru_cache(maxsize=256)
def _unzipped(text: str, name: str) -> list[Obj]:
    """opm encodes the archive, and Kubernetes encodes that again."""
    try:
        data = zlib.decompressobj(_GZIP).decompress(base64.b64decode(base64.b64decode(text)), MAX_BYTES + 1)
    except (ValueError, zlib.error) as problem:
        raise OlmError(f"{name} is damaged: it holds no bundle") from problem
    check_size(len(data), name)
    return load_documents(data, name, last_key_wins=True)
