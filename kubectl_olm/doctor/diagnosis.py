"""Puts the findings about OLM and its operators together: each cause once, with all that it affects."""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, some
from kubectl_olm.doctor.causes import Cause, InstallStage, causes_of, csv_causes, with_symptoms
from kubectl_olm.doctor.rules import olm_itself
from kubectl_olm.doctor.rules.catalogs import why_not_serving, why_outdated
from kubectl_olm.doctor.rules.groups import group_finding
from kubectl_olm.doctor.rules.namespaces import orphaned_finalizers
from kubectl_olm.doctor.rules.pins import pins_of_no_operator
from kubectl_olm.doctor.rules.plans import failed_without_subscription
from kubectl_olm.doctor.rules.subscriptions import resolver_message
from kubectl_olm.doctor.rules.webhooks import with_call_obstacles
from kubectl_olm.doctor.transient import as_transient, is_olm_rolling, is_run_under_way
from kubectl_olm.kube import kinds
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
from kubectl_olm.olm.health.status import status_of, unfinished_run_warnings
from kubectl_olm.olm.kinds import CATALOG, CSV, PACKAGES_API, PACKAGESERVER, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.pins import is_pin
from kubectl_olm.olm.relations import adopter_of, replaced_without_approval, with_dependencies
from kubectl_olm.olm.versions.release import ReleaseFacts

_MOST_EVIDENCE = 12
_MOST_NAMED = 5
# OLM reports these on every Subscription of a namespace, so the finding's object is only one of many.
_OF_A_NAMESPACE = (Code.RESOLUTION_FAILED, Code.WRONG_CATALOG, Code.UNPACK_FAILED, Code.UNPACK_WAITING)
_OF_GROUPS = (Code.NO_OPERATOR_GROUP, Code.TOO_MANY_OPERATOR_GROUPS)
# Any rollout of OLM causes these for a while.
_OF_A_ROLLOUT = (
    *(Code.MIXED_VERSIONS, Code.NOT_ROLLED_OUT, Code.PACKAGESERVER_NOT_READY, Code.PACKAGESERVER_STUCK),
    *(Code.PACKAGES_API_DOWN, Code.PACKAGES_API_UNREACHABLE, Code.BAD_CERTIFICATE),
)


def diagnose(snapshot: OlmSnapshot, facts: ReleaseFacts, namespace: str | None = None) -> tuple[Finding, ...]:
    """OLM, and the catalogs and operators of one namespace or of all."""
    operators, own = snapshot.operators(namespace), CSV.ref(PACKAGESERVER, snapshot.namespace or "")
    catalogs = [each for each in snapshot.all(CATALOG) if _is_visible(snapshot, each, namespace)]
    csvs = [csv for csv in snapshot.all(CSV, namespace) if Ref.of(csv) != own and not is_pin(csv)]
    causes = [*_of_operators(operators), *_of_catalogs(snapshot, catalogs)]
    causes += (Cause(InstallStage.PLAN, each) for each in failed_without_subscription(snapshot, namespace))
    causes += (Cause(InstallStage.CSV, each) for each in orphaned_finalizers(snapshot, namespace))
    causes += (Cause(InstallStage.RESOLUTION, each) for each in pins_of_no_operator(snapshot, namespace))
    subscribed = {Ref.of(csv) for operator in operators for csv in operator.csvs}
    for csv in (each for each in csvs if Ref.of(each) not in subscribed):
        for cause in csv_causes(snapshot, csv):
            group = group_finding(snapshot, namespace_of(csv))
            causes.append(Cause(InstallStage.GROUP, group) if group else cause)
    return _combined(snapshot, olm_findings(snapshot, facts), causes, csvs)


def diagnose_one(operator: Operator, facts: ReleaseFacts) -> tuple[Finding, ...]:
    """One operator, and what it depends on: other operators, their catalogs, and OLM."""
    snapshot, operators = operator.snapshot, with_dependencies(operator)
    csvs = [csv for each in operators for csv in each.csvs]
    catalogs = filter(None, (snapshot.get(each.catalog_ref) for each in operators))
    relevant = (PACKAGES_API, *map(Ref.of, csvs))
    of_olm = [
        each
        for each in olm_findings(snapshot, facts)
        if each.code not in (Code.DEAD_APISERVICE, Code.STRANDED_FINALIZER) or each.ref in relevant
    ]
    return _combined(snapshot, of_olm, [*_of_operators(operators), *_of_catalogs(snapshot, catalogs)], csvs)


