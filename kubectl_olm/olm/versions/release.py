"""A release's files, and what facts.toml records about all releases."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from kubectl_olm.base.codes import Code
from kubectl_olm.kube.finding import Finding, error
from kubectl_olm.kube.images import Image
from kubectl_olm.kube.objects import Obj, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.controllers import controllers
from kubectl_olm.olm.kinds import DEFAULT_NAMESPACE
from kubectl_olm.olm.versions.tags import as_tag, older, within


@dataclass(frozen=True)
class Release:
    tag: str
    objects: Mapping[Ref, Obj]
    checksums: Mapping[str, str]

    @property
    def namespace(self) -> str:
        found = controllers(self.objects.values()).values()
        return next((namespace_of(deployment) for deployment in found), DEFAULT_NAMESPACE)


@dataclass(frozen=True)
class Span:
    """A range of releases; an open end is None."""

    first: str | None
    last: str | None

    def __contains__(self, tag: str) -> bool:
        return within(tag, self.first, self.last)

    def __str__(self) -> str:
        return f"{self.first}" if self.first == self.last else f"{self.first} to {self.last}"


@dataclass(frozen=True)
class Problem:
    code: Code
    span: Span
    summary: str
    instead: str


@dataclass(frozen=True)
class KubernetesNeed:
    span: Span
    least: tuple[int, int]
    feature: str


@dataclass(frozen=True)
class ReleaseFacts:
    tags: tuple[str, ...]
    problems: tuple[Problem, ...]
    kubernetes: tuple[KubernetesNeed, ...]
    finalizer_since: str
    null_timestamp_until: str
    digests: Mapping[str, str]
    crd_fingerprints: Mapping[str, Span]
    inventory: Mapping[Ref, Span]
    default_images: tuple[tuple[Span, str, str], ...]

    def problems_of(self, tag: str) -> dict[Code, Problem]:
        return {problem.code: problem for problem in self.problems if tag in problem.span}

    def too_old(self, kubernetes: tuple[int, int], tag: str) -> Iterator[Finding]:
        """An error if that release cannot run on that Kubernetes."""
        fitting = [need.span.last for need in self.kubernetes if need.least <= kubernetes]
        for need in self.kubernetes:
            if tag in need.span and kubernetes < need.least:
                message = (
                    f"Kubernetes {kubernetes[0]}.{kubernetes[1]} is too old for OLM {tag}, which needs"
                    f" {need.least[0]}.{need.least[1]} or newer for {need.feature}"
                )
                instead = f", or use {fitting[-1]}, the last release that fits" if fitting else ""
                yield error(Code.KUBERNETES_UNSUPPORTED, message, None, f"upgrade Kubernetes first{instead}")

    def version_of(self, image: Image) -> str | None:
        """The release that an image of OLM itself belongs to."""
        return self.digests.get(image.digest[:16]) or as_tag(image.tag)

    def clears_finalizer(self, tag: str) -> bool:
        return not older(tag, self.finalizer_since)


def _span(entry: Obj) -> Span:
    return Span(entry.get("first"), entry.get("last"))


@cache
def known_facts() -> ReleaseFacts:
    data = tomllib.loads(Path(__file__).with_name("facts.toml").read_text(encoding="utf-8"))
    return ReleaseFacts(
        tags=tuple(data["tags"]),
        problems=tuple(
            Problem(Code(each["code"]), _span(each), each["summary"], each["instead"])
            for each in data["problem"]
        ),
        kubernetes=tuple(
            KubernetesNeed(_span(each), tuple(each["least"]), each["needs"]) for each in data["kubernetes"]
        ),
        finalizer_since=data["finalizer_since"],
        null_timestamp_until=data["null_timestamp_until"],
        digests=data["digests"],
        crd_fingerprints={key: Span(*ends) for key, ends in data["crd_fingerprints"].items()},
        inventory={Ref.make(*name.split()): _span(each) for name, each in data["inventory"].items()},
        default_images=tuple((_span(each), each["flag"], each["image"]) for each in data["default_image"]),
    )
