"""Where an image is pulled from: its name, the cluster's mirror sets, and registries.conf."""

import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.base.yaml_input import read_file
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, list_at, name_of

DOCKER_HUB = "docker.io"
DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_NAME = re.compile(
    r"(?P<host>(?:\[[0-9a-fA-F:]+\]|[a-zA-Z0-9][a-zA-Z0-9.-]*)(?::[0-9]{1,5})?)"
    r"/(?P<repository>[a-z0-9][a-z0-9._-]*(?:/[a-z0-9][a-z0-9._-]*)*)"
    rf"(?::(?P<tag>\w[\w.-]{{0,127}}))?(?:@(?P<digest>{DIGEST.pattern}))?",
    re.ASCII,
)
_DIGESTS, _TAGS = "digest-only", "tag-only"
_CONFIG, _OLDER = "config.openshift.io/v1", "operator.openshift.io/v1alpha1"
# Each kind's list of rules, and the pulls that it serves.
MIRROR_SETS = {
    Kind(api_version, name, plural, namespaced=False): (field, pulls)
    for api_version, name, plural, field, pulls in (
        (_CONFIG, "ImageDigestMirrorSet", "imagedigestmirrorsets", "imageDigestMirrors", _DIGESTS),
        (_CONFIG, "ImageTagMirrorSet", "imagetagmirrorsets", "imageTagMirrors", _TAGS),
        (
            _OLDER,
            "ImageContentSourcePolicy",
            "imagecontentsourcepolicies",
            "repositoryDigestMirrors",
            _DIGESTS,
        ),
    )
}


@dataclass(frozen=True)
class ImageName:
    host: str
    repository: str
    tag: str = ""
    digest: str = ""  # with its algorithm
    is_insecure: bool = False  # by registries.conf

    @classmethod
    def parse(cls, text: str) -> "ImageName":
        """A name without a host is Docker Hub's, as it is for containerd."""
        host, slash, rest = text.partition("/")
        if not (slash and (set(host) & {".", ":"} or host == "localhost")):
            host, rest = DOCKER_HUB, text
        if host in (DOCKER_HUB, f"index.{DOCKER_HUB}"):
            host, rest = DOCKER_HUB, rest if "/" in rest else f"library/{rest}"
        if not (parts := _NAME.fullmatch(f"{host}/{rest}")):
            raise OlmError(f"{one_line(text, 200)!r} is not an image's name, such as quay.io/team/name:tag")
        tag = "" if parts["digest"] else parts["tag"] or "latest"
        return cls(parts["host"], parts["repository"], tag, parts["digest"] or "")

    def __str__(self) -> str:
        return f"{self.host}/{self.repository}" + (f"@{self.digest}" if self.digest else f":{self.tag}")


@dataclass(frozen=True)
class _Mirror:
    location: str
    pulls: str = "all"
    is_insecure: bool = False


@dataclass(frozen=True, kw_only=True)
class _Rule:
    """A [[registry]] of registries.conf. OpenShift turns its mirror sets into the same."""

    location: str = ""  # in place of the prefix
    mirrors: tuple[_Mirror, ...] = ()
    is_insecure: bool = False
    is_blocked: bool = False


Rules = Mapping[str, _Rule]  # by prefix


class Mirrors:
    def __init__(self, mirror_sets: Iterable[Obj] = ()) -> None:
        self._cluster, self._local = _cluster_rules(mirror_sets), _local_rules()

    def __bool__(self) -> bool:
        return any(rule.mirrors for rule in (*self._cluster.values(), *self._local.values()))

    def mirrors_of(self, image: ImageName) -> list[ImageName]:
        """The cluster's, else this machine's. Empty if the image has none."""
        return self._allowed(_mirrored(self._cluster, image) or _mirrored(self._local, image))

    def places_of(self, image: ImageName) -> list[ImageName]:
        """All that may be asked for it, in order. The source is last."""
        rule, rest = _rule_for(self._local, image)
        source = ImageName.parse(rule.location + rest) if rule.location else image
        is_blocked = rule.is_blocked or _rule_for(self._cluster, image)[0].is_blocked
        sources = [] if is_blocked else [replace(source, is_insecure=rule.is_insecure)]
        return self._allowed([*_mirrored(self._cluster, image), *_mirrored(self._local, image), *sources])

    def _allowed(self, places: list[ImageName]) -> list[ImageName]:
        rules = {place: _rule_for(self._local, place)[0] for place in places}
        return [
            replace(place, is_insecure=place.is_insecure or rule.is_insecure)
            for place, rule in rules.items()
            if not rule.is_blocked
        ]


