"""The rights that a new version gains."""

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


class Right(NamedTuple):
    is_cluster_wide: bool
    group: str
    resource: str
    name: str  # empty for all
    verb: str

    def covers(self, other: "Right") -> bool:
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
    """An operator that watches all namespaces has its namespaced rights in each."""
    held = set(permissions_of(old, watches_all=watches_all)) if old else set()
    broad = [each for each in held if "*" in "".join(each[1:]) or not each.name]
    gained: dict[Right, set[str]] = defaultdict(set)
    for right in set(permissions_of(new, watches_all=watches_all)) - held:
        if not any(each.covers(right) for each in broad):
            gained[right._replace(verb="")].add(right.verb)
    if not gained:
        return
    signs = {right: _signs(right, verbs) for right, verbs in gained.items()}
    order = sorted(gained, key=lambda right: (-len(signs[right]), not right.is_cluster_wide, right))
    tally = Counter(sign for each in signs.values() for sign in each)
    message = f"gains rights on {count(len(gained), 'resource')}"
    message += f" ({join(f'{number} {sign}' for sign, number in sorted(tally.items()))})" if tally else ""
    lines = tuple(one_line(_worded(right, gained[right])) for right in order)
    yield Finding(Code.NEW_PERMISSIONS, Severity.WARNING if tally else Severity.INFO, message, evidence=lines)


def _signs(right: Right, verbs: set[str]) -> list[str]:
    signs = {
        "cluster-wide": right.is_cluster_wide,
        "by wildcard": "*" in (right.group, right.resource, *verbs),
        "on Secrets": right.group in ("", "*") and right.resource in ("secrets", "*"),
    }
    return [sign for sign, holds in signs.items() if holds]


def _worded(right: Right, verbs: set[str]) -> str:
    resource = ".".join(filter(None, (right.resource, right.group))) + (
        f" named {right.name}" if right.name else ""
    )
    return f"{'cluster-wide' if right.is_cluster_wide else 'namespaced'}: {join(sorted(verbs))} {resource}"


def permissions_of(bundle: Bundle, *, watches_all: bool) -> Iterator[Right]:
    install = map_at(bundle.csv, "spec", "install", "spec")
    grants = [(True, each) for each in list_at(install, "clusterPermissions")]
    grants += [(watches_all, each) for each in list_at(install, "permissions")]
    roles = {(obj["kind"], name_of(obj)): obj for obj in bundle.objects}
    for binding in (obj for obj in bundle.objects if "roleRef" in obj):
        kind, name = (str(dig(binding, "roleRef", key)) for key in ("kind", "name"))
        whole_role = {
            "rules": [{"apiGroups": [""], "resources": [f"{kind} {name}"], "verbs": ["all rights of"]}]
        }
        grants.append(
            (binding["kind"] == kinds.CLUSTER_ROLE_BINDING.name, roles.get((kind, name), whole_role))
        )
    for is_cluster_wide, grant in grants:
        for rule in list_at(grant, "rules"):
            groups, resources, names, verbs, urls = (
                [str(each or "") for each in list_at(rule, key)]
                for key in ("apiGroups", "resources", "resourceNames", "verbs", "nonResourceURLs")
            )
            for parts in product(groups or [""], resources or urls, names or [""], verbs):
                yield Right(is_cluster_wide, *parts)
