"""Opens what `--snapshot` names: a snapshot file, a must-gather or `oc adm inspect`, or kubectl's output.

A dump does not say how it was asked for. Only what `oc` has filed as a list, or is known to gather in
full, is whole; of anything else there may be more.
"""

import io
import re
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from kubectl_olm.base.clock import seconds_of
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.base.yaml_input import Budget, read_values
from kubectl_olm.kube import kinds
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.cluster import Address
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, field_entries, is_object, labels_of, list_at, map_at, name_of
from kubectl_olm.kube.recorded.archives import Member, members_of
from kubectl_olm.kube.recorded.cluster import RecordedCluster, SharedNamespace
from kubectl_olm.kube.recorded.recorder import LOG_LINES
from kubectl_olm.kube.recorded.recording import LogKey, Recording, is_selected
from kubectl_olm.kube.recorded.snapshot_format import decode_snapshot, is_snapshot
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Read

_ROOT = r"(?:^|/)(?:namespaces/(?P<namespace>[^/]+)|cluster-scoped-resources)/"
_LOG = re.compile(
    _ROOT + r"pods/(?P<pod>[^/]+)/(?P<container>[^/]+)/[^/]+/logs/(?P<which>current|previous)\.log$"
)
_POD = re.compile(_ROOT + r"pods/(?P<name>[^/]+)/(?P=name)\.yaml$")
_NAMESPACE = re.compile(r"(?:^|/)namespaces/([^/]+)/\1\.yaml$")
_RESOURCE = re.compile(_ROOT + r"(?P<group>[^/]+)/(?P<plural>[^/]+?)(?:/(?P<name>[^/]+))?\.yaml$")
_STAMP = re.compile(rb"([0-9-]{10} [0-9:]{8})[.0-9]* ([+-][0-9]{4})")
_LOG_BYTES = 2**17
_MOST_PUT_OFF = 2**24  # a larger file is parsed at once
_SUFFIXES = (".yaml", ".yml", ".json")
_START_BYTES = 4096
_HEADLINE = re.compile(rb"^(apiVersion|kind|  name|  namespace): (\S+)", re.MULTILINE)
_CLUSTER_OPERATOR = Kind("config.openshift.io/v1", "ClusterOperator", "clusteroperators", namespaced=False)
_CONTROL_PLANE = {"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"}
_ADVICE = "dump fewer kinds or namespaces, or run 'kubectl olm snapshot'"
# The lists that are complete in a must-gather, told from the objects that it has of each kind.
GatheredLists = Callable[[Callable[[Kind], list[Obj]]], Iterable[Read]]


class _Place(NamedTuple):
    """What `oc` files something under. A list has no name."""

    group: str
    plural: str
    namespace: str
    name: str


def open_recording(
    path: Path, addon: Addon, shared_namespace: SharedNamespace, gathered_lists: GatheredLists
) -> RecordedCluster:
    dump = _Dump(path, addon, shared_namespace)
    with members_of(path) as members:
        for member in members:
            dump.take(member)
    snapshot = dump.snapshot()
    return RecordedCluster(snapshot, addon, shared_namespace) if snapshot else dump.opened(gathered_lists)


