"""Finds why one operator is stuck.

A rule is a function from an operator, or from a snapshot and a CSV, to a finding or None. To add one,
write it and name it in a table here, with the stage of an install that it is about.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from enum import StrEnum

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line
from kubectl_olm.doctor.rules import (
    csvs,
    duplicates,
    groups,
    pins,
    plans,
    resolution,
    subscriptions,
    unpacking,
    upgrades,
)
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import is_outgoing, phase_of
from kubectl_olm.olm.operators import OlmSnapshot, Operator


class InstallStage(StrEnum):
    """The stages of an install, from the catalog to the pods."""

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
    stage: InstallStage
    finding: Finding
    csv: Ref | None = None  # which of the operator's CSVs it is about


# Within a table the first rule with a finding wins: the later ones would report its symptoms.
_RESOLVING: tuple[tuple[InstallStage, Callable[[Operator], Finding | None]], ...] = (
    (InstallStage.CATALOG, resolution.unreadable_catalog),
    (InstallStage.CATALOG, resolution.own_catalog),
    (InstallStage.PACKAGE, resolution.wrong_field),
    (InstallStage.RESOLUTION, resolution.orphaned_csv),
    (InstallStage.RESOLUTION, pins.blocking_pin),
    (InstallStage.RESOLUTION, resolution.unresolved),
    (InstallStage.RESOLUTION, pins.stray_pin),
    (InstallStage.RESOLUTION, upgrades.no_path),
)
_INSTALLING: tuple[tuple[InstallStage, Callable[[Operator], Finding | None]], ...] = (
    (InstallStage.CSV, plans.missing_csv),
    (InstallStage.UNPACK, unpacking.unpack_failure),
    (InstallStage.PLAN, plans.awaiting_approval),
    (InstallStage.PLAN, plans.failed_plan),
    (InstallStage.PLAN, plans.missing_plan),
)
_STARTING: tuple[tuple[InstallStage, Callable[[OlmSnapshot, Obj], Finding | None]], ...] = (
    (InstallStage.GROUP, groups.unsupported_mode),
    (InstallStage.CSV, csvs.missing_account),
    (InstallStage.CSV, csvs.changed_selector),
    (InstallStage.CSV, csvs.refused_install),
    (InstallStage.CSV, upgrades.held_upgrade),
    (InstallStage.CSV, csvs.unmet_requirements),
    (InstallStage.PODS, csvs.failing_pods),
    (InstallStage.PODS, csvs.unhealthy_deployment),
    (InstallStage.CSV, csvs.not_succeeded),
)
# OLM may call a CSV Succeeded for minutes after these have gone wrong.
_AT_ANY_PHASE = (csvs.missing_account, csvs.failing_pods, csvs.unhealthy_deployment)
# These say only that something is wrong; a failed plan, a second copy or the OperatorGroups say why.
_VAGUE = (Code.RESOLUTION_FAILED, Code.CSV_NOT_SUCCEEDED, Code.REQUIREMENTS_NOT_MET)


def causes_of(operator: Operator) -> list[Cause]:
    causes = _own_causes(operator)
    if not causes and not operator.is_installed:
        # While a CSV is being replaced, OLM resolves nothing else in its namespace.
        upgrading = filter(None, map(operator.snapshot.operator_of, resolution.unreferenced_csvs(operator)))
        held_by = (cause for other in upgrading for cause in _own_causes(other))
        causes = [replace(each, stage=InstallStage.RESOLUTION) for each in held_by]
    causes = causes or _first([(InstallStage.RESOLUTION, subscriptions.anything_else(operator))])
    return causes + _first([(InstallStage.PACKAGE, subscriptions.deprecated(operator))])


def _own_causes(operator: Operator) -> list[Cause]:
    causes = _first((stage, rule(operator)) for stage, rule in _RESOLVING)
    running = _running_causes(operator)
    if group := groups.group_finding(operator.snapshot, operator.ref.namespace):
        return _explained_by(Cause(InstallStage.GROUP, group), causes + running)
    if second := duplicates.conflicting_copies(operator):
        return _explained_by(
            Cause(InstallStage.CSV if operator.csvs else InstallStage.RESOLUTION, second), causes + running
        )
    of_install = [] if operator.is_settled else _first((stage, rule(operator)) for stage, rule in _INSTALLING)
    if of_install and plans.plan_failure(operator):
        return causes + _explained_by(of_install[0], running)
    return causes + of_install + running


def _running_causes(operator: Operator) -> list[Cause]:
    causes = [cause for csv in operator.csvs for cause in csv_causes(operator.snapshot, csv)]
    if (old := upgrades.blocking_csv(operator)) and causes[-1:] and causes[-1].csv == Ref.of(old):
        return [replace(causes[-1], finding=upgrades.with_blocked_upgrade(causes[-1].finding, operator, old))]
    if causes and causes[0].csv == Ref.of(operator.csvs[0]):
        causes[0] = replace(causes[0], finding=upgrades.with_cure(causes[0].finding, operator))
    return causes


def csv_causes(snapshot: OlmSnapshot, csv: Obj) -> list[Cause]:
    """Of a CSV that has succeeded or is being replaced, only the workloads are checked."""
    is_stuck = phase_of(csv) != "Succeeded" and not is_outgoing(csv)
    rules = (each for each in _STARTING if is_stuck or each[1] in _AT_ANY_PHASE)
    return [
        replace(each, csv=Ref.of(csv))
        for each in _first((stage, rule(snapshot, csv)) for stage, rule in rules)
    ]


def _explained_by(cause: Cause, others: list[Cause]) -> list[Cause]:
    symptoms = [each for each in others if each.finding.code in _VAGUE]
    explained = replace(cause, finding=with_symptoms(cause.finding, (each.finding for each in symptoms)))
    return [*(each for each in others if each not in symptoms), explained]


def with_symptoms(cause: Finding, symptoms: Iterable[Finding]) -> Finding:
    lines = (f"symptom: {one_line(each.message, 300)}" for each in symptoms)
    return replace(cause, evidence=(*cause.evidence, *lines))


def _first(verdicts: Iterable[tuple[InstallStage, Finding | None]]) -> list[Cause]:
    return next(([Cause(stage, finding)] for stage, finding in verdicts if finding), [])
