"""Why OLM cannot choose a bundle for a Subscription.

OLM resolves a whole namespace at once and writes the same failure on every Subscription there, so each
rule names the culprit. The failure stays until OLM next resolves, so each also checks that it still holds.
"""

import re
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line
from kubectl_olm.doctor.advice import DATA_STAYS, REPAIR, remove_csv, resolve_again
from kubectl_olm.doctor.logs import log_lines
from kubectl_olm.doctor.rules.catalogs import why_not_serving
from kubectl_olm.doctor.rules.subscriptions import field_finding
from kubectl_olm.doctor.rules.unexplained import UNEXPLAINED
from kubectl_olm.kube.finding import Finding, caution, describe, error, fix_options
from kubectl_olm.kube.objects import list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import is_outgoing, phase_of
from kubectl_olm.olm.kinds import CATALOG, CSV, INSTALL_PLAN, PACKAGESERVER
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.replacement import adopter_of

_BAD_SOURCE = re.compile(r"(?:from source|using catalogsource) ([\w.-]+)/([\w.-]+)")
_UNREFERENCED = re.compile(r"clusterserviceversion (\S+) exists and is not referenced by a subscription")
_REQUIRES = re.compile(
    r"bundle (\S+) requires an operator"
    r" (providing an API with .*?kind: \w+|with package: \S+ and with version in range: [^,]+)"
)
_SUBSCRIPTION = re.compile(r"subscription ([\w.-]*\w) exists(?! and)")
_PASSING = re.compile(
    "code = (Unavailable|Canceled|DeadlineExceeded)|connection refused|no registry client"
    "|caches incoherent|no operators found"
)


def said_by_resolver(operator: Operator) -> str:
    return str(operator.failed_condition("ResolutionFailed").get("message") or "")


def unreadable_catalog(operator: Operator) -> Finding | None:
    """Any broken catalog in reach stops resolution, not only the Subscription's own."""
    for one, other in _BAD_SOURCE.findall(said_by_resolver(operator)):
        # Releases differ in whether the name or the namespace comes first.
        for catalog in filter(
            None, map(operator.snapshot.get, (CATALOG.ref(one, other), CATALOG.ref(other, one)))
        ):
            if finding := why_not_serving(operator.snapshot, catalog):
                return replace(finding, evidence=(*finding.evidence, one_line(said_by_resolver(operator))))
    return None


def own_catalog(operator: Operator) -> Finding | None:
    catalog = operator.snapshot.get(operator.catalog_ref)
    return why_not_serving(operator.snapshot, catalog) if catalog else None


def wrong_field(operator: Operator) -> Finding | None:
    blamed = _SUBSCRIPTION.findall(said_by_resolver(operator))
    suspects = [operator, *(each for each in operator.neighbours if each.ref.name in blamed)]
    return next(filter(None, (field_finding(each, said_by_resolver(each)) for each in suspects)), None)


def unreferenced_csvs(operator: Operator) -> list[Ref]:
    return [
        CSV.ref(name, operator.ref.namespace) for name in _UNREFERENCED.findall(said_by_resolver(operator))
    ]


def orphaned_csv(operator: Operator) -> Finding | None:
    """OLM also says this of a CSV that is being replaced, or that a plan has only just made."""
    snapshot, namespace = operator.snapshot, operator.ref.namespace
    for ref in unreferenced_csvs(operator):
        csv = snapshot.get(ref)
        if not csv or is_outgoing(csv) or snapshot.operator_of(ref) or ref.name == PACKAGESERVER:
            continue
        message = f"{ref} belongs to no Subscription, and blocks resolution in namespace {namespace}"
        heir = adopter_of(snapshot, csv)
        fix = fix_options(
            f"have {heir.ref} adopt it, and it keeps running. '{REPAIR}' does that, and sees that it holds;"
            f" or by hand: {resolve_again(heir, ref.name)}"
            if heir
            else None,
            caution(f"stops that operator; {DATA_STAYS}", *remove_csv(snapshot, csv)),
        )
        finding = error(Code.ORPHANED_CSV, message, ref, fix, [one_line(said_by_resolver(operator))])
        is_new = any(
            phase_of(plan) == "Installing" and ref.name in list_at(plan, "spec", "clusterServiceVersionNames")
            for plan in snapshot.all(INSTALL_PLAN, namespace)
        )
        return None if is_new else finding
    return None


def unresolved(operator: Operator) -> Finding | None:
    """Where the rules before it have found the cause gone, the failure is only waiting to be cleared."""
    said, namespace = said_by_resolver(operator), operator.ref.namespace
    present = {each.ref.name for each in operator.neighbours}
    if (
        not said
        or unreferenced_csvs(operator)
        or _PASSING.search(said)
        or not present.issuperset(_SUBSCRIPTION.findall(said))
    ):
        return None
    message = f"OLM cannot resolve the operators of namespace {namespace}"
    needs = _REQUIRES.search(said)
    if needs and len(said.split("requires an operator")) == 2 and "originate from" not in said:
        message += ": " + one_line(
            f"{needs[1]} requires an operator {needs[2]}, and OLM finds none that fits"
        )
        fix = f"add a catalog that offers it, in namespace {namespace} or in the global one"
        return error(Code.RESOLUTION_FAILED, message, operator.ref, fix, [one_line(said)])
    message += f"{UNEXPLAINED}: {one_line(said)}"
    return error(Code.RESOLUTION_FAILED, message, operator.ref, describe(operator.ref), log_lines(operator))
