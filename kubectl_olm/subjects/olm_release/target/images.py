"""Keeps images on the private mirror that they already come from."""

import copy
import posixpath
from collections.abc import Iterable, Mapping, Sequence

from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.workloads import Image
from kubectl_olm.olm.controllers import controller_role
from kubectl_olm.olm.images import image_sites
from kubectl_olm.olm.versions.fields import PublishedFields
from kubectl_olm.olm.versions.release import Release, ReleaseFacts, known_facts

Prefixes = Sequence[tuple[str, str]]


def on_mirror(image: Image, prefixes: Prefixes) -> Image | None:
    """The longest prefix wins, and it must end where a part of the name does."""
    for old, new in sorted(prefixes, key=lambda pair: -len(pair[0])):
        old = old.rstrip("/")
        if image.repository == old or image.repository.startswith(f"{old}/"):
            return Image(new.rstrip("/") + image.repository[len(old) :], image.suffix)
    return None


def images_of(obj: Obj | None) -> dict[str, Image]:
    return {site.label: site.image for site in image_sites(obj)} if obj else {}


def with_images(obj: Obj, images: Mapping[str, Image]) -> Obj:
    if not images:
        return obj
    obj = copy.deepcopy(obj)
    for site in image_sites(obj):
        site.set(images.get(site.label, site.image))
    return obj


class Mirrors:
    def __init__(
        self,
        live: Mapping[Ref, Obj],
        target: Release,
        bases: Sequence[Release],
        facts: ReleaseFacts,
        chosen: Prefixes,
        fields: PublishedFields | None,
    ) -> None:
        """`fields` stands in for `bases` where there are none."""
        self._target, self._chosen, self._fields = target, chosen, fields
        # The live images that are a release's own, wherever they are pulled from.
        self._stock: dict[Ref, dict[str, Image]] = {}
        self._moved: dict[tuple[Ref, str], Image] = {}
        self._inferred: dict[str, str] = {}
        self._retagged: set[str] = set()
        for ref in target.objects:
            known = [images_of(release.objects.get(ref)) for release in (*bases, target)]
            for label, image in images_of(live.get(ref)).items():
                published = [images[label] for images in known if label in images]
                if _is_stock(image, published, facts, fields):
                    self._note(ref, label, image, published, facts)

    def _note(self, ref: Ref, label: str, image: Image, published: list[Image], facts: ReleaseFacts) -> None:
        self._stock.setdefault(ref, {})[label] = image
        is_public = self._fields is not None and self._fields.has_repository(image)
        if is_public or any(image.repository == each.repository for each in published):
            return
        self._moved[ref, label] = image
        for each in published:
            self._inferred |= dict(_prefix_pairs(each.repository, image.repository))
        if facts.version_of(image) and not image.digest and published[0].digest:
            self._retagged.add(image.repository)

    def base(self, ref: Ref, obj: Obj) -> Obj:
        """A base under which a stock image is no local change."""
        return with_images(obj, self._stock.get(ref, {}))

    def target(self, ref: Ref, live: Obj | None) -> Obj:
        obj, present = self._target.objects[ref], images_of(live)
        images = {}
        for label, image in images_of(obj).items():
            moved: Image | None = None
            if (ref, label) in self._moved:
                moved = Image(self._moved[ref, label].repository, image.suffix)
            elif label not in present:
                moved = on_mirror(image, list(self._inferred.items())) or self._flattened(image)
            if moved and moved.repository in self._retagged and moved.digest:
                moved = Image(moved.repository, f":{self._target.tag}")
            images[label] = (
                on_mirror(image, self._chosen) or (moved and on_mirror(moved, self._chosen)) or moved or image
            )
        return with_images(obj, images)

    def _flattened(self, image: Image) -> Image | None:
        """Some mirrors keep a whole name in its last part, as in `team/quay.io-operator-framework-olm`."""
        for original, moved in self._inferred.items():
            for separator in "-_.":
                old, new = (name.replace("/", separator) for name in (original, image.repository))
                if moved.endswith(old):
                    return Image(moved.removesuffix(old) + new, image.suffix)
        return None

    @property
    def holds_olm(self) -> bool:
        """Whether the controllers themselves come from a mirror."""
        return any(
            controller_role(self._target.objects[ref]) and label.endswith(" image")
            for ref, label in self._moved
        )


def _is_stock(
    image: Image, published: list[Image], facts: ReleaseFacts, fields: PublishedFields | None
) -> bool:
    if not published:
        return False
    if any(image.suffix == each.suffix or image.same_build(each) for each in published):
        return True
    name = posixpath.basename(image.repository)
    alike = any(name.endswith(posixpath.basename(each.repository)) for each in published)
    of_a_release = name.endswith("olm") and facts.version_of(image) in facts.tags
    return alike and (of_a_release or (fields is not None and fields.has_image(image, published[-1])))


def _prefix_pairs(original: str, moved: str) -> Iterable[tuple[str, str]]:
    """`a/b/c` at `m/b/c` suggests `a/b/c`, `a/b` and `a` for images that the old release lacked."""
    yield original, moved
    while "/" in original and "/" in moved and posixpath.basename(original) == posixpath.basename(moved):
        original, moved = posixpath.dirname(original), posixpath.dirname(moved)
        yield original, moved


def release_images(release: Release) -> dict[Image, list[str]]:
    """Each image, with the places that name it."""
    uses: dict[Image, list[str]] = {}
    for ref, obj in release.objects.items():
        for site in image_sites(obj):
            uses.setdefault(site.image, []).append(
                site.label if site.label != "image" else f"{ref.name} catalog"
            )
    labels = [label for places in uses.values() for label in places]
    for span, flag, image in known_facts().default_images:
        if release.tag in span and not any(label.endswith(f"--{flag}") for label in labels):
            uses.setdefault(Image.parse(image), []).append(f"built-in default of catalog-operator --{flag}")
    return dict(sorted(uses.items(), key=lambda pair: str(pair[0])))
