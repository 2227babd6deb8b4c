"""Opens what `--snapshot` names: a snapshot file, a must-gather or `oc adm inspect`, or kubectl's output.

A dump does not say how it was asked for. Only a list that `oc` has filed under its namespace and
resource is known to be whole; of anything else there may be more.
"""

import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from kubectl_olm.base.clock import seconds_of
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.base.yaml_input import check_size, load_values
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import Address
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, field_entries, is_object, list_at
from kubectl_olm.kube.recorded.archives import MAX_FILE_BYTES, Member, members_of
from kubectl_olm.kube.recorded.cluster import RecordedCluster
from kubectl_olm.kube.recorded.recorder import LOG_LINES
from kubectl_olm.kube.recorded.recording import LogKey, Recording
from kubectl_olm.kube.recorded.snapshot_format import decode_snapshot, is_snapshot
from kubectl_olm.kube.snapshot import Read

MAX_YAML_BYTES = 64 * 2**20
MAX_HELD_BYTES = 2**30
_ROOT = r"(?:^|/)(?:namespaces/(?P<namespace>[^/]+)|cluster-scoped-resources)/"
_LOG = re.compile(
    _ROOT + r"pods/(?P<pod>[^/]+)/(?P<container>[^/]+)/[^/]+/logs/(?P<which>current|previous)\.log$"
)
_POD = re.compile(_ROOT + r"pods/(?P<name>[^/]+)/(?P=name)\.yaml$")
_NAMESPACE = re.compile(r"(?:^|/)namespaces/([^/]+)/\1\.yaml$")
_RESOURCE = re.compile(_ROOT + r"(?P<group>[^/]+)/(?P<plural>[^/]+?)(?:/(?P<name>[^/]+))?\.yaml$")
_STAMP = re.compile(rb"([0-9-]{10} [0-9:]{8})[.0-9]* ([+-][0-9]{4})")
_LOG_BYTES = 2**17


def open_recording(path: Path) -> RecordedCluster:
    dump = _Dump(path)
    with members_of(path) as members:
        for member in members:
            dump.take(member)
    return dump.opened()


class _Dump(RecordedCluster):
    """A must-gather has minutes' worth of YAML, so a file is parsed only once it is asked about."""

    def __init__(self, path: Path) -> None:
        super().__init__(Recording(address=Address(str(path), None, "default"), taken=0))
        self._path, self._size, self._gathered = path, 0, 0.0
        self._parsing = threading.Lock()
        self._loose: list[tuple[str, bytes]] = []
        # By group and plural, then namespace and name.
        self._filed: dict[tuple[str, str], dict[tuple[str, str], tuple[str, bytes]]] = defaultdict(dict)

    def take(self, member: Member) -> None:
        name, label = member.name, one_line(self._path / member.name.lstrip("/"))
        if "/._" in f"/{name}":  # macOS adds these to an archive
            return
        if place := _place_of(name):
            self._filed[place[:2]][place[2:]] = label, self._kept(member.read())
        elif (log := _LOG.search(name)) and member.size <= MAX_FILE_BYTES:
            key = LogKey(log["namespace"], log["pod"], log["container"], log["which"] == "previous")
            lines = self._kept(member.read()[-_LOG_BYTES:]).decode(errors="replace").splitlines()
            self.recording.logs[key] = tuple(lines[-LOG_LINES:])
        elif Path(name).name == "timestamp":
            for moment, zone in _STAMP.findall(member.read()):
                self._gathered = max(self._gathered, seconds_of((moment + zone).decode()))
        elif not name or (name.endswith((".yaml", ".yml", ".json")) and not self._filed):
            self._loose.append((label, self._kept(member.read())))
        else:
            return
        self.recording.taken = max(self.recording.taken, min(member.modified, 2**33))

    def opened(self) -> RecordedCluster:
        self.recording.taken = self._gathered or self.recording.taken
        if self._filed:
            return self
        values = [value for label, data in self._loose for value in load_values(data, label, MAX_YAML_BYTES)]
        if len(values) == 1 and is_snapshot(values[0]):
            return RecordedCluster(decode_snapshot(values[0], str(self._path)))
        if not (objects := [obj for value in values for obj in _objects_in(value)]):
            raise OlmError(
                f"{self._path} is no snapshot and no dump: it holds no Kubernetes object",
                "give a file of 'kubectl olm snapshot', a must-gather, or what 'kubectl get -o yaml' prints",
            )
        self.recording.add(objects)
        for entry in (entry for obj in objects for entry in field_entries(obj)):
            with suppress(ValueError):  # an archiver may have reset the file's time
                self.recording.taken = max(self.recording.taken, seconds_of(dig(entry, "time")))
        return self

    def obtain(self, kind: Kind, read: Read, *, cached: bool = False) -> None:
        with self._parsing:
            files = self._filed[kind.group or "core", kind.plural]
            for namespace, name in list(files):
                if read.ref.namespace in ("", namespace) and (not name or read.ref.name in ("", name)):
                    label, data = files.pop((namespace, name))
                    values = load_values(data, label, MAX_YAML_BYTES)
                    self.recording.add(obj for value in values for obj in _objects_in(value))
                    is_list = any("items" in value for value in values if isinstance(value, dict))
                    if is_list and not name and kind.namespaced == bool(namespace):
                        self.recording.note(Read(kind.ref("", namespace)))

    def _kept(self, data: bytes) -> bytes:
        self._size += len(data)
        check_size(self._size, f"the text in {self._path}", MAX_HELD_BYTES)
        return data


def _place_of(name: str) -> tuple[str, str, str, str] | None:
    """The group, the plural, the namespace and the name that `oc` files this under."""
    if found := _NAMESPACE.search(name):
        return "core", kinds.NAMESPACE.plural, "", found[1]
    if found := _POD.search(name):
        return "core", kinds.POD.plural, found["namespace"] or "", found["name"]
    if found := _RESOURCE.search(name):
        return found["group"], found["plural"], found["namespace"] or "", found["name"] or ""
    return None


def _objects_in(value: Any) -> Iterator[Obj]:
    """The items of a list of one kind may not name it."""
    kind = str(dig(value, "kind"))
    shared = {"apiVersion": dig(value, "apiVersion"), "kind": kind.removesuffix("List")}
    is_list = kind.endswith("List") and "items" in value
    items = (shared | item for item in list_at(value, "items") if isinstance(item, dict))
    return filter(is_object, items if is_list else [value])
