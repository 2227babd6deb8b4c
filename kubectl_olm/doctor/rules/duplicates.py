"""Second copies of an operator, and who asked for which."""

from collections import defaultdict
from functools import cached_property

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.kube.commands import kubectl
from kubectl_olm.kube.finding import Finding, Severity
from kubectl_olm.kube.health.evidence import quoted, warnings_of
from kubectl_olm.kube.objects import Obj, annotations_of, dig, list_at, map_at, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.chain import Chain, Examination
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, SUBSCRIPTION

_GENERATED_BY = "olm.generated-by"
_CONFLICTS = (
    "InterOperatorGroupOwnerConflict",
    "OwnerConflict",
    "CannotModifyStaticOperatorGroupProvidedAPIs",
)


def _crds(csvs: list[Obj], relation: str) -> set[str]:
    return {
        str(each.get("name"))
        for csv in csvs
        for each in list_at(csv, "spec", "customresourcedefinitions", relation)
    }


def required_by(chain: Chain) -> list[Ref]:
    """The operators whose dependency made OLM create this Subscription."""
    snapshot, namespace = chain.snapshot, chain.ref.namespace
    plan_name = annotations_of(chain.subscription).get(_GENERATED_BY)
    owned, package = _crds(chain.csvs, "owned"), f'"{chain.spec.get("name")}"'

    def requires(csv: Obj) -> bool:
        properties = annotations_of(csv).get("operatorframework.io/properties", "")
        return bool(_crds([csv], "required") & owned) or (
            "olm.package.required" in properties and package in properties
        )

    if requirers := [
        Ref.of(csv) for csv in snapshot.all(CSV, namespace) if csv not in chain.csvs and requires(csv)
    ]:
        return requirers
    plan = snapshot.get(INSTALL_PLAN.ref(plan_name, namespace)) if plan_name else None
    return [
        CSV.ref(name, namespace)
        for name in list_at(plan, "spec", "clusterServiceVersionNames")
        if name not in chain.csv_names
    ]


def described(chain: Chain) -> str:
    origin = "pulled in as a dependency" if _is_generated(chain) else "subscribed to directly"
    if requirers := required_by(chain):
        origin = f"required by {join(requirers)}"
    what = chain.csv_names[0] if chain.csv_names else chain.spec.get("name")
    return f"{what} ({chain.ref}, from catalog {chain.catalog_ref.path}, {origin})"


def _is_generated(chain: Chain) -> bool:
    return _GENERATED_BY in annotations_of(chain.subscription)


class DuplicateInstalls:
    def __init__(self, snapshot: Examination) -> None:
        self._snapshot = snapshot

    @cached_property
    def _by_mark(self) -> dict[str, list[Chain]]:
        index = defaultdict(list)
        for chain in (Chain(self._snapshot, each) for each in self._snapshot.all(SUBSCRIPTION)):
            for mark in _marks(chain):
                index[mark].append(chain)
        return index

    def of(self, chain: Chain) -> list[Chain]:
        """The same package, or another that owns the same CRDs."""
        others = {each.ref: each for mark in _marks(chain) for each in self._by_mark.get(mark, ())}
        return [others[ref] for ref in sorted(others) if ref != chain.ref]

    def finding(self, chain: Chain) -> Finding | None:
        """Copies that each watch their own namespace are fine, so there must be a sign that they clash."""
        conflict = any(dig(csv, "status", "reason") in _CONFLICTS for csv in chain.csvs)
        rivals = [
            other
            for other in ([] if chain.is_installed else self.of(chain))
            if conflict
            or other.ref.namespace == chain.ref.namespace
            or _is_generated(other)
            or _is_generated(chain)
            or required_by(other)
        ]
        if not rivals:
            return None
        copies = sorted([chain, *rivals], key=lambda each: each.ref)
        extra = next((each for each in copies if _is_generated(each) or required_by(each)), copies[-1])
        csvs = [csv for each in copies for csv in each.csvs]
        evidence = [
            f"{name_of(csv)}: {quoted(map_at(csv, 'status'))}"
            for csv in csvs
            if dig(csv, "status", "phase") != "Succeeded"
        ]
        if unresolved := chain.complaint("ResolutionFailed"):
            evidence.append(quoted(unresolved))
        evidence += [
            line for obj in (*csvs, chain.subscription) for line in warnings_of(self._snapshot, Ref.of(obj))
        ]
        removal = " && ".join(kubectl("delete", ref) for ref in (extra.ref, *map(Ref.of, extra.csvs)))
        return Finding(
            Code.SECOND_COPY,
            Severity.ERROR,
            f"copies of one operator block each other: {' and '.join(map(described, copies))}",
            extra.ref,
            f"keep one copy, for example: {removal}. OLM pulls a dependency"
            " in again unless its namespace already"
            f" has it, so also update or remove catalog {extra.catalog_ref.path},"
            " or install both operators together",
            (*evidence, *chain.log_lines),
        )


def _marks(chain: Chain) -> set[str]:
    return {f"package {chain.spec.get('name')}", *_crds(chain.csvs, "owned")}
