"""Finds what would keep a folder of Linux programs from starting on an old system."""

import re
import subprocess
from collections.abc import Iterator
from pathlib import Path

GLIBC = (2, 28)  # RHEL 8
PART_OF_GLIBC = re.compile(r"(lib(c|m|dl|rt|util|pthread|resolv)|ld-linux[\w-]*)\.so\.\d")


def unmet_needs(folder: Path) -> Iterator[str]:
    """Each ELF file may need that glibc, and what the folder holds, and nothing else.

    PyInstaller's launcher starts before the folder is searched, so its libz is the system's.
    """
    files = {path: _linking(path) for path in sorted(folder.rglob("*")) if _is_elf(path)}
    held = {path.name: text.partition("Version needs")[0] for path, text in files.items()}
    for path, text in files.items():
        name = path.relative_to(folder)
        for library in re.findall(r"\(NEEDED\).*\[(.+)\]", text):
            if library not in held and not PART_OF_GLIBC.fullmatch(library):
                yield f"{name} needs {library}, which is not bundled"
        for library, versions in re.findall(r"File: (\S+).*((?:\n.*Name: .*)+)", text):
            for version in re.findall(r"Name: (\S+)", versions):
                if not (f"Name: {version}\n" in held[library] if library in held else _is_old(version)):
                    yield f"{name} needs {version} of {library}"


def _is_old(version: str) -> bool:
    number = re.fullmatch(r"GLIBC_(\d+)\.(\d+)[.\d]*", version)
    return number is not None and (int(number[1]), int(number[2])) <= GLIBC


def _is_elf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def _linking(path: Path) -> str:
    words = ["env", "LC_ALL=C", "readelf", "--wide", "--dynamic", "--version-info", str(path)]
    return subprocess.run(words, capture_output=True, text=True, check=True).stdout
