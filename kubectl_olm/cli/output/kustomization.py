"""Writes manifests as a kustomization."""

from collections.abc import Iterator
from pathlib import Path

from kubectl_olm.base.errors import OlmError
from kubectl_olm.cli.output.documents import manifests_text
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj

_HEADER = "# Written by kubectl olm render. Put your own changes in kustomization.yaml.\n"
_KUSTOMIZATION: Obj = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}


def write_kustomization(folder: Path, objects: list[Obj]) -> Iterator[str]:
    """Yields what it did. An existing kustomization.yaml is the admin's, and is kept."""
    files = {
        "crds.yaml": [obj for obj in objects if obj["kind"] == kinds.CRD.name],
        "olm.yaml": [obj for obj in objects if obj["kind"] != kinds.CRD.name],
    }
    for path in (folder / name for name in files):
        if path.exists() and not path.read_text("utf-8-sig", "replace").startswith(_HEADER):
            raise OlmError(
                f"{path} exists and was not written by render", "move it away, or choose another folder"
            )
    folder.mkdir(parents=True, exist_ok=True)
    for name, part in files.items():
        (folder / name).write_text(_HEADER + manifests_text(part), encoding="utf-8")
        yield f"Wrote {folder / name}"
    index = folder / "kustomization.yaml"
    if index.exists():
        yield f"Kept {index}; its resources must list {' and '.join(files)}"
    else:
        index.write_text(manifests_text([_KUSTOMIZATION | {"resources": list(files)}]))
        yield f"Wrote {index}"
