"""Reads the OLM that is installed, as an upgrade and an uninstall both do first."""

from contextlib import suppress

from packaging.version import Version

from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.proposal import read_for_proposal
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.catalogs import is_serving
from kubectl_olm.olm.changes.baseline import Baseline
from kubectl_olm.olm.health.components import components_of
from kubectl_olm.olm.health.installation import Installation
from kubectl_olm.olm.health.operators import has_succeeded
from kubectl_olm.olm.health.status import read_olm
from kubectl_olm.olm.kinds import CATALOG, CSV, PACKAGES_API, PACKAGESERVER
from kubectl_olm.olm.other_owners import refuse_openshift
from kubectl_olm.olm.pins import is_pin
from kubectl_olm.olm.versions.release import Release
from kubectl_olm.subjects.olm_release.releases.source import Source


def start_reading(cluster: ClusterReader, hint: str | None) -> Reader:
    """Starts the reads, and refuses OpenShift before anything is downloaded.

    The reader is lenient, so the caller must report the reads that fail.
    """
    reader = Reader(cluster, lenient=True)
    read_for_proposal(reader)
    reader.items(CSV, cached=True)
    reader.items(CATALOG)
    read_olm(reader, hint)
    refuse_openshift(reader.namespace)
    return reader


def baseline_of(snapshot: Snapshot) -> Baseline:
    """What works before the run. The gates expect the same afterwards."""
    working = (Ref.of(csv) for csv in snapshot.all(CSV) if has_succeeded(csv) and not is_pin(csv))
    return Baseline(
        unhealthy_parts=tuple(part.name for part in components_of(snapshot) if not part.ready),
        ready_catalogs=tuple(Ref.of(each) for each in snapshot.all(CATALOG) if is_serving(each)),
        working_operators=tuple(
            ref for ref in working if ref != CSV.ref(PACKAGESERVER, snapshot.namespace or "")
        ),
        had_packages_api=snapshot.get(PACKAGES_API) is not None,
    )


def installed_releases(source: Source, installation: Installation, target: Release | None) -> list[Release]:
    """Loads the releases that are installed, oldest first. Empty if the running one cannot be loaded."""
    tags = (
        sorted(installation.versions, key=Version)
        or list(installation.crd_versions if not installation.signals else ())[-3:]
    )
    releases = {target.tag: target} if target and target.tag in tags else {}
    for tag in set(tags) - releases.keys():
        with suppress(OlmError):
            releases[tag] = source.load(tag)
    if installation.version not in (None, *releases):
        return []
    return [releases[tag] for tag in tags if tag in releases]
