"""Holds the names in --read-catalog against the cluster, since a misspelt one would be ignored."""

from collections.abc import Iterable

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import some
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator


def unknown_catalogs(
    cluster: ClusterReader, names: Iterable[str], namespace: str | None, *, for_install: bool = False
) -> dict[str, OlmError]:
    """A name is a CatalogSource's, or one that a Subscription gives. Only an install can need another."""
    reader = Reader(cluster, lenient=True)
    has_all_catalogs = reader.items(CATALOG).result()
    if not reader.items(SUBSCRIPTION).result():
        reader.items(SUBSCRIPTION, namespace or cluster.address.namespace)
    seen = OlmSnapshot.of(reader.snapshot())
    known = {
        *map(Ref.of, seen.held(CATALOG)),
        *(Operator(seen, each).catalog_ref for each in seen.held(SUBSCRIPTION)),
    }
    if not has_all_catalogs and (for_install or not known):
        return {}
    fix = f"name one of these: {some(sorted(ref.path for ref in known), 10)}" if known else None
    return {
        name: OlmError(f"--read-catalog names {name}, which is no catalog here", fix, code=Code.WRONG_CATALOG)
        for name in sorted(set(names) - {each for ref in known for each in (ref.name, ref.path)})
    }
