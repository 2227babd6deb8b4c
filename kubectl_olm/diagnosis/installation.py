"""Which OLM is installed, judged from several witnesses."""

from collections.abc import Iterator

from packaging.version import Version

from kubectl_olm.diagnosis.other_owners import OPENSHIFT, other_owner
from kubectl_olm.model import kinds
from kubectl_olm.model.crds import fingerprint
from kubectl_olm.model.finding import Finding, error, warning
from kubectl_olm.model.objects import Obj, dig, is_deleting, labels_of, name_of
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.release import ReleaseFacts
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.status import Installation, Signal
from kubectl_olm.model.text import join, one_line
from kubectl_olm.model.version import as_tag
from kubectl_olm.model.workloads import Controller, Image, controllers, main_container, pod_specs


def crd_refs(facts: ReleaseFacts) -> list[Ref]:
    return [ref for ref in facts.inventory if kinds.CRD.matches(ref)]


def own_csv(snapshot: Snapshot) -> Obj | None:
    return snapshot.get(kinds.CSV.ref(kinds.PACKAGESERVER, snapshot.namespace or ""))


def own_controllers(snapshot: Snapshot) -> dict[Controller, Obj]:
    return controllers(snapshot.all(kinds.DEPLOYMENT, snapshot.namespace or ""))


def own_image(workload: Obj | None) -> Image | None:
    specs = pod_specs(workload) if workload else []
    return Image.parse(str(main_container(specs[0]).get("image"))) if specs else None


def goes_without_packageserver(snapshot: Snapshot) -> bool:
    """Some products ship only the two controllers, with a catalog of their own. A half install has none."""
    namespace = snapshot.namespace or ""
    own_catalog = any(name_of(each) != kinds.DEFAULT_CATALOG for each in snapshot.all(kinds.CATALOG))
    return (
        own_catalog
        and len(own_controllers(snapshot)) == len(Controller)
        and snapshot.lacks(kinds.CATALOG, kinds.DEFAULT_CATALOG, namespace)
        and snapshot.lacks(kinds.CSV, kinds.PACKAGESERVER, namespace)
        and snapshot.lacks(kinds.API_SERVICE, kinds.PACKAGES_API.name)
    )


def installation_of(snapshot: Snapshot, facts: ReleaseFacts) -> Installation:
    csv, running = own_csv(snapshot), own_controllers(snapshot)
    crds = [crd for ref in crd_refs(facts) if (crd := snapshot.get(ref))]
    openshift = snapshot.namespace == kinds.OPENSHIFT_NAMESPACE
    signals = tuple(_signals(snapshot, facts, openshift))
    spans = {name_of(crd): span for crd in crds if (span := facts.crd_fingerprints.get(fingerprint(crd)))}
    fitting = tuple(tag for tag in facts.tags if spans and all(tag in span for span in spans.values()))
    owner = other_owner([*running.values(), *filter(None, [csv])])
    installed = bool(running or crds or (csv and not is_deleting(csv)))
    # What the controllers run counts for more than what the CSV claims.
    version = next((signal.version for signal in signals if signal.version), None)
    findings: list[Finding] = []
    if installed and not openshift:
        findings += _half_installed(snapshot, facts, version)
        findings += _disagreement(signals, snapshot)
        misfits = [
            f"{name} is from {span}" for name, span in spans.items() if version and version not in span
        ]
        if misfits and not findings:
            message = f"OLM is {version}, but some CRDs are not: {join(misfits)}"
            findings.append(
                warning("mixed-versions", message, None, "kubectl olm upgrade VERSION aligns them")
            )
    managed_by = OPENSHIFT if openshift else owner[0] if owner else None
    return Installation(installed, snapshot.namespace, version, signals, fitting, managed_by, tuple(findings))


def _signals(snapshot: Snapshot, facts: ReleaseFacts, openshift: bool) -> Iterator[Signal]:
    csv, running = own_csv(snapshot), own_controllers(snapshot)
    claim = dig(csv, "spec", "version") or labels_of(csv).get("olm.version")
    claimed, csv_image = as_tag(claim), own_image(csv)
    server = snapshot.get(kinds.DEPLOYMENT.ref(kinds.PACKAGESERVER, snapshot.namespace or ""))

    def witness(deployment: Obj) -> Signal:
        image = own_image(deployment)
        version = facts.version_of(image) if image else None
        if not version and image and csv_image and image.same_build(csv_image):
            version = claimed
        return Signal(f"Deployment {name_of(deployment)}", version, one_line(image))

    if not openshift:
        yield from (witness(running[role]) for role in Controller if role in running)
    if csv:
        yield Signal(f"ClusterServiceVersion {kinds.PACKAGESERVER}", claimed, f"version {one_line(claim)}")
    if csv and server and not openshift:
        yield witness(server)


def _disagreement(signals: tuple[Signal, ...], snapshot: Snapshot) -> Iterator[Finding]:
    versions = {signal.version for signal in signals if signal.version}
    each = "; ".join(f"{signal.source} is {signal.version or signal.evidence}" for signal in signals)
    ref = kinds.CSV.ref(kinds.PACKAGESERVER, snapshot.namespace or "") if own_csv(snapshot) else None
    if len(versions) > 1:
        fix = f"kubectl olm upgrade {max(versions, key=Version)}"
        yield error("mixed-versions", f"OLM's parts are from different releases: {each}", ref, fix)
    elif any(signal.version is None for signal in signals):
        yield warning("unknown-version", f"some of OLM's parts belong to no known release: {each}", ref)


def _half_installed(snapshot: Snapshot, facts: ReleaseFacts, version: str | None) -> Iterator[Finding]:
    namespace = snapshot.namespace or kinds.DEFAULT_NAMESPACE
    absent = [(kinds.DEPLOYMENT, str(role)) for role in Controller if role not in own_controllers(snapshot)]
    absent += [] if goes_without_packageserver(snapshot) else [(kinds.CSV, kinds.PACKAGESERVER)]
    missing = [kind.ref(name, namespace) for kind, name in absent if snapshot.lacks(kind, name, namespace)]
    for ref in crd_refs(facts):
        if (version or facts.tags[0]) in facts.inventory[ref] and snapshot.lacks(kinds.CRD, ref.name):
            missing.append(ref)
    if missing:
        fix = f"kubectl olm install {version or 'VERSION'} finishes it; kubectl olm uninstall removes it"
        yield error("half-installed", f"OLM is half installed; missing: {join(missing)}", missing[0], fix)
