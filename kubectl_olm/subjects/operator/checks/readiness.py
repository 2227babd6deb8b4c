"""Whether an operator is in a state to be changed."""

from collections.abc import Iterator

from kubectl_olm.base.codes import Code
from kubectl_olm.kube.commands import patch
from kubectl_olm.kube.errors import NotRecordedError
from kubectl_olm.kube.finding import Finding, error, warning
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.bundles import version_of
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.health.other_owners import other_owner
from kubectl_olm.subjects.operator.standing import Operator, command


def owner_findings(subscription: Obj) -> Iterator[Finding]:
    if owner := other_owner([subscription]):
        tool, ref, mark = owner
        message = f"{tool} manages {ref} (it has {mark}), and would undo or fight the change"
        yield error(
            Code.MANAGED_ELSEWHERE, message, ref, f"change it through {tool}; or --allow managed-elsewhere"
        )


def state_findings(operator: Operator) -> Iterator[Finding]:
    """OLM replaces only a CSV that has succeeded."""
    doctor, ref, csv = command("doctor", operator.ref), operator.ref, operator.csv
    if operator.has_failed_plan or operator.has_lost_plan:
        fate = "has failed" if operator.has_failed_plan else "is gone"
        message = f"its InstallPlan {fate}; an upgrade replaces it"
        yield warning(Code.INSTALL_PLAN_STALE, message, ref)
    elif operator.arriving:
        message = f"OLM has not finished its hop to {version_of(operator.arriving)}"
        yield error(Code.CSV_NOT_SUCCEEDED, message, ref, f"wait, or ask why: {doctor}")
    elif csv and phase_of(csv) != "Succeeded":
        yield error(
            Code.CSV_NOT_SUCCEEDED, f"{Ref.of(csv)} is {phase_of(csv) or 'new'}, not Succeeded", ref, doctor
        )
    elif not operator.is_known:
        yield error(Code.CANNOT_READ, f"the CSV or InstallPlan of {ref} is {NotRecordedError.REASON}", ref)
    elif not (csv or operator.pending):
        yield error(Code.NOT_INSTALLED_YET, "it has no CSV, and no InstallPlan awaits approval", ref, doctor)
    if operator.complaint("ResolutionFailed"):
        message = f"OLM could not resolve its namespace: {quoted(operator.complaint('ResolutionFailed'))}"
        yield warning(Code.RESOLUTION_FAILED, message, ref, doctor)


def left_manual(subscription: Ref, why: str) -> Finding:
    message = f"{subscription} was Automatic, and is left Manual {why}"
    fix = f"to let OLM go on: {patch(subscription, spec={'installPlanApproval': 'Automatic'})}"
    return warning(Code.LEFT_MANUAL, message, subscription, fix)
