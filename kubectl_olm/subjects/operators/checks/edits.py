"""Edits that OLM would undo. It writes each object of a bundle whole, and never merges."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, Loss, LossKind, error
from kubectl_olm.kube.objects import Obj, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldChange, FieldPath, path_text
from kubectl_olm.manifests.merge import merge, user_edits
from kubectl_olm.manifests.ownership import editors
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.kinds import CSV

_RESTARTED = "kubectl.kubernetes.io/restartedAt"
_ONE_VALUE = 4  # managedFields know spec.install.spec.deployments only as a whole


def lost_edits(live: Obj, shipped: Obj | None, coming: Obj | None) -> list[FieldPath]:
    """`shipped` is what its bundle had, if that is known. `coming` is None if the object goes."""
    ref = Ref.of(live)
    base = _like(live, shipped or coming or {})
    edits = [*user_edits(OLM, live, base), *(_removed_keys(live, base) if shipped and coming else ())]
    if coming:
        merged = merge(OLM, _like(live, coming), edits)
        edits = [*merged.kept, *(each.edit for each in merged.conflicts)]
    paths = [edit.path for edit in edits if edit.path[-1] != _RESTARTED]
    if CSV.matches(ref):  # its labels and annotations are about that one version
        paths = [path if shipped else path[:_ONE_VALUE] for path in paths if path[0] == "spec"]
    return sorted({_without_values(path) for path in paths})


def _like(live: Obj, content: Obj) -> Obj:
    identity = Ref.of(live).bare_object()
    return content | identity | {"metadata": map_at(content, "metadata") | identity["metadata"]}


def _removed_keys(live: Obj, shipped: Obj) -> Iterator[FieldChange]:
    """Nobody manages a field that is gone, so only the bundle shows that it was there."""
    for key in map_at(shipped, "data").keys() - map_at(live, "data").keys():
        if shipped["data"][key]:
            yield FieldChange(("data", key), shipped["data"][key], None)


def _without_values(path: FieldPath) -> FieldPath:
    """A rule or a toleration has no name, and is known by its whole content."""
    return path[:-1] if path[-1].startswith("[{") else path


def edit_finding(live: Obj, paths: Iterable[FieldPath]) -> Finding:
    ref, who = Ref.of(live), one_line(join(editors(OLM, live)))
    message = f"conflict: {ref} was edited{f' by {who}' if who else ''}, and these edits would be lost"
    if CSV.matches(ref) or kinds.DEPLOYMENT.matches(ref):
        place = "set them in the Subscription's spec.config, which every version gets"
    elif ref.group == kinds.ROLE.group:
        place = "put them in a role and a binding of your own"
    else:
        place = "OLM writes this object anew with each version, so make them again afterwards"
    fix = f"{place}; then --allow {Code.EDIT_OVERWRITTEN}"
    return with_losses(error(Code.EDIT_OVERWRITTEN, message, ref, fix, map(path_text, paths)))


def with_losses(finding: Finding) -> Finding:
    """Each field is a loss of its own, so that accepting one accepts no later edit."""
    if finding.code is not Code.EDIT_OVERWRITTEN:
        return finding
    return replace(finding, lost=tuple(Loss(LossKind.EDIT, finding.ref, field) for field in finding.evidence))
