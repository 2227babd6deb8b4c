"""What the images hold. There is no registry: an image is a few folders on this machine."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.workloads import Image, containers
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.sandbox.real.programs import OPM


@dataclass(frozen=True)
class Contents:
    folders: Mapping[str, Path]  # by their place in the container
    entrypoint: tuple[str, ...] = ()


@dataclass
class Registry:
    programs: Mapping[str, Path]
    empty: Path
    catalogs: dict[str, Path] = field(default_factory=dict)  # file-based catalogs, by image
    bundles: dict[str, Path] = field(default_factory=dict)  # manifests/ and metadata/, by image
    others: dict[str, Contents] = field(default_factory=dict)  # such as this plugin's own

    def contents(self, pod: Obj, name: str) -> Contents | None:
        """None for an image whose program we do not have, such as an operator's."""
        if name in self.others:
            return self.others[name]
        image = Image.parse(name)
        program = posixpath.basename(image.repository)
        servers = [each for each in containers(pod["spec"]) if each["name"] == "registry-server"]
        if any(each["image"] == name for each in servers):
            folders = {"/bin": self.programs[OPM], "/configs": self.catalogs.get(name, self.empty)}
            return Contents(folders, ("opm", "serve", "/configs"))
        if program.endswith(("opm", "opm-builder")):
            return Contents({"/bin": self.programs[OPM]})
        release = known_facts().version_of(image) if program.endswith("olm") else None
        return Contents({"/bin": self.programs[release]}) if release and release in self.programs else None
