"""The steps that remove what OLM made at run time, once no controller is left to."""

from collections.abc import Collection, Iterator

from kubectl_olm.engine.plan import Step
from kubectl_olm.kube.health.rollout import pods_of
from kubectl_olm.kube.objects import finalizers_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.kube.workloads import Image, pod_specs
from kubectl_olm.olm.changes.removal import OLM_PRUNE, REMOVE_FINALIZER
from kubectl_olm.olm.controllers import Controller, main_container
from kubectl_olm.olm.health.installation import own_controllers
from kubectl_olm.olm.kinds import CSV, PACKAGES_API, PACKAGESERVER
from kubectl_olm.olm.labels import CSV_FINALIZER
from kubectl_olm.olm.remains import leftovers
from kubectl_olm.olm.versions.facts import known_facts


def finalizer_in_play(snapshot: Snapshot) -> bool:
    """Whether a CSV has OLM's finalizer, or a controller may yet add it."""
    if any(CSV_FINALIZER in finalizers_of(csv) for csv in snapshot.all(CSV)):
        return True
    facts = known_facts()
    operator = own_controllers(snapshot).get(Controller.OLM)
    specs = [*pod_specs(operator), *(pod["spec"] for pod in pods_of(snapshot, operator))] if operator else []
    versions = (facts.version_of(Image.parse(str(main_container(spec).get("image")))) for spec in specs)
    return any(version is None or facts.clears_finalizer(version) for version in versions)


def finalizer_removal(namespace: str, reason: str) -> Step:
    ref = CSV.ref(PACKAGESERVER, namespace)
    return Step(
        REMOVE_FINALIZER, ref, f"{reason} {CSV_FINALIZER}, so it comes off every CSV", all_matching=True
    )


def cleanup_steps(snapshot: Snapshot, namespace: str, owners: Collection[Ref] | None) -> Iterator[Step]:
    for ref in leftovers(snapshot, owners):
        if ref != PACKAGES_API:
            yield Step(OLM_PRUNE, ref, "OLM made it at run time, and nothing would collect it")
    if own_controllers(snapshot) or snapshot.get(PACKAGES_API):
        reason = "left behind, it would block every namespace deletion"
        yield Step(OLM_PRUNE, PACKAGES_API, reason, all_matching=True)
    if finalizer_in_play(snapshot):
        yield finalizer_removal(namespace, "no controller is left to clear")