class _Dump(RecordedCluster):
    """A must-gather has minutes' worth of YAML, so most files are parsed only once they are asked about."""

    def __init__(self, path: Path, addon: Addon, shared_namespace: SharedNamespace) -> None:
        empty = Recording(address=Address(str(path), None, "default"), taken=0)
        super().__init__(empty, addon, shared_namespace)
        self._path, self._gathered, self._budget = path, 0.0, Budget.large(_ADVICE)
        self._parsing = threading.Lock()
        self._selectors = addon.list_selectors
        self._snapshots: list[tuple[str, Obj]] = []
        self._has_objects = self._is_filed = False
        self._other_failure: OlmError | None = None  # of a file that does not look like kubectl's
        # By group and plural. Each has its label, and its text compressed.
        self._put_off: dict[tuple[str, str], dict[_Place, tuple[str, bytes]]] = defaultdict(dict)

    def take(self, member: Member) -> None:
        name, label = member.name, one_line(self._path / member.name.lstrip("/"))
        if "/._" in f"/{name}" or name.endswith("/"):  # macOS adds the first kind to an archive
            return
        if log := _LOG.search(name):
            key = LogKey(log["namespace"], log["pod"], log["container"], log["which"] == "previous")
            lines = member.tail(_LOG_BYTES).decode(errors="replace").splitlines()[-LOG_LINES:]
            self._budget.spend(str(self._path), sum(map(len, lines)), 0)
            self.recording.logs[key] = tuple(lines)
        elif Path(name).name == "timestamp":
            for moment, zone in _STAMP.findall(member.tail(_LOG_BYTES)):
                self._gathered = max(self._gathered, seconds_of((moment + zone).decode()))
        elif not name or name.lower().endswith(_SUFFIXES):
            self._take_objects(member, label)
        else:
            return
        self.recording.taken = max(self.recording.taken, min(member.modified, 2**33))

    def snapshot(self) -> Recording | None:
        """The content of a file of `kubectl olm snapshot`, if that is what was read."""
        if not self._snapshots:
            return None
        label, snapshot = self._snapshots[0]
        if self._has_objects or self._snapshots[1:]:
            message = f"{self._path} holds the snapshot {label}, and other objects beside it"
            raise OlmError(message, "name one file with --snapshot")
        return decode_snapshot(snapshot, str(self._path))

    def opened(self, gathered_lists: GatheredLists) -> RecordedCluster:
        if self._other_failure and not self._is_filed:  # a must-gather has all sorts of files
            raise self._other_failure
        if not self._has_objects:
            raise OlmError(
                f"{self._path} is no snapshot and no dump: it holds no Kubernetes object",
                "give a file of 'kubectl olm snapshot', a must-gather, or what 'kubectl get -o yaml' prints",
            )
        for entry in (entry for obj in self.recording.all_objects() for entry in field_entries(obj)):
            with suppress(ValueError):  # an archiver may have reset the file's time
                self.recording.taken = max(self.recording.taken, seconds_of(dig(entry, "time")))
        self.recording.taken = self._gathered or self.recording.taken
        self.recording.kubernetes = self._kubernetes_version()
        for read in self._gathered_lists(gathered_lists) if self._is_filed else ():
            self._note_whole(read)
        return self

    def obtain(self, kind: Kind, read: Read, *, cached: bool = False) -> None:
        with self._parsing:
            files, ref = self._put_off[kind.group or "core", kind.plural], read.ref
            for place in list(files):
                may_hold_name = not place.name or ref.name in ("", place.name)
                if may_hold_name and ref.namespace in ("", place.namespace):
                    label, packed = files[place]
                    self._parse(io.BytesIO(zlib.decompress(packed)), label, place)
                    self._budget.spend(label, -len(files.pop(place)[1]), 0)

    def _take_objects(self, member: Member, label: str) -> None:
        place, start = _place_of(member.name), b""
        try:
            with io.BufferedReader(member.open(), _START_BYTES) as file:
                start = file.peek()
                if not place or member.size > _MOST_PUT_OFF:
                    self._parse(file, label, place)
                    return
                data = file.read(member.size)
            has_copies = any((kind.group, kind.plural) == place[:2] for kind in self._selectors)
            if has_copies or place in self._put_off[place[:2]] or not _is_as_filed(data, place):
                self._parse(io.BytesIO(data), label, place)
                return
        except OlmError as problem:
            if place or b"apiVersion" in start:
                raise
            self._other_failure = self._other_failure or problem
            return
        self._put_off[place[:2]][place] = label, (packed := zlib.compress(data, 1))
        self._budget.spend(str(self._path), len(packed), 0)
        self._has_objects = self._is_filed = True

    def _parse(self, file: IO[bytes], label: str, place: _Place | None) -> None:
        for value in read_values(file, label, self._budget, self._is_wanted):
            if is_snapshot(value):
                self._snapshots.append((label, value))
                continue
            if isinstance(value, dict) and value.keys() >= {"apiVersion", "items"} and "kind" not in value:
                raise OlmError(f"{label} is cut short: a List in it has no kind", "take the dump again")
            self.recording.add(objects := list(_objects_in(value, label)))
            self._has_objects |= bool(objects)
            api_version, kind = str(dig(value, "apiVersion")), str(dig(value, "kind"))
            if place and _is_filed_under(place, api_version, kind):
                self._is_filed = True
                listed = Ref.make(api_version, kind.removesuffix("List"), "", place.namespace)
                is_here = all(Ref.of(obj).namespace == place.namespace for obj in objects)
                if kind.endswith("List") and "items" in value and not place.name and is_here:
                    self._note_whole(Read(listed))

    def _is_wanted(self, value: Any) -> bool:
        """No command reads the copies, which may be nearly all of a dump."""
        if not is_object(value):
            return True
        self._has_objects, ref = True, Ref.of(value)
        selectors = (text for kind, text in self._selectors.items() if kind.matches(ref))
        return all(is_selected(value, text, "") for text in selectors)

    def _note_whole(self, read: Read) -> None:
        labels = next((text for kind, text in self._selectors.items() if kind.matches(read.ref)), "")
        self.recording.note(Read(read.ref, labels))

    def _all_of(self, kind: Kind, name: str = "") -> list[Obj]:
        self.obtain(kind, Read(kind.ref(name)))
        return self.recording.held(kind.ref(name))

    def _gathered_lists(self, of_addon: GatheredLists) -> Iterator[Read]:
        if self._all_of(kinds.API_SERVICE, "v1."):  # the core API's own is gathered only with all the others
            yield Read(kinds.API_SERVICE.ref(""))
        yield from of_addon(self._all_of)

    def _kubernetes_version(self) -> tuple[int, int] | None:
        """What OpenShift says of its API server; else the kubelet's beside one, which may not be newer."""
        versions = [
            dig(each, "version")
            for operator in self._all_of(_CLUSTER_OPERATOR, "kube-apiserver")
            for each in list_at(operator, "status", "versions")
            if dig(each, "name") == name_of(operator)
        ] or [
            dig(node, "status", "nodeInfo", "kubeletVersion")
            for node in self._all_of(kinds.NODE)
            if labels_of(node).keys() & _CONTROL_PLANE
        ]
        found = (re.match(r"v?([0-9]{1,3})\.([0-9]{1,3})", str(each)) for each in versions)
        return max(((int(each[1]), int(each[2])) for each in found if each), default=None)


