"""Lists a release's images, and keeps them on the private mirror that the cluster already pulls from."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from posixpath import basename, dirname

from kubectl_olm.kube.images import Image
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.controllers import controller_role
from kubectl_olm.olm.images import ImageUse, image_sites
from kubectl_olm.olm.versions.fields import PublishedFields
from kubectl_olm.olm.versions.release import Release, ReleaseFacts, known_facts

Prefixes = Sequence[tuple[str, str]]


def on_mirror(image: Image, prefixes: Prefixes) -> Image | None:
    """The image under the longest prefix that matches whole path segments, or None if none does."""
    for old, new in sorted(prefixes, key=lambda pair: -len(pair[0])):
        old = old.rstrip("/")
        if image.repository == old or image.repository.startswith(f"{old}/"):
            return Image(new.rstrip("/") + image.repository[len(old) :], image.suffix)
    return None


def images_of(obj: Obj | None) -> dict[ImageUse, Image]:
    return {site.use: site.image for site in image_sites(obj)} if obj else {}


def with_images(obj: Obj, images: Mapping[ImageUse, Image]) -> Obj:
    if not images:
        return obj
    obj = copy.deepcopy(obj)
    for site in image_sites(obj):
        site.set(images.get(site.use, site.image))
    return obj


class Mirrors:
    """Infers from the live images where the mirror is, and moves the target's images there."""

    def __init__(
        self,
        live: Mapping[Ref, Obj],
        target: Release,
        bases: Sequence[Release],
        facts: ReleaseFacts,
        requested: Prefixes,
        fields: PublishedFields | None,
    ) -> None:
        """`requested` comes from --image-mirror. `fields` replaces `bases` where there are none."""
        self._target, self._requested, self._fields = target, requested, fields
        # The live images that are a release's own, wherever they are pulled from.
        self._unmodified: dict[Ref, dict[ImageUse, Image]] = {}
        self._mirrored: dict[tuple[Ref, ImageUse], Image] = {}
        self._inferred_prefixes: dict[str, str] = {}
        self._retagged: set[str] = set()
        for ref in target.objects:
            known = [images_of(release.objects.get(ref)) for release in (*bases, target)]
            for use, image in images_of(live.get(ref)).items():
                published = [images[use] for images in known if use in images]
                if _is_unmodified(image, published, facts, fields):
                    self._record(ref, use, image, published, facts)

    def _record(
        self, ref: Ref, use: ImageUse, image: Image, published: list[Image], facts: ReleaseFacts
    ) -> None:
        self._unmodified.setdefault(ref, {})[use] = image
        is_public = self._fields is not None and self._fields.has_repository(image)
        if is_public or any(image.repository == each.repository for each in published):
            return
        self._mirrored[ref, use] = image
        for each in published:
            self._inferred_prefixes |= dict(_prefix_pairs(each.repository, image.repository))
        if facts.version_of(image) and not image.digest and published[0].digest:
            self._retagged.add(image.repository)

    def base(self, ref: Ref, obj: Obj) -> Obj:
        """The merge base with the live images, so that a mirrored image is no local change."""
        return with_images(obj, self._unmodified.get(ref, {}))

    def target(self, ref: Ref, live: Obj | None) -> Obj:
        """The target's object, with each image on its mirror."""
        obj, present = self._target.objects[ref], images_of(live)
        images = {}
        for use, image in images_of(obj).items():
            mirrored: Image | None = None
            if (ref, use) in self._mirrored:
                mirrored = Image(self._mirrored[ref, use].repository, image.suffix)
            elif use not in present:
                mirrored = on_mirror(image, list(self._inferred_prefixes.items())) or self._flattened(image)
            if mirrored and mirrored.repository in self._retagged and mirrored.digest:
                mirrored = Image(mirrored.repository, f":{self._target.tag}")
            images[use] = (
                on_mirror(image, self._requested)
                or (mirrored and on_mirror(mirrored, self._requested))
                or mirrored
                or image
            )
        return with_images(obj, images)

    def _flattened(self, image: Image) -> Image | None:
        """Some mirrors keep a whole name in its last part, as in `team/quay.io-operator-framework-olm`."""
        for original, mirrored in self._inferred_prefixes.items():
            for separator in "-_.":
                old, new = (name.replace("/", separator) for name in (original, image.repository))
                if mirrored.endswith(old):
                    return Image(mirrored.removesuffix(old) + new, image.suffix)
        return None

    @property
    def mirrors_controllers(self) -> bool:
        """Whether the controllers themselves come from a mirror."""
        return any(controller_role(self._target.objects[ref]) and not use.flag for ref, use in self._mirrored)


def _is_unmodified(
    image: Image, published: list[Image], facts: ReleaseFacts, fields: PublishedFields | None
) -> bool:
    """Whether a live image is a published build, from whichever registry."""
    if not published:
        return False
    if any(image.suffix == each.suffix or image.same_build(each) for each in published):
        return True
    name = basename(image.repository)
    alike = any(name.endswith(basename(each.repository)) for each in published)
    of_a_release = name.endswith("olm") and facts.version_of(image) in facts.tags
    return alike and (of_a_release or (fields is not None and fields.has_image(image, published[-1])))


def _prefix_pairs(original: str, mirrored: str) -> Iterable[tuple[str, str]]:
    """`a/b/c` at `m/b/c` suggests `a/b/c`, `a/b` and `a` for images that the old release lacked."""
    yield original, mirrored
    while "/" in original and "/" in mirrored and basename(original) == basename(mirrored):
        original, mirrored = dirname(original), dirname(mirrored)
        yield original, mirrored


def release_images(release: Release) -> dict[Image, list[str]]:
    """Every image that the release can make a cluster pull, with the places that name it."""
    places: dict[Image, list[str]] = {}
    flags = set()
    for ref, obj in release.objects.items():
        for site in image_sites(obj):
            container, flag = site.use
            flags.add(flag)
            what = f"--{flag}" if flag else "image" if container else "catalog"
            places.setdefault(site.image, []).append(f"{container or ref.name} {what}")
    for span, flag, image in known_facts().default_images:
        if release.tag in span and flag not in flags:
            places.setdefault(Image.parse(image), []).append(f"built-in default of catalog-operator --{flag}")
    return dict(sorted(places.items(), key=lambda pair: str(pair[0])))
