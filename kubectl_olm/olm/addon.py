"""How OLM's controllers treat objects. The layers below know nothing of OLM, and are given `OLM`."""

import re

from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.kinds import DEPLOYMENT
from kubectl_olm.kube.objects import Obj, labels_of, list_at, map_at, name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, COPIED_FROM, CSV, OLM_KINDS, OPERATOR_GROUP, PACKAGE, SUBSCRIPTION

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


def deployment_specs(obj: Obj) -> dict[str, Obj]:
    """By name: the spec of a Deployment, or those of a CSV's Deployments."""
    if obj["kind"] == DEPLOYMENT.name:
        return {name_of(obj): map_at(obj, "spec")}
    inside = list_at(obj, "spec", "install", "spec", "deployments") if obj["kind"] == CSV.name else []
    return {str(map_at(each).get("name")): map_at(each, "spec") for each in inside}


def pod_specs(obj: Obj) -> list[Obj]:
    return OLM.pod_specs(obj)


def _canonicalize(obj: Obj) -> None:
    if obj["kind"] == CSV.name and "version" in map_at(obj, "spec"):
        obj["spec"]["version"] = str(obj["spec"]["version"]).removeprefix("v")


OLM = Addon(
    kinds=(*OLM_KINDS, PACKAGE),
    list_selectors={CSV: f"!{COPIED_FROM}"},
    keyed_kinds=(CSV, SUBSCRIPTION, CATALOG),
    managers=("olm", "olm.install", "catalog"),
    added_keys=re.compile(
        r"olm\.(operatorGroup|operatorNamespace|targetNamespaces|providedAPIs|managed)"
        r"|olm\.api\..*|olm\.operatorgroup\.uid/.*|operators\.coreos\.com/.*"
        r"|operatorframework\.io/(properties|installed-alongside-.*)"
    ),
    defaults={"spec": {"upgradeStrategy": "Default"}, "cleanup": {"enabled": False}},
    clean_exits=("olm-operator", "catalog-operator"),  # from v0.26.0, until each has labelled its objects
    deployment_specs=deployment_specs,
    canonicalize=_canonicalize,
    is_generated=is_made_by_olm,
)
