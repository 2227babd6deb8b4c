"""Finds what holds one operator up.

A rule is a function from a operator, or from a snapshot and a CSV, to a finding or None. To add one,
write it and name it in a table here, under the link that it would break.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line
from kubectl_olm.doctor.rules import csvs, groups, plans, resolution, unexplained, unpacking, upgrades
from kubectl_olm.doctor.rules.duplicates import DuplicateInstalls
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import is_outgoing, phase_of
from kubectl_olm.olm.operators import OlmSnapshot, Operator


class LinkKind(StrEnum):
    CATALOG = "catalog"
    PACKAGE = "package"
    RESOLUTION = "resolution"
    UNPACK = "unpack"
    PLAN = "plan"
    GROUP = "group"
    CSV = "csv"
    PODS = "pods"


@dataclass(frozen=True)
class Cause:
    link: LinkKind
    finding: Finding
    csv: Ref | None = None  # of a operator's several


# Within a table the first rule to speak wins: the later ones would report its symptoms.
_CHOOSING: tuple[tuple[LinkKind, Callable[[Operator], Finding | None]], ...] = (
    (LinkKind.CATALOG, resolution.unreadable_catalog),
    (LinkKind.CATALOG, resolution.own_catalog),
    (LinkKind.PACKAGE, resolution.wrong_field),
    (LinkKind.RESOLUTION, resolution.orphaned_csv),
    (LinkKind.RESOLUTION, resolution.unresolved),
    (LinkKind.RESOLUTION, upgrades.no_path),
)
_INSTALLING: tuple[tuple[LinkKind, Callable[[Operator], Finding | None]], ...] = (
    (LinkKind.CSV, plans.missing_csv),
    (LinkKind.UNPACK, unpacking.unpack_failure),
    (LinkKind.PLAN, plans.awaiting_approval),
    (LinkKind.PLAN, plans.failed_plan),
    (LinkKind.PLAN, plans.missing_plan),
)
_STARTING: tuple[tuple[LinkKind, Callable[[OlmSnapshot, Obj], Finding | None]], ...] = (
    (LinkKind.GROUP, groups.unsupported_mode),
    (LinkKind.CSV, csvs.missing_account),
    (LinkKind.CSV, csvs.changed_selector),
    (LinkKind.CSV, csvs.refused_install),
    (LinkKind.CSV, upgrades.held_upgrade),
    (LinkKind.CSV, csvs.unmet_requirements),
    (LinkKind.PODS, csvs.failing_pods),
    (LinkKind.PODS, csvs.unhealthy_deployment),
    (LinkKind.CSV, csvs.not_succeeded),
)
# OLM may call a CSV Succeeded for minutes after these have gone wrong.
_AT_ANY_PHASE = (csvs.missing_account, csvs.failing_pods, csvs.unhealthy_deployment)
# These say only that something is amiss; a failed plan, a second copy or the OperatorGroups say why.
_VAGUE = (Code.RESOLUTION_FAILED, Code.CSV_NOT_SUCCEEDED, Code.REQUIREMENTS_NOT_MET)


def causes_of(operator: Operator, copies: DuplicateInstalls) -> list[Cause]:
    causes = _own_causes(operator, copies)
    if not causes and not operator.is_installed:
        # While a CSV is being replaced, OLM resolves nothing else in its namespace.
        upgrading = filter(None, map(operator.snapshot.operator_of, resolution.unreferenced_csvs(operator)))
        held_by = (cause for other in upgrading for cause in _own_causes(other, copies))
        causes = [Cause(LinkKind.RESOLUTION, each.finding) for each in held_by]
    return causes or _first([(LinkKind.RESOLUTION, unexplained.anything_else(operator))])


def _own_causes(operator: Operator, copies: DuplicateInstalls) -> list[Cause]:
    causes = _first((link, rule(operator)) for link, rule in _CHOOSING)
    running = _running_causes(operator)
    if group := groups.group_finding(operator.snapshot, operator.ref.namespace):
        return _explained_by(Cause(LinkKind.GROUP, group), causes + running)
    if second := copies.finding(operator):
        return _explained_by(
            Cause(LinkKind.CSV if operator.csvs else LinkKind.RESOLUTION, second), causes + running
        )
    of_install = [] if operator.is_settled else _first((link, rule(operator)) for link, rule in _INSTALLING)
    if of_install and plans.plan_failure(operator):
        return causes + _explained_by(of_install[0], running)
    return causes + of_install + running


def _running_causes(operator: Operator) -> list[Cause]:
    causes = [cause for csv in operator.csvs for cause in csv_causes(operator.snapshot, csv)]
    if (old := upgrades.waits_for(operator)) and causes[-1:] and causes[-1].csv == Ref.of(old):
        return [replace(causes[-1], finding=upgrades.with_blocked_upgrade(causes[-1].finding, operator, old))]
    return causes


def csv_causes(snapshot: OlmSnapshot, csv: Obj) -> list[Cause]:
    """One that is being replaced leaves the reporting to its successor, but for its pods."""
    is_stuck = phase_of(csv) != "Succeeded" and not is_outgoing(csv)
    rules = (each for each in _STARTING if is_stuck or each[1] in _AT_ANY_PHASE)
    return [
        replace(each, csv=Ref.of(csv)) for each in _first((link, rule(snapshot, csv)) for link, rule in rules)
    ]


def _explained_by(cause: Cause, others: list[Cause]) -> list[Cause]:
    symptoms = [each for each in others if each.finding.code in _VAGUE]
    explained = replace(cause, finding=with_symptoms(cause.finding, (each.finding for each in symptoms)))
    return [*(each for each in others if each not in symptoms), explained]


def with_symptoms(cause: Finding, symptoms: Iterable[Finding]) -> Finding:
    lines = (each.message.replace(unexplained.UNEXPLAINED, "") for each in symptoms)
    return replace(cause, evidence=(*cause.evidence, *(f"symptom: {one_line(line, 300)}" for line in lines)))


def _first(verdicts: Iterable[tuple[LinkKind, Finding | None]]) -> list[Cause]:
    return next(([Cause(link, finding)] for link, finding in verdicts if finding), [])
