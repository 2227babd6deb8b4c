"""A Subscription that names something that does not exist, or reports what no other rule explains."""

import re
from dataclasses import replace
from difflib import get_close_matches

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.doctor.advice import unexplained
from kubectl_olm.doctor.logs import log_lines
from kubectl_olm.doctor.transient import GRACE_SECONDS, as_transient
from kubectl_olm.kube.finding import Finding, Severity, describe, error, patch, warning
from kubectl_olm.kube.health.evidence import quoted, warnings_of
from kubectl_olm.kube.objects import dig, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import per_snapshot
from kubectl_olm.olm.catalogs import global_catalog_namespace, is_serving
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.kinds import CATALOG, CSV
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.subscriptions import command

_TYPO = 0.85  # how similar a package's name must be to be suggested
_NOT_FOUND = {
    "from catalog": (Code.WRONG_CATALOG, "source"),
    "in package": (Code.WRONG_PACKAGE, "name"),
    "in channel": (Code.WRONG_CHANNEL, "channel"),
    "with name": (Code.WRONG_STARTING_CSV, "startingCSV"),
}
_EXPLAINED_ELSEWHERE = (
    *("CatalogSourcesUnhealthy", "ResolutionFailed", "BundleUnpacking", "BundleUnpackFailed"),
    *("InstallPlanPending", "InstallPlanMissing", "InstallPlanFailed"),
)
_SLOW_SECONDS = 300


def resolver_message(operator: Operator) -> str:
    """Why OLM could not resolve its namespace. Empty if it could."""
    return str(operator.failed_condition("ResolutionFailed").get("message") or "")


@per_snapshot
def field_finding(snapshot: OlmSnapshot, operator: Operator) -> Finding | None:
    """A wrong field of its spec. The resolver must blame it, since the packages API lags behind a catalog."""
    said = resolver_message(operator)
    if finding := _no_such_catalog(operator):
        return finding if said or not operator.is_installed else replace(finding, severity=Severity.WARNING)
    blame = re.search(
        rf"no operators found ({'|'.join(_NOT_FOUND)})\b[^,]*?"
        rf" subscription {re.escape(operator.ref.name)}(?![\w.-])",
        said,
    )
    catalog = snapshot.get(operator.catalog_ref)
    if not blame or (catalog and not is_serving(catalog)):
        return None
    code, field = _NOT_FOUND[blame[1]]
    value, existing = operator.spec.get(field), _existing(operator, field)
    if (
        value in (existing or ())
        or (field == "source" and operator.package)
        or (field != "source" and f" {value} " not in said)
    ):
        return None  # corrected since, in the catalog or in the Subscription
    elsewhere = [
        each.catalog
        for each in operator.packages
        if each.catalog != operator.catalog_ref and _is_visible(operator, each.catalog)
    ]
    lacks = "offers nothing" if field == "source" else "has no such entry"
    message = f"spec.{field} of {operator.ref} is {one_line(value)}, and {operator.catalog_ref} {lacks}. "
    message += (
        "The packages API could not say what exists"
        if existing is None
        else f"These exist: {one_line(join(existing)) or 'none'}"
    )
    fix = f"correct spec.{field}, or the catalog"
    if elsewhere and field in ("source", "name"):
        fix = _use_catalog(operator, elsewhere[0])
    elif likely := get_close_matches(str(value), existing or (), n=1, cutoff=_TYPO if field == "name" else 0):
        move = _move(operator, f"--channel={one_line(likely[0])}") if field == "channel" else None
        fix = f"name one of those, such as {one_line(likely[0])}: "
        fix += move or patch(operator.ref, spec={field: likely[0]})
    finding = error(code, message, operator.ref, fix, [one_line(said)])
    # A catalog that has only just connected looks empty, or as it was before.
    is_fresh = (
        operator.snapshot.since(dig(catalog, "status", "connectionState", "lastConnect")) < GRACE_SECONDS
    )
    return as_transient(finding, when=is_fresh and not existing)


def _existing(operator: Operator, field: str) -> list[str] | None:
    """Values that this field could have. None if the packages were not read."""
    packages, package, channel = operator.snapshot.packages, operator.package, operator.channel
    if packages is None:
        return None
    if field == "name":
        offered = [each.name for each in packages if each.catalog == operator.catalog_ref]
        return get_close_matches(operator.package_name, offered, n=10, cutoff=0)
    return {
        "source": [],
        "channel": [each.name for each in package.channels] if package else [],
        "startingCSV": list(channel.csvs) if channel else [],
    }[field]


