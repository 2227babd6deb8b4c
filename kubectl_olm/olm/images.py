"""The places in OLM's objects that name images."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from kubectl_olm.kube.images import Image
from kubectl_olm.kube.objects import Obj, containers, list_at, map_at
from kubectl_olm.olm.addon import pod_specs


class ImageUse(NamedTuple):
    """What an object uses an image for. It is the same from release to release."""

    container: str | None = None  # None for a CatalogSource's image
    flag: str | None = None  # None for the container's own image


@dataclass(frozen=True)
class ImageSite:
    """One place in an object that names an image: a field, or a word of a command line."""

    use: ImageUse
    holder: Obj | list[str]
    key: str | int
    prefix: str = ""

    @property
    def image(self) -> Image:
        return Image.parse(str(self.holder[self.key])[len(self.prefix) :])  # type: ignore[index]

    def set(self, image: Image) -> None:
        self.holder[self.key] = f"{self.prefix}{image}"  # type: ignore[index]


def image_sites(obj: Obj) -> Iterator[ImageSite]:
    if obj["kind"] == "CatalogSource" and map_at(obj, "spec").get("image"):
        yield ImageSite(ImageUse(), obj["spec"], "image")
    for pod_spec in pod_specs(obj):
        for container in containers(pod_spec):
            if container.get("image"):
                yield ImageSite(ImageUse(str(container.get("name"))), container, "image")
            for words in (list_at(container, "command"), list_at(container, "args")):
                yield from _flag_sites(str(container.get("name")), words)


def _flag_sites(container: str, words: list[str]) -> Iterator[ImageSite]:
    for index, word in enumerate(words):
        flag, equals, _ = str(word).partition("=")
        if flag.startswith("-") and flag.lower().endswith("image"):
            use = ImageUse(container, flag.lstrip("-"))
            if equals:
                yield ImageSite(use, words, index, f"{flag}=")
            elif index + 1 < len(words):
                yield ImageSite(use, words, index + 1)
