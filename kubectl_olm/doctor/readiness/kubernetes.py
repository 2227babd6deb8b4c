"""Whether one version of an operator would work on a newer Kubernetes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.bundles import TYPED_KINDS
from kubectl_olm.catalogs.permissions import permissions_of
from kubectl_olm.doctor.readiness.operator_version import OperatorVersion
from kubectl_olm.doctor.readiness.removed_apis import REMOVED_KINDS, REMOVED_RESOURCES
from kubectl_olm.kube.finding import Finding, error, warning
from kubectl_olm.kube.objects import dig, list_at, map_at
from kubectl_olm.olm.properties import PROPERTIES, Gvk

Minor = tuple[int, int]
_OPENSHIFT_LAG = 13  # OpenShift 4.19 is Kubernetes 1.32
_LAST_OF_4 = 23  # OpenShift 4.23 and 5.0 are one release
# What OLM's tolerant parser takes for a version, with no patch number but 0 and no pre-release.
_MAX_OPENSHIFT = re.compile(r"v?([0-9]{1,19})(?:\.([0-9]{1,19})(?:\.0+(?:\+[0-9A-Za-z.-]+)?)?)?")


def minor_of(text: object) -> Minor | None:
    parts = re.match(r"v?([0-9]{1,3})\.([0-9]{1,3})(?![0-9])", str(text))
    return (int(parts[1]), int(parts[2])) if parts else None


def dotted(minor: Minor) -> str:
    return f"{minor[0]}.{minor[1]}"


def openshift_of(kubernetes: Minor, *, is_5: bool = False) -> Minor:
    """`is_5` chooses between the two names of one release."""
    minor = kubernetes[1] - _OPENSHIFT_LAG
    return (4, minor) if minor < _LAST_OF_4 + (not is_5) else (5, minor - _LAST_OF_4)


def kubernetes_of(openshift: Minor) -> Minor:
    return 1, openshift[1] + _OPENSHIFT_LAG + _LAST_OF_4 * (openshift[0] - 4)


@dataclass(frozen=True, kw_only=True)
class KubernetesUpgrade:
    present: Minor | None
    target: Minor
    is_openshift: bool

    @property
    def afterwards(self) -> "KubernetesUpgrade":
        """The cluster at rest at its target."""
        return replace(self, present=self.target)

    def brings(self, minor: Minor) -> bool:
        """Whether this upgrade is the one that reaches `minor`."""
        return (self.present or (0, 0)) < minor <= self.target


def kubernetes_findings(version: OperatorVersion, upgrade: KubernetesUpgrade) -> list[Finding]:
    return [*_manifests(version, upgrade), *_permissions(version, upgrade), *_bounds(version, upgrade)]


def _manifests(version: OperatorVersion, upgrade: KubernetesUpgrade) -> Iterator[Finding]:
    native = (Gvk.of(map_at(each)) for each in list_at(version.bundle.csv, "spec", "nativeAPIs"))
    used = {(f"{each.group}/{each.version}", each.kind) for each in native}
    used |= {(ref.api_version, ref.kind) for ref in version.manifests or () if ref.kind not in TYPED_KINDS}
    gone = [
        f"{kind} in {api} (gone in {dotted(minor)})"
        for api, kind in sorted(used)
        if (minor := REMOVED_KINDS.get((api, kind))) and minor <= upgrade.target
    ]
    if gone:
        yield error(Code.API_REMOVED, f"its manifests use {join(gone)}")
    if version.manifests is None and any(map(upgrade.brings, REMOVED_KINDS.values())):
        message = "its InstallPlan is gone or cannot be read, so the APIs of its manifests are unknown"
        yield warning(Code.MANIFESTS_UNKNOWN, message)


def _permissions(version: OperatorVersion, upgrade: KubernetesUpgrade) -> Iterator[Finding]:
    """A permission on a removed API does no harm, but shows that the operator's code uses that API."""
    granted = {(right.group, right.resource) for right in permissions_of(version.bundle, watches_all=False)}
    for (group, resource), (minor, successor) in REMOVED_RESOURCES.items():
        has_successor = granted & {(successor, resource), (successor, "*"), ("*", resource), ("*", "*")}
        if (group, resource) in granted and minor <= upgrade.target and not (successor and has_successor):
            message = f"its permissions name {resource}.{group} (gone in {dotted(minor)})"
            message += f", and not {resource}.{successor}" if successor else ""
            yield (error if upgrade.brings(minor) else warning)(Code.API_REMOVED, message)


def _bounds(version: OperatorVersion, upgrade: KubernetesUpgrade) -> Iterator[Finding]:
    least = dig(version.bundle.csv, "spec", "minKubeVersion")
    if (minor_of(least) or upgrade.target) > upgrade.target:
        yield error(Code.KUBERNETES_UNSUPPORTED, f"its minKubeVersion is {one_line(least)}")
    if upgrade.is_openshift and (block := _openshift_block(version, upgrade)):
        yield error(Code.KUBERNETES_UNSUPPORTED, block)


def _openshift_block(version: OperatorVersion, upgrade: KubernetesUpgrade) -> str | None:
    """Why OLM would set Upgradeable=False on the way to the OpenShift that has this Kubernetes."""
    if version.has_broken_properties:
        return f"OLM cannot parse its annotation {PROPERTIES}, which blocks every minor upgrade of OpenShift"
    if not (text := version.properties.max_openshift):
        return None
    stated = f"its olm.maxOpenShiftVersion is {one_line(text)}"
    if not (parts := _MAX_OPENSHIFT.fullmatch(text.strip())):
        blocks = f"{stated}; anything but one MAJOR.MINOR blocks every minor upgrade of OpenShift"
        return None if upgrade.present == upgrade.target else blocks
    most, needed = (int(parts[1]), int(parts[2] or 0)), openshift_of(upgrade.target)
    is_enough = ((5, 0) if most == (4, _LAST_OF_4) else most) >= needed
    return None if is_enough else f"{stated}, which blocks OpenShift {dotted(needed)}"
