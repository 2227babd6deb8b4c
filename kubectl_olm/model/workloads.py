"""Where objects keep their pod templates, containers and images."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from kubectl_olm.model.objects import Obj, labels_of, listed, mapped, name_of


class Controller(StrEnum):
    OLM = "olm-operator"
    CATALOG = "catalog-operator"


_BINARIES = {"olm": Controller.OLM, "catalog": Controller.CATALOG}


def deployment_specs(obj: Obj) -> dict[str, Obj]:
    """The Deployments that an object stands for: itself, or those inside a CSV."""
    if obj["kind"] == "Deployment":
        return {name_of(obj): mapped(obj, "spec")}
    if obj["kind"] == "ClusterServiceVersion":
        inside = listed(obj, "spec", "install", "spec", "deployments")
        return {str(mapped(each).get("name")): mapped(each, "spec") for each in inside}
    return {}


def pod_specs(obj: Obj) -> list[Obj]:
    return [mapped(spec, "template", "spec") for spec in deployment_specs(obj).values()]


def containers(pod_spec: Obj) -> list[Obj]:
    return [*listed(pod_spec, "containers"), *listed(pod_spec, "initContainers")]


def main_container(pod_spec: Obj) -> Obj:
    """OLM's own container, even where a sidecar was put first."""
    ours = (*Controller, "packageserver")
    every = containers(pod_spec)
    return next((each for each in every if each.get("name") in ours), every[0] if every else {})


def controller_role(obj: Obj) -> Controller | None:
    """Which of OLM's controllers a Deployment is, told by the program that it runs."""
    if obj["kind"] != "Deployment":
        return None
    for container in containers(pod_specs(obj)[0]):
        for program in listed(container, "command")[:1]:
            role = _BINARIES.get(str(program).rpartition("/")[2])
            if role and role in (name_of(obj), labels_of(obj).get("app"), container.get("name")):
                return role
    return None


def controllers(objects: Iterable[Obj]) -> dict[Controller, Obj]:
    return {role: obj for obj in objects if (role := controller_role(obj))}


@dataclass(frozen=True)
class Image:
    repository: str
    suffix: str  # ":tag", "@sha256:...", both, or nothing

    @classmethod
    def parse(cls, text: str) -> "Image":
        name = text.partition("@")[0]
        repository = name.rpartition(":")[0] if ":" in name.rpartition("/")[2] else name
        return cls(repository, text[len(repository) :])

    @property
    def tag(self) -> str:
        return self.suffix.partition("@")[0].removeprefix(":")

    @property
    def digest(self) -> str:
        return self.suffix.partition("@sha256:")[2]

    def same_build(self, other: "Image") -> bool:
        """Ignores the registry, which mirrors and admission webhooks rewrite."""
        return self.digest == other.digest if self.digest and other.digest else self.tag == other.tag != ""

    def __str__(self) -> str:
        return self.repository + self.suffix


@dataclass(frozen=True)
class ImageSite:
    """One place in an object that names an image: a field, or a word of a command line."""

    label: str
    holder: Obj | list[str]
    key: str | int
    prefix: str = ""

    @property
    def image(self) -> Image:
        return Image.parse(str(self.holder[self.key])[len(self.prefix) :])  # type: ignore[index]

    def set(self, image: Image) -> None:
        self.holder[self.key] = f"{self.prefix}{image}"  # type: ignore[index]


def image_sites(obj: Obj) -> Iterator[ImageSite]:
    if obj["kind"] == "CatalogSource" and mapped(obj, "spec").get("image"):
        yield ImageSite("image", obj["spec"], "image")
    for pod_spec in pod_specs(obj):
        for container in containers(pod_spec):
            if container.get("image"):
                yield ImageSite(f"{container.get('name')} image", container, "image")
            for words in (listed(container, "command"), listed(container, "args")):
                yield from _flag_sites(str(container.get("name")), words)


def _flag_sites(container: str, words: list[str]) -> Iterator[ImageSite]:
    for index, word in enumerate(words):
        flag, equals, _ = str(word).partition("=")
        if flag.startswith("-") and flag.lower().endswith("image"):
            label = f"{container} --{flag.lstrip('-')}"
            if equals:
                yield ImageSite(label, words, index, f"{flag}=")
            elif index + 1 < len(words):
                yield ImageSite(label, words, index + 1)
