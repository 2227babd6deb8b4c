"""`operator outdated`: the newer versions for the files' Subscriptions, and writing one into its file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import write_atomically
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.catalogs.graph import Entry, Graph
from kubectl_olm.catalogs.resolver import successors
from kubectl_olm.kube.finding import Finding, apply_overrides, error, info
from kubectl_olm.kube.objects import Obj, grouped
from kubectl_olm.olm.csvs import version_in_name
from kubectl_olm.olm.ranges import is_newer, parsed
from kubectl_olm.subjects.operators.gitops.files import Desired, DesiredState, ManifestFile
from kubectl_olm.subjects.operators.gitops.sync_plan import read_catalogs_of, unversioned_findings
from kubectl_olm.subjects.operators.path import Destination

_PLAIN = re.compile(r"[a-zA-Z0-9][\w.+-]*")  # needs no quotes, nor any escape within them


@dataclass(frozen=True, kw_only=True)
class Outdated:
    desired: Desired
    version: str | None
    newer: tuple[Entry, ...] = ()  # that edges of its channel lead to, oldest first
    is_written: bool = False  # the last of them

    def document(self) -> Obj:
        ref, file = self.desired.ref, self.desired.file
        return {
            **{"name": ref.name, "namespace": ref.namespace, "file": file and file.name},
            **{"version": self.version, "newer": [each.version for each in self.newer]},
            "written": self.newer[-1].version if self.is_written else None,
        }


def find_outdated(
    catalogs: CatalogReader, state: DesiredState, to: Destination
) -> tuple[list[Outdated], tuple[Finding, ...]]:
    """It goes by the files and the catalogs alone. `diff` judges a version against a cluster."""
    items, findings = [], list(unversioned_findings(state))
    read_catalogs_of(catalogs, versioned := [each for each in state.operators if each.csv])
    for desired in versioned:
        try:
            graph = _graph_of(catalogs, desired)
            items.append(item := _compared(desired, graph, to))
            findings += _newer_channels(item, graph)
        except OlmError as problem:
            items.append(Outdated(desired=desired, version=version_in_name(desired.csv)))
            code = Code.PATH_UNKNOWN if problem.code is Code.FAILED else problem.code
            fix = f"give --read-catalog {desired.catalog.name}=SOURCE" if code is Code.PATH_UNKNOWN else None
            findings.append(error(code, one_line(problem.message), desired.ref, problem.fix or fix))
    return items, apply_overrides(findings)


def _graph_of(catalogs: CatalogReader, desired: Desired) -> Graph:
    package, catalog = desired.package, desired.catalog
    if not (graph := catalogs.graphs(catalog, [package])[package]):
        if catalogs.is_recorded(catalog):
            raise OlmError(f"the snapshot does not have package {package} of catalog {catalog.path}")
        raise OlmError(f"catalog {catalog.path} has no package {package}", code=Code.WRONG_PACKAGE)
    if desired.channel not in (None, *graph.channels):
        message = f"package {package} has no channel {desired.channel}; it has {join(graph.channels)}"
        raise OlmError(message, code=Code.WRONG_CHANNEL)
    return graph


def _compared(desired: Desired, graph: Graph, to: Destination) -> Outdated:
    listed = next((each.version for each in graph.entries if each.name == desired.csv), None)
    version = listed or version_in_name(desired.csv) or ""
    reached: dict[str, Entry] = {}
    starts = [(desired.csv, version)]
    for start in starts:  # which grows meanwhile
        for entry in successors(graph, desired.channel or graph.default_channel, *start):
            if entry.name not in reached and not entry.properties.is_barred:
                reached[entry.name] = entry
                starts.append((entry.name, entry.version))
    if not (listed or reached):
        message = f"catalog {desired.catalog.path} has neither {desired.csv} nor an edge from it"
        raise OlmError(message, code=Code.WRONG_STARTING_CSV)
    newer = (each for each in reached.values() if is_newer(each.version, version or "0.0.0"))
    within = [each for each in newer if not to.limit or to.is_within_limit(version, each.version)]
    within.sort(key=lambda each: parsed(each.version) or 0)
    return Outdated(desired=desired, version=version or None, newer=tuple(within))


def _newer_channels(item: Outdated, graph: Graph) -> Iterator[Finding]:
    own = [each.version for each in graph.entries_of(item.desired.channel or graph.default_channel)]
    if channels := sorted(
        {each.channel for each in graph.entries if all(is_newer(each.version, old) for old in own)}
    ):
        ref = item.desired.ref
        yield info(
            Code.OTHER_CHANNEL, one_line(f"{ref.name} has still newer versions in {join(channels)}"), ref
        )


def write_newest(items: list[Outdated]) -> list[Outdated]:
    """Changes each `startingCSV`, and no other byte. If one file cannot be changed so, none is."""
    by_file = grouped((each for each in items if each.newer), lambda each: filter(None, [each.desired.file]))
    for file, data in [(file, _edited(file, own)) for file, own in by_file.items()]:
        assert file.path
        write_atomically(path := file.path.resolve(), data, mode := path.stat().st_mode & 0o777)
        path.chmod(mode)  # whatever the umask
    return [replace(each, is_written=bool(each.newer)) for each in items]


def _edited(file: ManifestFile, items: list[Outdated]) -> bytes:
    text, edits = file.text, []
    for item in items:
        node, old, new = item.desired.node("spec", "startingCSV"), item.desired.csv, item.newer[-1].name
        start = text.find(old, node.start_mark.index, node.end_mark.index) if node else -1
        # Through an anchor, another field would change too.
        if not node or start < 0 or text[node.start_mark.index] == "&" or not _PLAIN.fullmatch(new):
            message = f"{item.desired.place('spec', 'startingCSV')}: this value cannot be changed in place"
            raise OlmError(message, one_line(f"write {new} there yourself"), code=Code.BAD_FILE)
        edits.append((start, old, new))
    for start, old, new in sorted(set(edits), reverse=True):
        text = text[:start] + new + text[start + len(old) :]
    data = text.encode(file.encoding)
    wanted = {(item.desired.ref.name, item.newer[-1].name) for item in items}
    now = {
        (obj["metadata"]["name"], obj.get("spec", {}).get("startingCSV"))
        for obj in replace(file, data=data).objects()
    }
    if not wanted <= now:
        raise OlmError(f"{file.name} cannot be changed in place", "edit it yourself", code=Code.BAD_FILE)
    return data
