"""Whether an operator is in a state to be changed."""

from collections.abc import Iterator

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.kube.errors import NotRecordedError
from kubectl_olm.kube.finding import Finding, error, warning
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import phase_of, version_of
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.other_owners import is_under_operator_policy, subscription_owner
from kubectl_olm.olm.subscriptions import command


def owner_findings(subscription: Obj, *, edits_it: bool = True) -> Iterator[Finding]:
    """Most owners have no say in a change that leaves the Subscription as it is, such as an approval."""
    if (owner := subscription_owner(subscription)) and (edits_it or is_under_operator_policy(subscription)):
        tool, ref, mark = one_line(owner[0]), Ref.of(subscription), owner[1]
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
    elif operator.has_old_catalog_plan:
        catalogs = join(each.path for each in operator.former_catalogs)
        message = f"its InstallPlan dates from before the move away from catalog {catalogs}"
        yield warning(Code.INSTALL_PLAN_STALE, one_line(f"{message}; an upgrade replaces it"), ref)
    elif operator.incoming_csv:
        message = f"OLM has not finished its hop to {version_of(operator.incoming_csv)}"
        yield error(Code.CSV_NOT_SUCCEEDED, message, ref, f"wait, or ask why: {doctor}")
    elif csv and phase_of(csv) != "Succeeded":
        yield error(
            Code.CSV_NOT_SUCCEEDED, f"{Ref.of(csv)} is {phase_of(csv) or 'new'}, not Succeeded", ref, doctor
        )
    elif not operator.is_known:
        yield error(Code.CANNOT_READ, f"the CSV or InstallPlan of {ref} is {NotRecordedError.REASON}", ref)
    elif not (csv or operator.pending):
        yield error(Code.NOT_INSTALLED_YET, "it has no CSV, and no InstallPlan awaits approval", ref, doctor)
    if operator.failed_condition("ResolutionFailed"):
        message = (
            f"OLM could not resolve its namespace: {quoted(operator.failed_condition('ResolutionFailed'))}"
        )
        yield warning(Code.RESOLUTION_FAILED, message, ref, doctor)
