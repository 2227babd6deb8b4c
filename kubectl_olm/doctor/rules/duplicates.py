"""Second copies of an operator, and who asked for which."""

from collections import defaultdict
from functools import cached_property

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.doctor.advice import delete_alone, operator_command, remove_csv
from kubectl_olm.doctor.logs import log_lines
from kubectl_olm.doctor.rules.resolution import said_by_resolver
from kubectl_olm.kube.finding import Finding, caution, error
from kubectl_olm.kube.health.evidence import quoted, warnings_of
from kubectl_olm.kube.objects import Obj, annotations_of, dig, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import own_deployments, phase_of, states_since_success
from kubectl_olm.olm.groups import targets_of
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, OPERATOR_GROUP
from kubectl_olm.olm.operators import OlmSnapshot, Operator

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


def required_by(operator: Operator) -> list[Ref]:
    """The operators whose dependency made OLM create this Subscription."""
    snapshot, namespace = operator.snapshot, operator.ref.namespace
    plan_name = annotations_of(operator.subscription).get(_GENERATED_BY)
    owned, package = _crds(operator.csvs, "owned"), f'"{operator.spec.get("name")}"'

    def requires(csv: Obj) -> bool:
        properties = annotations_of(csv).get("operatorframework.io/properties", "")
        return bool(_crds([csv], "required") & owned) or (
            "olm.package.required" in properties and package in properties
        )

    if requirers := [
        Ref.of(csv) for csv in snapshot.all(CSV, namespace) if csv not in operator.csvs and requires(csv)
    ]:
        return requirers
    plan = snapshot.get(INSTALL_PLAN.ref(plan_name, namespace)) if plan_name else None
    return [
        CSV.ref(name, namespace)
        for name in list_at(plan, "spec", "clusterServiceVersionNames")
        if name not in operator.csv_names
    ]


def described(operator: Operator) -> str:
    origin = "pulled in as a dependency" if _is_generated(operator) else "subscribed to directly"
    if requirers := required_by(operator):
        origin = f"required by {join(requirers)}"
    what = operator.csv_names[0] if operator.csv_names else operator.spec.get("name")
    return f"{what} ({operator.ref}, from catalog {operator.catalog_ref.path}, {origin})"


def _is_generated(operator: Operator) -> bool:
    return _GENERATED_BY in annotations_of(operator.subscription)


class DuplicateInstalls:
    def __init__(self, snapshot: OlmSnapshot) -> None:
        self._snapshot = snapshot

    @cached_property
    def _by_mark(self) -> dict[str, list[Operator]]:
        index = defaultdict(list)
        for operator in self._snapshot.operators():
            for mark in _marks(operator):
                index[mark].append(operator)
        return index

    def of(self, operator: Operator) -> list[Operator]:
        """The same package, or another that owns the same CRDs, where their namespaces overlap."""
        others = {each.ref: each for mark in _marks(operator) for each in self._by_mark.get(mark, ())}
        return [
            others[ref] for ref in sorted(others) if ref != operator.ref and _overlap(operator, others[ref])
        ]

    def finding(self, operator: Operator) -> Finding | None:
        """There must also be a sign that they clash."""
        clashes = [
            each
            for csv in operator.csvs
            for each in states_since_success(csv)
            if each.get("reason") in _CONFLICTS
        ]
        said = said_by_resolver(operator)
        rivals = [
            other
            for other in (self.of(operator) if clashes or said else [])
            if clashes or all(f"subscription {each.ref.name} exists" in said for each in (operator, other))
        ]
        if not rivals:
            return None
        copies = sorted([operator, *rivals], key=lambda each: each.ref)
        evidence = [*map(quoted, clashes[-1:]), *filter(None, [one_line(said)])]
        evidence += [line for csv in operator.csvs for line in warnings_of(self._snapshot, Ref.of(csv))]
        message = f"copies of one operator block each other: {' and '.join(map(described, copies))}"
        extra = min(
            copies, key=lambda each: (_runs(each), _is_needed(each), each.snapshot.age_of(each.subscription))
        )
        return error(
            Code.SECOND_COPY, message, extra.ref, _keep_one(extra, copies), (*evidence, *log_lines(operator))
        )


def _runs(operator: Operator) -> bool:
    return any(
        phase_of(csv) == "Succeeded" or own_deployments(operator.snapshot, csv) for csv in operator.csvs
    )


def _is_needed(operator: Operator) -> bool:
    return _is_generated(operator) or bool(required_by(operator))


def _keep_one(extra: Operator, copies: list[Operator]) -> str:
    if _is_needed(extra):
        return (
            f"OLM pulls a dependency into each namespace that lacks it, so install what requires {extra.ref}"
            " in the namespace of the other copy"
        )
    kept = {Ref.of(csv) for each in copies if each.ref != extra.ref for csv in each.csvs}
    own = [csv for csv in extra.csvs if Ref.of(csv) not in kept]
    if own and all(each.ref.namespace != extra.ref.namespace for each in copies if each.ref != extra.ref):
        removals = [operator_command("uninstall", extra)]
    else:
        removals = [
            delete_alone(extra.ref),
            *(each for csv in own for each in remove_csv(extra.snapshot, csv)),
        ]
    if any(
        dig(each, "type") == "ConversionWebhook"
        for csv in own
        for each in list_at(csv, "spec", "webhookdefinitions")
    ):
        return caution(
            "makes OLM switch off the conversion webhook of the CRDs that the copies share", *removals
        )
    if own and _runs(extra):
        return caution(f"stops the copy in namespace {extra.ref.namespace}", *removals)
    return f"remove {extra.ref}, which runs nothing of its own: {' && '.join(removals)}"


def _overlap(one: Operator, other: Operator) -> bool:
    """OLM counts a group's own namespace among its targets."""
    reaches = [
        {each.ref.namespace}.union(*map(targets_of, each.snapshot.all(OPERATOR_GROUP, each.ref.namespace)))
        for each in (one, other)
    ]
    return any("" in reach for reach in reaches) or not reaches[0].isdisjoint(reaches[1])


def _marks(operator: Operator) -> set[str]:
    return {f"package {operator.spec.get('name')}", *_crds(operator.csvs, "owned")}
