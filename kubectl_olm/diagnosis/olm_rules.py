"""What `doctor` checks of OLM itself, beyond `status`: flapping, and what a removal left behind."""

from collections.abc import Iterator
from itertools import pairwise

from kubectl_olm.diagnosis.evidence import quoted
from kubectl_olm.diagnosis.health import own_pods
from kubectl_olm.diagnosis.installation import own_controllers, own_csv, own_image
from kubectl_olm.diagnosis.pods import container_states
from kubectl_olm.model import kinds
from kubectl_olm.model.finding import Finding, Severity, error, warning
from kubectl_olm.model.objects import (
    CSV_FINALIZER,
    Obj,
    condition,
    dig,
    finalizers_of,
    is_deleting,
    is_true,
    listed,
    mapped,
)
from kubectl_olm.model.olm_labels import olm_owner
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.release import ReleaseFacts
from kubectl_olm.model.run import seconds_of
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.text import join, kubectl
from kubectl_olm.model.workloads import Controller

_FIX = "kubectl olm doctor --fix"
_RECENT_SECONDS = 1800
_FLAPS = 3


def dead_api_services(snapshot: Snapshot) -> Iterator[Finding]:
    stuck = tuple(
        Ref.of(each)
        for each in snapshot.all(kinds.NAMESPACE)
        if is_true(each, "NamespaceDeletionDiscoveryFailure")
    )
    for service in snapshot.all(kinds.API_SERVICE):
        if not is_true(service, "Available") and _is_abandoned(snapshot, service):
            ref, state = Ref.of(service), condition(service, "Available")
            message = (
                f"{ref} is left over: what served it is gone, and it blocks the deletion of every namespace"
            )
            message += f". Stuck in Terminating: {join(each.name for each in stuck)}" if stuck else ""
            yield Finding("dead-apiservice", Severity.ERROR, message, ref, _FIX, (quoted(state),), stuck)


def _is_abandoned(snapshot: Snapshot, service: Obj) -> bool:
    if Ref.of(service) != kinds.PACKAGES_API:
        owner = olm_owner(service)
        return owner is not None and snapshot.lacks(kinds.CSV, owner.name, owner.namespace)
    namespace = snapshot.namespace or ""
    csv, server = own_csv(snapshot), snapshot.get(kinds.DEPLOYMENT.ref(kinds.PACKAGESERVER, namespace))
    remakes = csv and not is_deleting(csv) and Controller.OLM in own_controllers(snapshot)
    seen = snapshot.could_see(kinds.DEPLOYMENT, namespace) and snapshot.could_see(kinds.CSV, namespace)
    return seen and not remakes and not dig(server, "status", "availableReplicas")


def stranded_finalizers(snapshot: Snapshot, facts: ReleaseFacts) -> Iterator[Finding]:
    image = own_image(own_controllers(snapshot).get(Controller.OLM))
    version = image and facts.version_of(image)
    if not snapshot.could_see(kinds.DEPLOYMENT, snapshot.namespace or "") or (
        image and (not version or facts.clears_finalizer(version))
    ):
        return
    for csv in snapshot.all(kinds.CSV):
        if is_deleting(csv) and CSV_FINALIZER in finalizers_of(csv):
            why = f"olm-operator {version} does not know it" if image else "there is no olm-operator"
            message = (
                f"{Ref.of(csv)} cannot finish deleting: it holds the finalizer {CSV_FINALIZER}, and {why}"
            )
            yield error("stranded-finalizer", message, Ref.of(csv), _FIX)


def run_time_leftovers(snapshot: Snapshot) -> Iterator[Finding]:
    if (snapshot.namespace and own_controllers(snapshot)) or not snapshot.could_see(kinds.DEPLOYMENT):
        return
    owned = (
        (ref, olm_owner(obj))
        for ref, obj in sorted(snapshot.objects.items())
        if not kinds.API_SERVICE.matches(ref)
    )
    if left := tuple(
        ref
        for ref, owner in owned
        if owner and not snapshot.get(owner) and ref.namespace in ("", "kube-system")
    ):
        message = f"a removed OLM has left these behind: {join(left)}"
        yield Finding("leftovers", Severity.WARNING, message, left[0], "kubectl olm uninstall", affects=left)


def flapping(snapshot: Snapshot) -> Iterator[Finding]:
    """Healthy at this instant, but not for long."""

    def recent(stamp: object) -> bool:
        return snapshot.now - seconds_of(stamp) < _RECENT_SECONDS

    for pod in own_pods(snapshot):
        for state in container_states(pod):
            ended = mapped(state, "lastState", "terminated")
            if (
                state.get("ready")
                and state.get("restartCount", 0) >= _FLAPS
                and recent(ended.get("finishedAt"))
            ):
                message = (
                    f"{Ref.of(pod)} has restarted {state['restartCount']} times, last with exit"
                    f" code {ended.get('exitCode')} ({quoted(ended)})"
                )
                yield warning("flapping", message, Ref.of(pod), kubectl("logs", Ref.of(pod), "--previous"))
    for csv in snapshot.all(kinds.CSV):
        history = [
            each for each in listed(csv, "status", "conditions") if recent(each.get("lastTransitionTime"))
        ]
        falls = [
            then
            for first, then in pairwise(history)
            if first.get("phase") == "Succeeded" != then.get("phase")
        ]
        if len(falls) >= _FLAPS and dig(csv, "status", "phase") == "Succeeded":
            message = (
                f"{Ref.of(csv)} has left Succeeded {len(falls)} times in half an hour,"
                f" last for {quoted(falls[-1])}"
            )
            yield warning("flapping", message, Ref.of(csv), kubectl("describe", Ref.of(csv)))
