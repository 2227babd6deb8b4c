"""What OLM's objects mean. Importing this tells the lower layers how OLM's controllers treat objects."""

import re

from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.extensions import Extension, register
from kubectl_olm.kube.objects import Obj, list_at, map_at
from kubectl_olm.olm.controllers import Controller
from kubectl_olm.olm.kinds import CATALOG, COPIED_FROM, CSV, OLM_KINDS, PACKAGE, SUBSCRIPTION
from kubectl_olm.olm.must_gather import gathered_lists
from kubectl_olm.olm.ownership import is_made_by_olm

_MARKS = (
    r"olm\.(operatorGroup|operatorNamespace|targetNamespaces|providedAPIs|managed)"
    r"|olm\.api\..*|olm\.operatorgroup\.uid/.*|operators\.coreos\.com/.*"
    r"|operatorframework\.io/(properties|installed-alongside-.*)"
)


def _deployments_in(obj: Obj) -> dict[str, Obj]:
    inside = list_at(obj, "spec", "install", "spec", "deployments") if obj["kind"] == CSV.name else []
    return {str(map_at(each).get("name")): map_at(each, "spec") for each in inside}


def _respell(obj: Obj) -> None:
    if obj["kind"] == CSV.name and "version" in map_at(obj, "spec"):
        obj["spec"]["version"] = str(obj["spec"]["version"]).removeprefix("v")


def _global_namespace(cluster: ClusterReader) -> str | None:
    from kubectl_olm.olm.catalogs import CatalogScope

    return CatalogScope(cluster).global_namespace


register(
    Extension(
        kinds=(*OLM_KINDS, PACKAGE),
        list_selectors={CSV: f"!{COPIED_FROM}"},
        keyed_kinds=(CSV, SUBSCRIPTION, CATALOG),
        managers=("olm", "olm.install", "catalog"),
        marks=re.compile(_MARKS),
        defaults={"spec": {"upgradeStrategy": "Default"}, "cleanup": {"enabled": False}},
        clean_exits=tuple(Controller),  # from v0.26.0, until each has labelled its objects
        deployments_in=_deployments_in,
        respell=_respell,
        shared_from={PACKAGE: _global_namespace},
        is_derived=is_made_by_olm,
        gathered_lists=gathered_lists,
    )
)
