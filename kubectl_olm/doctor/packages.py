"""Lists what the catalogs offer."""

from dataclasses import replace
from difflib import get_close_matches

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.doctor.diagnosis import olm_findings
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.finding import Finding, RefusedError, errors, warning
from kubectl_olm.kube.objects import map_at
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_evidence
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import catalog_state
from kubectl_olm.olm.chain import Examination
from kubectl_olm.olm.health.components import failed_read_findings, failures_of
from kubectl_olm.olm.health.report import read_olm
from kubectl_olm.olm.kinds import CATALOG, PACKAGE
from kubectl_olm.olm.packages import CatalogPackage
from kubectl_olm.olm.versions.facts import known_facts


def read_packages(
    cluster: ClusterReader, namespace: str, fallback: str, name: str = ""
) -> tuple[CatalogPackage, ...]:
    """Always a list: a get of one name is answered from whichever catalog comes first."""
    try:
        manifests = cluster.items(PACKAGE, namespace, fields=name and f"metadata.name={name}")
        return tuple(sorted(set(map(CatalogPackage.of, manifests))))
    except ApiError as problem:
        if problem.status != 403 or namespace:
            raise
    return read_packages(cluster, fallback, fallback, name)


def list_packages(
    cluster: ClusterReader, namespace: str | None
) -> tuple[list[CatalogPackage], list[Finding]]:
    reader = Reader(cluster, lenient=True)
    reader.items(CATALOG)
    try:
        packages = read_packages(cluster, namespace or "", cluster.address.namespace)
        if not packages and not cluster.served(PACKAGE.api_version):
            raise ApiError(404, "it is not registered")
    except ApiError as problem:
        raise _why_not(cluster, problem) from problem
    snapshot = reader.snapshot()
    priorities = {Ref.of(each): map_at(each, "spec").get("priority", 0) for each in snapshot.all(CATALOG)}
    findings = [
        warning(
            Code.CATALOG_DOWN,
            f"{Ref.of(each)} is not READY, so its packages may be missing",
            Ref.of(each),
            "kubectl olm doctor",
        )
        for each in snapshot.all(CATALOG)
        if catalog_state(each) not in ("READY", "IDLE")
    ]
    ranked = [replace(package, priority=priorities.get(package.catalog)) for package in packages]
    return ranked, findings + failed_read_findings(snapshot)


def _why_not(cluster: ClusterReader, problem: ApiError) -> OlmError:
    if problem.status == 403:
        return OlmError(problem.message, code=Code.PERMISSION_DENIED)
    reader = Reader(cluster, lenient=True)
    read_olm(reader, None)
    read_evidence(reader, reader.answer(failures_of).values())
    for finding in errors(
        reader.answer(lambda snapshot: olm_findings(Examination.of(snapshot), known_facts()))
    ):
        return RefusedError(replace(finding, message=f"the packages API is down: {finding.message}"))
    return OlmError(f"the packages API is down: {problem}", "kubectl olm doctor", code=Code.PACKAGES_API_DOWN)


def matching(packages: list[CatalogPackage], name: str | None, catalog: str | None) -> list[CatalogPackage]:
    in_catalog = [each for each in packages if catalog in (None, each.catalog.name, each.catalog.path)]
    if catalog and not in_catalog:
        known = join(sorted({each.catalog.path for each in packages})) or "none"
        raise OlmError(f"no catalog {catalog} offers packages; these do: {known}", code=Code.WRONG_CATALOG)
    chosen = [each for each in in_catalog if name in (None, each.name)]
    if name and not chosen:
        near = get_close_matches(name, sorted({each.name for each in in_catalog}))
        raise OlmError(
            f"{f'catalog {catalog} has no' if catalog else 'no catalog offers a'} package {name}",
            f"did you mean {join(near)}?" if near else None,
            code=Code.WRONG_PACKAGE,
        )
    return chosen


def the_only(packages: list[CatalogPackage]) -> CatalogPackage:
    if len(packages) > 1:
        message = f"several catalogs offer {packages[0].name}: {join(each.catalog.path for each in packages)}"
        raise OlmError(message, "choose one with --catalog", code=Code.AMBIGUOUS_PACKAGE)
    return packages[0]