def _rule_for(rules: Rules, image: ImageName) -> tuple[_Rule, str]:
    """The rule with the longest prefix, and what follows that prefix in the name."""
    name = str(image)
    for prefix in sorted(rules, key=lambda each: (each.startswith("*."), -len(each))):
        if prefix.startswith("*.") and image.host.partition(":")[0].endswith(prefix[1:]):
            return rules[prefix], name.removeprefix(image.host)
        rest = name[len(prefix) :]
        if name.startswith(prefix) and rest[:1] in ("/:@" if "/" in prefix else "/"):
            return rules[prefix], rest
    return _Rule(), ""


def _mirrored(rules: Rules, image: ImageName) -> list[ImageName]:
    rule, rest = _rule_for(rules, image)
    return [
        replace(ImageName.parse(each.location + rest), is_insecure=each.is_insecure)
        for each in rule.mirrors
        if each.pulls != (_TAGS if image.digest else _DIGESTS)
    ]


def _cluster_rules(mirror_sets: Iterable[Obj]) -> Rules:
    rules: dict[str, _Rule] = {}
    fields = {kind.name: value for kind, value in MIRROR_SETS.items()}
    for obj in sorted(mirror_sets, key=name_of):
        field, pulls = fields[obj["kind"]]
        for each in list_at(obj, "spec", field):
            rule = rules.get(source := str(dig(each, "source")), _Rule())
            rules[source] = _Rule(
                mirrors=(*rule.mirrors, *(_Mirror(str(place), pulls) for place in list_at(each, "mirrors"))),
                is_blocked=rule.is_blocked or dig(each, "mirrorSourcePolicy") == "NeverContactSource",
            )
    return rules


def _local_rules() -> Rules:
    """As podman: the user's file hides the system's, and a drop-in replaces the rules of its prefixes."""
    user = Path("~/.config/containers/registries.conf").expanduser()
    places = [user] if user.is_file() else [Path("/etc/containers/registries.conf"), user]
    named = os.environ.get("CONTAINERS_REGISTRIES_CONF")
    drop_ins = (file for place in places for file in sorted(Path(f"{place}.d").glob("*.conf")))
    files = [*([Path(named)] if named else filter(Path.is_file, places)), *drop_ins]
    return {prefix: rule for file in files for prefix, rule in _rules_in(file).items()}


def _rules_in(file: Path) -> Rules:
    try:
        return {
            (each.get("prefix") or each["location"]).rstrip("/"): _Rule(
                location=each.get("location", "").rstrip("/"),
                mirrors=tuple(
                    _Mirror(
                        mirror["location"].rstrip("/"),
                        _DIGESTS
                        if each.get("mirror-by-digest-only")
                        else mirror.get("pull-from-mirror", "all"),
                        mirror.get("insecure") is True,
                    )
                    for mirror in each.get("mirror", ())
                ),
                is_insecure=each.get("insecure") is True,
                is_blocked=bool(each.get("blocked")),
            )
            for each in tomllib.loads(read_file(file).decode("utf-8-sig")).get("registry", ())
        }
    except (ValueError, RecursionError) as problem:
        raise OlmError(f"{file} is not valid TOML: {one_line(problem)}") from problem
    except (KeyError, TypeError, AttributeError) as problem:
        raise OlmError(f"{file}: each [[registry]] and [[registry.mirror]] needs a location") from problem
