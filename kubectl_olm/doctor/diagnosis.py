"""Puts the findings about OLM and its operators together: each cause once, with all that it affects."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, some
from kubectl_olm.doctor.causes import causes_of, csv_causes, with_symptoms
from kubectl_olm.doctor.rules import olm_itself
from kubectl_olm.doctor.rules.catalogs import why_not_serving, why_outdated
from kubectl_olm.doctor.rules.duplicates import DuplicateInstalls, required_by
from kubectl_olm.doctor.rules.groups import group_finding
from kubectl_olm.doctor.rules.namespaces import orphaned_finalizers
from kubectl_olm.doctor.rules.plans import failed_without_subscription
from kubectl_olm.doctor.rules.webhooks import with_call_obstacles
from kubectl_olm.doctor.transient import as_transient, is_being_changed, is_olm_rolling
from kubectl_olm.engine.history.run import unfinished_finding, unfinished_runs
from kubectl_olm.kube.finding import Finding, Severity, apply_overrides, errors
from kubectl_olm.kube.health.rollout import pods_of
from kubectl_olm.kube.objects import Obj, map_at, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.catalogs import global_catalog_namespace
from kubectl_olm.olm.controllers import own_csv, own_server
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.groups import blames_its_group
from kubectl_olm.olm.health.packages_api import certificate_flaw
from kubectl_olm.olm.health.status import status_of
from kubectl_olm.olm.kinds import CATALOG, CSV, PACKAGES_API, PACKAGESERVER, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.replacement import adopter_of, replaced_without_approval
from kubectl_olm.olm.versions.release import ReleaseFacts

_MOST_EVIDENCE = 12
_MOST_NAMED = 5
# What any change of OLM passes through.
_OF_A_ROLLOUT = (
    *(Code.MIXED_VERSIONS, Code.NOT_ROLLED_OUT, Code.PACKAGESERVER_NOT_READY, Code.PACKAGESERVER_STUCK),
    *(Code.PACKAGES_API_DOWN, Code.PACKAGES_API_UNREACHABLE, Code.BAD_CERTIFICATE),
)


def diagnose(snapshot: OlmSnapshot, facts: ReleaseFacts, namespace: str | None = None) -> tuple[Finding, ...]:
    operators, own = snapshot.operators(namespace), CSV.ref(PACKAGESERVER, snapshot.namespace or "")
    catalogs = [each for each in snapshot.all(CATALOG) if _is_in_reach(snapshot, each, namespace)]
    subscribed = {Ref.of(csv) for operator in operators for csv in operator.csvs}
    csvs = [csv for csv in snapshot.all(CSV, namespace) if Ref.of(csv) != own]
    found = [*_of_operators(snapshot, operators), *_of_catalogs(snapshot, catalogs)]
    found += (*failed_without_subscription(snapshot, namespace), *orphaned_finalizers(snapshot, namespace))
    for csv in (each for each in csvs if Ref.of(each) not in subscribed):
        found += (
            group_finding(snapshot, namespace_of(csv)) or each.finding for each in csv_causes(snapshot, csv)
        )
    return _together(snapshot, olm_findings(snapshot, facts), found, csvs)


def diagnose_one(operator: Operator, facts: ReleaseFacts) -> tuple[Finding, ...]:
    """One operator, and what it depends on: other operators, their catalogs, and OLM."""
    snapshot, operators = operator.snapshot, [operator]
    for each in operators:  # which grows meanwhile
        own = {CSV.ref(name, each.ref.namespace) for name in each.csv_names}
        operators += (
            other
            for other in each.neighbours
            if other.ref not in (known.ref for known in operators) and own & set(required_by(other))
        )
    csvs = [csv for each in operators for csv in each.csvs]
    catalogs = filter(None, (snapshot.get(each.catalog_ref) for each in operators))
    relevant = (PACKAGES_API, *map(Ref.of, csvs))
    of_olm = [
        each
        for each in olm_findings(snapshot, facts)
        if each.code not in (Code.DEAD_APISERVICE, Code.STRANDED_FINALIZER) or each.ref in relevant
    ]
    return _together(
        snapshot, of_olm, [*_of_operators(snapshot, operators), *_of_catalogs(snapshot, catalogs)], csvs
    )


def olm_findings(snapshot: OlmSnapshot, facts: ReleaseFacts) -> list[Finding]:
    findings, csv = list(status_of(snapshot, facts).findings), own_csv(snapshot)
    remains = [
        *olm_itself.dead_api_services(snapshot),
        *olm_itself.stranded_finalizers(snapshot, facts),
        *olm_itself.run_time_leftovers(snapshot),
    ]
    group = group_finding(snapshot, namespace_of(csv)) if csv and phase_of(csv) != "Succeeded" else None
    causes = [*remains, *filter(None, [certificate_flaw(snapshot), group])]
    findings = [each for each in findings if not (remains and each.code is Code.NOT_INSTALLED)]
    server = own_server(snapshot)
    of_server = {PACKAGES_API, *map(Ref.of, pods_of(snapshot, server) if server else ())}
    for index, cause in enumerate(causes):
        if cause.code is Code.BAD_CERTIFICATE or cause.ref == PACKAGES_API:
            symptoms = [
                each for each in findings if each.ref in of_server or each.code is Code.BAD_CERTIFICATE
            ]
            causes[index] = with_symptoms(cause, symptoms)
            findings = [each for each in findings if each not in symptoms]
    findings = [*causes, *findings]
    unready = [each for each in findings if each.code is Code.PACKAGESERVER_NOT_READY]
    if unready and (others := [each for each in errors(findings) if each not in unready]):
        findings = [
            with_symptoms(each, unready) if each is others[0] else each
            for each in findings
            if each not in unready
        ]
    changed, rolling = is_being_changed(snapshot), is_olm_rolling(snapshot)
    rolling |= not group and blames_its_group(map_at(csv, "status"))
    return [
        *(
            replace(unfinished_finding(run), severity=Severity.WARNING)
            for run in unfinished_runs(snapshot.runs)
        ),
        *(
            as_transient(each, passing=changed or (rolling and each.code in _OF_A_ROLLOUT))
            for each in findings
        ),
        *olm_itself.restarting(snapshot),
        *olm_itself.flapping(snapshot, [csv] if csv else []),
    ]


def _is_in_reach(snapshot: Snapshot, catalog: Obj, namespace: str | None) -> bool:
    shared = global_catalog_namespace(snapshot)
    return None in (namespace, shared) or namespace_of(catalog) in (namespace, shared)


def _of_operators(snapshot: OlmSnapshot, operators: list[Operator]) -> Iterator[Finding]:
    copies = DuplicateInstalls(snapshot)
    for operator in operators:
        yield from (replace(cause.finding, affects=(operator.ref,)) for cause in causes_of(operator, copies))


def _of_catalogs(snapshot: Snapshot, catalogs: Iterable[Obj]) -> Iterator[Finding]:
    return filter(
        None, (rule(snapshot, each) for each in catalogs for rule in (why_not_serving, why_outdated))
    )


def _together(
    snapshot: OlmSnapshot, of_olm: list[Finding], found: list[Finding], csvs: list[Obj]
) -> tuple[Finding, ...]:
    """Under a broken OLM, an operator that merely waits is no news."""
    if errors(of_olm):
        found = [
            each for each in found if each.severity is Severity.ERROR or each.code is Code.APPROVAL_PENDING
        ]
    merged = (
        _with_consequence(snapshot, with_call_obstacles(snapshot, each))
        for each in _merged([*of_olm, *found])
    )
    return apply_overrides([*merged, *olm_itself.flapping(snapshot, csvs)])


def _with_consequence(snapshot: OlmSnapshot, finding: Finding) -> Finding:
    """Whoever mends what holds up an upgrade sets that upgrade off."""
    if finding.code is Code.NO_UPGRADE_PATH:
        return finding
    orphan = finding.ref and finding.code is Code.ORPHANED_CSV and snapshot.get(finding.ref)
    heir = adopter_of(snapshot, orphan) if orphan else None
    operators = (
        Operator(snapshot, snapshot.objects[ref])
        for ref in finding.affects
        if SUBSCRIPTION.matches(ref) and ref in snapshot.objects
    )
    replaced = [
        csv
        for operator in operators
        if operator.package or len(operator.csv_names) > 1
        for csv in replaced_without_approval(
            operator, orphan if orphan and heir and heir.ref == operator.ref else None
        )
    ]
    if not replaced:
        return finding
    consequence = (
        f"Once this is mended, OLM may replace {some(replaced, _MOST_NAMED)} without asking."
        " Claims, Secrets and custom resources that only the old CSV owns are then deleted"
    )
    return replace(finding, message=f"{finding.message}. {consequence}")


def _merged(findings: list[Finding]) -> Iterator[Finding]:
    alike: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        alike.setdefault((finding.code, finding.message), []).append(finding)
    for group in alike.values():
        first = min(group, key=lambda each: list(Severity).index(each.severity))
        affects = tuple(sorted({ref for each in group for ref in each.affects}))
        unnamed = [ref.path for ref in affects if SUBSCRIPTION.matches(ref) and str(ref) not in first.message]
        message = first.message + (f". Subscriptions affected: {join(unnamed)}" if unnamed else "")
        evidence = tuple(dict.fromkeys(line for each in group for line in each.evidence))[:_MOST_EVIDENCE]
        yield replace(first, message=message, evidence=evidence, affects=affects)
