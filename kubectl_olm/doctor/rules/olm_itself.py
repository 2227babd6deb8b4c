"""What `doctor` checks of OLM itself, beyond `status`: flapping, and what a removal left behind."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from kubectl_olm.base.clock import seconds_of
from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.doctor.advice import REPAIR
from kubectl_olm.doctor.transient import GRACE_SECONDS
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, Severity, describe, error, kubectl, warning
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.health.pods import container_states, has_crashed
from kubectl_olm.kube.objects import Obj, condition, dig, finalizers_of, is_deleting, is_true, list_at, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.addon import olm_owner
from kubectl_olm.olm.controllers import Controller, own_controllers, own_csv, own_image, own_pods, own_server
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.kinds import CSV, CSV_FINALIZER, PACKAGES_API
from kubectl_olm.olm.locate import could_search
from kubectl_olm.olm.operators import OlmSnapshot
from kubectl_olm.olm.versions.release import ReleaseFacts

_RECENT_SECONDS = 1800
_FLAPS = 3


def dead_api_services(snapshot: Snapshot) -> Iterator[Finding]:
    namespaces = snapshot.held(kinds.NAMESPACE)
    stuck = tuple(Ref.of(each) for each in namespaces if is_true(each, "NamespaceDeletionDiscoveryFailure"))
    for service in snapshot.held(kinds.API_SERVICE):
        if not is_true(service, "Available") and _is_abandoned(snapshot, service):
            ref, state = Ref.of(service), condition(service, "Available")
            message = (
                f"{ref} is left over: what served it is gone, and it blocks the deletion of every namespace"
            )
            message += f". Stuck in Terminating: {join(each.name for each in stuck)}" if stuck else ""
            yield Finding(Code.DEAD_APISERVICE, Severity.ERROR, message, ref, REPAIR, (quoted(state),), stuck)


def _is_abandoned(snapshot: Snapshot, service: Obj) -> bool:
    if Ref.of(service) != PACKAGES_API:
        owner = olm_owner(service)
        return owner is not None and snapshot.lacks(owner)
    namespace = snapshot.namespace or ""
    csv, server = own_csv(snapshot), own_server(snapshot)
    remakes = csv and not is_deleting(csv) and Controller.OLM in own_controllers(snapshot)
    seen = _sees_controllers(snapshot) and snapshot.knows(CSV, namespace)
    return seen and not remakes and not dig(server, "status", "availableReplicas")


def stranded_finalizers(snapshot: Snapshot, facts: ReleaseFacts) -> Iterator[Finding]:
    image = own_image(own_controllers(snapshot).get(Controller.OLM))
    version = image and facts.version_of(image)
    if not _sees_controllers(snapshot) or (image and (not version or facts.clears_finalizer(version))):
        return
    for csv in snapshot.all(CSV):
        if is_deleting(csv) and CSV_FINALIZER in finalizers_of(csv):
            why = f"olm-operator {version} does not know it" if image else "there is no olm-operator"
            message = (
                f"{Ref.of(csv)} cannot finish deleting: it holds the finalizer {CSV_FINALIZER}, and {why}"
            )
            yield error(Code.STRANDED_FINALIZER, message, Ref.of(csv), REPAIR)


def run_time_leftovers(snapshot: Snapshot) -> Iterator[Finding]:
    if (snapshot.namespace and own_controllers(snapshot)) or not could_search(snapshot):
        return
    owned = (
        (ref, olm_owner(obj))
        for ref, obj in sorted(snapshot.objects.items())
        if not kinds.API_SERVICE.matches(ref)
    )
    if left := tuple(
        ref
        for ref, owner in owned
        if owner and snapshot.lacks(owner) and ref.namespace in ("", "kube-system")
    ):
        message = f"a removed OLM has left these behind: {join(left)}"
        yield replace(warning(Code.LEFTOVERS, message, left[0], "kubectl olm uninstall"), affects=left)


def restarting(snapshot: Snapshot) -> Iterator[Finding]:
    """OLM's pods that are ready now, but keep crashing. A controller's clean exit does not count."""
    for pod in own_pods(snapshot):
        for state in filter(has_crashed, container_states(pod)):
            ended, ref = map_at(state, "lastState", "terminated"), Ref.of(pod)
            is_recent = snapshot.since(ended.get("finishedAt")) < _RECENT_SECONDS
            if state.get("ready") and state.get("restartCount", 0) >= _FLAPS and is_recent:
                message = (
                    f"{ref} has restarted {state['restartCount']} times, last with exit"
                    f" code {ended.get('exitCode')} ({quoted(ended)})"
                )
                yield warning(Code.FLAPPING, message, ref, f"see: {kubectl('logs', ref, '--previous')}")


def flapping(snapshot: OlmSnapshot, csvs: list[Obj]) -> Iterator[Finding]:
    """CSVs that keep leaving Succeeded. Not during our own runs, since a new OLM reinstalls every CSV."""
    attempts = [each for run in snapshot.runs for each in run.all_attempts]

    def counts(stamp: object) -> bool:
        return snapshot.since(stamp) < _RECENT_SECONDS and not any(
            seconds_of(each.started)
            <= seconds_of(stamp)
            <= (seconds_of(each.ended) or snapshot.now) + GRACE_SECONDS
            for each in attempts
        )

    for csv in csvs:
        falls = [
            then
            for first, then in pairwise(list_at(csv, "status", "conditions"))
            if first.get("phase") == "Succeeded" != then.get("phase")
            and counts(then.get("lastTransitionTime"))
        ]
        if len(falls) >= _FLAPS and phase_of(csv) == "Succeeded":
            message = (
                f"{Ref.of(csv)} has left Succeeded {len(falls)} times in half an hour,"
                f" last for {quoted(falls[-1])}"
            )
            yield warning(Code.FLAPPING, message, Ref.of(csv), describe(Ref.of(csv)))


def _sees_controllers(snapshot: Snapshot) -> bool:
    return (
        snapshot.knows(kinds.DEPLOYMENT, snapshot.namespace) if snapshot.namespace else could_search(snapshot)
    )
