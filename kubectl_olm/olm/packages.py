"""A package as one catalog offers it. Several catalogs can offer the same name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, some
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.objects import Obj, dig, labels_of, list_at, map_at, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.groups import install_modes
from kubectl_olm.olm.kinds import CATALOG, PACKAGE


@dataclass(frozen=True, order=True)
class Channel:
    name: str
    version: str
    csvs: tuple[str, ...]  # the head first
    modes: tuple[str, ...]  # the install modes of the head
    versions: Mapping[str, str] = field(default_factory=dict, compare=False)  # CSV names by version


@dataclass(frozen=True, order=True)
class CatalogPackage:
    name: str
    catalog: Ref
    default_channel: str = field(compare=False)
    channels: tuple[Channel, ...] = field(compare=False)
    priority: int | None = field(default=None, compare=False)  # None if the catalog could not be read

    @classmethod
    def of(cls, manifest: Obj) -> "CatalogPackage":
        status, labels = map_at(manifest, "status"), labels_of(manifest)
        catalog = CATALOG.ref(
            str(status.get("catalogSource") or labels.get("catalog", "")),
            str(status.get("catalogSourceNamespace") or labels.get("catalog-namespace", "")),
        )
        channels = tuple(sorted(map(_channel, list_at(status, "channels"))))
        return cls(name_of(manifest), catalog, str(status.get("defaultChannel") or ""), channels)

    @property
    def version(self) -> str | None:
        return next((each.version for each in self.channels if each.name == self.default_channel), None)

    def document(self) -> Obj:
        return {
            "name": self.name,
            "catalog": self.catalog.name,
            "catalogNamespace": self.catalog.namespace,
            "catalogPriority": self.priority,
            "defaultChannel": self.default_channel,
            "version": self.version,
            "channels": [{"name": each.name, "version": each.version} for each in self.channels],
        }

    def subscription(self, namespace: str) -> Obj:
        source = {"source": self.catalog.name, "sourceNamespace": self.catalog.namespace}
        return {
            "apiVersion": CATALOG.api_version,
            "kind": "Subscription",
            "metadata": {"name": self.name, "namespace": namespace},
            "spec": {"name": self.name, "channel": self.default_channel, **source},
        }


def _channel(channel: Obj) -> Channel:
    names = [channel.get("currentCSV"), *(entry.get("name") for entry in list_at(channel, "entries"))]
    version = dig(channel, "currentCSVDesc", "version") or channel.get("currentCSV") or ""
    csvs = tuple(dict.fromkeys(map(str, filter(None, names))))
    versions = {str(entry.get("version")): str(entry.get("name")) for entry in list_at(channel, "entries")}
    modes = install_modes(map_at(channel, "currentCSVDesc"))
    return Channel(str(channel.get("name")), str(version), csvs, modes, versions)


def read_packages(
    cluster: ClusterReader, namespace: str, fallback: str, name: str = ""
) -> tuple[CatalogPackage, ...]:
    """Lists even for one name, since a get is answered from whichever catalog comes first."""
    try:
        manifests = cluster.items(PACKAGE, namespace, fields=name and f"metadata.name={name}")
        return tuple(sorted(set(map(CatalogPackage.of, manifests))))
    except ApiError as problem:
        if problem.status != 403 or namespace:
            raise
    return read_packages(cluster, fallback, fallback, name)


def matching(
    packages: list[CatalogPackage], name: str | None, catalog: str | None, *, in_part: bool = False
) -> list[CatalogPackage]:
    in_catalog = [each for each in packages if catalog in (None, each.catalog.name, each.catalog.path)]
    if catalog and not in_catalog:
        known = join(sorted({each.catalog.path for each in packages})) or "none"
        raise OlmError(f"no catalog {catalog} offers packages; these do: {known}", code=Code.WRONG_CATALOG)
    containing = [each for each in in_catalog if (name or "").lower() in each.name.lower()]
    chosen = [each for each in containing if in_part or name in (None, each.name)]
    if name and not chosen:
        near = sorted({each.name for each in containing})
        near = near or get_close_matches(name, sorted({each.name for each in in_catalog}))
        raise OlmError(
            f"{f'catalog {catalog} has no' if catalog else 'no catalog offers a'} package {name}",
            f"did you mean {some(near, 5)}?" if near else None,
            code=Code.WRONG_PACKAGE,
        )
    return chosen


def the_only(packages: list[CatalogPackage]) -> CatalogPackage:
    if len(packages) > 1:
        message = f"several catalogs offer {packages[0].name}: {join(each.catalog.path for each in packages)}"
        raise OlmError(message, "choose one with --catalog", code=Code.AMBIGUOUS_PACKAGE)
    return packages[0]
