"""What was read from a cluster at one time."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from kubectl_olm.model.kinds import Kind
from kubectl_olm.model.objects import Obj
from kubectl_olm.model.offer import Offer
from kubectl_olm.model.ref import Ref


@dataclass(frozen=True, order=True)
class Unseen:
    """A read that was refused or failed. What it would have shown is unknown, not absent."""

    verb: str
    resource: str
    namespace: str
    name: str
    reason: str = field(compare=False)
    except_in: frozenset[str] = field(default=frozenset(), compare=False)  # namespaces read one by one

    def __str__(self) -> str:
        name = f" {self.name}" if self.name else ""
        where = f" in namespace {self.namespace}" if self.namespace else ""
        where += f" outside {', '.join(sorted(self.except_in))}" if self.except_in else ""
        return f"{self.verb} {self.resource}{name}{where} ({self.reason})"


@dataclass(frozen=True)
class Snapshot:
    objects: Mapping[Ref, Obj]
    namespace: str | None = None  # where OLM runs
    unseen: tuple[Unseen, ...] = ()
    unserved: frozenset[tuple[str, str]] = frozenset()  # (apiVersion, kind)
    logs: Mapping[Ref, tuple[str, ...]] = field(default_factory=dict)
    now: float = 0.0  # by the API server's clock
    offers: tuple[Offer, ...] | None = None  # None if the packages API was not read
    kubernetes: tuple[int, int] | None = None  # the API server's version, if it was read
    silent_apis: Mapping[str, str] = field(default_factory=dict)  # asked and not answering, with the reason

    def get(self, ref: Ref) -> Obj | None:
        return self.objects.get(ref)

    def joined(self, other: "Snapshot") -> "Snapshot":
        return replace(self, objects={**other.objects, **self.objects}, unseen=(*self.unseen, *other.unseen))

    def all(self, kind: Kind, namespace: str | None = None) -> list[Obj]:
        return self._index.get((kind.group, kind.name, namespace), [])

    def could_see(self, kind: Kind, namespace: str = "", name: str = "") -> bool:
        return not any(
            gap.resource == kind.resource
            and namespace not in gap.except_in
            and (not namespace or gap.namespace in ("", namespace))
            and (not name or gap.name in ("", name))
            for gap in self.unseen
        )

    def lacks(self, kind: Kind, name: str, namespace: str = "") -> bool:
        """True only if the object was looked for and is known not to exist."""
        return kind.ref(name, namespace) not in self.objects and self.could_see(kind, namespace, name)

    @cached_property
    def _index(self) -> dict[tuple[str, str, str | None], list[Obj]]:
        index: dict[tuple[str, str, str | None], list[Obj]] = defaultdict(list)
        for ref in sorted(self.objects):
            for namespace in (None, ref.namespace):
                index[ref.group, ref.kind, namespace].append(self.objects[ref])
        return index
