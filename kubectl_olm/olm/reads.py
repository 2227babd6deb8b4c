"""The groups of reads that several commands share."""

from kubectl_olm.kube import kinds
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_refs
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CSV, PACKAGE, PACKAGES_API, PACKAGESERVER

_RUN_TIME_KINDS = (
    kinds.API_SERVICE,
    kinds.CLUSTER_ROLE,
    kinds.CLUSTER_ROLE_BINDING,
    kinds.VALIDATING_WEBHOOK,
    kinds.MUTATING_WEBHOOK,
)


def health_refs(namespace: str) -> tuple[Ref, ...]:
    workloads = (kind.ref("", namespace) for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD))
    return PACKAGES_API, CSV.ref(PACKAGESERVER, namespace), *workloads


def read_health(reader: Reader, namespace: str) -> None:
    read_refs(reader, health_refs(namespace))
    reader.ask(PACKAGE.api_version)


def read_run_time_objects(reader: Reader) -> None:
    """What OLM makes outside its namespaces, where the garbage collector cannot follow."""
    for kind in _RUN_TIME_KINDS:
        reader.items(kind, labels="olm.owner")
    reader.items(kinds.ROLE_BINDING, "kube-system")
