"""What a snapshot file or a must-gather cannot itself say about OLM's objects."""

from collections.abc import Callable, Iterator
from pathlib import Path

from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, list_at, name_of, namespace_of
from kubectl_olm.kube.recorded.cluster import RecordedCluster
from kubectl_olm.kube.recorded.dumps import open_recording
from kubectl_olm.kube.snapshot import Read
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.kinds import (
    CSV,
    OLM_CONFIG,
    OLM_KINDS,
    OPERATOR,
    OPERATOR_CONDITION,
    OPERATOR_GROUP,
    PACKAGE,
    PACKAGESERVER,
)


def open_snapshot(path: Path) -> RecordedCluster:
    """Opens what `--snapshot` names."""
    return open_recording(path, OLM, shared_namespace, _gathered_lists)


def shared_namespace(cluster: ClusterReader, kind: Kind) -> str | None:
    """The packages API lists the packages of the global catalog namespace in every other namespace too."""
    return CatalogScope(cluster).global_namespace if kind == PACKAGE else None


def _gathered_lists(filed: Callable[[Kind], list[Obj]]) -> Iterator[Read]:
    """The lists that are complete. `oc` files objects one by one, so no file says so.

    A must-gather runs `oc adm inspect -A olm`, which takes every object of these kinds.

    The OLMConfig shows that this category was asked for. The OperatorGroups of OLM's namespace and of
    another show that it was with -A, and not with -n.
    """
    if not filed(OLM_CONFIG):
        return
    grouped = set(map(namespace_of, filed(OPERATOR_GROUP)))
    own = {namespace_of(csv) for csv in filed(CSV) if name_of(csv) == PACKAGESERVER}
    is_everywhere = bool(own & grouped and grouped - own)
    components = [
        ref for operator in filed(OPERATOR) for ref in list_at(operator, "status", "components", "refs")
    ]
    for kind in (*OLM_KINDS, OPERATOR, OPERATOR_CONDITION):
        held = {(namespace_of(obj), name_of(obj)) for obj in filed(kind)}
        named = {
            (dig(ref, "namespace") or "", dig(ref, "name"))
            for ref in components
            if (dig(ref, "apiVersion"), dig(ref, "kind")) == (kind.api_version, kind.name)
        }
        # An Operator names an object that is not there: the gathering was cut short, or files were removed.
        gaps = {namespace for namespace, _ in named - held}
        for namespace in [""] if is_everywhere and not gaps else sorted(grouped - gaps) * kind.namespaced:
            yield Read(kind.ref("", namespace))
