"""`operator check`: the checks of a hop on two bundles, with no cluster, for those who write operators."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.bundle_checks import (
    after_writing,
    content_findings,
    crd_change_findings,
    is_one_way,
    kubernetes_findings,
)
from kubectl_olm.catalogs.bundle_files import BundleFiles
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.permissions import new_permissions
from kubectl_olm.catalogs.registry.puller import TRANSPORT, Puller, PullError
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import Address, ClusterReader
from kubectl_olm.kube.crds import defined_kind, is_converted_by_webhook
from kubectl_olm.kube.finding import Finding, Severity, apply_overrides, error, warning
from kubectl_olm.kube.objects import Obj, annotations_of, is_object, map_at, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_custom_resources
from kubectl_olm.kube.recorded.cluster import RecordedCluster
from kubectl_olm.kube.recorded.recording import Recording
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Read, Snapshot
from kubectl_olm.manifests.crd_safety.versions import is_comparable
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.csvs import owned_crds
from kubectl_olm.olm.groups import install_modes
from kubectl_olm.subjects.operators.checks.live_objects import LiveObjects

# A host, and a tag or a digest. So a misspelt folder is never looked for on Docker Hub.
_IMAGE = re.compile(r"(localhost|[\w\[][^/]*[.:][^/]*)/.+[:@][^/]+")


@dataclass(frozen=True, kw_only=True)
class BundleCheck:
    package: str
    old: str  # the version
    new: str
    is_reversible: bool | None  # None if a CRD cannot be compared
    objects: int  # custom resources that were tried
    findings: tuple[Finding, ...]

    def document(self) -> Obj:
        versions = {"from": self.old, "to": self.new, "reversible": self.is_reversible}
        return versions | {"objects": self.objects, "findings": [each.document() for each in self.findings]}


def check_bundles(
    places: tuple[str, str], puller: Puller, cluster: ClusterReader | None, allow: Iterable[str]
) -> BundleCheck:
    """Tries the custom resources of `cluster`, which is a snapshot, or else the old bundle's examples."""
    old_files, new_files = _read(places, puller)
    old, new, was, now = old_files.bundle, new_files.bundle, old_files.properties, new_files.properties
    if was.package and now.package and was.package != now.package:
        message = one_line(f"these are bundles of two packages, {was.package} and {now.package}")
        raise OlmError(message, code=Code.WRONG_PACKAGE)
    crds = new.crds
    shared = {name: after_writing(None, crd) for name, crd in old.crds.items() if name in crds}
    before = {name: crd for name, crd in shared.items() if is_comparable(crd, crds[name])}
    findings: list[Finding] = []
    if cluster:
        snapshot, live = _cluster_objects(cluster, before, findings)
    else:
        snapshot, live = _examples(old, before, findings), before
    for name, crd in before.items():
        changes = crd_change_findings(snapshot, live.get(name), crd, crds[name])
        findings += (_for_authors(each) for each in changes)
    if old_style := sorted(shared.keys() - before):
        message = f"only v1 CRDs can be compared, so these were not: {one_line(join(old_style))}"
        findings.append(warning(Code.CRD_CHANGE_UNCHECKED, message))
    if needs := sorted(map(str, now.requires - was.requires)):
        findings.append(
            warning(Code.NEW_DEPENDENCIES, one_line(f"needs {join(needs)}, so OLM may install more"))
        )
    findings += (*_installation_findings(old, new, snapshot), *content_findings(old, new))
    findings += new_permissions(old, new, watches_all=False)
    one_way = any(is_one_way(crd, crds[name]) for name, crd in before.items())
    return BundleCheck(
        package=now.package or new.name,
        old=was.version,
        new=now.version,
        is_reversible=False if one_way else None if old_style else True,
        objects=sum(len(snapshot.held(defined_kind(crd))) for crd in before.values()),
        findings=apply_overrides(findings, allow),
    )


def _read(places: Iterable[str], puller: Puller) -> Iterator[BundleFiles]:
    images = {
        place: place.removeprefix(TRANSPORT)
        for place in places
        if place.startswith(TRANSPORT) or (_IMAGE.fullmatch(place) and not Path(place).exists())
    }
    pulled = puller.bundles(images.values())
    for place in places:
        if place not in images:
            yield _in_folder(place)
        elif isinstance(found := pulled[images[place]], PullError):
            raise found
        else:
            yield found


