"""What an InstallPlan holds."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from kubectl_olm.kube.objects import Obj, dig, list_at, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.kinds import CATALOG, CSV, SUBSCRIPTION
from kubectl_olm.olm.properties import Traits, traits_of


def csv_names_in(plan: Obj | None) -> list[str]:
    return list_at(plan, "spec", "clusterServiceVersionNames")


def awaits_approval(plan: Obj | None) -> bool:
    """The phase alone does not tell, since it lags behind an approval."""
    return phase_of(plan) == "RequiresApproval" and not dig(plan, "spec", "approved")


def csv_sources(plan: Obj) -> dict[str, Ref]:
    """The catalog that it takes each CSV from, by the CSV's name."""
    resources = (map_at(step, "resource") for step in list_at(plan, "status", "plan"))
    return {
        str(each.get("name")): CATALOG.ref(each["sourceName"], each["sourceNamespace"])
        for each in resources
        if each.get("kind") == CSV.name and each.get("sourceName") and each.get("sourceNamespace")
    }


@dataclass(frozen=True, kw_only=True)
class Planned:
    """A CSV that an InstallPlan would create. The plan says this much, wherever the manifests are."""

    name: str
    replaces: str
    traits: Traits


def planned_csvs(plan: Obj | None) -> dict[str, Planned]:
    found = {}
    for _, resource, manifest in steps_of(plan):
        if resource.get("kind") == CSV.name:
            name, is_inline = str(resource.get("name")), "metadata" in manifest
            found[name] = Planned(
                name=name,
                replaces=str((map_at(manifest, "spec") if is_inline else manifest).get("replaces") or ""),
                traits=traits_of(manifest) if is_inline else Traits.of_text(manifest.get("properties")),
            )
    return found


def steps_of(plan: Obj | None) -> Iterator[tuple[str, Obj, Obj]]:
    for step in list_at(plan, "status", "plan"):
        resource = map_at(step, "resource")
        if resource.get("kind") != SUBSCRIPTION.name:
            yield step.get("resolving"), resource, _decoded(resource.get("manifest") or "{}")


@lru_cache(maxsize=256)
def _decoded(text: str) -> Obj:
    return map_at(json.loads(text))
