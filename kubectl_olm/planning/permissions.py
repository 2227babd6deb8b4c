"""What RBAC must allow for a plan to run."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import product

from kubectl_olm.model import kinds
from kubectl_olm.model.finding import Finding, Severity
from kubectl_olm.model.kinds import Kind
from kubectl_olm.model.objects import Obj, dig, listed
from kubectl_olm.model.permission import EVERYTHING, Permission
from kubectl_olm.model.plan import WRITES, Action, Plan, Step
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.text import join

# A permission, and the ones that together would do in its place.
Needs = dict[Permission, tuple[Permission, ...]]

_CHECKPOINT_VERBS = {
    kinds.SECRET: ("get", "create", "patch", "delete"),
    kinds.CONFIG_MAP: ("list", "create", "patch", "delete"),
    kinds.LEASE: ("get", "create", "update"),
}


def _on(kind: Kind, verbs: Iterable[str], namespace: str = "", name: str = "") -> Iterator[Permission]:
    return (Permission(kind.group, kind.plural, verb, namespace, name) for verb in verbs)


def needs_of(plan: Plan, kind_of: Callable[[Ref], Kind | None], first_run: bool, probes: bool) -> Needs:
    plain = [
        each
        for kind, verbs in _CHECKPOINT_VERBS.items()
        for each in _on(kind, verbs, kinds.CHECKPOINT_NAMESPACE)
    ]
    plain += _on(kinds.NAMESPACE, ["create"] if first_run else [])
    plain += _on(kinds.POD, ("create", "get", "delete") if probes else (), plan.namespace)
    plain += [
        each
        for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD)
        for each in _on(kind, ["list"], plan.namespace)
    ]
    plain += _on(kinds.API_SERVICE, ["get"], name=kinds.PACKAGES_API.name)
    needs: Needs = {}
    for step in plan.steps:
        if kind := kind_of(step.ref):
            place = ("", "") if step.sweep else (step.ref.namespace, step.ref.name)
            plain += _on(kind, _verbs(step, plan), *place)
        if step.action in (*WRITES, Action.STRIP_ANNOTATION):
            needs |= _escalation(step.content or plan.before[step.ref], plan)
    return dict.fromkeys(plain, ()) | needs


def _verbs(step: Step, plan: Plan) -> tuple[str, ...]:
    finding = ("list",) if step.sweep else ()
    if step.action is Action.PRUNE:
        return ("delete", *finding)
    # A rollback deletes what the run has created.
    return (
        ("create", "patch", "delete")
        if step.action in WRITES and step.ref not in plan.before
        else ("patch", *finding)
    )


def _escalation(obj: Obj, plan: Plan) -> Needs:
    """RBAC lets you write a role, or bind one, only if you hold all that it grants or a special verb."""
    ref, granted = Ref.of(obj), dig(obj, "roleRef")
    if ref.group != kinds.ROLE.group:
        return {}
    kind = kinds.ROLE if (granted or obj)["kind"] == kinds.ROLE.name else kinds.CLUSTER_ROLE
    role_ref = kind.ref(granted["name"] if granted else ref.name, ref.namespace)
    role = next(
        (step.content for step in plan.steps if step.ref == role_ref and step.content),
        plan.before.get(role_ref),
    )
    held = [
        Permission(group, resource, verb, ref.namespace)
        for rule in listed(role, "rules")
        for group, resource, verb in product(
            *(listed(rule, key) for key in ("apiGroups", "resources", "verbs"))
        )
    ]
    special = Permission(
        kind.group, kind.plural, "bind" if granted else "escalate", ref.namespace, role_ref.name
    )
    return {special: tuple(held) or (EVERYTHING,)}


def denial_findings(denied: Iterable[Permission], severity: Severity) -> list[Finding]:
    groups: dict[tuple[str, str], tuple[dict[str, None], dict[str, None]]] = defaultdict(lambda: ({}, {}))
    for each in sorted(denied):
        verbs, names = groups[f"{each.resource}.{each.group}".rstrip("."), each.namespace]
        verbs[each.verb] = None
        names.update({each.name: None} if each.name else {})
    return [
        Finding(
            "permission-denied",
            severity,
            f"you may not {join(verbs)} {resource}"
            + (f" ({join(names)})" if names else "")
            + (f" in namespace {namespace}" if namespace else ""),
            fix="run it as a cluster admin, or ask for this permission",
        )
        for (resource, namespace), (verbs, names) in groups.items()
    ]
