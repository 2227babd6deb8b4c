"""One operator's possible hops, in OLM's order. Version numbers play no part, except in a skipRange."""

from collections.abc import Iterator
from functools import lru_cache

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import count, join, one_line
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.catalogs.constraints import UnknownConstraintError
from kubectl_olm.catalogs.graph import BundleIndex, Entry, Graph
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.operators import Operator, OperatorNamespace
from kubectl_olm.olm.properties import Need, properties_of


def in_order_of_preference(entries: list[Entry]) -> list[Entry]:
    """A channel's entries from its head along `replaces`, without what some entry skips."""
    by_name = {each.name: each for each in entries}
    skipped = {name for each in entries for name in each.skips}
    heads = sorted(by_name.keys() - skipped - {each.replaces for each in entries})
    if entries and len(heads) != 1:
        raise _malformed(entries[0], f"has {count(len(heads), 'head')}{': ' if heads else ''}{join(heads)}")
    chain: dict[str, Entry] = {}
    name = heads[0] if heads else ""
    while name in by_name:
        if name in chain:
            raise _malformed(entries[0], f"has a cycle at {name}")
        chain[name], name = by_name[name], by_name[name].replaces
    return [each for each in chain.values() if each.name not in skipped]


def successors(graph: Graph, channel: str, name: str, version: str) -> Iterator[Entry]:
    """The entries that upgrade from a CSV, best first. With no channel named, OLM tries all of them."""
    for each in [channel] if channel else graph.channels:
        preferred = in_order_of_preference(graph.entries_of(each))
        yield from (entry for entry in preferred if entry.upgrades_from(name, version))


class DependencyIndex:
    """Tells whether OLM could install an entry for an operator, by finding the entry's dependencies.

    A dependency is unmet only if that is certain: an unreadable catalog may have it.
    """

    def __init__(self, operator: Operator, catalogs: CatalogReader, scope: CatalogScope) -> None:
        self._operator, self._catalogs, self._scope = operator, catalogs, scope
        self.obstacles: dict[str, str] = {}  # why a version cannot be installed
        self.unknown: dict[str, str] = {}  # why a version's olm.constraint could not be evaluated

    def is_installable(self, entry: Entry) -> bool:
        properties = entry.properties
        if properties.is_barred:
            self.obstacles[entry.version] = "is barred by the property olm.deprecated"
        elif unmet := sorted(str(need) for need in properties.needs if self._is_unmet(need, entry)):
            self.obstacles[entry.version] = f"needs {join(unmet)}, which no catalog has"
        return entry.version not in self.obstacles

    def _is_unmet(self, need: Need, entry: Entry) -> bool:
        try:
            return not self._is_installed(need) and not self._may_be_in_a_catalog(need)
        except UnknownConstraintError as problem:
            self.unknown[entry.version] = str(problem)
        except OlmError:  # a catalog cannot be read
            pass
        return False

    def _is_installed(self, need: Need) -> bool:
        """The operator's own CSVs do not count, since the hop replaces them."""
        own = list(map(properties_of, self._operator.csvs))
        return any(each not in own for each in _installed_in(self._operator.namespace).providers(need))

    def _may_be_in_a_catalog(self, need: Need) -> bool:
        operator = self._operator
        if any(self._catalogs.index(operator.catalog_ref).providers(need)):
            return True
        visible = self._scope.visible_from(operator.ref.namespace, operator.group)
        return visible is None or any(any(self._catalogs.index(each).providers(need)) for each in visible)


@lru_cache(maxsize=16)
def _installed_in(namespace: OperatorNamespace) -> BundleIndex:
    return BundleIndex(map(properties_of, namespace.csvs))


def _malformed(entry: Entry, flaw: str) -> OlmError:
    message = f"channel {entry.channel} of {entry.properties.package} {flaw}, so OLM resolves nothing with it"
    return OlmError(one_line(message), "have the catalog corrected", code=Code.RESOLUTION_FAILED)
