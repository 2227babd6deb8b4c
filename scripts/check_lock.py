"""Fails if the lock file no longer fits pyproject.toml. It needs no network.

Usage: python scripts/check_lock.py
"""

import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parent.parent
LOCK = "requirements-dev.txt"


def mismatches(pyproject: str, lock: str) -> Iterator[str]:
    project = tomllib.loads(pyproject)["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    wanted = [Requirement(line) for group in groups for line in group]
    pins: dict[str, list[str]] = {}  # a library can have another version on another platform
    for line in lock.splitlines():
        if "(pyproject.toml)" in line:  # the comment that marks a direct dependency
            name, version = line.split()[0].split("==")
            pins.setdefault(name, []).append(version)
    for requirement in (each for each in wanted if each.name != project["name"]):
        versions = pins.get(canonicalize_name(requirement.name))
        if not versions:
            yield f"{requirement} is not pinned"
        elif unfit := [each for each in versions if each not in requirement.specifier]:
            yield f"{requirement} is pinned at {unfit[0]}"
    for name in sorted(pins.keys() - {canonicalize_name(each.name) for each in wanted}):
        yield f"{name} is pinned, but no longer required"


if __name__ == "__main__":
    if found := list(mismatches((ROOT / "pyproject.toml").read_text(), (ROOT / LOCK).read_text())):
        sys.exit(f"{LOCK} does not fit pyproject.toml: {'; '.join(found)}. Run 'make lock'.")
