"""Which OLM is installed, judged by its images, its CSV and its CRDs, which may disagree."""

from collections.abc import Iterator
from dataclasses import dataclass

from packaging.version import Version

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import fingerprint
from kubectl_olm.kube.finding import Finding, caution, error, fix_options, info, warning
from kubectl_olm.kube.objects import Obj, dig, is_deleting, labels_of, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.controllers import Controller, own_controllers, own_csv, own_image, own_server
from kubectl_olm.olm.kinds import (
    CATALOG,
    CSV,
    DEFAULT_CATALOG,
    DEFAULT_NAMESPACE,
    OPENSHIFT_NAMESPACE,
    PACKAGES_API,
    PACKAGESERVER,
)
from kubectl_olm.olm.other_owners import OPENSHIFT, other_owner
from kubectl_olm.olm.versions.release import ReleaseFacts
from kubectl_olm.olm.versions.tags import as_tag

VERSION_LABEL = "olm.version"


@dataclass(frozen=True)
class VersionSignal:
    """The version that one of OLM's objects shows."""

    ref: Ref
    version: str | None
    evidence: str

    @property
    def source(self) -> str:
        return f"{self.ref.kind} {self.ref.name}"

    def __str__(self) -> str:
        return f"{self.source} is {self.version or self.evidence}"


@dataclass(frozen=True, kw_only=True)
class Installation:
    installed: bool
    namespace: str | None
    version: str | None
    signals: tuple[VersionSignal, ...]
    crd_versions: tuple[str, ...]  # the releases that all recognised CRDs fit
    managed_by: str | None
    findings: tuple[Finding, ...]

    @property
    def versions(self) -> set[str]:
        return {signal.version for signal in self.signals if signal.version}


def crd_refs(facts: ReleaseFacts) -> list[Ref]:
    return [ref for ref in facts.inventory if kinds.CRD.matches(ref)]


def ships_without_packageserver(snapshot: Snapshot) -> bool:
    """Some products ship only the two controllers, with a catalog of their own. A half install has none.

    MicroShift may have no catalog yet. OpenShift proper has a controller that makes packageserver's CSV.
    """
    namespace = snapshot.namespace or ""
    if len(own_controllers(snapshot)) < len(Controller) or not all(
        map(snapshot.lacks, (CSV.ref(PACKAGESERVER, namespace), PACKAGES_API))
    ):
        return False
    if namespace == OPENSHIFT_NAMESPACE:
        return snapshot.lacks(kinds.DEPLOYMENT.ref("package-server-manager", namespace))
    return snapshot.lacks(CATALOG.ref(DEFAULT_CATALOG, namespace)) and bool(snapshot.all(CATALOG))


def installation_of(snapshot: Snapshot, facts: ReleaseFacts) -> Installation:
    csv, running = own_csv(snapshot), own_controllers(snapshot)
    crds = [crd for ref in crd_refs(facts) if (crd := snapshot.get(ref))]
    openshift = snapshot.namespace == OPENSHIFT_NAMESPACE
    signals = tuple(version_signals(snapshot, facts))
    spans = {name_of(crd): span for crd in crds if (span := facts.crd_fingerprints.get(fingerprint(crd)))}
    fitting = tuple(tag for tag in facts.tags if spans and all(tag in span for span in spans.values()))
    owner = other_owner([*running.values(), *filter(None, [csv])])
    installed = bool(running or crds or (csv and not is_deleting(csv)))
    # What the controllers run counts for more than what the CSV claims.
    version = next((signal.version for signal in signals if signal.version), None)
    findings: list[Finding] = []
    if installed and not openshift:
        older = _older_manifests(signals, snapshot, facts)
        findings += _half_installed(snapshot, facts, older or version)
        if older:
            message = (
                f"every part runs {version}, inside the manifests of {older}, as minikube's addon ships OLM"
            )
            ref = CSV.ref(PACKAGESERVER, snapshot.namespace or "")
            findings.append(info(Code.VERSION_LABEL, message, ref))
        else:
            findings += _disagreement(signals, snapshot)
        mismatched = [
            f"{name} is from {span}" for name, span in spans.items() if version and version not in span
        ]
        if mismatched and not findings:
            message = f"OLM is {version}, but some CRDs are not: {join(mismatched)}"
            findings.append(warning(Code.MIXED_VERSIONS, message, None, f"kubectl olm upgrade {version}"))
    return Installation(
        installed=installed,
        namespace=snapshot.namespace,
        version=version,
        signals=signals,
        crd_versions=fitting,
        managed_by=OPENSHIFT if openshift else owner[0] if owner else None,
        findings=tuple(findings),
    )


