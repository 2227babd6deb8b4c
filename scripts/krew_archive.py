"""Builds the self-contained krew archive for this machine's system and processor.

Usage, with the Python that krew_python.py installs: python scripts/krew_archive.py FOLDER
"""

import importlib.metadata
import json
import os
import platform
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from portability import unmet_needs

ROOT = Path(__file__).resolve().parent.parent
MAX_BYTES = 60_000_000
_PROCESSORS = {"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
# Our libraries name these, in parts that the plugin never reaches.
_LEFT_OUT = (
    *("tkinter", "readline", "curses", "sqlite3", "unittest", "doctest", "pdb", "pydoc", "xmlrpc"),
    "multiprocessing",  # PyInstaller would import it at every start
    *("setuptools", "pkg_resources", "pygments", "markdown_it", "aiohttp", "pydantic"),
    "kubernetes",  # see kubernetes_parts
    *("_pydecimal", "_pydatetime"),  # their C versions are there
)
_COMPLETER = '#!/bin/sh\nexec kubectl-olm __complete "$@"\n'


def kubernetes_parts(scratch: Path) -> Path:
    """A folder with all that is used of `kubernetes`. The whole would bring pydantic and multiprocessing."""
    source = Path(importlib.metadata.distribution("kubernetes").locate_file("kubernetes"))
    folder = scratch / "parts/kubernetes"
    for name in ("utils/quantity.py", "config/incluster_config.py", "config/config_exception.py"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes((source / name).read_bytes())
    # The in-cluster loader imports this name, and uses it only if it is given no object to fill in.
    (folder / "client.py").write_text("Configuration = None\n")
    return folder


def freeze(scratch: Path) -> Path:
    """One folder, not one file: that would unpack itself on every run."""
    package = ROOT / "kubectl_olm"
    data = (path for pattern in ("*.toml", "*.json") for path in package.rglob(pattern))
    # The CLI imports these by name, which PyInstaller cannot see.
    lazy = (f"{path.parent.name}.{path.stem}" for path in package.glob("cli/*/[a-z]*.py"))
    flags = [
        *("--name=kubectl-olm", "--onedir", "--log-level=ERROR", f"--paths={ROOT}"),
        *(f"--{name}path={scratch / name}" for name in ("dist", "work", "spec")),
        *(f"--add-data={path}:{path.parent.relative_to(ROOT)}" for path in data),
        f"--add-data={kubernetes_parts(scratch)}:kubernetes",
        *(f"--hidden-import=kubectl_olm.cli.{name}" for name in lazy),
        "--hidden-import=pkgutil",  # gRPC's compiled part imports it, which PyInstaller cannot see
        # So does the CEL library, with these.
        *(f"--hidden-import=google.protobuf.{name}" for name in ("descriptor_pool", "message_factory")),
        *(f"--exclude-module={name}" for name in _LEFT_OUT),
        *(["--strip"] if sys.platform == "linux" else []),
    ]
    words = [sys.executable, "-I", "-m", "PyInstaller", *flags, ROOT / "scripts/krew_entry.py"]
    # The wheels would find this machine's libstdc++ first.
    subprocess.run(words, env=os.environ | {"LD_LIBRARY_PATH": f"{sys.prefix}/lib"}, check=True)
    program = scratch / "dist/kubectl-olm"
    # Catalogs are asked without TLS.
    (program / "_internal/grpc/_cython/_credentials/roots.pem").unlink(missing_ok=True)
    return program


def library_licences() -> str:
    """Of all that the archive is frozen from, since it redistributes parts of them."""
    texts = {}
    for path in Path(sys.prefix, "conda-meta").glob("*.json"):
        record = json.loads(path.read_text())
        found = sorted(Path(record["extracted_package_dir"], "info/licenses").rglob("*"))
        texts[record["name"]] = "\n".join(
            each.read_text(errors="replace") for each in found if each.is_file()
        )
    for package in importlib.metadata.distributions():
        files = (each for each in package.files or () if "licen" in str(each).lower())
        texts[package.name] = "\n".join(each.read_text() for each in files if "-info/" in str(each))
    return "".join(f"==== {name} ====\n{text}\n" for name, text in sorted(texts.items()) if text)


def _anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def build(folder: Path) -> Path:
    archive = folder / f"kubectl-olm-{sys.platform}-{_PROCESSORS[platform.machine()]}.tar.gz"
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        program = freeze(Path(scratch))
        if unmet := list(unmet_needs(program)):
            raise SystemExit("\n".join(["The archive would not start on every supported system:", *unmet]))
        (program / "LICENSE").write_bytes((ROOT / "LICENSE").read_bytes())
        (program / "THIRD-PARTY-LICENSES").write_text(library_licences())
        (program / "kubectl_complete-olm").write_text(_COMPLETER)
        (program / "kubectl_complete-olm").chmod(0o755)
        # krew refuses symbolic links.
        with tarfile.open(archive, "w:gz", dereference=True, compresslevel=6) as tar:
            for path in sorted(program.iterdir()):
                tar.add(path, path.name, filter=_anonymous)
    if archive.stat().st_size > MAX_BYTES:
        raise SystemExit(f"{archive} is over {MAX_BYTES:,} bytes")
    return archive


if __name__ == "__main__":
    built = build(Path(sys.argv[1]))
    print(f"Built {built} ({built.stat().st_size / 1e6:.1f} MB)")
