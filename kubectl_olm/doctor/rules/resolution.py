"""Why OLM cannot choose a bundle for a Subscription.

OLM resolves a whole namespace at once and writes the same failure on every Subscription there,
so each rule names the culprit, and never the Subscription that happened to be asked.
"""

import re
from dataclasses import replace
from difflib import get_close_matches

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.doctor.rules.catalogs import catalog_finding
from kubectl_olm.kube.commands import kubectl
from kubectl_olm.kube.finding import Finding, Severity, error, warning
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.chain import Chain
from kubectl_olm.olm.kinds import CATALOG, CSV, PACKAGESERVER, SUBSCRIPTION

_BAD_SOURCE = re.compile(r"(?:from source|using catalogsource) ([\w.-]+)/([\w.-]+)")
_NOT_FOUND = re.compile(
    r"no operators found (from catalog|in package|in channel|with name)\b[^,]*? subscription ([\w.-]*\w)"
)
_ORPHAN = re.compile(r"clusterserviceversion (\S+) exists and is not referenced by a subscription")


def _said(chain: Chain) -> str:
    return str(chain.complaint("ResolutionFailed").get("message") or "")


def unreadable_catalog(chain: Chain) -> Finding | None:
    """Any broken catalog in reach stops resolution, not only the Subscription's own."""
    for one, other in _BAD_SOURCE.findall(_said(chain)):
        # Releases differ in whether the name or the namespace comes first.
        for ref in (CATALOG.ref(one, other), CATALOG.ref(other, one)):
            if catalog := chain.snapshot.get(ref):
                fallback = error(
                    Code.CATALOG_DOWN, f"{ref} cannot be read by the resolver", ref, kubectl("describe", ref)
                )
                finding = catalog_finding(chain.snapshot, catalog) or fallback
                return replace(
                    finding, severity=Severity.ERROR, evidence=(*finding.evidence, one_line(_said(chain)))
                )
    return None


def own_catalog(chain: Chain) -> Finding | None:
    snapshot, ref = chain.snapshot, chain.catalog_ref
    if catalog := snapshot.get(ref):
        return catalog_finding(snapshot, catalog)
    if not snapshot.lacks(ref):
        return None
    known = [Ref.of(each) for each in snapshot.all(CATALOG)]
    field = "spec.sourceNamespace" if any(each.name == ref.name for each in known) else "spec.source"
    message = (
        f"{field} is wrong: there is no {ref}. These exist: {join(each.path for each in known) or 'none'}"
    )
    report = warning if chain.is_installed and not _said(chain) else error
    return report(
        Code.WRONG_CATALOG,
        message,
        chain.ref,
        f"create that catalog, or correct {field}: {kubectl('edit', chain.ref)}",
    )


def wrong_field(chain: Chain) -> Finding | None:
    for what, name in _NOT_FOUND.findall(_said(chain)):
        named = chain.snapshot.get(SUBSCRIPTION.ref(name, chain.ref.namespace))
        culprit = Chain(chain.snapshot, named) if named else chain
        return own_catalog(culprit) or _field_finding(culprit, what)
    if (
        chain.csv_names
        or _said(chain)
        or not any(each.catalog == chain.catalog_ref for each in chain.snapshot.packages or ())
    ):
        return None
    # OLM has said nothing yet, but the catalog's own list can tell.
    package = next((each for each in chain.packages if each.catalog == chain.catalog_ref), None)
    if package and chain.spec.get("channel") in (None, "", *(each.name for each in package.channels)):
        return None
    return _field_finding(chain, "in channel" if package else "in package")


def _field_finding(chain: Chain, what: str) -> Finding:
    spec, catalog, packages = chain.spec, chain.catalog_ref, chain.snapshot.packages
    channels = [
        channel for package in chain.packages if package.catalog == catalog for channel in package.channels
    ]
    offered = [package.name for package in packages or () if package.catalog == catalog]
    elsewhere = [
        f"{package.name} in catalog {package.catalog.path}"
        for package in chain.packages
        if package.catalog != catalog
    ]
    versions = [csv for each in channels if spec.get("channel") in (None, each.name) for csv in each.csvs]
    code, field, existing = {
        "from catalog": (Code.WRONG_CATALOG, "source", elsewhere),
        "in package": (Code.WRONG_PACKAGE, "name", elsewhere or _nearest(str(spec.get("name")), offered)),
        "in channel": (Code.WRONG_CHANNEL, "channel", [each.name for each in channels]),
        "with name": (Code.WRONG_STARTING_CSV, "startingCSV", versions),
    }[what]
    lacks = "offers nothing to this namespace" if field == "source" else "has no such entry"
    message = f"spec.{field} of {chain.ref} is {one_line(spec.get(field))}, and {catalog} {lacks}. "
    message += (
        "The packages API could not say what exists"
        if packages is None
        else f"These exist: {join(existing) or 'none'}"
    )
    if field == "source":
        message += (
            ". A catalog serves its own namespace only, unless it is in"
            " OLM's global one (spec.sourceNamespace)"
        )
    return replace(
        error(code, message, chain.ref, kubectl("edit", chain.ref)),
        evidence=tuple(filter(None, [one_line(_said(chain))])),
    )


def _nearest(name: str, packages: list[str]) -> list[str]:
    return get_close_matches(name, packages, n=10, cutoff=0)


def orphaned_csv(chain: Chain) -> Finding | None:
    snapshot, namespace = chain.snapshot, chain.ref.namespace
    for name in _ORPHAN.findall(_said(chain)):
        ref = CSV.ref(name, namespace)
        claimed = any(
            each.get("status", {}).get("installedCSV") == name
            for each in snapshot.all(SUBSCRIPTION, namespace)
        )
        if name != PACKAGESERVER and not claimed and not snapshot.lacks(CSV.ref(name, namespace)):
            message = f"{ref} belongs to no Subscription, and blocks resolution in namespace {namespace}"
            fix = (
                f"{kubectl('delete', ref)} (its operator stops until OLM installs it again;"
                " CRDs and their objects stay)"
            )
            return replace(error(Code.ORPHANED_CSV, message, ref, fix), evidence=(one_line(_said(chain)),))
    return None


def unresolved(chain: Chain) -> Finding | None:
    if complaint := chain.complaint("ResolutionFailed"):
        message = f"OLM cannot resolve the operators of namespace {chain.ref.namespace}: {quoted(complaint)}"
        return error(Code.RESOLUTION_FAILED, message, chain.ref, kubectl("describe", chain.ref))
    return None
