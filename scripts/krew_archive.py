"""Builds the self-contained krew archive for this machine's system and processor.

Usage: python scripts/krew_archive.py FOLDER
"""

import importlib.metadata
import platform
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MAX_BYTES = 40_000_000
_PROCESSORS = {"x86_64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
# Optional imports of our libraries, which a development environment may happen to satisfy.
_LEFT_OUT = (
    *("rattler", "tkinter", "readline", "sqlite3", "setuptools", "pkg_resources", "pygments"),
    *("numpy", "scipy", "pandas", "matplotlib", "IPython", "pytest", "hypothesis", "mypy", "aiohttp"),
)
_COMPLETER = '#!/bin/sh\nexec kubectl-olm __complete "$@"\n'


def freeze(scratch: Path) -> Path:
    """One folder, not one file: that would unpack itself on every run."""
    package = ROOT / "kubectl_olm"
    data = (path for pattern in ("*.toml", "*.json") for path in package.rglob(pattern))
    commands = (path.stem for path in (package / "cli/commands").glob("[a-z]*.py"))
    flags = [
        *("--name=kubectl-olm", "--onedir", "--log-level=ERROR", f"--paths={ROOT}"),
        *(f"--{name}path={scratch / name}" for name in ("dist", "work", "spec")),
        *(f"--add-data={path}:{path.parent.relative_to(ROOT)}" for path in data),
        *(f"--hidden-import=kubectl_olm.cli.commands.{name}" for name in commands),
        *(f"--exclude-module={name}" for name in _LEFT_OUT),
        *(["--strip"] if sys.platform == "linux" else []),
    ]
    subprocess.run([sys.executable, "-m", "PyInstaller", *flags, ROOT / "scripts/krew_entry.py"], check=True)
    return scratch / "dist/kubectl-olm"


def library_licences() -> str:
    """Of Python and of all that the plugin depends on, since the archive redistributes them."""
    from packaging.requirements import Requirement

    texts = {"Python": Path(sysconfig.get_path("stdlib"), "LICENSE.txt").read_text()}
    waiting = ["kubectl-olm", "pysocks"]
    while waiting:
        package = importlib.metadata.distribution(waiting.pop())
        if package.name not in texts:
            files = (each for each in package.files or () if "licen" in str(each).lower())
            texts[package.name] = "\n".join(each.read_text() for each in files if "-info/" in str(each))
            needs = map(Requirement, package.requires or ())
            waiting += (each.name for each in needs if not each.marker or each.marker.evaluate({"extra": ""}))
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
