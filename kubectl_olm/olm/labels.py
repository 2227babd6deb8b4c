"""How OLM marks what it makes and tends at run time."""

from kubectl_olm.kube.objects import Obj, labels_of, list_at, name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CSV, OPERATOR_GROUP

CSV_FINALIZER = "operators.coreos.com/csv-cleanup"
CATALOG_LABEL = "olm.catalogSource"
UPDATE_POD_LABEL = "catalogsource.operators.coreos.com/update"
COPIED_FROM = "olm.copiedFrom"
_AUTH_READER = "-service-auth-reader"


def olm_owner(obj: Obj) -> Ref | None:
    """The CSV or OperatorGroup that OLM made an object for."""
    labels = labels_of(obj)
    for kind in (CSV, OPERATOR_GROUP):
        if labels.get("olm.owner.kind", CSV.name) == kind.name and "olm.owner" in labels:
            return kind.ref(labels["olm.owner"], labels.get("olm.owner.namespace", ""))
    # From v0.28.0 this one binding has no owner's labels. Its name tells the Deployment that it is for.
    if "olm.managed" in labels and namespace_of(obj) == "kube-system" and name_of(obj).endswith(_AUTH_READER):
        for account in list_at(obj, "subjects"):
            return CSV.ref(name_of(obj).removesuffix(_AUTH_READER), account.get("namespace", ""))
    return None


def is_made_by_olm(obj: Obj) -> bool:
    return "olm.owner" in labels_of(obj) or olm_owner(obj) is not None
