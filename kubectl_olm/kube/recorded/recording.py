"""The content of a snapshot file or a dump: objects, and which reads they answer completely."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

from kubectl_olm.kube.cluster import Address
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, labels_of, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Read

_TERM = re.compile(r"(!?)([\w./-]+)(?:=([^,]*)| in \((.*?)\))?")


class Refusal(NamedTuple):
    status: int
    message: str


class LogKey(NamedTuple):
    namespace: str
    pod: str
    container: str
    previous: bool


@dataclass(kw_only=True)
class Recording:
    address: Address
    taken: float
    kubernetes: tuple[int, int] | None = None
    is_admin: bool = False  # whoever took it had every RBAC permission
    apis: dict[str, list[Kind] | Refusal] | None = None  # by apiVersion; None where nobody has asked
    silences: dict[str, str | None] = field(default_factory=dict)
    logs: dict[LogKey, tuple[str, ...] | Refusal] = field(default_factory=dict)
    extras: Obj = field(default_factory=dict)  # what higher layers keep beside the objects

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        # By group and kind, then namespace, then name.
        self._objects: dict[tuple[str, str], dict[str, dict[str, list[Obj]]]] = defaultdict(dict)
        self._reads: dict[tuple[str, str], dict[tuple[str, str], dict[Read, Refusal | None]]] = defaultdict(
            dict
        )

    def add(self, objects: Iterable[Obj]) -> None:
        """An API that stores nothing, and so gives no UIDs, may list one name several times."""
        with self._lock:
            for obj in objects:
                ref = Ref.of(obj)
                place = self._objects[ref.group, ref.kind].setdefault(ref.namespace, {})
                namesakes = [] if uid_of(obj) else place.get(ref.name, [])
                place[ref.name] = [*(each for each in namesakes if each != obj), obj]

    def note(self, read: Read, refusal: Refusal | None = None) -> None:
        ref = read.ref
        with self._lock:
            self._reads[ref.group, ref.kind].setdefault((ref.namespace, ref.name), {})[read] = refusal

    def held(self, ref: Ref) -> list[Obj]:
        """An empty name stands for all, and so does an empty namespace beside it."""
        with self._lock:
            places = self._objects[ref.group, ref.kind]
            if ref.name:
                return places.get(ref.namespace, {}).get(ref.name, [])
            chosen = (
                [places.get(ref.namespace, {})] if ref.namespace else map(places.__getitem__, sorted(places))
            )
            return [obj for place in chosen for name in sorted(place) for obj in place[name]]

    def selected(self, read: Read) -> list[Obj]:
        """What a list gives. One that selects a name in a namespace does not go through the others."""
        name = next((value for _, key, value, _ in terms(read.fields) if key == "metadata.name"), "")
        held = self.held(replace(read.ref, name=name) if read.ref.namespace else read.ref)
        return [obj for obj in held if is_selected(obj, read.labels, read.fields)]

    def covers(self, read: Read) -> bool:
        ref, labels, fields = read.ref, terms(read.labels), terms(read.fields)
        with self._lock:
            places = self._reads[ref.group, ref.kind]
            return any(
                not refusal and terms(made.labels) <= labels and terms(made.fields) <= fields
                for place in ((ref.namespace, ref.name), (ref.namespace, ""), ("", ""))
                for made, refusal in places.get(place, {}).items()
            )

    def refusal_of(self, read: Read) -> Refusal | None:
        """A selector makes no difference to who may list."""
        ref = read.ref
        with self._lock:
            tried = self._reads[ref.group, ref.kind].get((ref.namespace, ref.name), {})
            return next(filter(None, tried.values()), None)

    def namespaces_read(self, kind: Kind) -> set[str]:
        with self._lock:
            return {namespace for namespace, name in self._reads[kind.group, kind.name] if not name} - {""}

    def all_objects(self) -> Iterator[Obj]:
        for group, kind in sorted(self._objects):
            yield from self.held(Ref(kind, "", "", group, ""))

    def all_reads(self) -> Iterator[tuple[Read, Refusal | None]]:
        for places in self._reads.values():
            yield from (pair for tried in places.values() for pair in tried.items())


@cache
def terms(selector: str) -> frozenset[tuple[str, str, str, str]]:
    """Of the forms that this program asks with: KEY, !KEY, KEY=VALUE and KEY in (A,B)."""
    return frozenset(_TERM.findall(selector))


def is_selected(obj: Obj, labels: str, fields: str) -> bool:
    return _holds(labels, labels_of(obj).get) and _holds(fields, lambda key: dig(obj, *key.split(".")))


def _holds(selector: str, value_of: Callable[[str], object]) -> bool:
    return all(
        value_of(key) in (value or choices).split(",")
        if value or choices
        else (value_of(key) is None) == bool(negation)
        for negation, key, value, choices in terms(selector)
    )
