"""A CatalogSource's health and pods, and the namespaces that OLM uses it for."""

import re
from contextlib import suppress
from functools import cached_property

from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import Obj, annotations_of, dig, list_at, map_at
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot, by_label, per_snapshot
from kubectl_olm.olm.addon import pod_specs
from kubectl_olm.olm.controllers import Controller, main_container, own_controllers
from kubectl_olm.olm.kinds import CATALOG, CATALOG_LABEL, DEFAULT_NAMESPACE
from kubectl_olm.olm.locate import locate

EXCLUDE_GLOBAL = "olm.operatorframework.io/exclude-global-namespace-resolution"
BAD_INTERVAL = "InvalidIntervalError"  # a status.reason that does not stop a catalog from serving
_GLOBAL_VARIABLE = "GLOBAL_CATALOG_NAMESPACE"


def catalog_state(catalog: Obj | None) -> str | None:
    return map_at(catalog, "status", "connectionState").get("lastObservedState")


def catalog_error(catalog: Obj) -> str | None:
    """Why OLM cannot run this catalog, if its status says so."""
    status = map_at(catalog, "status")
    return None if status.get("reason") in (None, "", BAD_INTERVAL) else quoted(status)


def is_serving(catalog: Obj) -> bool:
    """Whether a catalog is healthy. An IDLE connection is made again on use, and READY can be out of date."""
    return catalog_state(catalog) in ("READY", "IDLE") and not catalog_error(catalog)


def catalog_pods(snapshot: Snapshot, catalog: Ref, label: str = CATALOG_LABEL) -> list[Obj]:
    snapshot.all(kinds.POD, catalog.namespace, CATALOG_LABEL)  # raises if they were not read
    return by_label(snapshot, kinds.POD, catalog.namespace).get((label, catalog.name), [])


@per_snapshot
def global_catalog_namespace(snapshot: Snapshot) -> str | None:
    """The namespace whose catalogs serve all others. None if catalog-operator's pod spec does not tell."""
    if not (operator := own_controllers(snapshot).get(Controller.CATALOG)):
        return None
    container = main_container(pod_specs(operator)[0])
    variables = {
        each.get("name"): snapshot.namespace
        if dig(each, "valueFrom", "fieldRef", "fieldPath") == "metadata.namespace"
        else each.get("value")
        for each in list_at(container, "env")
    }
    words = " ".join(map(str, (*list_at(container, "command"), *list_at(container, "args"))))
    flag = [DEFAULT_NAMESPACE, *re.findall(r"(?:^| )--?namespace[= ](\S+)", words)][-1]
    if named := re.fullmatch(r"\$\((\w+)\)", flag):
        flag = variables.get(named[1])
    namespace = variables.get(_GLOBAL_VARIABLE, flag)  # it outranks the flag
    return namespace if re.fullmatch("[a-z0-9-]+", namespace or "") else None


class CatalogScope:
    """Tells which catalogs OLM resolves a namespace with, and caches what it reads for that."""

    def __init__(self, cluster: ClusterReader) -> None:
        self._reader = Reader(cluster, lenient=True)

    @cached_property
    def global_namespace(self) -> str | None:
        with suppress(OlmError):  # there may be several OLMs
            locate(self._reader, None)
            return self._reader.answer(global_catalog_namespace)
        return None

    def visible_from(self, namespace: str, group: Obj | None) -> list[Ref] | None:
        """The catalogs that OLM uses for a namespace, the preferred first. None if not all are known."""
        namespaces = self._catalog_namespaces(namespace, group)
        if not (namespaces and all(self._reader.items(CATALOG, each).result() for each in namespaces)):
            return None
        catalogs = [catalog for each in namespaces for catalog in self._reader.snapshot().held(CATALOG, each)]
        ranks = {Ref.of(each): -(dig(each, "spec", "priority") or 0) for each in catalogs}
        return sorted(ranks, key=lambda ref: (ranks[ref], ref.namespace != namespace, ref.name))

    def why_unusable(self, catalog: Ref, namespace: str, group: Obj | None) -> str | None:
        """Why OLM does not use a catalog for a namespace. None if it does, or if that is unknown."""
        if self._reader.snapshot(self._reader.get(catalog)).lacks(catalog):
            return f"there is no catalog {catalog.path}"
        namespaces = (
            [namespace] if catalog.namespace == namespace else self._catalog_namespaces(namespace, group)
        )
        if not namespaces or catalog.namespace in namespaces:
            return None
        why = (
            "its OperatorGroup excludes the global catalogs"
            if _excludes_global(group)
            else f"the global catalogs are those of namespace {self.global_namespace}"
        )
        return f"OLM does not use catalog {catalog.path} for namespace {namespace}, since {why}"

    def _catalog_namespaces(self, namespace: str, group: Obj | None) -> list[str] | None:
        if _excludes_global(group):
            return [namespace]
        return [namespace, self.global_namespace] if self.global_namespace else None


def _excludes_global(group: Obj | None) -> bool:
    return annotations_of(group).get(EXCLUDE_GLOBAL) == "true"
