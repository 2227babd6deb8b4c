"""What an InstallPlan holds, and the Jobs that unpack its bundles into ConfigMaps."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import (
    Obj,
    containers,
    dig,
    is_owned_by,
    is_true,
    labels_of,
    list_at,
    map_at,
    name_of,
    namespace_of,
)
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot, per_snapshot
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.kinds import CATALOG, CSV, SUBSCRIPTION
from kubectl_olm.olm.properties import BundleProperties, properties_of

_NAME_LENGTH, _RANDOM_END = 63, 5


def csv_names_in(plan: Obj | None) -> list[str]:
    return list_at(plan, "spec", "clusterServiceVersionNames")


def awaits_approval(plan: Obj | None) -> bool:
    """The phase alone does not tell, since it lags behind an approval."""
    return phase_of(plan) == "RequiresApproval" and not dig(plan, "spec", "approved")


def step_resources(plan: Obj) -> list[Obj]:
    return [map_at(step, "resource") for step in list_at(plan, "status", "plan")]


def csv_sources(plan: Obj) -> dict[str, Ref]:
    """The catalog that it takes each CSV from, by the CSV's name."""
    return {
        str(each.get("name")): CATALOG.ref(each["sourceName"], each["sourceNamespace"])
        for each in step_resources(plan)
        if each.get("kind") == CSV.name and each.get("sourceName") and each.get("sourceNamespace")
    }


@dataclass(frozen=True, kw_only=True)
class Planned:
    """A CSV that an InstallPlan would create. The plan says this much, wherever the manifests are."""

    name: str
    replaces: str
    properties: BundleProperties


def planned_csvs(plan: Obj | None) -> dict[str, Planned]:
    found = {}
    for _, resource, manifest in steps_of(plan):
        if resource.get("kind") == CSV.name:
            name, is_inline = str(resource.get("name")), "metadata" in manifest
            replaces = (map_at(manifest, "spec") if is_inline else manifest).get("replaces")
            noted = (
                properties_of(manifest) if is_inline else BundleProperties.of_text(manifest.get("properties"))
            )
            found[name] = Planned(name=name, replaces=str(replaces or ""), properties=noted)
    return found


def steps_of(plan: Obj | None) -> Iterator[tuple[str, Obj, Obj]]:
    for step in list_at(plan, "status", "plan"):
        resource = map_at(step, "resource")
        if resource.get("kind") != SUBSCRIPTION.name:
            yield step.get("resolving"), resource, _decoded(resource.get("manifest") or "{}")


@lru_cache(maxsize=256)
def _decoded(text: str) -> Obj:
    return map_at(json.loads(text))


def bundle_image_of(job: Obj) -> str | None:
    """The image that an unpack Job pulls, else None. OLM names it after the image, a retry with a suffix."""
    for container in containers(map_at(job, "spec", "template", "spec")):
        name = hashlib.sha256(str(container.get("image")).encode()).hexdigest()[:_NAME_LENGTH]
        if is_owned_by(job, kinds.CONFIG_MAP.name, name) and name_of(job).startswith(name[:-_RANDOM_END]):
            return str(container["image"])
    return None


@per_snapshot
def unfinished_unpack_jobs(snapshot: Snapshot, namespace: str) -> dict[str, Obj]:
    """By bundle image. OLM goes by a Job that has not failed, if there is one, and else by the newest."""
    jobs = sorted(
        snapshot.all(kinds.JOB, namespace),
        key=lambda job: (not is_true(job, "Failed"), -snapshot.age_of(job)),
    )
    current = {image: job for job in jobs if (image := bundle_image_of(job))}
    return {image: job for image, job in current.items() if not is_true(job, "Complete")}


def pods_of_job(snapshot: Snapshot, job: Obj) -> list[Obj]:
    pods = snapshot.all(kinds.POD, namespace_of(job))
    return [pod for pod in pods if labels_of(pod).get("job-name") == name_of(job)]
