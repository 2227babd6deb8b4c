"""An ImageSetConfiguration for oc-mirror v2 that keeps certain bundles, and the edges between them.

By default oc-mirror keeps only each channel's head, and it follows no dependency. No maxVersion is set:
a channel keeps its head, so OLM takes the same path in the mirror as in the whole catalog.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from kubectl_olm.catalogs.graph import Entry, Graph
from kubectl_olm.kube.objects import Obj
from kubectl_olm.olm.ranges import parsed


@dataclass(frozen=True)
class KeptPackage:
    graph: Graph
    channels: set[str]
    bundles: set[str]  # by name

    def needed_in(self, channel: str) -> list[Entry]:
        return [each for each in self.graph.entries_of(channel) if each.name in self.bundles]


def image_set_configuration(catalogs: Mapping[str, Mapping[str, KeptPackage]]) -> Obj:
    """`catalogs` has the packages of each catalog image."""
    return {
        "apiVersion": "mirror.openshift.io/v2alpha1",
        "kind": "ImageSetConfiguration",
        "mirror": {"operators": [_catalog(image, catalogs[image]) for image in sorted(catalogs)]},
    }


def _catalog(image: str, packages: Mapping[str, KeptPackage]) -> Obj:
    """If a range would lose a bundle, the channels are kept in full. oc-mirror then allows no range."""
    is_full = not all(
        parsed(entry.version) and entry.name in _kept_by_a_range(each.graph.entries_of(channel))
        for each in packages.values()
        for channel in each.channels
        for entry in each.needed_in(channel)
    )
    listed = []
    for name, each in sorted(packages.items()):
        kept = sorted(each.channels)
        default = {} if each.graph.default_channel in kept else {"defaultChannel": kept[0]}
        channels = [{"name": one} | ({} if is_full else _range(each.needed_in(one))) for one in kept]
        listed.append({"name": name, **default, "channels": channels})
    return {"catalog": image, **({"full": True} if is_full else {}), "packages": listed}


def _kept_by_a_range(entries: Collection[Entry]) -> set[str]:
    """The `replaces` chain from the head, and what its entries skip."""
    by_name = {each.name: each for each in entries}
    heads = by_name.keys() - {old for each in entries for old in (each.replaces, *each.skips)}
    chain, name = dict[str, Entry](), min(heads) if len(heads) == 1 else ""
    while name in by_name and name not in chain:
        chain[name] = by_name[name]
        name = by_name[name].replaces
    return {*chain, *(old for each in chain.values() for old in each.skips)}


def _range(entries: Collection[Entry]) -> Obj:
    """oc-mirror takes a version with a suffix into a range only if the bound has one too."""
    versions = [version for each in entries if (version := parsed(each.version))]
    if not versions:
        return {}
    lowest = min(versions).replace(build=None)
    needs_suffix = any(each.prerelease for each in versions) and not lowest.prerelease
    return {"minVersion": f"{lowest}-0" if needs_suffix else str(lowest)}
