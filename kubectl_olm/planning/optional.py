"""Which of a release's objects an admin may do without."""

from collections.abc import Iterable, Mapping

from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.objects import Obj, dig
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.workloads import pod_specs
from kubectl_olm.planning.graph import denies_traffic

_SHORT_NAMES = {
    "crd": kinds.CRD,
    "csv": kinds.CSV,
    "catsrc": kinds.CATALOG,
    "og": kinds.OPERATOR_GROUP,
    "ns": kinds.NAMESPACE,
    "sa": kinds.SERVICE_ACCOUNT,
    "netpol": kinds.NETWORK_POLICY,
    "deploy": kinds.DEPLOYMENT,
}


def optional_refs(objects: Mapping[Ref, Obj], present: Iterable[Ref]) -> set[Ref]:
    """OLM runs without these. An allowing policy is needed as long as a denying one is present."""
    busy = {ref.namespace for ref, obj in objects.items() if pod_specs(obj)}
    bound = {dig(obj, "roleRef", "name") for obj in objects.values()}
    closed = {ref.namespace for ref in present if ref in objects and denies_traffic(objects[ref])}

    def is_optional(ref: Ref) -> bool:
        if kinds.NETWORK_POLICY.matches(ref):
            return ref.namespace not in closed
        if kinds.CLUSTER_ROLE.matches(ref) or kinds.ROLE.matches(ref):
            return ref.name not in bound
        place = ref.name if kinds.NAMESPACE.matches(ref) else ref.namespace
        return kinds.CATALOG.matches(ref) or bool(place and place not in busy)

    return set(filter(is_optional, objects))


def skipped_refs(patterns: Iterable[str], refs: Iterable[Ref]) -> set[Ref]:
    """A pattern is KIND/NAME or KIND/NAMESPACE/NAME, with the kind spelled as kubectl allows."""
    refs, skipped = list(refs), set()
    for pattern in patterns:
        kind, _, name = pattern.partition("/")
        found = {
            ref
            for ref in refs
            if name in (ref.name, ref.path) and _is_called(ref, kind.lower().partition(".")[0])
        }
        if not found:
            raise OlmError(
                f"--skip {pattern} names no object of this plan",
                "write it as KIND/NAME, as the plan lists it",
            )
        skipped |= found
    return skipped


def _is_called(ref: Ref, word: str) -> bool:
    known = kinds.KNOWN.get((ref.api_version, ref.kind))
    return word == ref.kind.lower() or (
        known is not None and (word == known.plural or _SHORT_NAMES.get(word) == known)
    )
