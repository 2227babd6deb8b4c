"""Writes manifests as a kustomization, with the scripts that go with it."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import write_atomically
from kubectl_olm.cli.output.console import escaped
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.serialize import manifests_text

if TYPE_CHECKING:
    from kubectl_olm.subjects.olm_release.gitops.from_cluster import ManualStep, Rendering

BEFORE, AFTER = "before-sync.sh", "after-sync.sh"
_HEADER = "# Written by kubectl olm render. Put your own changes in kustomization.yaml.\n"
_INDEX, _COMPONENT = "kustomization.yaml", "local-changes"


def release_files(objects: list[Obj]) -> dict[str, str | None]:
    return {
        "crds.yaml": manifests_text(obj for obj in objects if obj["kind"] == kinds.CRD.name),
        "olm.yaml": manifests_text(obj for obj in objects if obj["kind"] != kinds.CRD.name),
    }


def cluster_files(rendering: "Rendering") -> dict[str, str | None]:
    """The files for one cluster, by name.

    The patches are a kustomize Component, so that each render can rewrite them and keep the admin's own.
    """
    patches = [
        {"target": _target(ref), "patch": manifests_text([changes])}
        for ref, changes in rendering.patches.items()
    ]
    component = {"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": patches}
    return release_files(rendering.stock) | {
        f"{_COMPONENT}/{_INDEX}": manifests_text([component]),
        BEFORE: _script(rendering.before, rendering.cluster),
        AFTER: _script(rendering.after, rendering.cluster),
    }


def _target(ref: Ref) -> Obj:
    return {"kind": ref.kind, "name": ref.name} | ({"namespace": ref.namespace} if ref.namespace else {})


def _script(chores: list["ManualStep"], cluster: Obj) -> str | None:
    if not chores:
        return None
    lines = ["# Its arguments, such as --context, go to each kubectl.", "set -eu"]
    if cluster["id"] != cluster["server"]:
        found = """"$(kubectl get namespace/kube-system -o 'jsonpath={.metadata.uid}' "$@")\""""
        lines += [
            f"[ {found} = {shlex.quote(cluster['id'])} ] || {{ echo 'this is another cluster' >&2; exit 1; }}"
        ]
    for chore in chores:
        lines += ["", f"# {escaped(chore.why)}", *(f'{command} "$@"' for command in chore.commands)]
    return "\n".join(lines) + "\n"


def write_kustomization(folder: Path, files: Mapping[str, str | None], mode: int) -> Iterator[str]:
    """Writes the files, and yields a line about each.

    A file whose text is None is removed. An existing kustomization.yaml is the admin's, and is kept.
    """
    for path in (folder / name for name in files):
        if path.exists() and not path.read_text("utf-8-sig", "replace").startswith(_HEADER):
            fix = "move it away, or choose another folder"
            raise OlmError(f"{path} exists and was not written by render", fix)
    for name, text in files.items():
        if text is None:
            (folder / name).unlink(missing_ok=True)
        else:
            write_atomically(folder / name, (_HEADER + text).encode(), mode)
            yield f"Wrote {folder / name}"
    parts = {"resources": [name for name in files if name.endswith(".yaml") and "/" not in name]}
    parts |= {"components": [_COMPONENT]} if f"{_COMPONENT}/{_INDEX}" in files else {}
    if (index := folder / _INDEX).exists():
        needs = "; ".join(f"its {key} must list {' and '.join(names)}" for key, names in parts.items())
        yield f"Kept {index}; {needs}"
    else:
        header = {"apiVersion": "kustomize.config.k8s.io/v1beta1", "kind": "Kustomization"}
        index.write_text(manifests_text([header | parts]))
        yield f"Wrote {index}"
