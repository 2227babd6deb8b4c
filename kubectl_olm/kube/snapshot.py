"""What was read from a cluster at one time. It knows what it covers.

An object that was never asked for, or whose read failed, is not absent: asking about it raises.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from itertools import product
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from kubectl_olm.base.clock import seconds_of
from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import some
from kubectl_olm.kube.errors import Reason
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, grouped, labels_of
from kubectl_olm.kube.ref import Ref

P = ParamSpec("P")
S = TypeVar("S", bound="Snapshot")
T = TypeVar("T")


@dataclass(frozen=True)
class Read:
    """A get of one object, or a list where `ref` has no name."""

    ref: Ref
    labels: str = ""
    fields: str = ""

    def covering(self) -> Iterator["Read"]:
        """The reads that show all that this one would."""
        yield self
        for namespace, labels in product((self.ref.namespace, ""), (self.labels, "")):
            yield Read(replace(self.ref, name="", namespace=namespace), labels)


@dataclass(frozen=True, order=True)
class FailedRead:
    """A read that was refused or failed. What it would have shown is unknown, not absent."""

    verb: str
    resource: str
    namespace: str
    name: str
    reason: str = field(compare=False)
    except_in: frozenset[str] = field(default=frozenset(), compare=False)  # namespaces read one by one

    @property
    def is_unrecorded(self) -> bool:
        """Nobody was refused, and some of the objects may have been seen all the same."""
        return self.reason is Reason.NOT_RECORDED

    @property
    def is_forbidden(self) -> bool:
        return self.reason is Reason.FORBIDDEN

    def __str__(self) -> str:
        name = f" {self.name}" if self.name else ""
        where = f" in namespace {self.namespace}" if self.namespace else ""
        where += f" outside {some(sorted(self.except_in), 5)}" if self.except_in else ""
        return f"{self.verb} {self.resource}{name}{where} ({self.reason})"


class NotReadError(LookupError):
    """Nobody has tried to read what was asked about. `Reader.answer` then does."""

    def __init__(self, read: Read) -> None:
        super().__init__(f"{read.ref} was never read")
        self.read = read


class UnknownError(OlmError):
    """What was asked about could not be read."""


class IndexedObjects(dict[Ref, Obj]):
    """Objects, indexed one kind at a time on first use. It never changes, so snapshots may share it."""

    def __init__(self, objects: Mapping[Ref, Obj]) -> None:
        super().__init__(objects)
        self._by_kind: dict[tuple[str, str], dict[str | None, list[Obj]]] = {}

    def of_kind(self, kind: Kind, namespace: str | None) -> list[Obj]:
        if (key := (kind.group, kind.name)) not in self._by_kind:
            index: dict[str | None, list[Obj]] = defaultdict(list)
            for ref in sorted(ref for ref in self if (ref.group, ref.kind) == key):
                index[None].append(self[ref])
                index[ref.namespace].append(self[ref])
            self._by_kind[key] = index
        return self._by_kind[key].get(namespace, [])

    def updated(self, objects: Mapping[Ref, Obj], changed: Collection[tuple[str, str]]) -> "IndexedObjects":
        """Indexes `objects`, which differ from these only in the `changed` groups and kinds."""
        new = IndexedObjects(objects)
        new._by_kind = {key: index for key, index in self._by_kind.copy().items() if key not in changed}
        return new


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    objects: Mapping[Ref, Obj]
    reads: Mapping[Read, FailedRead | None]  # each that was tried, with its failure
    is_lenient: bool = False  # see `lenient`
    namespace: str | None = None  # where the subject runs
    failed_reads: tuple[FailedRead, ...] = ()  # those worth telling the admin
    unserved: frozenset[tuple[str, str]] = frozenset()  # (apiVersion, kind)
    logs: Mapping[Ref, tuple[str, ...]] = field(default_factory=dict)
    now: float = 0.0  # by the API server's clock
    kubernetes: tuple[int, int] | None = None  # the API server's version, if it was read
    api_probe_errors: Mapping[str, str | None] = field(default_factory=dict)  # None if it answered
    clean_exits: tuple[str, ...] = ()  # containers that exit with code 0 on purpose

    def get(self, ref: Ref) -> Obj | None:
        if ref not in self.objects:
            self._require(Read(ref))
        return self.objects.get(ref)

    def all(self, kind: Kind, namespace: str | None = None, labels: str = "") -> list[Obj]:
        """A list by `labels` is enough, but the caller must filter: others may have been read too."""
        self._require(Read(kind.ref("", namespace or ""), labels))
        return self.held(kind, namespace)

    def held(self, kind: Kind, namespace: str | None = None) -> list[Obj]:
        """The objects of the kind that happen to have been read. There may be others."""
        return self._indexed.of_kind(kind, namespace)

    def knows(self, kind: Kind, namespace: str = "", labels: str = "") -> bool:
        return not self._failure(Read(kind.ref("", namespace), labels))

    def was_refused(self, kind: Kind, namespace: str = "") -> bool:
        failure = self._failure(Read(kind.ref("", namespace)))
        return bool(failure and not failure.is_unrecorded)

    def has_listed(self, ref: Ref) -> bool:
        """Whether all objects like this one are known. Unlike `knows`, it asks for no read."""
        return any(self.reads.get(each, True) is None for each in Read(replace(ref, name="")).covering())

    def why_unknown(self, ref: Ref) -> FailedRead | None:
        return None if ref in self.objects else self._failure(Read(ref))

    def lacks(self, ref: Ref) -> bool:
        """True only if the object is known not to exist."""
        return ref not in self.objects and not self.why_unknown(ref)

    def since(self, stamp: object) -> float:
        return self.now - seconds_of(stamp)

    def age_of(self, obj: Obj) -> float:
        return self.since(obj["metadata"].get("creationTimestamp"))

    def lenient(self) -> "Snapshot":
        """Answers with what was seen where a read failed. Only for callers that report `failed_reads`."""
        return replace(self, is_lenient=True)

    def strict(self) -> "Snapshot":
        return replace(self, is_lenient=False)

    @cached_property
    def _indexed(self) -> IndexedObjects:
        return self.objects if isinstance(self.objects, IndexedObjects) else IndexedObjects(self.objects)

    @cached_property
    def _memo(self) -> dict[object, Any]:
        return {}

    def _failure(self, read: Read) -> FailedRead | None:
        tried = [self.reads[each] for each in read.covering() if each in self.reads]
        if not tried:
            raise NotReadError(read)
        return tried[0] if all(tried) else None

    def _require(self, read: Read) -> None:
        if (failure := self._failure(read)) and not self.is_lenient:
            code = Code.PERMISSION_DENIED if failure.is_forbidden else Code.CANNOT_READ
            raise UnknownError(f"could not {failure}", code=code)


def per_snapshot(function: Callable[Concatenate[S, P], T]) -> Callable[Concatenate[S, P], T]:
    """Caches a function's results on the snapshot that is its first argument. For indexes, above all."""

    @wraps(function)
    def cached(snapshot: S, /, *args: P.args, **kwargs: P.kwargs) -> T:
        memo, key = snapshot._memo, (function, *args, *kwargs.items())
        if key not in memo:
            memo[key] = function(snapshot, *args, **kwargs)
        return cast("T", memo[key])

    return cached


@per_snapshot
def by_label(snapshot: Snapshot, kind: Kind, namespace: str) -> dict[tuple[str, object], list[Obj]]:
    """The objects that `held` returns, by each label's key and value."""
    return grouped(snapshot.held(kind, namespace), lambda obj: labels_of(obj).items())
