"""Snapshots that were never read from anywhere."""

from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.chain import Examination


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
    return Examination(
        objects={Ref.of(obj): obj for obj in objects}, reads=_Everything(), namespace=namespace, **more
    )
