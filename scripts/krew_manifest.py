"""Prints a krew manifest for the archives in a folder, and for no others.

Usage: python scripts/krew_manifest.py FOLDER [URL-THAT-WILL-HOLD-THEM]
"""

import hashlib
import sys
from pathlib import Path

import yaml

from kubectl_olm import __version__

_CAVEATS = """\
For completion, put its helper on your PATH:
  ln -sf ~/.krew/store/olm/*/kubectl_complete-olm ~/.krew/bin/
"""


def platform_of(archive: Path, place: str) -> dict[str, object]:
    system, processor = archive.name.removesuffix(".tar.gz").split("-")[-2:]
    return {
        "selector": {"matchLabels": {"os": system, "arch": processor}},
        "uri": f"{place}/{archive.name}",
        "sha256": hashlib.sha256(archive.read_bytes()).hexdigest(),
        "bin": "kubectl-olm",
    }


def manifest(folder: Path, place: str) -> str:
    archives = sorted(folder.glob("kubectl-olm-*.tar.gz"))
    if not archives:
        raise SystemExit(f"{folder} holds no archive")
    spec = {
        "version": f"v{__version__}",
        "shortDescription": "Upgrade and diagnose Operator Lifecycle Manager",
        "description": "Upgrades, installs, removes and diagnoses OLM, with checkpoints and rollback.",
        "caveats": _CAVEATS,
        "platforms": [platform_of(archive, place) for archive in archives],
    }
    header = {"apiVersion": "krew.googlecontainertools.github.com/v1alpha2", "kind": "Plugin"}
    text = yaml.safe_dump(header | {"metadata": {"name": "olm"}, "spec": spec}, sort_keys=False, width=120)
    return f"# Written by `make krew`. Each build has its own checksum.\n{text}"


if __name__ == "__main__":
    print(manifest(Path(sys.argv[1]), sys.argv[-1]), end="")
