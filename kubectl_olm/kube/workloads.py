"""Where objects keep their pod templates, containers and images."""

from dataclasses import dataclass

from kubectl_olm.kube.extensions import EXTENSIONS
from kubectl_olm.kube.objects import Obj, list_at, map_at, name_of


def deployment_specs(obj: Obj) -> dict[str, Obj]:
    """The Deployments that an object stands for: itself, or those that a controller makes from it."""
    if obj["kind"] == "Deployment":
        return {name_of(obj): map_at(obj, "spec")}
    return {name: spec for each in EXTENSIONS for name, spec in each.deployments_in(obj).items()}


def pod_specs(obj: Obj) -> list[Obj]:
    return [map_at(spec, "template", "spec") for spec in deployment_specs(obj).values()]


def containers(pod_spec: Obj) -> list[Obj]:
    return [*list_at(pod_spec, "containers"), *list_at(pod_spec, "initContainers")]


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