def olm_findings(snapshot: OlmSnapshot, facts: ReleaseFacts) -> list[Finding]:
    """What `status` finds in OLM itself, folded under the deeper causes that only `doctor` looks for."""
    findings, csv = list(status_of(snapshot, facts).findings), own_csv(snapshot)
    left_over = [
        *olm_itself.dead_api_services(snapshot),
        *olm_itself.stranded_finalizers(snapshot, facts),
        *olm_itself.run_time_leftovers(snapshot),
    ]
    group = group_finding(snapshot, namespace_of(csv)) if csv and phase_of(csv) != "Succeeded" else None
    causes = [*left_over, *filter(None, [certificate_flaw(snapshot), group])]
    findings = [each for each in findings if not (left_over and each.code is Code.NOT_INSTALLED)]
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
    changed, rolling = is_run_under_way(snapshot), is_olm_rolling(snapshot)
    rolling |= not group and blames_its_group(map_at(csv, "status"))
    return [
        *unfinished_run_warnings(snapshot.runs),
        *(as_transient(each, when=changed or (rolling and each.code in _OF_A_ROLLOUT)) for each in findings),
        *olm_itself.restarting(snapshot),
        *olm_itself.flapping(snapshot, [csv] if csv else []),
    ]


def _is_visible(snapshot: Snapshot, catalog: Obj, namespace: str | None) -> bool:
    shared = global_catalog_namespace(snapshot)
    return None in (namespace, shared) or namespace_of(catalog) in (namespace, shared)


def _of_operators(operators: list[Operator]) -> Iterator[Cause]:
    for operator in operators:
        for cause in causes_of(operator):
            yield replace(cause, finding=replace(cause.finding, affects=(operator.ref,)))


def _of_catalogs(snapshot: Snapshot, catalogs: Iterable[Obj]) -> Iterator[Cause]:
    findings = (rule(snapshot, Ref.of(each)) for each in catalogs for rule in (why_not_serving, why_outdated))
    return (Cause(InstallStage.CATALOG, each) for each in findings if each)


def _combined(
    snapshot: OlmSnapshot, of_olm: list[Finding], causes: list[Cause], csvs: list[Obj]
) -> tuple[Finding, ...]:
    """Each cause once. While OLM itself is broken, operators that merely wait are left out."""
    # Of OLM's own findings, an operator can share only one about the OperatorGroups of OLM's namespace.
    alike = {
        _identity(snapshot, each, None) if each.code in _OF_GROUPS else object(): [each] for each in of_olm
    }
    is_olm_broken = bool(errors(of_olm))
    for cause in causes:
        finding = cause.finding
        if not is_olm_broken or finding.severity is Severity.ERROR or finding.code is Code.APPROVAL_PENDING:
            alike.setdefault(_identity(snapshot, finding, cause.csv), []).append(finding)
    merged = (
        _with_consequence(snapshot, with_call_obstacles(snapshot, _merged(each))) for each in alike.values()
    )
    return apply_overrides([*merged, *olm_itself.flapping(snapshot, csvs)])


def _identity(snapshot: OlmSnapshot, finding: Finding, csv: Ref | None) -> Hashable:
    """Equal for findings that have one cause."""
    code, ref = finding.code, finding.ref
    if ref is None or code is Code.FINALIZERS_ORPHANED:  # a namespace has one of those for each CRD
        return object()
    if kinds.CRD.matches(ref):  # it may fail an InstallPlan in each of several namespaces
        return (code, ref, finding.affects[0].namespace) if finding.affects else object()
    if code not in _OF_A_NAMESPACE or not SUBSCRIPTION.matches(ref):
        return code, ref, csv
    operator = snapshot.operator(snapshot.objects[ref])
    return (
        code,
        ref.namespace,
        operator.catalog_ref if code is Code.WRONG_CATALOG else resolver_message(operator),
    )


def _with_consequence(snapshot: OlmSnapshot, finding: Finding) -> Finding:
    """Warns where fixing the cause lets an upgrade go ahead unchecked."""
    if finding.code in (Code.NO_UPGRADE_PATH, Code.DEPRECATED):
        return finding
    orphan = finding.ref and finding.code is Code.ORPHANED_CSV and snapshot.get(finding.ref)
    adopter = adopter_of(snapshot, orphan) if orphan else None
    operators = (
        snapshot.operator(snapshot.objects[ref])
        for ref in finding.affects
        if SUBSCRIPTION.matches(ref) and ref in snapshot.objects
    )
    replaced = [
        csv
        for operator in operators
        if operator.package or len(operator.csv_names) > 1
        for csv in replaced_without_approval(
            operator, orphan if orphan and adopter and adopter.ref == operator.ref else None
        )
    ]
    if not replaced:
        return finding
    consequence = (
        f"Once this is fixed, OLM may replace {some(replaced, _MOST_NAMED)} without asking."
        " Claims, Secrets and custom resources that only the old CSV owns are then deleted"
    )
    return replace(finding, message=f"{finding.message}. {consequence}")


def _merged(alike: list[Finding]) -> Finding:
    """The most severe, with the evidence of all and the Subscriptions that they affect."""
    first = min(alike, key=lambda each: list(Severity).index(each.severity))
    affects = tuple(sorted({ref for each in alike for ref in each.affects}))
    named = None if first.code in _OF_A_NAMESPACE else first.ref
    others = [ref.path for ref in affects if SUBSCRIPTION.matches(ref) and ref != named]
    message = first.message + (f". Subscriptions affected: {join(others)}" if others else "")
    evidence = tuple(dict.fromkeys(line for each in alike for line in each.evidence))[:_MOST_EVIDENCE]
    return replace(first, message=message, evidence=evidence, affects=affects)
