"""Finds the control plane's programs, or installs them from conda-forge."""

import asyncio
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import cache_folder, one_at_a_time

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kubectl")
DEFAULT_KUBERNETES = "1.34.3"


def binaries(kubernetes: str | None = None, notify: Callable[[str], None] = lambda text: None) -> Path:
    """The folder that holds the four programs. A named version overrides KUBEBUILDER_ASSETS."""
    if not kubernetes and (assets := os.environ.get("KUBEBUILDER_ASSETS")):
        if lacking := [name for name in PROGRAMS if not Path(assets, name).is_file()]:
            message = f"KUBEBUILDER_ASSETS ({assets}) lacks {', '.join(lacking)}"
            raise OlmError(message, "add them, or unset it")
        return Path(assets).absolute()
    version = kubernetes or DEFAULT_KUBERNETES

    def install(prefix: Path) -> None:
        notify(f"Installing etcd and Kubernetes {version} from conda-forge into {prefix}")
        asyncio.run(_install(version, prefix))

    return installed_once(f"kubernetes-{version}", install) / "bin"


def binaries_of(minor: tuple[int, int], notify: Callable[[str], None]) -> Path:
    """Like `binaries`, for any patch release of a minor version."""
    version = f"{minor[0]}.{minor[1]}"
    if os.environ.get("KUBEBUILDER_ASSETS"):
        result = subprocess.run([binaries() / "kube-apiserver", "--version"], capture_output=True, text=True)
        if f" v{version}." in result.stdout:
            return binaries()
    installed = (path.parent.name for path in cache_folder().glob(f"kubernetes-{version}.*/.complete"))
    return binaries(next(installed, version).removeprefix("kubernetes-"), notify)


def installed_once(name: str, install: Callable[[Path], None]) -> Path:
    """Returns the cache folder `name`, and first calls `install` to fill it if it is incomplete."""
    folder = cache_folder() / name
    with one_at_a_time(name):
        if not (folder / ".complete").exists():
            install(folder)
            (folder / ".complete").touch()
    return folder


async def _install(version: str, prefix: Path) -> None:
    try:
        import rattler
    except ImportError as problem:
        raise OlmError(
            "the sandbox needs etcd and Kubernetes, and this copy cannot install them",
            "install kubectl-olm with its [sandbox] extra, or set KUBEBUILDER_ASSETS",
        ) from problem
    wanted = ["etcd", f"kubernetes-server={version}", f"kubernetes-client={version}"]
    try:
        machine = rattler.VirtualPackage.detect()
        records = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
        await rattler.install(records, prefix, show_progress=False)
    except Exception as problem:  # rattler's errors share no base class
        raise OlmError(
            f"cannot install Kubernetes {version} from conda-forge: {problem}",
            f"set KUBEBUILDER_ASSETS to a folder with {', '.join(PROGRAMS)}",
        ) from problem
