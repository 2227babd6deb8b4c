"""Finds the namespace that OLM runs in."""

from kubectl_olm.cluster.reader import Reader
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.objects import dig, listed, namespace_of
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.text import join
from kubectl_olm.model.workloads import Controller, controller_role

_USUAL_NAMESPACES = (kinds.DEFAULT_NAMESPACE, kinds.OPENSHIFT_NAMESPACE, "operator-lifecycle-manager")
_CONTROLLERS = f"app in ({','.join(Controller)})"
_SERVICE_ACCOUNT = "olm-operator-serviceaccount"


def locate(reader: Reader, hint: str | None) -> str | None:
    """Sets and returns `reader.namespace`. `hint` settles it only where there are several OLMs."""
    everywhere = reader.items(kinds.DEPLOYMENT, labels=_CONTROLLERS, noting=False)
    first_reads = [everywhere, *reader.get(kinds.PACKAGES_API)]
    if not everywhere.result():
        # Unless a guess finds it, OLM may be anywhere, and the snapshot must say so.
        guessed = reader.get(*_guess(reader, hint))
        first_reads += guessed or [reader.items(kinds.DEPLOYMENT, labels=_CONTROLLERS)]
    snapshot = reader.snapshot(first_reads)
    found = {namespace_of(each) for each in snapshot.all(kinds.DEPLOYMENT) if controller_role(each)}
    found = found or _from_remains(reader, snapshot)
    if len(found) > 1 and hint not in found:
        raise OlmError(
            f"there is an OLM in each of these namespaces: {join(sorted(found))}", "choose one with -n"
        )
    reader.namespace = hint if hint in found else next(iter(found), None)
    return reader.namespace


def _guess(reader: Reader, hint: str | None) -> list[Ref]:
    """For users who may read Deployments in some namespaces only."""
    scout = Reader(reader.api)
    for namespace in filter(None, (hint, *_USUAL_NAMESPACES)):
        scout.get(*(kinds.DEPLOYMENT.ref(role, namespace) for role in Controller))
    return list(scout.snapshot().objects)


def _from_remains(reader: Reader, snapshot: Snapshot) -> set[str]:
    """A half install has no controllers, but its CSV, its binding or its APIService names the place."""
    scout = Reader(reader.api)
    scout.items(kinds.CSV, fields=f"metadata.name={kinds.PACKAGESERVER}", metadata_only=True, cached=True)
    scout.items(kinds.CLUSTER_ROLE_BINDING, labels="!olm.owner,!kubernetes.io/bootstrapping")
    remains = scout.snapshot()
    bound = {
        subject["namespace"]
        for binding in remains.all(kinds.CLUSTER_ROLE_BINDING)
        for subject in listed(binding, "subjects")
        if subject.get("name") == _SERVICE_ACCOUNT and subject.get("namespace")
    }
    served = dig(snapshot.get(kinds.PACKAGES_API), "spec", "service", "namespace")
    return {namespace_of(csv) for csv in remains.all(kinds.CSV)} or ({served} if served else bound)