def _in_folder(place: str) -> BundleFiles:
    if not Path(place).is_dir():
        raise OlmError(f"{place} is not a folder", f"name a bundle's folder, or {TRANSPORT}IMAGE")
    try:
        return BundleFiles.at(Path(place))
    except OlmError as problem:
        raise OlmError(f"cannot read the bundle {place}: {problem}", problem.fix) from problem


def _cluster_objects(
    cluster: ClusterReader, old: dict[str, Obj], findings: list[Finding]
) -> tuple[Snapshot, dict[str, Obj]]:
    """Also returns the cluster's own CRDs, through which the objects were read."""
    reader = Reader(cluster, lenient=True)
    reader.server_version()
    snapshot = reader.snapshot(reader.get(*map(kinds.CRD.ref, old)))
    live = {name: crd for name in old if (crd := snapshot.get(kinds.CRD.ref(name)))}
    if unread := sorted(old.keys() - live):
        message = f"the snapshot lacks these CRDs, so no object of them was tried: {one_line(join(unread))}"
        findings.append(warning(Code.CANNOT_READ, message))
    read_custom_resources(reader, live.values())
    return reader.snapshot(), live


def _examples(bundle: Bundle, crds: dict[str, Obj], findings: list[Finding]) -> Snapshot:
    """As if a cluster held these CRDs, and the examples that the CSV offers its users."""
    try:
        examples = list(filter(is_object, json.loads(annotations_of(bundle.csv).get("alm-examples") or "[]")))
    except (ValueError, TypeError, RecursionError):
        examples = []
        findings.append(warning(Code.CANNOT_READ, f"the alm-examples of {bundle.name} are not a JSON list"))
    objects = {Ref.of(crd): crd for crd in crds.values()}
    for crd, kind in ((crd, defined_kind(crd)) for crd in crds.values()):
        for number, example in enumerate((each for each in examples if kind.matches(Ref.of(each))), 1):
            # A webhook would give one of another version another shape.
            if example["apiVersion"] == kind.api_version or not is_converted_by_webhook(crd):
                ref = kind.ref(name_of(example))
                ref = kind.ref(f"{ref.name}-{number}") if ref in objects else ref
                objects[ref] = example | ref.bare_object()
    return Snapshot(objects=objects, reads={Read(defined_kind(crd).ref("")): None for crd in crds.values()})


def _for_authors(finding: Finding) -> Finding:
    """They answer for every user's objects, not only for those that were tried."""
    if finding.code is Code.CRD_NARROWED and finding.ref:
        message = f"{finding.ref.name} drops or tightens fields, which may hurt objects that were not tried"
        return replace(finding, severity=Severity.WARNING, message=message)
    if finding.code in (Code.DATA_LOSS, Code.ONE_WAY):
        return replace(finding, fix=f"if that is meant, tell your users, and give --allow {finding.code}")
    return finding


def _installation_findings(old: Bundle, new: Bundle, snapshot: Snapshot) -> Iterator[Finding]:
    """What would stop OLM on any cluster, or in some namespaces."""
    was, now = (set(install_modes(map_at(each.csv, "spec"))) for each in (old, new))
    if dropped := sorted(was - now):
        message = f"drops the install modes {join(dropped)}, so an install that uses one cannot be upgraded"
        yield warning(Code.UNSUPPORTED_INSTALL_MODE, one_line(message))
    if lacking := sorted(owned_crds(new.csv) - new.crds.keys()):
        yield error(Code.REQUIREMENTS_NOT_MET, one_line(f"owns CRDs that it does not hold: {join(lacking)}"))
    yield from kubernetes_findings(new, snapshot.kubernetes, lambda _: True)
    empty = RecordedCluster(Recording(address=Address("", None, ""), taken=0, apis={}), OLM, lambda *_: None)
    objects = LiveObjects(empty, "default", old, new)
    yield from objects.kind_findings()
    yield from objects.conversion_findings()
