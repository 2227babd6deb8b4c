"""What no rule knows is still reported, in OLM's own words."""

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import one_line
from kubectl_olm.doctor.logs import log_lines
from kubectl_olm.kube.finding import Finding, Severity, describe, error, warning
from kubectl_olm.kube.health.evidence import quoted, warnings_of
from kubectl_olm.kube.objects import list_at
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.olm.operators import Operator

UNEXPLAINED = ", and no rule knows why. OLM says"
_EXPLAINED_ELSEWHERE = (
    *("CatalogSourcesUnhealthy", "ResolutionFailed", "BundleUnpacking", "BundleUnpackFailed"),
    *("InstallPlanPending", "InstallPlanMissing", "InstallPlanFailed"),
)
_SLOW_SECONDS = 300


def anything_else(operator: Operator) -> Finding | None:
    if operator.is_settled:  # its InstallPlan was not read, and each read on demand runs all rules again
        return None
    snapshot, ref, plan = operator.snapshot, operator.ref, operator.install_plan
    evidence = (*warnings_of(snapshot, ref), *log_lines(operator))
    for each in operator.failed_conditions:
        if each.get("type") not in _EXPLAINED_ELSEWHERE:
            report = warning if "Deprecated" in each["type"] or operator.is_installed else error
            message = f"{ref} reports {one_line(each['type'])}"
            message += f"{'' if report is warning else UNEXPLAINED}: {quoted(each)}"
            return report(Code.SUBSCRIPTION_CONDITION, message, ref, describe(ref), evidence)
    if operator.is_installed or not snapshot.knows(CSV, ref.namespace):
        return None
    said = [
        *operator.failed_conditions,
        *(each for each in list_at(plan, "status", "conditions") if each.get("status") == "False"),
    ]
    state = one_line(operator.status.get("state") or "not set")
    conditions = [f"condition: {one_line(each.get('type'))}, {quoted(each)}" for each in said]
    message = f"{ref} has not installed its operator yet (state {state})"
    is_slow = snapshot.age_of(plan or operator.subscription) > _SLOW_SECONDS
    message += ", and no rule knows why" if is_slow else ""
    severity = Severity.WARNING if said or is_slow else Severity.INFO
    return Finding(Code.NOT_INSTALLED_YET, severity, message, ref, describe(ref), (*conditions, *evidence))
