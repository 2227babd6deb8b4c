"""Whether one version of an operator would work on a newer Kubernetes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.kube.finding import Finding, error, warning
from kubectl_olm.kube.objects import dig, list_at, map_at
from kubectl_olm.olm.channels.graph import Gvk
from kubectl_olm.readiness.edition import Edition
from kubectl_olm.readiness.removed_apis import REMOVED_KINDS, REMOVED_RESOURCES
from kubectl_olm.subjects.operator.checks.fit import depends_on_its_version
from kubectl_olm.subjects.operator.checks.permissions import rights_of

Minor = tuple[int, int]
_OPENSHIFT_LAG = 13  # OpenShift 4.19 is Kubernetes 1.32


def minor_of(text: object) -> Minor | None:
    parts = re.match(r"v?([0-9]{1,3})\.([0-9]{1,3})(?![0-9])", str(text))
    return (int(parts[1]), int(parts[2])) if parts else None


def dotted(minor: Minor) -> str:
    return f"{minor[0]}.{minor[1]}"


@dataclass(frozen=True, kw_only=True)
class Move:
    present: Minor | None
    target: Minor
    is_openshift: bool

    def brings(self, minor: Minor) -> bool:
        return (self.present or (0, 0)) < minor <= self.target


def kubernetes_findings(edition: Edition, move: Move) -> list[Finding]:
    return [*_manifests(edition, move), *_permissions(edition, move), *_bounds(edition, move)]


def _manifests(edition: Edition, move: Move) -> Iterator[Finding]:
    native = (Gvk.of(map_at(each)) for each in list_at(edition.bundle.csv, "spec", "nativeAPIs"))
    used = {(f"{each.group}/{each.version}", each.kind) for each in native}
    used |= {
        (ref.api_version, ref.kind) for ref in edition.manifests or () if depends_on_its_version(ref.kind)
    }
    gone = [
        f"{kind} in {api} (gone in {dotted(minor)})"
        for api, kind in sorted(used)
        if (minor := REMOVED_KINDS.get((api, kind))) and minor <= move.target
    ]
    if gone:
        yield error(Code.API_REMOVED, f"its manifests use {join(gone)}")
    if edition.manifests is None and any(map(move.brings, REMOVED_KINDS.values())):
        message = "its InstallPlan is gone or cannot be read, so the APIs of its manifests are unknown"
        yield warning(Code.MANIFESTS_UNKNOWN, message)


def _permissions(edition: Edition, move: Move) -> Iterator[Finding]:
    """A right to an API that is gone already harms nobody, but shows what its code was written for."""
    granted = {(right.group, right.resource) for right in rights_of(edition.bundle, watches_all=False)}
    for (group, resource), (minor, heir) in REMOVED_RESOURCES.items():
        has_heir = granted & {(heir, resource), (heir, "*"), ("*", resource), ("*", "*")}
        if (group, resource) in granted and minor <= move.target and not (heir and has_heir):
            message = f"its permissions name {resource}.{group} (gone in {dotted(minor)})"
            message += f", and not {resource}.{heir}" if heir else ""
            yield (error if move.brings(minor) else warning)(Code.API_REMOVED, message)


def _bounds(edition: Edition, move: Move) -> Iterator[Finding]:
    least, most = dig(edition.bundle.csv, "spec", "minKubeVersion"), edition.traits.max_openshift
    if (minor_of(least) or move.target) > move.target:
        yield error(Code.KUBERNETES_UNSUPPORTED, f"its minKubeVersion is {one_line(least)}")
    openshift = (4, move.target[1] - _OPENSHIFT_LAG)
    # OpenShift takes a value that it cannot read for a block as well.
    if move.is_openshift and most and (minor_of(most) or (0, 0)) < openshift:
        message = (
            f"its olm.maxOpenShiftVersion is {one_line(most)}, which blocks OpenShift {dotted(openshift)}"
        )
        yield error(Code.KUBERNETES_UNSUPPORTED, message)
