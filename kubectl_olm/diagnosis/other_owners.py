"""Recognises tools that would undo our changes."""

from collections.abc import Iterable

from kubectl_olm.model.objects import Obj, annotations_of, field_entries, labels_of
from kubectl_olm.model.ref import Ref

OPENSHIFT = "OpenShift"

# Flux and Argo CD come first, since they can deploy a Helm chart.
_MARKS = {
    "Flux": (
        "kustomize.toolkit.fluxcd.io/name",
        "helm.toolkit.fluxcd.io/name",
        "kustomize-controller",
        "helm-controller",
    ),
    "Argo CD": (
        "argocd.argoproj.io/tracking-id",
        "argocd.argoproj.io/instance",
        "argocd-controller",
        "argocd-application-controller",
    ),
    "Helm": ("meta.helm.sh/release-name", "app.kubernetes.io/managed-by=Helm", "helm"),
}


def other_owner(objects: Iterable[Obj]) -> tuple[str, Ref, str] | None:
    """The tool, an object that shows it, and the label, annotation or field manager on that object."""
    marked = {Ref.of(obj): _marks_on(obj) for obj in objects}
    for tool, marks in _MARKS.items():
        for ref, present in sorted(marked.items()):
            if mark := next((each for each in marks if each in present), None):
                return tool, ref, mark
    return None


def _marks_on(obj: Obj) -> set[str]:
    keys = {key for key in (*labels_of(obj), *annotations_of(obj)) if "/" in key}
    managers = {str(entry.get("manager")) for entry in field_entries(obj)}
    return keys | managers | {f"{key}={value}" for key, value in labels_of(obj).items()}
