"""The labels by which OLM marks what it makes at run time."""

from kubectl_olm.model import kinds
from kubectl_olm.model.objects import Obj, labels_of
from kubectl_olm.model.ref import Ref


def olm_owner(obj: Obj) -> Ref | None:
    """The CSV or OperatorGroup that OLM made an object for."""
    labels = labels_of(obj)
    for kind in (kinds.CSV, kinds.OPERATOR_GROUP):
        if labels.get("olm.owner.kind", kinds.CSV.name) == kind.name and "olm.owner" in labels:
            return kind.ref(labels["olm.owner"], labels.get("olm.owner.namespace", ""))
    return None


def is_made_by_olm(obj: Obj) -> bool:
    return "olm.owner" in labels_of(obj)