def _is_visible(operator: Operator, catalog: Ref) -> bool:
    shared = global_catalog_namespace(operator.snapshot)
    return shared is None or catalog.namespace in (shared, operator.ref.namespace)


def _no_such_catalog(operator: Operator) -> Finding | None:
    snapshot, ref = operator.snapshot, operator.catalog_ref
    if _is_visible(operator, ref) and not snapshot.lacks(ref):
        return None
    usable = [each for each in map(Ref.of, snapshot.all(CATALOG)) if _is_visible(operator, each)]
    offering = [each.catalog for each in operator.packages if each.catalog in usable]
    same_name = [each for each in usable if each.name == ref.name]
    if snapshot.lacks(ref):
        message = f"{'spec.sourceNamespace' if same_name else 'spec.source'} is wrong: there is no {ref}"
    else:
        message = (
            f"spec.sourceNamespace is wrong: {ref} serves its own namespace only,"
            f" since the global one is {global_catalog_namespace(snapshot)}"
        )
    message += f". Namespace {operator.ref.namespace} can use: {join(each.path for each in usable) or 'none'}"
    better = next(iter(offering or same_name), None)
    fix = (
        _use_catalog(operator, better)
        if better
        else "create that catalog where this namespace can use it, and name it there"
    )
    return error(Code.WRONG_CATALOG, message, operator.ref, fix)


def _use_catalog(operator: Operator, catalog: Ref) -> str:
    source = {"source": catalog.name, "sourceNamespace": catalog.namespace}
    move = _move(operator, f"--catalog={catalog.path}") or patch(operator.ref, spec=source)
    return f"if you trust catalog {catalog.path}, take it from there: {move}"


def _move(operator: Operator, flag: str) -> str | None:
    """For one that runs. It keeps its version, where a patch could let OLM upgrade it unchecked."""
    if not operator.csv or phase_of(operator.csv) != "Succeeded":
        return None
    return command("operator upgrade", operator.ref, flag, "--to", one_line(operator.version))


def deprecated(operator: Operator) -> Finding | None:
    """The condition Deprecated only sums up those for the package, the channel and the bundle."""
    if not (conditions := operator.deprecations):
        return None
    notes = {each["type"].removesuffix("Deprecated").lower(): each.get("message") for each in conditions}
    said = "; ".join(f"its {what} is deprecated: {note}" for what, note in notes.items() if what)
    message = one_line(f"{operator.ref}: {said or notes['']}")
    fix = f"for newer versions and channels, see: kubectl olm operator list -n {operator.ref.namespace}"
    return warning(Code.DEPRECATED, message, operator.ref, fix)


def anything_else(operator: Operator) -> Finding | None:
    """What no other rule explains is still reported, in OLM's own words."""
    if operator.is_settled:  # its InstallPlan was not read, and each read on demand runs all rules again
        return None
    snapshot, ref, plan = operator.snapshot, operator.ref, operator.install_plan
    evidence = (*warnings_of(snapshot, ref), *log_lines(operator))
    for each in operator.failed_conditions:
        if each.get("type") not in _EXPLAINED_ELSEWHERE and each not in operator.deprecations:
            report = warning if operator.is_installed else error
            message = f"{ref} reports {one_line(each['type'])}: {quoted(each)}"
            fix = describe(ref) if report is warning else unexplained(ref)
            return report(Code.SUBSCRIPTION_CONDITION, message, ref, fix, evidence)
    if operator.is_installed or not snapshot.knows(CSV, ref.namespace):
        return None
    said = [
        *operator.failed_conditions,
        *(each for each in list_at(plan, "status", "conditions") if each.get("status") == "False"),
    ]
    state = one_line(operator.status.get("state") or "not set")
    conditions = [f"condition: {one_line(each.get('type'))}, {quoted(each)}" for each in said]
    message = f"{ref} has not installed its operator yet (state {state})"
    is_slow = snapshot.age_of(plan or operator.subscription) > _SLOW_SECONDS
    message += ", and no rule knows why" if is_slow else ""
    severity = Severity.WARNING if said or is_slow else Severity.INFO
    return Finding(Code.NOT_INSTALLED_YET, severity, message, ref, describe(ref), (*conditions, *evidence))
