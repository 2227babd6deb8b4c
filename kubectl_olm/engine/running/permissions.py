"""Asks the API server whether the user may run a proposal."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.engine.history.lock import HISTORY_NAMESPACE
from kubectl_olm.engine.model import RequiredPermissions
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import EVERYTHING, ClusterReader, Permission
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.finding import Finding, Severity, warning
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
        return _denials([each for each in denied(needs) if not needs[each] or denied(needs[each])], severity)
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
            needs[
                Permission(kind.group, kind.plural, "get" if ref.name else "list", ref.namespace, ref.name)
            ] = ()
    for step in (*proposal.prelude_steps, *plan.steps):
        if kind := cluster.kind_of(step.ref):
            needs |= step.action.permissions(step, plan, kind)
    return needs


def _denials(denied: Iterable[Permission], severity: Severity) -> list[Finding]:
    groups: dict[tuple[str, str], tuple[dict[str, None], dict[str, None]]] = defaultdict(lambda: ({}, {}))
    for each in sorted(denied):
        verbs, names = groups[f"{each.resource}.{each.group}".rstrip("."), each.namespace]
        verbs[each.verb] = None
        names.update({each.name: None} if each.name else {})
    return [
        Finding(
            Code.PERMISSION_DENIED,
            severity,
            f"you may not {join(verbs)} {resource}"
            + (f" ({join(names)})" if names else "")
            + (f" in namespace {namespace}" if namespace else ""),
            fix="run it as a cluster admin, or ask for this permission",
        )
        for (resource, namespace), (verbs, names) in groups.items()
    ]
