"""Two installs of one operator that block each other, and which of them to remove."""

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.doctor.advice import delete_alone, remove_csv
from kubectl_olm.doctor.logs import log_lines
from kubectl_olm.doctor.rules.subscriptions import resolver_message
from kubectl_olm.kube.finding import Finding, caution, error
from kubectl_olm.kube.health.evidence import quoted, warnings_of
from kubectl_olm.kube.objects import dig, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import own_deployments, phase_of, states_since_success
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.relations import is_dependency, overlapping_copies, required_by
from kubectl_olm.olm.subscriptions import command

_CONFLICTS = (
    "InterOperatorGroupOwnerConflict",
    "OwnerConflict",
    "CannotModifyStaticOperatorGroupProvidedAPIs",
)


def described(operator: Operator) -> str:
    origin = "pulled in as a dependency" if is_dependency(operator) else "subscribed to directly"
    if requirers := required_by(operator):
        origin = f"required by {join(requirers)}"
    what = operator.csv_names[0] if operator.csv_names else operator.spec.get("name")
    return f"{what} ({operator.ref}, from catalog {operator.catalog_ref.path}, {origin})"


def conflicting_copies(operator: Operator) -> Finding | None:
    """Copies of one operator that overlap, if a CSV or the resolver also reports a conflict."""
    states = (state for csv in operator.csvs for state in states_since_success(csv))
    conflicts = [each for each in states if each.get("reason") in _CONFLICTS]
    said = resolver_message(operator)

    def is_blamed(each: Operator) -> bool:
        return bool(conflicts) or f"subscription {each.ref.name} exists" in said

    rivals = list(filter(is_blamed, overlapping_copies(operator))) if is_blamed(operator) else []
    if not rivals:
        return None
    snapshot, copies = operator.snapshot, sorted([operator, *rivals], key=lambda each: each.ref)
    evidence = [*map(quoted, conflicts[-1:]), *filter(None, [one_line(said)])]
    evidence += [line for csv in operator.csvs for line in warnings_of(snapshot, Ref.of(csv))]
    message = f"copies of one operator block each other: {' and '.join(map(described, copies))}"
    extra = min(copies, key=lambda each: (_runs(each), _is_needed(each), snapshot.age_of(each.subscription)))
    fix = _keep_one(extra, copies)
    return error(Code.SECOND_COPY, message, extra.ref, fix, (*evidence, *log_lines(operator)))


def _runs(operator: Operator) -> bool:
    return any(
        phase_of(csv) == "Succeeded" or own_deployments(operator.snapshot, csv) for csv in operator.csvs
    )


def _is_needed(operator: Operator) -> bool:
    return is_dependency(operator) or bool(required_by(operator))


def _keep_one(extra: Operator, copies: list[Operator]) -> str:
    if _is_needed(extra):
        return (
            f"OLM pulls a dependency into each namespace that lacks it, so install what requires {extra.ref}"
            " in the namespace of the other copy"
        )
    kept = {Ref.of(csv) for each in copies if each.ref != extra.ref for csv in each.csvs}
    own = [csv for csv in extra.csvs if Ref.of(csv) not in kept]
    if own and all(each.ref.namespace != extra.ref.namespace for each in copies if each.ref != extra.ref):
        removals = [command("operator uninstall", extra.ref)]
    else:
        removals = [delete_alone(extra.ref)]
        removals += (each for csv in own for each in remove_csv(extra.snapshot, csv))
    hooks = (each for csv in own for each in list_at(csv, "spec", "webhookdefinitions"))
    if any(dig(each, "type") == "ConversionWebhook" for each in hooks):
        consequence = "makes OLM switch off the conversion webhook of the CRDs that the copies share"
        return caution(consequence, *removals)
    if own and _runs(extra):
        return caution(f"stops the copy in namespace {extra.ref.namespace}", *removals)
    return f"remove {extra.ref}, which runs nothing of its own: {' && '.join(removals)}"
