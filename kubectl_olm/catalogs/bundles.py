"""A bundle's manifests, and how to read them from an InstallPlan or the ConfigMap that it points to."""

import base64
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.base.yaml_input import MAX_BYTES, check_size, load_documents, load_values
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import schemas
from kubectl_olm.kube.objects import Obj, dig, is_object, list_at, map_at, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import path_text
from kubectl_olm.manifests.schema import malformed_keyword
from kubectl_olm.olm.addon import deployment_specs
from kubectl_olm.olm.csvs import owned_crds
from kubectl_olm.olm.install_plans import steps_of
from kubectl_olm.olm.kinds import CSV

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
    objects: tuple[Obj, ...] = ()  # all but the CSV

    @classmethod
    def of(cls, manifests: Iterable[Obj]) -> "Bundle | None":
        """None if there is no installable CSV. A catalog may serve a stub of one, for display."""
        # OLM reads a CSV whatever its apiVersion says.
        typed = (
            obj | {"apiVersion": CSV.api_version} if dig(obj, "kind") == CSV.name else obj
            for obj in manifests
        )
        found = list(filter(is_object, typed))
        for csv in (obj for obj in found if obj["kind"] == CSV.name and deployment_specs(obj)):
            return cls(csv, tuple(obj for obj in found if obj is not csv))
        return None

    @property
    def name(self) -> str:
        return name_of(self.csv)

    @property
    def crds(self) -> dict[str, Obj]:
        """Its CRDs by name, with the conversion strategy that OLM will give them."""
        converted = {
            name
            for each in list_at(self.csv, "spec", "webhookdefinitions")
            for name in list_at(each, "conversionCRDs")
        }
        webhook = {"conversion": {"strategy": "Webhook"}}
        return {
            name_of(obj): obj | {"spec": map_at(obj, "spec") | webhook} if name_of(obj) in converted else obj
            for obj in self.objects
            if obj["kind"] == kinds.CRD.name
        }

    @property
    def crd_flaw(self) -> str | None:
        """Why an API server would refuse one of its CRDs, as far as the checks rely on their form."""
        flaws = (f"its CRD {name} {flaw}" for name, crd in self.crds.items() if (flaw := _flaw_of(crd)))
        return next(map(one_line, flaws), None)

    @property
    def is_complete(self) -> bool:
        """Whether it has every CRD that its CSV owns. Many catalogs hold only the CSV."""
        return self.crds.keys() >= owned_crds(self.csv)


def planned_bundle(reader: Reader, plan: Obj, name: str) -> Bundle | None:
    """The bundle of one CSV in an InstallPlan. None if its ConfigMap is gone, or may not be read."""
    manifests, unpacked = [], set()
    for owner, resource, manifest in steps_of(plan):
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
    """The manifests in a ConfigMap that OLM has unpacked a bundle into."""
    name = str(Ref.of(files))
    plain = [
        obj
        for text in map_at(files, "data").values()
        for obj in load_values(text.encode(), name, last_key_wins=True)
    ]
    return plain + [obj for text in map_at(files, "binaryData").values() for obj in _unzipped(text, name)]


def step_kind(resource: Obj) -> str:
    """The kind that an InstallPlan's step writes. OLM calls a bundle's own Secret a BundleSecret."""
    return kinds.SECRET.name if resource.get("kind") == "BundleSecret" else str(resource.get("kind"))


@lru_cache(maxsize=256)
def _unzipped(text: str, name: str) -> list[Obj]:
    """Decodes base64 twice: opm encodes the gzip data, and Kubernetes encodes that again."""
    try:
        data = zlib.decompressobj(_GZIP).decompress(base64.b64decode(base64.b64decode(text)), MAX_BYTES + 1)
    except (ValueError, zlib.error) as problem:
        raise OlmError(f"{name} is damaged: it holds no bundle") from problem
    check_size(len(data), name)
    return load_documents(data, name, last_key_wins=True)


def _flaw_of(crd: Obj) -> str | None:
    is_old = crd.get("apiVersion") != kinds.CRD.api_version
    spec, versions = map_at(crd, "spec"), list_at(crd, "spec", "versions")
    texts = [
        spec.get("group"),
        dig(spec, "names", "kind"),
        dig(spec, "names", "plural"),
        spec.get("scope") or (is_old and "Namespaced"),
    ]
    texts += [dig(each, "name") for each in versions] or [spec.get("version")]
    is_stored = any(dig(each, "storage") for each in versions)
    if not ((is_stored or is_old) and all(each and isinstance(each, str) for each in texts)):
        return "lacks a group, a scope, its names or a storage version"
    for version, schema in () if is_old else schemas(crd).items():
        if path := malformed_keyword(schema):
            return f"has a schema that no API server accepts: {path_text(path)} in {version}"
    return None
