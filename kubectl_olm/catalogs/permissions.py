"""The RBAC permissions that a bundle grants, and those that a new version gains."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join, one_line
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, Severity
from kubectl_olm.kube.objects import dig, list_at, map_at, name_of


class Grant(NamedTuple):
    """One verb on one resource."""

    is_cluster_wide: bool
    group: str
    resource: str
    name: str  # empty for all
    verb: str

    def covers(self, other: "Grant") -> bool:
        is_prefix = self.resource.startswith("/") and self.resource.endswith("*")
        return (
            self.is_cluster_wide >= other.is_cluster_wide
            and self.group in ("*", other.group)
            and (
                self.resource in ("*", other.resource)
                or (is_prefix and other.resource.startswith(self.resource[:-1]))
            )
            and self.name in ("", other.name)
            and self.verb in ("*", other.verb)
        )


def new_permissions(old: Bundle | None, new: Bundle, *, watches_all: bool) -> Iterator[Finding]:
    """Lists them, riskiest first. If the operator watches all namespaces, every one is cluster-wide."""
    held = set(permissions_of(old, watches_all=watches_all)) if old else set()
    broad = [each for each in held if "*" in "".join(each[1:]) or not each.name]
    gained: dict[Grant, set[str]] = defaultdict(set)
    for grant in set(permissions_of(new, watches_all=watches_all)) - held:
        if not any(each.covers(grant) for each in broad):
            gained[grant._replace(verb="")].add(grant.verb)
    if not gained:
        return
    risks = {grant: _risks(grant, verbs) for grant, verbs in gained.items()}
    order = sorted(gained, key=lambda grant: (-len(risks[grant]), not grant.is_cluster_wide, grant))
    tally = Counter(risk for each in risks.values() for risk in each)
    message = f"gains RBAC permissions on {count(len(gained), 'resource')}"
    message += f" ({join(f'{number} {risk}' for risk, number in sorted(tally.items()))})" if tally else ""
    lines = tuple(one_line(_described(grant, gained[grant])) for grant in order)
    yield Finding(Code.NEW_PERMISSIONS, Severity.WARNING if tally else Severity.INFO, message, evidence=lines)


def _risks(grant: Grant, verbs: set[str]) -> list[str]:
    risks = {
        "cluster-wide": grant.is_cluster_wide,
        "by wildcard": "*" in (grant.group, grant.resource, *verbs),
        "on Secrets": grant.group in ("", "*") and grant.resource in ("secrets", "*"),
    }
    return [risk for risk, holds in risks.items() if holds]


def _described(grant: Grant, verbs: set[str]) -> str:
    resource = ".".join(filter(None, (grant.resource, grant.group))) + (
        f" named {grant.name}" if grant.name else ""
    )
    return f"{'cluster-wide' if grant.is_cluster_wide else 'namespaced'}: {join(sorted(verbs))} {resource}"


def permissions_of(bundle: Bundle, *, watches_all: bool) -> Iterator[Grant]:
    install = map_at(bundle.csv, "spec", "install", "spec")
    roles_held = [(True, each) for each in list_at(install, "clusterPermissions")]
    roles_held += [(watches_all, each) for each in list_at(install, "permissions")]
    roles = {(obj["kind"], name_of(obj)): obj for obj in bundle.objects}
    for binding in (obj for obj in bundle.objects if "roleRef" in obj):
        kind, name = (str(dig(binding, "roleRef", key)) for key in ("kind", "name"))
        whole_role = {
            "rules": [{"apiGroups": [""], "resources": [f"{kind} {name}"], "verbs": ["all permissions of"]}]
        }
        roles_held.append(
            (binding["kind"] == kinds.CLUSTER_ROLE_BINDING.name, roles.get((kind, name), whole_role))
        )
    for is_cluster_wide, role in roles_held:
        for rule in list_at(role, "rules"):
            groups, resources, names, verbs, urls = (
                [str(each or "") for each in list_at(rule, key)]
                for key in ("apiGroups", "resources", "resourceNames", "verbs", "nonResourceURLs")
            )
            for parts in product(groups or [""], resources or urls, names or [""], verbs):
                yield Grant(is_cluster_wide, *parts)
