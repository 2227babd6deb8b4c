"""Groups of reads that go together."""

from collections.abc import Collection, Iterable

from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind, served_versions
from kubectl_olm.kube.health.pods import PodFailure
from kubectl_olm.kube.inventory import deletable_kinds
from kubectl_olm.kube.objects import Obj, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import FailedRead, Read

CLUSTER_IDENTITY = kinds.NAMESPACE.ref("kube-system")
API_SERVER_ENDPOINTS = (
    kinds.ENDPOINTS.ref("kubernetes", "default"),
    kinds.ENDPOINT_SLICE.ref("kubernetes", "default"),
)


def read_custom_resources(reader: Reader, crds: Iterable[Obj]) -> None:
    for crd in crds:
        reader.cluster.learn(crd)
        kind = defined_kind(crd)
        if served_versions(crd):
            reader.items(kind, cached=kind in reader.cluster.addon.list_selectors)
        else:  # a list would answer 404, which reads as empty
            reader.could_not(
                FailedRead("list", kind.resource, "", "", "no version is served"), Read(kind.ref(""))
            )


def read_events(reader: Reader, ref: Ref) -> None:
    reader.items(kinds.EVENT, ref.namespace, fields=f"involvedObject.name={ref.name}")


def _read_namespace_contents(reader: Reader, namespaces: Iterable[str], storeless: Collection[str]) -> None:
    """The metadata of all that deleting these namespaces would delete. `storeless` APIs hold nothing."""
    namespaces = list(namespaces)
    if not namespaces:
        return

    served, gaps = deletable_kinds(reader.cluster, storeless)
    for gap in gaps:
        reader.could_not(gap)
    for kind in (versions[0] for versions in served if versions[0].namespaced):
        for namespace in namespaces:
            reader.items(kind, namespace, metadata_only=True)


def read_evidence(reader: Reader, failures: Iterable[PodFailure]) -> None:
    for failure in failures:
        read_events(reader, failure.ref)
        if failure.container:
            reader.log(failure.ref, failure.container, previous=failure.restarted)


def read_refs(reader: Reader, refs: Iterable[Ref]) -> None:
    """A ref with no name stands for all of its kind, which must be a known one."""
    for ref in refs:
        if ref.name:
            reader.get(ref)
        else:
            reader.items(reader.cluster.addon.known_kinds[ref.api_version, ref.kind], ref.namespace)


def read_contents(reader: Reader, holders: Collection[Obj], storeless: Collection[str]) -> None:
    """All that deleting these CRDs and namespaces would delete."""
    read_custom_resources(reader, (each for each in holders if each["kind"] == kinds.CRD.name))
    _read_namespace_contents(
        reader, (name_of(each) for each in holders if each["kind"] == kinds.NAMESPACE.name), storeless
    )
