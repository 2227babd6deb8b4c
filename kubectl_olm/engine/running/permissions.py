"""Asks the API server whether the user may run a proposal."""

from collections.abc import Collection

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.engine.history.lock import HISTORY_NAMESPACE
from kubectl_olm.engine.model import RequiredPermissions
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import EVERYTHING, ClusterReader, Permission
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.finding import Finding, Severity, warning
from kubectl_olm.kube.objects import grouped
from kubectl_olm.kube.reader import workers

_CHECKPOINT_VERBS = {
    kinds.SECRET: ("get", "create", "patch", "delete"),
    kinds.CONFIG_MAP: ("list", "create", "patch", "delete"),
    kinds.LEASE: ("get", "create", "update"),
}


def permission_findings(cluster: ClusterReader, proposal: Proposal, severity: Severity) -> list[Finding]:
    def denied(permissions: Collection[Permission]) -> list[Permission]:
        answers = workers.map(cluster.allows, permissions)
        return [each for each, is_allowed in zip(permissions, answers, strict=True) if not is_allowed]

    try:
        if not proposal.plan.steps or cluster.allows(EVERYTHING):
            return []
        needs = _needs_of(cluster, proposal)
        lacking = sorted(each for each in denied(needs) if not needs[each] or denied(needs[each]))
        groups = grouped(lacking, lambda each: [(each.group, each.resource, each.namespace)])
        return [_denial(each, severity) for each in groups.values()]
    except ApiError as problem:
        return [warning(Code.CANNOT_READ, f"your permissions could not be checked: {problem}")]


def _needs_of(cluster: ClusterReader, proposal: Proposal) -> RequiredPermissions:
    plan = proposal.plan
    needs: RequiredPermissions = {
        Permission(kind.group, kind.plural, verb, HISTORY_NAMESPACE): ()
        for kind, verbs in _CHECKPOINT_VERBS.items()
        for verb in verbs
    }
    if proposal.is_first_run:
        needs[Permission("", kinds.NAMESPACE.plural, "create")] = ()
    for ref in plan.subject.observed(plan.namespace):
        if kind := cluster.kind_of(ref):
            verb = "get" if ref.name else "list"
            needs[Permission(kind.group, kind.plural, verb, ref.namespace, ref.name)] = ()
    for step in (*proposal.prelude_steps, *plan.steps):
        if kind := cluster.kind_of(step.ref):
            needs |= step.action.permissions(step, plan, kind)
    return needs


def _denial(denied: list[Permission], severity: Severity) -> Finding:
    """For permissions on one resource in one namespace."""
    first, verbs = denied[0], dict.fromkeys(each.verb for each in denied)
    message = f"you may not {join(verbs)} {first.resource}.{first.group}".rstrip(".")
    if names := dict.fromkeys(each.name for each in denied if each.name):
        message += f" ({join(names)})"
    message += f" in namespace {first.namespace}" if first.namespace else ""
    fix = "run it as a cluster admin, or ask for this permission"
    return Finding(Code.PERMISSION_DENIED, severity, message, fix=fix)
