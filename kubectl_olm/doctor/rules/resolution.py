"""Why OLM cannot choose a bundle for a Subscription.

OLM resolves a whole namespace at once and writes the same failure on every Subscription there, so each
rule names the culprit. The failure stays until OLM next resolves, so each also checks that it still holds.
"""

import re
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line
from kubectl_olm.doctor.advice import DATA_STAYS, REPAIR, remove_csv, resolve_again, unexplained
from kubectl_olm.doctor.logs import log_lines
from kubectl_olm.doctor.rules.catalogs import why_not_serving
from kubectl_olm.doctor.rules.subscriptions import field_finding, resolver_message
from kubectl_olm.kube.finding import Finding, caution, error, fix_options
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import per_snapshot
from kubectl_olm.olm.csvs import is_outgoing, phase_of
from kubectl_olm.olm.kinds import CATALOG, CSV, PACKAGESERVER
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.pins import is_pin
from kubectl_olm.olm.relations import adopter_of

_BAD_SOURCE = re.compile(r"(?:from source|using catalogsource) ([\w.-]+)/([\w.-]+)")
_UNREFERENCED = re.compile(r"clusterserviceversion (\S+) exists and is not referenced by a subscription")
_REQUIRES = re.compile(
    r"bundle (\S+) requires an operator"
    r" (providing an API with .*?kind: \w+|with package: \S+ and with version in range: [^,]+)"
)
_SUBSCRIPTION = re.compile(r"subscription ([\w.-]*\w) exists(?! and)")
_TRANSIENT = re.compile(
    "code = (Unavailable|Canceled|DeadlineExceeded)|connection refused|no registry client"
    "|caches incoherent|no operators found"
)


def unreadable_catalog(operator: Operator) -> Finding | None:
    """Any broken catalog that the namespace can see stops resolution, not only the Subscription's own."""
    for one, other in _BAD_SOURCE.findall(resolver_message(operator)):
        # Releases differ in whether the name or the namespace comes first.
        for catalog in filter(
            None, map(operator.snapshot.get, (CATALOG.ref(one, other), CATALOG.ref(other, one)))
        ):
            if finding := why_not_serving(operator.snapshot, Ref.of(catalog)):
                return replace(finding, evidence=(*finding.evidence, one_line(resolver_message(operator))))
    return None


def own_catalog(operator: Operator) -> Finding | None:
    catalog = operator.snapshot.get(operator.catalog_ref)
    return why_not_serving(operator.snapshot, Ref.of(catalog)) if catalog else None


def wrong_field(operator: Operator) -> Finding | None:
    """In its own Subscription, or in a neighbour's that the resolver blames."""
    by_name = operator.namespace.operators_by_name
    blamed = sorted(by_name.keys() & _SUBSCRIPTION.findall(resolver_message(operator)))
    suspects = [operator, *(by_name[name] for name in blamed)]
    return next(filter(None, (field_finding(operator.snapshot, each) for each in suspects)), None)


def unreferenced_csvs(operator: Operator) -> list[Ref]:
    return [
        CSV.ref(name, operator.ref.namespace) for name in _UNREFERENCED.findall(resolver_message(operator))
    ]


def orphaned_csv(operator: Operator) -> Finding | None:
    """OLM also says this of a CSV that is being replaced, or that an InstallPlan has only just created."""
    snapshot = operator.snapshot
    for ref in unreferenced_csvs(operator):
        csv = snapshot.get(ref)
        if (
            not csv
            or is_pin(csv)
            or is_outgoing(csv)
            or snapshot.operator_of(ref)
            or ref.name == PACKAGESERVER
        ):
            continue
        if any(phase_of(plan) == "Installing" for plan in operator.namespace.plans_for(ref.name)):
            return None
        message = f"{ref} belongs to no Subscription, and blocks resolution in namespace {ref.namespace}"
        evidence = [one_line(resolver_message(operator))]
        return error(Code.ORPHANED_CSV, message, ref, _adopt_or_remove(snapshot, ref), evidence)
    return None


@per_snapshot
def _adopt_or_remove(snapshot: OlmSnapshot, ref: Ref) -> str | None:
    csv = snapshot.objects[ref]
    adopter = adopter_of(snapshot, csv)
    return fix_options(
        f"have {adopter.ref} adopt it, and it keeps running. '{REPAIR}' does that, and checks that it lasts;"
        f" or by hand: {resolve_again(adopter, ref.name)}"
        if adopter
        else None,
        caution(f"stops that operator; {DATA_STAYS}", *remove_csv(snapshot, csv)),
    )


def unresolved(operator: Operator) -> Finding | None:
    """Any other resolution failure, but for one whose cause is gone and that OLM has yet to clear."""
    said, namespace = resolver_message(operator), operator.ref.namespace
    if (
        not said
        or unreferenced_csvs(operator)
        or _TRANSIENT.search(said)
        or not all(name in operator.namespace.operators_by_name for name in _SUBSCRIPTION.findall(said))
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
    message += f": {one_line(said)}"
    return error(
        Code.RESOLUTION_FAILED, message, operator.ref, unexplained(operator.ref), log_lines(operator)
    )
