"""A package as one catalog offers it. Several catalogs can offer the same name."""

from dataclasses import dataclass, field

from kubectl_olm.kube.objects import Obj, dig, labels_of, list_at, map_at, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG


@dataclass(frozen=True, order=True)
class Channel:
    name: str
    version: str
    csvs: tuple[str, ...]  # the head first
    modes: tuple[str, ...]  # the install modes of the head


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
    return Channel(
        str(channel.get("name")), str(version), csvs, install_modes(map_at(channel, "currentCSVDesc"))
    )


def install_modes(spec: Obj) -> tuple[str, ...]:
    return tuple(str(mode.get("type")) for mode in list_at(spec, "installModes") if mode.get("supported"))
