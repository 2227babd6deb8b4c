"""Finds the namespace that OLM runs in."""

from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import dig, list_at, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.controllers import Controller, controller_role
from kubectl_olm.olm.kinds import CSV, DEFAULT_NAMESPACE, OPENSHIFT_NAMESPACE, PACKAGES_API, PACKAGESERVER

_USUAL_NAMESPACES = (DEFAULT_NAMESPACE, OPENSHIFT_NAMESPACE, "operator-lifecycle-manager")
CONTROLLER_LABELS = f"app in ({','.join(Controller)})"
_SERVICE_ACCOUNT = "olm-operator-serviceaccount"


def locate(reader: Reader, hint: str | None) -> str | None:
    """Sets and returns `reader.namespace`. `hint` decides only where there are several OLMs."""
    everywhere = reader.items(kinds.DEPLOYMENT, labels=CONTROLLER_LABELS, record_failure=False)
    first_reads = [everywhere, *reader.get(PACKAGES_API)]
    if not everywhere.result():
        # Unless a guess finds it, OLM may be anywhere, and the snapshot must say so.
        guessed = reader.get(*_guess(reader, hint))
        first_reads += guessed or [reader.items(kinds.DEPLOYMENT, labels=CONTROLLER_LABELS)]
    snapshot = reader.snapshot(first_reads)
    found = {namespace_of(each) for each in snapshot.held(kinds.DEPLOYMENT) if controller_role(each)}
    found = found or _from_partial_install(reader, snapshot)
    if len(found) > 1 and hint not in found:
        message = f"there is an OLM in each of these namespaces: {join(sorted(found))}"
        raise OlmError(message, "choose one with -n")
    reader.namespace = hint if hint in found else next(iter(found), None)
    return reader.namespace


def _guess(reader: Reader, hint: str | None) -> list[Ref]:
    """Looks in the usual namespaces, for users who may not list Deployments everywhere."""
    probe = Reader(reader.cluster)
    for namespace in filter(None, (hint, *_USUAL_NAMESPACES)):
        probe.get(*(kinds.DEPLOYMENT.ref(role, namespace) for role in Controller))
    return list(probe.snapshot().objects)


def _from_partial_install(reader: Reader, snapshot: Snapshot) -> set[str]:
    """Without the controllers, packageserver's CSV, OLM's binding or its APIService names the namespace."""
    probe = Reader(reader.cluster)
    probe.items(CSV, fields=f"metadata.name={PACKAGESERVER}", metadata_only=True, cached=True)
    probe.items(kinds.CLUSTER_ROLE_BINDING, labels="!olm.owner,!kubernetes.io/bootstrapping")
    found = probe.snapshot()
    bound = {
        subject["namespace"]
        for binding in found.held(kinds.CLUSTER_ROLE_BINDING)
        for subject in list_at(binding, "subjects")
        if subject.get("name") == _SERVICE_ACCOUNT and subject.get("namespace")
    }
    served = dig(snapshot.lenient().get(PACKAGES_API), "spec", "service", "namespace")
    return {namespace_of(csv) for csv in found.held(CSV)} or ({served} if served else bound)


def could_search(snapshot: Snapshot) -> bool:
    """Whether finding no OLM means that there is none."""
    return snapshot.knows(kinds.DEPLOYMENT, labels=CONTROLLER_LABELS)
