"""Runs the rules, and reports each cause once with all that it affects.

A rule is a function from a chain, or from a snapshot and a CSV, to a finding or None. To add one,
write it and name it in a table here, under the link that it would break.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from enum import StrEnum

from kubectl_olm.diagnosis import csv_rules, install_rules, olm_rules, resolution_rules
from kubectl_olm.diagnosis.catalog_rules import catalog_finding
from kubectl_olm.diagnosis.chain import Chain
from kubectl_olm.diagnosis.copies import Copies
from kubectl_olm.diagnosis.health import status_of
from kubectl_olm.diagnosis.packages_api import certificate_flaw
from kubectl_olm.model import kinds
from kubectl_olm.model.finding import Finding, Severity, settle
from kubectl_olm.model.objects import Obj, is_deleting, namespace_of
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.release import ReleaseFacts
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.text import join

_MOST_EVIDENCE = 12


class Stage(StrEnum):
    CATALOG = "catalog"
    PACKAGE = "package"
    RESOLUTION = "resolution"
    UNPACK = "unpack"
    PLAN = "plan"
    GROUP = "group"
    CSV = "csv"
    PODS = "pods"


Cause = tuple[Stage, Finding]

# Within a table the first rule to speak wins: the later ones would report its symptoms.
_CHOOSING: tuple[tuple[Stage, Callable[[Chain], Finding | None]], ...] = (
    (Stage.CATALOG, resolution_rules.unreadable_catalog),
    (Stage.CATALOG, resolution_rules.own_catalog),
    (Stage.PACKAGE, resolution_rules.wrong_field),
    (Stage.RESOLUTION, resolution_rules.orphaned_csv),
    (Stage.RESOLUTION, resolution_rules.unresolved),
)
_INSTALLING: tuple[tuple[Stage, Callable[[Chain], Finding | None]], ...] = (
    (Stage.UNPACK, install_rules.unpack_failure),
    (Stage.PLAN, install_rules.awaiting_approval),
    (Stage.PLAN, install_rules.failed_plan),
    (Stage.CSV, install_rules.missing_csv),
    (Stage.PLAN, install_rules.missing_plan),
)
_RUNNING: tuple[tuple[Stage, Callable[[Snapshot, Obj], Finding | None]], ...] = (
    (Stage.GROUP, csv_rules.unsupported_mode),
    (Stage.PODS, csv_rules.pods_in_trouble),
    (Stage.CSV, csv_rules.unmet_requirements),
    (Stage.CSV, csv_rules.not_succeeded),
)
# These say only that something is amiss; a second copy, or a broken OLM, says why.
_VAGUE = ("resolution-failed", "csv-not-succeeded", "requirements-not-met", "install-plan-failed")


def causes_of(chain: Chain, copies: Copies) -> list[Cause]:
    causes = _first((stage, rule(chain)) for stage, rule in _CHOOSING)
    if group := csv_rules.group_finding(chain.snapshot, chain.ref.namespace):
        return [*(cause for cause in causes if cause[1].code not in _VAGUE), (Stage.GROUP, group)]
    installing = _first((stage, rule(chain)) for stage, rule in _INSTALLING)
    running = [cause for csv in chain.csvs for cause in _csv_causes(chain.snapshot, csv)]
    plan_failed = any(finding.severity is Severity.ERROR for _, finding in installing)
    causes += installing + [cause for cause in running if not (plan_failed and cause[1].code in _VAGUE)]
    if all(finding.code in _VAGUE for _, finding in causes) and (second := copies.finding(chain)):
        return [(Stage.CSV, second)]
    return causes or _first([(Stage.RESOLUTION, install_rules.anything_else(chain))])


def _csv_causes(snapshot: Snapshot, csv: Obj) -> list[Cause]:
    return _first((stage, rule(snapshot, csv)) for stage, rule in _RUNNING)


def _first(verdicts: Iterable[tuple[Stage, Finding | None]]) -> list[Cause]:
    return next(([(stage, finding)] for stage, finding in verdicts if finding), [])


def olm_findings(snapshot: Snapshot, facts: ReleaseFacts) -> list[Finding]:
    findings = list(status_of(snapshot, facts).findings)
    remains = [
        *olm_rules.dead_api_services(snapshot),
        *olm_rules.stranded_finalizers(snapshot, facts),
        *olm_rules.run_time_leftovers(snapshot),
    ]
    causes = [*remains, *filter(None, [certificate_flaw(snapshot)])]
    symptoms = {"not-installed"} if remains else set()
    if any(each.code == "bad-certificate" or each.ref == kinds.PACKAGES_API for each in causes):
        findings = [
            each for each in findings if each.ref != kinds.PACKAGES_API and each.code != "bad-certificate"
        ]
    if any(
        each.severity is Severity.ERROR and each.code != "packageserver-not-ready"
        for each in findings + causes
    ):
        symptoms.add("packageserver-not-ready")
    return [*causes, *(each for each in findings if each.code not in symptoms), *olm_rules.flapping(snapshot)]


def diagnose(
    snapshot: Snapshot, facts: ReleaseFacts, namespace: str | None = None, name: str | None = None
) -> tuple[Finding, ...]:
    own = olm_findings(snapshot, facts)
    found = list(_operator_findings(snapshot, namespace, name))
    if any(each.severity is Severity.ERROR for each in own):
        found = [each for each in found if each.severity is Severity.ERROR or each.code == "approval-pending"]
    return settle([*own, *_merged(found)])


def _operator_findings(snapshot: Snapshot, namespace: str | None, name: str | None) -> Iterator[Finding]:
    chains = [
        Chain(snapshot, each) for each in snapshot.all(kinds.SUBSCRIPTION, namespace) if not is_deleting(each)
    ]
    copies = Copies(snapshot)
    for chain in chains:
        if name in (None, chain.ref.name):
            yield from (replace(finding, affects=(chain.ref,)) for _, finding in causes_of(chain, copies))
    if name:
        return
    yield from filter(None, (catalog_finding(snapshot, each) for each in snapshot.all(kinds.CATALOG)))
    subscribed = {Ref.of(csv) for chain in chains for csv in chain.csvs} | {
        kinds.CSV.ref(kinds.PACKAGESERVER, snapshot.namespace or "")
    }
    for csv in snapshot.all(kinds.CSV, namespace):
        if Ref.of(csv) not in subscribed:
            for _, finding in _csv_causes(snapshot, csv):
                yield csv_rules.group_finding(snapshot, namespace_of(csv)) or finding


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
