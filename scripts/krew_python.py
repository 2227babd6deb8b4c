"""Installs the Python and the libraries that the krew archive is frozen from.

This machine's own would need a C library as new as this machine's.

Usage: python scripts/krew_python.py FOLDER
"""

import asyncio
import subprocess
import sys
import tomllib
from pathlib import Path

import rattler
from portability import GLIBC

ROOT = Path(__file__).resolve().parent.parent
# PEP 600: pip asks a module of this name which wheels fit.
_MANYLINUX = f"def manylinux_compatible(major, minor, arch):\n    return (major, minor) <= {GLIBC}\n"


async def install_python(prefix: Path) -> None:
    machine = [each.into_generic() for each in rattler.VirtualPackage.detect()]
    oldest = rattler.Version(".".join(map(str, GLIBC)))
    machine = [
        rattler.GenericVirtualPackage(each.name, oldest, each.build_string)
        if each.name.normalized == "__glibc"
        else each
        for each in machine
    ]
    wanted = ["python=3.12", "pip", *(["libstdcxx"] if sys.platform == "linux" else [])]
    records = await rattler.solve(["conda-forge"], wanted, virtual_packages=machine)
    await rattler.install(records, prefix, cache_dir=prefix / "packages", show_progress=False)


def install_libraries(prefix: Path) -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    wanted = [*project["dependencies"], *extras["cel"], *extras["sandbox"], "pyinstaller"]
    (prefix / "lib/python3.12/site-packages/_manylinux.py").write_text(_MANYLINUX)
    flags = ("--quiet", "--only-binary=:all:", "--no-compile", "--root-user-action=ignore")
    subprocess.run([prefix / "bin/python", "-I", "-m", "pip", "install", *flags, *wanted], check=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1]).resolve()
    asyncio.run(install_python(folder))
    install_libraries(folder)
