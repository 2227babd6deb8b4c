"""One version of an operator, installed or in a catalog, as `readiness` judges it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache

from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.kube.objects import Obj, annotations_of, dig
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import version_of
from kubectl_olm.olm.properties import PROPERTIES, BundleProperties, properties_of


@dataclass(frozen=True, kw_only=True, eq=False)
class OperatorVersion:
    version: str
    bundle: Bundle
    properties: BundleProperties
    manifests: tuple[Ref, ...] | None  # None where only its CSV is known
    has_broken_properties: bool = False  # OLM cannot parse the annotation that it keeps them in
    is_only_listed: bool = False  # its manifests have not been read

    @classmethod
    @cache
    def listed(cls, max_openshift: str, min_kubernetes: str) -> "OperatorVersion":
        """Any version of which a catalog says this."""
        return cls(
            version="",
            bundle=Bundle({"spec": {"minKubeVersion": min_kubernetes}}),
            properties=BundleProperties(max_openshift=max_openshift),
            manifests=None,
            is_only_listed=True,
        )

    @classmethod
    def installed(cls, csv: Obj, steps: Iterable[Obj]) -> "OperatorVersion":
        """`steps` are its InstallPlan's, which alone record the API versions of its manifests."""
        keys = ("kind", "namespace", "name", "group", "version")
        refs = tuple(Ref(*(str(dig(step, "resource", key) or "") for key in keys)) for step in steps)
        return cls(
            version=version_of(csv),
            bundle=Bundle(csv),
            properties=_merged_properties(csv, properties_of(csv)),
            manifests=refs or None,
            has_broken_properties=not _is_property_list(annotations_of(csv).get(PROPERTIES, "{}")),
        )

    @classmethod
    def offered(cls, bundle: Bundle, listed: BundleProperties | None) -> "OperatorVersion":
        """A catalog lists properties that the manifests need not repeat."""
        return cls(
            version=version_of(bundle.csv),
            bundle=bundle,
            properties=_merged_properties(bundle.csv, listed),
            manifests=tuple(map(Ref.of, bundle.objects)),
        )


def _is_property_list(text: str) -> bool:
    try:
        noted = json.loads(text)
    except (ValueError, RecursionError):
        return False
    return isinstance(noted, dict | None) and isinstance(dig(noted, "properties"), list | None)


def _merged_properties(csv: Obj, listed: BundleProperties | None) -> BundleProperties:
    """OLM takes olm.maxOpenShiftVersion only from its own annotation, which it fills from the catalog."""
    noted = properties_of(csv)
    declared = BundleProperties.of_text(f'{{"properties": {annotations_of(csv).get("olm.properties")}}}')
    every = (noted, declared, listed or BundleProperties())
    return replace(
        noted,
        needs=tuple(dict.fromkeys(need for each in every for need in each.needs)),
        max_openshift=(listed or declared).max_openshift,
    )
