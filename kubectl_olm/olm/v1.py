"""OLM v1, which may run beside this OLM or in its place. It is only ever read."""

from collections.abc import Iterator

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import some
from kubectl_olm.kube.finding import Finding, error, info
from kubectl_olm.kube.kinds import CRD, Kind
from kubectl_olm.kube.objects import dig, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot

CLUSTER_EXTENSION = Kind(
    "olm.operatorframework.io/v1", "ClusterExtension", "clusterextensions", namespaced=False
)
V1_CRD = CRD.ref(CLUSTER_EXTENSION.resource)


def read_extensions(reader: Reader) -> None:
    reader.items(CLUSTER_EXTENSION, record_failure=False)


def extension_findings(snapshot: Snapshot) -> Iterator[Finding]:
    if extensions := snapshot.held(CLUSTER_EXTENSION):
        message = f"OLM v1 runs {some(list(map(name_of, extensions)), 5)}, which this plugin leaves alone"
        yield info(Code.OLM_V1, message, None, "kubectl get clusterextensions")


def extensions_of(snapshot: Snapshot, package: str) -> list[Ref]:
    return [
        Ref.of(each)
        for each in snapshot.held(CLUSTER_EXTENSION)
        if dig(each, "spec", "source", "catalog", "packageName") == package
    ]


def run_by_v1(snapshot: Snapshot, package: str) -> Iterator[Finding]:
    for ref in extensions_of(snapshot, package):
        message = f"OLM v1 runs {package} as {ref}, with the same CRDs and custom resources"
        yield error(Code.MANAGED_ELSEWHERE, message, ref, "leave it to OLM v1; or --allow managed-elsewhere")
