"""Builds pinned versions of OLM's controllers and opm with Go on first use, and maps images to them."""

import os
import posixpath
import shutil
import subprocess
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import cache_folder
from kubectl_olm.kube.images import Image
from kubectl_olm.kube.objects import Obj, containers
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.sandbox.binaries import installed_once

OPM = "opm"
_OLM_MODULE = "github.com/operator-framework/operator-lifecycle-manager"
# Unoptimized code builds much sooner. What the controllers do at run time is mostly the standard library's.
_BUILD_FLAGS = (
    *("-tags=containers_image_openpgp", "-ldflags=-s -w"),
    *("-gcflags=all=-N -l -dwarf=false", "-gcflags=std=-dwarf=false"),
)


@dataclass(frozen=True)
class _Build:
    tools: tuple[str, ...]
    replacements: tuple[str, ...] = ()  # Go ignores a dependency's own `replace` lines
    requirements: tuple[str, ...] = ()  # shares another build's library versions, so they compile once


def _olm(tag: str, *replacements: str) -> _Build:
    tools = (f"{_OLM_MODULE}/cmd/{name}@{tag}" for name in ("olm", "catalog", "package-server"))
    return _Build(tuple(tools), replacements)


_OPENSHIFT = (
    "github.com/openshift/api@v0.0.0-20221021112143-4226c2167e40",
    "github.com/openshift/client-go@v0.0.0-20221019143426-16aed247da5c",
)
_BUILDS = {
    "v0.25.0": _olm("v0.25.0", *_OPENSHIFT, "google.golang.org/grpc@v1.40.0"),
    "v0.31.0": _olm("v0.31.0", *_OPENSHIFT, "google.golang.org/grpc@v1.63.2"),
    "v0.46.0": _olm("v0.46.0"),
    OPM: _Build(
        (
            "github.com/operator-framework/operator-registry/cmd/opm@v1.73.0",
            "github.com/grpc-ecosystem/grpc-health-probe@v0.4.53",
        ),
        requirements=(f"{_OLM_MODULE}@v0.46.0",),
    ),
}
_building = threading.Lock()  # downloads run in parallel, builds one at a time to share Go's cache
RELEASES = tuple(name for name in _BUILDS if name != OPM)


def olm_programs(notify: Callable[[str], None] = lambda text: None) -> dict[str, Path]:
    """The folder of programs for each release, and for opm."""

    def programs(name: str) -> Path:
        return installed_once(f"go-{name}", partial(_install, name, notify)) / "bin"

    with ThreadPoolExecutor() as pool:
        return dict(zip(_BUILDS, pool.map(programs, _BUILDS), strict=True))


def installed_programs() -> dict[str, Path]:
    """Like `olm_programs`, but only those that are built already."""
    folders = {name: cache_folder() / f"go-{name}" for name in _BUILDS}
    return {name: folder / "bin" for name, folder in folders.items() if (folder / ".complete").exists()}


def _install(name: str, notify: Callable[[str], None], folder: Path) -> None:
    if not shutil.which("go"):
        message = "OLM's real controllers are built by Go, and there is no go on PATH"
        raise OlmError(message, "install Go 1.26")
    notify(f"Building {name} with Go into {folder}; this takes a few minutes, once")
    build = _BUILDS[name]
    environment = os.environ | {"CGO_ENABLED": "0", "GOGC": "400", "GOBIN": str(folder / "bin")}
    folder.mkdir(exist_ok=True)
    replacements = "".join(
        f"replace {each.partition('@')[0]} => {each.replace('@', ' ')}\n" for each in build.replacements
    )
    requirements = "".join(f"require {each.replace('@', ' ')}\n" for each in build.requirements)
    (folder / "go.mod").write_text(f"module tools\n{requirements}{replacements}")

    def go(*words: str) -> None:
        result = subprocess.run(["go", *words], cwd=folder, env=environment, capture_output=True, text=True)
        if result.returncode:
            raise OlmError(f"cannot build {name}: {result.stderr[-600:]}")

    go("get", "-tool", *build.tools)
    with _building:
        go("install", *_BUILD_FLAGS, "tool")
    if name == OPM:  # as catalog images call it
        (folder / "bin/grpc-health-probe").rename(folder / "bin/grpc_health_probe")


@dataclass(frozen=True)
class ImageContents:
    folders: Mapping[str, Path]  # by mount path
    entrypoint: tuple[str, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    is_confined: bool = False  # to its pod's user and read-only root. OLM's programs run without that


@dataclass
class Registry:
    """Stands in for an image registry: an image is a few folders on this machine."""

    programs: Mapping[str, Path]
    empty: Path
    catalogs: dict[str, Path] = field(default_factory=dict)  # file-based catalogs, by image
    bundles: dict[str, Path] = field(default_factory=dict)  # manifests/ and metadata/, by image
    others: dict[str, ImageContents] = field(default_factory=dict)  # such as this plugin's own

    def contents(self, pod: Obj, name: str) -> ImageContents | None:
        """None for an image whose program we do not have, such as an operator's."""
        if name in self.others:
            return self.others[name]
        image = Image.parse(name)
        program = posixpath.basename(image.repository)
        servers = [each for each in containers(pod["spec"]) if each["name"] == "registry-server"]
        if any(each["image"] == name for each in servers):
            folders = {"/bin": self.programs[OPM], "/configs": self.catalogs.get(name, self.empty)}
            return ImageContents(folders, ("opm", "serve", "/configs"))
        if program.endswith(("opm", "opm-builder")):
            return ImageContents({"/bin": self.programs[OPM]})
        release = known_facts().version_of(image) if program.endswith("olm") else None
        programs = self.programs.get(release or "")
        return ImageContents({"/bin": programs}) if programs else None
