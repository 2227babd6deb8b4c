"""Which fields and values each release has, as digests, for when its files are not available."""

import json
from collections.abc import Collection, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from kubectl_olm.kube import kinds
from kubectl_olm.kube.images import Image
from kubectl_olm.kube.objects import checksum
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldPath
from kubectl_olm.manifests.keyed_lists import Atomic, with_keyed_lists
from kubectl_olm.manifests.normalize import normalized
from kubectl_olm.manifests.schema import schema_for, without_unknown_fields
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.images import image_sites
from kubectl_olm.olm.versions.release import Release, ReleaseFacts, Span
from kubectl_olm.olm.versions.tags import as_tag, older

FIELDS_FILE = Path(__file__).with_name("fields.json")  # written by scripts/release_facts.py


def digests_of(release: Release) -> Iterator[str]:
    """One for each field, each field with its value, each image repository, and each tag or digest."""
    crds = [obj for ref, obj in release.objects.items() if kinds.CRD.matches(ref)]
    for ref, obj in release.objects.items():
        for site in image_sites(obj):
            yield from (_digest(site.image.repository), _digest(site.image.suffix))
        tree = with_keyed_lists(OLM, normalized(OLM, without_unknown_fields(obj, schema_for(crds, ref))))
        if kinds.CRD.matches(ref):  # its spec is always the release's
            del tree["spec"]
        for path, value in _leaves((), tree):
            yield _digest(ref.kind, ref.name, path)
            yield _digest(ref.kind, ref.name, path, value)


class PublishedFields:
    """The fields of the installed versions. For an unknown version, those of all releases."""

    def __init__(self, versions: Collection[str], facts: ReleaseFacts) -> None:
        newest = facts.tags[-1]
        nearest = {newest if older(newest, tag) else tag for tag in versions}
        self._is_on_record = bool(versions) and set(versions) <= set(facts.tags)
        self._has_digests = self._is_on_record and set(versions) <= set(facts.digests.values())
        self._digests = {
            digest
            for span, digests in _recorded().items()
            if not nearest or any(tag in span for tag in nearest)
            for digest in digests
        }

    def has_value(self, ref: Ref, path: FieldPath, value: Any) -> bool:
        return all(_digest(ref.kind, ref.name, *leaf) in self._digests for leaf in _leaves(path, value))

    def surely_has_field(self, ref: Ref, path: FieldPath, value: Any) -> bool:
        """`value` only names the fields below `path`."""
        places = (_digest(ref.kind, ref.name, each) for each, _ in _leaves(path, value))
        return self._is_on_record and not self._digests.isdisjoint(places)

    def has_repository(self, image: Image) -> bool:
        return _digest(image.repository) in self._digests

    def has_image(self, image: Image, successor: Image) -> bool:
        """Whether this may be the release's own image, on any mirror. Not every release's is recorded."""
        if _digest(image.suffix) in self._digests:
            return True
        if successor.tag == "latest":
            return False
        if image.digest:
            return not self._has_digests
        return not self._is_on_record and bool(as_tag(image.tag) or image.repository == successor.repository)


@cache
def _recorded() -> dict[Span, list[str]]:
    stored = json.loads(FIELDS_FILE.read_text(encoding="utf-8"))
    return {Span(*ends.split()): digests.split() for ends, digests in stored.items()}


def _leaves(path: FieldPath, value: Any) -> Iterator[tuple[FieldPath, Any]]:
    if isinstance(value, dict) and not isinstance(value, Atomic):
        for key, child in value.items():
            yield from _leaves((*path, key), child)
    else:
        yield path, value


def _digest(*parts: object) -> str:
    return checksum(parts)[:10]