def _place_of(name: str) -> _Place | None:
    if found := _NAMESPACE.search(name):
        return _Place("core", kinds.NAMESPACE.plural, "", found[1])
    if found := _POD.search(name):
        return _Place("core", kinds.POD.plural, found["namespace"] or "", found["name"])
    if found := _RESOURCE.search(name):
        return _Place(found["group"], found["plural"], found["namespace"] or "", found["name"] or "")
    return None


def _is_as_filed(data: bytes, place: _Place) -> bool:
    """Whether it holds just what its path says. Anybody's folder may have such a path by chance."""
    lines = [(key.strip().decode(), value.decode(errors="replace")) for key, value in _HEADLINE.findall(data)]
    kinds_named, first = [value for key, value in lines if key == "kind"], dict(reversed(lines))
    if len(kinds_named) != 1 or not _is_filed_under(place, first.get("apiVersion", ""), kinds_named[0]):
        return False
    if not place.name:
        return bool(kinds_named[0].endswith("List"))
    return bool(first.get("name") == place.name and first.get("namespace", "") == place.namespace)


def _is_filed_under(place: _Place, api_version: str, kind: str) -> bool:
    word = kind.removesuffix("List").lower()
    plurals = (f"{word}es", word) if word.endswith("s") else (f"{word}s", f"{word}es", f"{word[:-1]}ies")
    return place.group == (api_version.rpartition("/")[0] or "core") and place.plural in plurals


def _objects_in(value: Any, label: str) -> Iterator[Obj]:
    """The items of a list of one kind may not name it."""
    kind = str(dig(value, "kind"))
    if not (kind.endswith("List") and "items" in value):
        yield from filter(is_object, value if isinstance(value, list) else [value])  # `jq .items` gives one
        return
    shared = {"apiVersion": dig(value, "apiVersion"), "kind": kind.removesuffix("List")}
    for item in list_at(value, "items"):
        if not is_object(obj := shared | map_at(item)):
            named = one_line(obj["kind"])
            message = f"{label}: an item of a List lacks its apiVersion, kind or name: {named}"
            raise OlmError(message.removesuffix(": "), "take the dump again")
        yield obj
