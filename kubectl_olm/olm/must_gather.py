"""How much of OLM's objects a must-gather has. `oc` files them one by one, so no list says so."""

from collections.abc import Callable, Iterator

from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, list_at, name_of, namespace_of
from kubectl_olm.kube.snapshot import Read
from kubectl_olm.olm.kinds import (
    CSV,
    OLM_CONFIG,
    OLM_KINDS,
    OPERATOR,
    OPERATOR_CONDITION,
    OPERATOR_GROUP,
    PACKAGESERVER,
)


def gathered_lists(filed: Callable[[Kind], list[Obj]]) -> Iterator[Read]:
    """A must-gather runs `oc adm inspect -A olm`, which takes every object of these kinds.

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
