"""The hop that OLM's resolver takes. Version numbers play no part in it, but for a skipRange."""

from collections.abc import Callable, Iterator

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import count, join, one_line
from kubectl_olm.catalogs.graph import Entry, Graph


def in_order_of_preference(entries: list[Entry]) -> list[Entry]:
    """From a channel's head along `replaces`, without what some entry skips."""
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
    """The best first. With no channel named, OLM goes on to the others once the default has none."""
    for each in [channel] if channel else graph.channels:
        preferred = in_order_of_preference(graph.entries_of(each))
        yield from (entry for entry in preferred if entry.succeeds(name, version))


def hops_from(
    graph: Graph, channel: str, name: str, version: str, is_installable: Callable[[Entry], bool]
) -> list[Entry]:
    """As far as OLM would go. A skipRange can lead in a circle; the list ends before it closes."""
    hops: dict[str, Entry] = {}
    first = name
    while entry := next(filter(is_installable, successors(graph, channel, name, version)), None):
        if entry.name in (first, *hops):
            break
        hops[entry.name], name, version = entry, entry.name, entry.version
    return list(hops.values())


def _malformed(entry: Entry, flaw: str) -> OlmError:
    message = f"channel {entry.channel} of {entry.properties.package} {flaw}, so OLM resolves nothing with it"
    return OlmError(one_line(message), "have the catalog corrected", code=Code.RESOLUTION_FAILED)
