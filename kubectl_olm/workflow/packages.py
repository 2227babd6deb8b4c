"""Lists what the catalogs offer."""

from dataclasses import replace
from difflib import get_close_matches

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.errors import ApiError
from kubectl_olm.cluster.reader import Reader
from kubectl_olm.diagnosis.catalog_rules import catalog_state
from kubectl_olm.diagnosis.doctor import olm_findings
from kubectl_olm.diagnosis.health import troubles_of, unseen_findings
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError, RefusedError
from kubectl_olm.model.finding import Finding, errors, warning
from kubectl_olm.model.objects import mapped
from kubectl_olm.model.offer import Offer
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.text import join
from kubectl_olm.releases.facts import known_facts
from kubectl_olm.workflow.status import read_evidence, read_olm


def read_offers(api: Api, namespace: str, fallback: str) -> tuple[Offer, ...]:
    """Always a list: asked for one name, packageserver answers with whichever catalog comes first."""
    try:
        return tuple(sorted({Offer.of(each) for each in api.items(kinds.PACKAGE, namespace, tries=3)}))
    except ApiError as problem:
        if problem.status != 403 or namespace:
            raise
    return read_offers(api, fallback, fallback)


def list_packages(api: Api, namespace: str | None) -> tuple[list[Offer], list[Finding]]:
    reader = Reader(api)
    reader.items(kinds.CATALOG)
    try:
        offers = read_offers(api, namespace or "", api.client.connection.namespace)
        if not offers and not api.served(kinds.PACKAGE.api_version, tries=3):
            raise ApiError(404, "it is not registered")
    except ApiError as problem:
        raise _why_not(api, problem) from problem
    snapshot = reader.snapshot()
    priorities = {
        Ref.of(each): mapped(each, "spec").get("priority", 0) for each in snapshot.all(kinds.CATALOG)
    }
    findings = [
        warning(
            "catalog-down",
            f"{Ref.of(each)} is not READY, so its packages may be missing",
            Ref.of(each),
            "kubectl olm doctor",
        )
        for each in snapshot.all(kinds.CATALOG)
        if catalog_state(each) not in ("READY", "IDLE")
    ]
    ranked = [replace(offer, priority=priorities.get(offer.catalog)) for offer in offers]
    return ranked, findings + unseen_findings(snapshot)


def _why_not(api: Api, problem: ApiError) -> OlmError:
    if problem.status == 403:
        return OlmError(problem.message, code="permission-denied")
    reader = Reader(api)
    read_olm(reader, None)
    read_evidence(reader, troubles_of(reader.snapshot()).values())
    for finding in errors(olm_findings(reader.snapshot(), known_facts())):
        return RefusedError(replace(finding, message=f"the packages API is down: {finding.message}"))
    return OlmError(f"the packages API is down: {problem}", "kubectl olm doctor", code="packages-api-down")


def matching(offers: list[Offer], name: str | None, catalog: str | None) -> list[Offer]:
    in_catalog = [each for each in offers if catalog in (None, each.catalog.name, each.catalog.path)]
    if catalog and not in_catalog:
        known = join(sorted({each.catalog.path for each in offers})) or "none"
        raise OlmError(f"no catalog {catalog} offers packages; these do: {known}", code="wrong-catalog")
    chosen = [each for each in in_catalog if name in (None, each.name)]
    if name and not chosen:
        near = get_close_matches(name, sorted({each.name for each in in_catalog}))
        raise OlmError(
            f"{f'catalog {catalog} has no' if catalog else 'no catalog offers a'} package {name}",
            f"did you mean {join(near)}?" if near else None,
            code="wrong-package",
        )
    return chosen


def the_only(offers: list[Offer]) -> Offer:
    if len(offers) > 1:
        message = f"several catalogs offer {offers[0].name}: {join(each.catalog.path for each in offers)}"
        raise OlmError(message, "choose one with --catalog", code="ambiguous-package")
    return offers[0]
