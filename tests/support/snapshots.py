"""Snapshots that were never read from anywhere."""

from functools import cache

from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.operators import OlmSnapshot
from tests.support.memory.cluster import MemoryCluster
from tests.support.memory.fields import merged


class _Everything(dict):
    """Every read was made, and none failed."""

    def __contains__(self, read):
        return True

    def __missing__(self, read):
        return None

    def get(self, read, default=None):
        return None


def snapshot_of(objects, namespace="olm", **more):
    """Of a cluster that holds these objects and no others."""
    return OlmSnapshot(
        objects={Ref.of(obj): obj for obj in objects}, reads=_Everything(), namespace=namespace, **more
    )


@cache
def _installed(tag):
    return MemoryCluster(None).install(tag).store.objects


def olm_with(objects, tag="v0.31.0", **more):
    """A healthy OLM of the samples, and these objects in place of any of their names."""
    return snapshot_of([*_installed(tag).values(), *objects], **more)


def installed(ref, tag="v0.31.0", **patch):
    """One of that OLM's objects, with a merge patch."""
    return merged(_installed(tag)[ref], patch)
