"""Which schemas an object passes between: each version's own two, and that of a new storage version."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from kubectl_olm.kube.crds import listed_version, schemas, served_versions, storage_version
from kubectl_olm.kube.kinds import CRD
from kubectl_olm.kube.objects import Obj, dig
from kubectl_olm.manifests.crd_safety.compare import SchemaChange, schema_changes
from kubectl_olm.manifests.schema import OPEN


@dataclass(frozen=True, kw_only=True)
class Transition:
    version: str  # of the new schema
    old: Obj
    new: Obj
    changes: list[SchemaChange]
    is_converted: bool  # by a webhook, so the objects that we read have another shape


@dataclass(frozen=True)
class _Same:
    """A schema as a key. One plan asks about the same two many times, and never edits them."""

    schema: Obj

    def __hash__(self) -> int:
        return id(self.schema)


@lru_cache(maxsize=32)
def _compared(old: _Same, new: _Same) -> list[SchemaChange]:
    return list(schema_changes(old.schema, new.schema))


def is_comparable(old: Obj, new: Obj) -> bool:
    """A v1beta1 CRD has its schema elsewhere, and prunes by other rules."""
    return {old["apiVersion"], new["apiVersion"]} == {CRD.api_version}


def transitions(old: Obj, new: Obj) -> Iterator[Transition]:
    if not is_comparable(old, new):
        return
    before, after, read = schemas(old), schemas(new), listed_version(old)
    if dig(old, "spec", "preserveUnknownFields") and not dig(new, "spec", "preserveUnknownFields"):
        before = {name: {OPEN: True} for name in before}
    in_use = {*served_versions(new), storage_version(new), storage_version(old)}
    pairs = [(name, name) for name in before if name in after and name in in_use]
    if storage_version(new) not in (storage_version(old), read):
        pairs.append((str(read), str(storage_version(new))))
    for source, target in pairs:
        # The old CRD converted what we read; the new one converts from there on.
        converter = old if source == target else new
        has_webhook = dig(converter, "spec", "conversion", "strategy") == "Webhook"
        if changes := _compared(_Same(before[source]), _Same(after[target])):
            yield Transition(
                version=target,
                old=before[source],
                new=after[target],
                changes=changes,
                is_converted=has_webhook and target != read,
            )


def narrowings(old: Obj, new: Obj) -> list[SchemaChange]:
    """The changes that only the CRD's objects can tell the harm of."""
    visible = (each for each in transitions(old, new) if not each.is_converted)
    return [change for each in visible for change in each.changes if change.is_known]
