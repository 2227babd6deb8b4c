"""Asks the API server whether the user may run a plan."""

from kubectl_olm.cluster.access import denied, is_allowed
from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.errors import ApiError
from kubectl_olm.execution.image_check import probe_pods
from kubectl_olm.model.finding import Finding, Severity, warning
from kubectl_olm.model.permission import EVERYTHING
from kubectl_olm.model.plan import Plan
from kubectl_olm.planning.permissions import denial_findings, needs_of


def permission_findings(
    api: Api, plan: Plan, severity: Severity, first_run: bool, check_images: bool
) -> list[Finding]:
    try:
        if not plan.steps or is_allowed(api, EVERYTHING):
            return []
        needs = needs_of(plan, api.kind_of, first_run, check_images and bool(probe_pods(plan)))
        refused = [each for each in denied(api, needs) if not needs[each] or denied(api, needs[each])]
    except ApiError as problem:
        return [warning("cannot-read", f"your permissions could not be checked: {problem}")]
    return denial_findings(refused, severity)