def version_signals(snapshot: Snapshot, facts: ReleaseFacts) -> Iterator[VersionSignal]:
    openshift = snapshot.namespace == OPENSHIFT_NAMESPACE
    csv, running = own_csv(snapshot), own_controllers(snapshot)
    claim = dig(csv, "spec", "version") or labels_of(csv).get(VERSION_LABEL)
    claimed, csv_image = as_tag(claim), own_image(csv)
    server = own_server(snapshot)

    def signal_of(deployment: Obj) -> VersionSignal:
        image = own_image(deployment)
        version = facts.version_of(image) if image else None
        if not version and image and csv_image and image.same_build(csv_image):
            version = claimed
        return VersionSignal(Ref.of(deployment), version, one_line(image))

    if not openshift:
        yield from (signal_of(running[role]) for role in Controller if role in running)
    if csv:
        yield VersionSignal(Ref.of(csv), claimed, f"version {one_line(claim)}")
    if csv and server and not openshift:
        yield signal_of(server)


def _older_manifests(
    signals: tuple[VersionSignal, ...], snapshot: Snapshot, facts: ReleaseFacts
) -> str | None:
    """The version that the CSV claims, where every image, its own included, is of one newer release."""
    image, claimed = own_image(own_csv(snapshot)), as_tag(dig(own_csv(snapshot), "spec", "version"))
    version = facts.version_of(image) if image else None
    running = {signal.version for signal in signals if kinds.DEPLOYMENT.matches(signal.ref)}
    is_older = claimed and version and running == {version} and Version(claimed) < Version(version)
    return claimed if is_older else None


def _disagreement(signals: tuple[VersionSignal, ...], snapshot: Snapshot) -> Iterator[Finding]:
    versions = {signal.version for signal in signals if signal.version}
    each = "; ".join(map(str, signals))
    ref = CSV.ref(PACKAGESERVER, snapshot.namespace or "") if own_csv(snapshot) else None
    if len(versions) > 1:
        fix = f"kubectl olm upgrade {max(versions, key=Version)}"
        yield error(Code.MIXED_VERSIONS, f"OLM's parts are from different releases: {each}", ref, fix)
    elif any(signal.version is None for signal in signals):
        yield warning(Code.UNKNOWN_VERSION, f"some of OLM's parts belong to no known release: {each}", ref)


def _half_installed(snapshot: Snapshot, facts: ReleaseFacts, version: str | None) -> Iterator[Finding]:
    namespace = snapshot.namespace or DEFAULT_NAMESPACE
    absent = [(kinds.DEPLOYMENT, str(role)) for role in Controller if role not in own_controllers(snapshot)]
    absent += [] if ships_without_packageserver(snapshot) else [(CSV, PACKAGESERVER)]
    missing = [
        kind.ref(name, namespace) for kind, name in absent if snapshot.lacks(kind.ref(name, namespace))
    ]
    for ref in crd_refs(facts):
        if (version or facts.tags[0]) in facts.inventory[ref] and snapshot.lacks(ref):
            missing.append(ref)
    if missing:
        fix = fix_options(
            f"finish it: kubectl olm install {version or 'VERSION'}",
            caution("removes OLM, and asks first if operators would go with it", "kubectl olm uninstall"),
        )
        yield error(Code.HALF_INSTALLED, f"OLM is half installed; missing: {join(missing)}", missing[0], fix)
