"""A model of oc-mirror v2's catalog filter. It is stricter than the program where the manual is silent."""

from dataclasses import replace

from semver import Version


def _chain(entries):
    by_name = {each.name: each for each in entries}
    (name,) = by_name.keys() - {old for each in entries for old in (each.replaces, *each.skips)}
    while name in by_name:
        yield (entry := by_name.pop(name))
        name = entry.replaces


def filtered(graph, catalog, package):
    assert catalog.keys() <= {"catalog", "full", "packages"}
    assert package.keys() <= {"name", "defaultChannel", "channels"}
    names = [each["name"] for each in package["channels"]]
    default = package.get("defaultChannel", graph.default_channel)
    assert len(set(names)) == len(names)
    assert default in names
    kept = []
    for channel in package["channels"]:
        entries = graph.entries_of(channel["name"])
        assert entries
        assert channel.keys() <= ({"name"} if catalog.get("full") else {"name", "minVersion"})
        kept += entries if catalog.get("full") else _in_range(entries, channel.get("minVersion"))
    return replace(graph, default_channel=default, entries=tuple(kept))


def _in_range(entries, least):
    chain = list(_chain(entries))
    if least is None:
        return chain[:1]
    bound, versions = Version.parse(least), {each.name: Version.parse(each.version) for each in entries}
    inside = {
        name for name, each in versions.items() if each >= bound and (bound.prerelease or not each.prerelease)
    }
    while not inside & {chain[-1].name, *chain[-1].skips}:
        chain.pop()
    names = {each.name for each in chain} | {old for each in chain for old in each.skips if old in inside}
    return [each for each in entries if each.name in names]


def olm_path(graph, start):
    """The names from `start` on. Each hop is the successor nearest the head that nothing skips."""
    entries = graph.entries_of(start.channel)
    skipped = {old for each in entries for old in each.skips}
    path = [start]
    for _ in entries:
        onward = (each for each in _chain(entries) if each.name not in skipped and each not in path)
        path += [each for each in onward if each.upgrades_from(path[-1].name, path[-1].version)][:1]
    return [each.name for each in path]
