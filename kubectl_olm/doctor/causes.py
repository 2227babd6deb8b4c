"""Runs the rules, and reports each cause once with all that it affects.

A rule is a function from a chain, or from a snapshot and a CSV, to a finding or None. To add one,
write it and name it in a table here, under the link that it would break.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from enum import StrEnum

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.doctor.rules import csvs, installing, olm_itself, resolution
from kubectl_olm.doctor.rules.catalogs import catalog_finding
from kubectl_olm.doctor.rules.duplicates import DuplicateInstalls
from kubectl_olm.kube.finding import Finding, Severity, apply_overrides
from kubectl_olm.kube.objects import Obj, is_deleting, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.chain import Chain, Examination
from kubectl_olm.olm.health.components import status_of
from kubectl_olm.olm.health.packages_api import certificate_flaw
from kubectl_olm.olm.kinds import CATALOG, CSV, PACKAGES_API, PACKAGESERVER, SUBSCRIPTION
from kubectl_olm.olm.versions.release import ReleaseFacts

_MOST_EVIDENCE = 12


class LinkKind(StrEnum):
    CATALOG = "catalog"
    PACKAGE = "package"
    RESOLUTION = "resolution"
    UNPACK = "unpack"
    PLAN = "plan"
    GROUP = "group"
    CSV = "csv"
    PODS = "pods"


Cause = tuple[LinkKind, Finding]

# Within a table the first rule to speak wins: the later ones would report its symptoms.
_CHOOSING: tuple[tuple[LinkKind, Callable[[Chain], Finding | None]], ...] = (
    (LinkKind.CATALOG, resolution.unreadable_catalog),
    (LinkKind.CATALOG, resolution.own_catalog),
    (LinkKind.PACKAGE, resolution.wrong_field),
    (LinkKind.RESOLUTION, resolution.orphaned_csv),
    (LinkKind.RESOLUTION, resolution.unresolved),
)
_INSTALLING: tuple[tuple[LinkKind, Callable[[Chain], Finding | None]], ...] = (
    (LinkKind.UNPACK, installing.unpack_failure),
    (LinkKind.PLAN, installing.awaiting_approval),
    (LinkKind.PLAN, installing.failed_plan),
    (LinkKind.CSV, installing.missing_csv),
    (LinkKind.PLAN, installing.missing_plan),
)
_RUNNING: tuple[tuple[LinkKind, Callable[[Snapshot, Obj], Finding | None]], ...] = (
    (LinkKind.GROUP, csvs.unsupported_mode),
    (LinkKind.PODS, csvs.failing_pods),
    (LinkKind.CSV, csvs.unmet_requirements),
    (LinkKind.CSV, csvs.not_succeeded),
)
# These say only that something is amiss; a second copy, or a broken OLM, says why.
_VAGUE = (Code.RESOLUTION_FAILED, Code.CSV_NOT_SUCCEEDED, Code.REQUIREMENTS_NOT_MET, Code.INSTALL_PLAN_FAILED)


def causes_of(chain: Chain, copies: DuplicateInstalls) -> list[Cause]:
    causes = _first((link, rule(chain)) for link, rule in _CHOOSING)
    if group := csvs.group_finding(chain.snapshot, chain.ref.namespace):
        return [*(cause for cause in causes if cause[1].code not in _VAGUE), (LinkKind.GROUP, group)]
    of_install = [] if chain.is_settled else _first((link, rule(chain)) for link, rule in _INSTALLING)
    running = [cause for csv in chain.csvs for cause in _csv_causes(chain.snapshot, csv)]
    plan_failed = any(finding.severity is Severity.ERROR for _, finding in of_install)
    causes += of_install + [cause for cause in running if not (plan_failed and cause[1].code in _VAGUE)]
    if all(finding.code in _VAGUE for _, finding in causes) and (second := copies.finding(chain)):
        return [(LinkKind.CSV, second)]
    return causes or _first([(LinkKind.RESOLUTION, installing.anything_else(chain))])


def _csv_causes(snapshot: Snapshot, csv: Obj) -> list[Cause]:
    return _first((link, rule(snapshot, csv)) for link, rule in _RUNNING)


def _first(verdicts: Iterable[tuple[LinkKind, Finding | None]]) -> list[Cause]:
    return next(([(link, finding)] for link, finding in verdicts if finding), [])


def olm_findings(snapshot: Snapshot, facts: ReleaseFacts) -> list[Finding]:
    findings = list(status_of(snapshot, facts).findings)
    remains = [
        *olm_itself.dead_api_services(snapshot),
        *olm_itself.stranded_finalizers(snapshot, facts),
        *olm_itself.run_time_leftovers(snapshot),
    ]
    causes = [*remains, *filter(None, [certificate_flaw(snapshot)])]
    symptoms = {Code.NOT_INSTALLED} if remains else set()
    if any(each.code == Code.BAD_CERTIFICATE or each.ref == PACKAGES_API for each in causes):
        findings = [
            each for each in findings if each.ref != PACKAGES_API and each.code != Code.BAD_CERTIFICATE
        ]
    if any(
        each.severity is Severity.ERROR and each.code != Code.PACKAGESERVER_NOT_READY
        for each in findings + causes
    ):
        symptoms.add(Code.PACKAGESERVER_NOT_READY)
    return [
        *causes,
        *(each for each in findings if each.code not in symptoms),
        *olm_itself.flapping(snapshot),
    ]


def diagnose(
    snapshot: Examination, facts: ReleaseFacts, namespace: str | None = None, name: str | None = None
) -> tuple[Finding, ...]:
    own = olm_findings(snapshot, facts)
    found = list(_operator_findings(snapshot, namespace, name))
    if any(each.severity is Severity.ERROR for each in own):
        found = [
            each for each in found if each.severity is Severity.ERROR or each.code == Code.APPROVAL_PENDING
        ]
    return apply_overrides([*own, *_merged(found)])


def _operator_findings(snapshot: Examination, namespace: str | None, name: str | None) -> Iterator[Finding]:
    chains = [
        Chain(snapshot, each) for each in snapshot.all(SUBSCRIPTION, namespace) if not is_deleting(each)
    ]
    copies = DuplicateInstalls(snapshot)
    for chain in chains:
        if name in (None, chain.ref.name):
            yield from (replace(finding, affects=(chain.ref,)) for _, finding in causes_of(chain, copies))
    if name:
        return
    yield from filter(None, (catalog_finding(snapshot, each) for each in snapshot.all(CATALOG)))
    subscribed = {Ref.of(csv) for chain in chains for csv in chain.csvs} | {
        CSV.ref(PACKAGESERVER, snapshot.namespace or "")
    }
    for csv in snapshot.all(CSV, namespace):
        if Ref.of(csv) not in subscribed:
            for _, finding in _csv_causes(snapshot, csv):
                yield csvs.group_finding(snapshot, namespace_of(csv)) or finding


def _merged(findings: list[Finding]) -> Iterator[Finding]:
    alike: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        alike.setdefault((finding.code, finding.message), []).append(finding)
    for group in alike.values():
        first = min(group, key=lambda each: list(Severity).index(each.severity))
        affects = tuple(sorted({ref for each in group for ref in each.affects}))
        unnamed = [ref.path for ref in affects if str(ref) not in first.message]
        message = first.message + (f". Subscriptions affected: {join(unnamed)}" if unnamed else "")
        evidence = tuple(dict.fromkeys(line for each in group for line in each.evidence))[:_MOST_EVIDENCE]
        yield replace(first, message=message, evidence=evidence, affects=affects)
