"""How installed operators bear on each other: dependencies, second installs, adoption and replacement."""

from kubectl_olm.kube.objects import Obj, annotations_of, dig, grouped, list_at, name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot, per_snapshot
from kubectl_olm.olm.csvs import owned_crds
from kubectl_olm.olm.groups import targets_of
from kubectl_olm.olm.install_plans import csv_names_in
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.properties import PackageRange, properties_of

_GENERATED_BY = "olm.generated-by"

# What an operator brings, or another requires: ("package", name) or ("CRD", name).
_Key = tuple[str, str]


def is_dependency(operator: Operator) -> bool:
    """OLM created its Subscription, because another operator required it."""
    return _GENERATED_BY in annotations_of(operator.subscription)


def required_by(operator: Operator) -> list[Ref]:
    """The CSVs of its namespace that require it, else those of the InstallPlan that pulled it in."""
    snapshot, namespace = operator.snapshot, operator.ref.namespace
    index = _csvs_by_requirement(snapshot, namespace)
    names = {name_of(csv) for key in _keys_of(operator) for csv in index.get(key, ())}
    if requirers := sorted(names.difference(operator.csv_names)):
        return [CSV.ref(name, namespace) for name in requirers]
    plan_name = annotations_of(operator.subscription).get(_GENERATED_BY)
    plan = snapshot.get(INSTALL_PLAN.ref(plan_name, namespace)) if plan_name else None
    return [CSV.ref(name, namespace) for name in csv_names_in(plan) if name not in operator.csv_names]


def with_dependencies(operator: Operator) -> list[Operator]:
    """This operator, and all in its namespace that it requires, directly or not."""
    providers = grouped(operator.neighbours, required_by)
    found, seen = [operator], {operator.ref}
    for each in found:  # which grows meanwhile
        for name in each.csv_names:
            provided = providers.get(CSV.ref(name, each.ref.namespace), ())
            new = [other for other in provided if other.ref not in seen]
            seen.update(other.ref for other in new)
            found += new
    return found


def overlapping_copies(operator: Operator) -> list[Operator]:
    """Other installs of its package or its CRDs that watch a namespace which it watches too."""
    index = _operators_by_key(operator.snapshot)
    others = {each.ref: each for key in _keys_of(operator) for each in index.get(key, ())}
    return [others[ref] for ref in sorted(others) if ref != operator.ref and _overlap(operator, others[ref])]


def csvs_sharing_with(snapshot: Snapshot, csv: Obj) -> list[Obj]:
    """All CSVs, in any namespace, that are of its package or own one of its CRDs. It may be among them."""
    return _csvs_with_any(snapshot, frozenset(_keys_of_csv(csv)))


def adopter_of(snapshot: OlmSnapshot, csv: Obj) -> Operator | None:
    """A Subscription to the CSV's package that has no CSV of its own."""
    operators = snapshot.in_namespace(namespace_of(csv)).operators
    return next((each for each in operators if not each.csvs and _is_of_package(csv, each)), None)


def replaced_without_approval(operator: Operator, adopted: Obj | None = None) -> list[Ref]:
    """The CSVs that OLM deletes once nothing blocks it. Where the channel is unknown, those that it may."""
    csvs = list(map(Ref.of, [adopted] if adopted else operator.csvs))
    if not csvs:
        return []
    if operator.awaits_csv and not adopted:
        upgrades = dig(operator.install_plan, "spec", "approved")
    else:
        is_head = operator.channel and csvs[0].name in operator.channel.csvs[:1]
        upgrades = not is_head and not operator.namespace.manual_operators
    return csvs if upgrades else csvs[1:]


def _is_of_package(csv: Obj, operator: Operator) -> bool:
    if package := properties_of(csv).package:
        return package == operator.package_name
    is_listed = operator.channel is not None and name_of(csv) in operator.channel.csvs
    return is_listed or name_of(csv).startswith(f"{operator.package_name}.")


def _overlap(one: Operator, other: Operator) -> bool:
    """OLM counts a group's own namespace among its targets."""
    targets = [{each.ref.namespace}.union(*map(targets_of, each.namespace.groups)) for each in (one, other)]
    return any("" in each for each in targets) or not targets[0].isdisjoint(targets[1])


def _keys_of(operator: Operator) -> set[_Key]:
    crds = (name for csv in operator.csvs for name in owned_crds(csv))
    return {("package", operator.package_name), *(("CRD", name) for name in crds)}


def _keys_of_csv(csv: Obj) -> set[_Key]:
    keys = {("package", properties_of(csv).package), *(("CRD", name) for name in owned_crds(csv))}
    return keys - {("package", "")}


def _requirements_of(csv: Obj) -> list[_Key]:
    crds = list_at(csv, "spec", "customresourcedefinitions", "required")
    packages = (each for each in properties_of(csv).requires if isinstance(each, PackageRange))
    return [
        *(("CRD", str(dig(each, "name"))) for each in crds),
        *(("package", each.package) for each in packages),
    ]


@per_snapshot
def _csvs_by_requirement(snapshot: OlmSnapshot, namespace: str) -> dict[_Key, list[Obj]]:
    return grouped(snapshot.in_namespace(namespace).csvs, _requirements_of)


@per_snapshot
def _operators_by_key(snapshot: OlmSnapshot) -> dict[_Key, list[Operator]]:
    return grouped(snapshot.operators(), _keys_of)


@per_snapshot
def _csvs_by_key(snapshot: Snapshot) -> dict[_Key, list[Obj]]:
    return grouped(snapshot.held(CSV), _keys_of_csv)


@per_snapshot
def _csvs_with_any(snapshot: Snapshot, keys: frozenset[_Key]) -> list[Obj]:
    found = {Ref.of(csv): csv for key in keys for csv in _csvs_by_key(snapshot).get(key, ())}
    return [found[ref] for ref in sorted(found)]
