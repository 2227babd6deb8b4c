"""The container image, as buildah makes it from the Containerfile and the krew archive. It needs root.

Tests pull nothing, so the base is made here. It holds only this machine's glibc and zlib: no shell and no CA.
"""

import json
import re
import shutil
from functools import cache
from pathlib import Path

from scripts.portability import PART_OF_GLIBC
from tests.support.environment import ROOT
from tests.support.registries import run

FOLDER = ROOT / "build/image"
CONTAINER = "kubectl-olm"
BUILDAH = ("buildah", f"--root={FOLDER}/storage", f"--runroot={FOLDER}/run", "--storage-driver=vfs")


def build():
    shutil.rmtree(FOLDER, ignore_errors=True)
    linked = [Path(each) for each in re.findall(r"(/\S+) \(0x", run("ldd", "/bin/sh"))]
    (libc,) = (each for each in linked if each.name == "libc.so.6")
    base = run(*BUILDAH, "from", "scratch").strip()
    glibc = (each for each in libc.parent.iterdir() if PART_OF_GLIBC.fullmatch(each.name))
    for file in {*linked, *glibc, libc.with_name("libz.so.1")}:
        run(*BUILDAH, "copy", base, file.resolve(), file)
    run(*BUILDAH, "config", "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", base)
    run(*BUILDAH, "commit", "--rm", base, "glibc")
    run(*BUILDAH, "build", "--pull-never", "--build-arg=BASE=localhost/glibc", f"--tag={CONTAINER}", ROOT)
    run(*BUILDAH, "from", "--pull-never", f"--name={CONTAINER}", CONTAINER)
    run(*BUILDAH, "mount", CONTAINER)
    (FOLDER / "container.json").write_text(run(*BUILDAH, "inspect", CONTAINER))


@cache
def _container():
    return json.loads((FOLDER / "container.json").read_text())


def file_system():
    return Path(_container()["MountPoint"])


def variables():
    return dict(each.split("=", 1) for each in _container()["OCIv1"]["config"]["Env"])


if __name__ == "__main__":
    build()
