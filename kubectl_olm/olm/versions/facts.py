"""Loads facts.toml."""

import tomllib
from functools import cache
from pathlib import Path

from kubectl_olm.base.codes import Code
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.versions.release import KubernetesNeed, Problem, ReleaseFacts, Span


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
