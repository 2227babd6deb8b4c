"""A Subscription that names something that does not exist."""

import re
from dataclasses import replace
from difflib import get_close_matches

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.doctor.transient import GRACE_SECONDS, as_transient
from kubectl_olm.kube.finding import Finding, Severity, error, patch
from kubectl_olm.kube.objects import dig
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import global_catalog_namespace, is_serving
from kubectl_olm.olm.kinds import CATALOG
from kubectl_olm.olm.operators import Operator

_TYPO = 0.85  # any other package would be another operator
_NOT_FOUND = {
    "from catalog": (Code.WRONG_CATALOG, "source"),
    "in package": (Code.WRONG_PACKAGE, "name"),
    "in channel": (Code.WRONG_CHANNEL, "channel"),
    "with name": (Code.WRONG_STARTING_CSV, "startingCSV"),
}


def field_finding(operator: Operator, said: str) -> Finding | None:
    """`said` is the resolver's failure. The packages API lags behind a catalog, so it alone is no proof."""
    if finding := _no_such_catalog(operator):
        return finding if said or not operator.is_installed else replace(finding, severity=Severity.WARNING)
    blame = re.search(
        rf"no operators found ({'|'.join(_NOT_FOUND)})\b[^,]*?"
        rf" subscription {re.escape(operator.ref.name)}(?![\w.-])",
        said,
    )
    catalog = operator.snapshot.get(operator.catalog_ref)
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
        if each.catalog != operator.catalog_ref and _serves(operator, each.catalog)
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
        command = patch(operator.ref, spec={field: likely[0]})
        fix = f"name one of those, such as {one_line(likely[0])}: {command}"
    finding = error(code, message, operator.ref, fix, [one_line(said)])
    # A catalog that has only just connected looks empty, or as it was before.
    is_fresh = (
        operator.snapshot.since(dig(catalog, "status", "connectionState", "lastConnect")) < GRACE_SECONDS
    )
    return as_transient(finding, passing=is_fresh and not existing)


def _existing(operator: Operator, field: str) -> list[str] | None:
    packages, package, channel = operator.snapshot.packages, operator.package, operator.channel
    if packages is None:
        return None
    offered = [each.name for each in packages if each.catalog == operator.catalog_ref]
    return {
        "source": [],
        "name": get_close_matches(str(operator.spec.get("name")), offered, n=10, cutoff=0),
        "channel": [each.name for each in package.channels] if package else [],
        "startingCSV": list(channel.csvs) if channel else [],
    }[field]


def _serves(operator: Operator, catalog: Ref) -> bool:
    shared = global_catalog_namespace(operator.snapshot)
    return shared is None or catalog.namespace in (shared, operator.ref.namespace)


def _no_such_catalog(operator: Operator) -> Finding | None:
    snapshot, ref = operator.snapshot, operator.catalog_ref
    if _serves(operator, ref) and not snapshot.lacks(ref):
        return None
    usable = [each for each in map(Ref.of, snapshot.all(CATALOG)) if _serves(operator, each)]
    offering = [each.catalog for each in operator.packages if each.catalog in usable]
    namesakes = [each for each in usable if each.name == ref.name]
    if snapshot.lacks(ref):
        message = f"{'spec.sourceNamespace' if namesakes else 'spec.source'} is wrong: there is no {ref}"
    else:
        message = (
            f"spec.sourceNamespace is wrong: {ref} serves its own namespace only,"
            f" since the global one is {global_catalog_namespace(snapshot)}"
        )
    message += f". Namespace {operator.ref.namespace} can use: {join(each.path for each in usable) or 'none'}"
    better = next(iter(offering or namesakes), None)
    fix = (
        _use_catalog(operator, better)
        if better
        else "create that catalog where this namespace can use it, and name it there"
    )
    return error(Code.WRONG_CATALOG, message, operator.ref, fix)


def _use_catalog(operator: Operator, catalog: Ref) -> str:
    source = {"source": catalog.name, "sourceNamespace": catalog.namespace}
    return f"if you trust catalog {catalog.path}, take it from there: {patch(operator.ref, spec=source)}"
