"""Lists what the catalogs offer."""

from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.doctor.diagnosis import olm_findings
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import ApiError, NotRecordedError
from kubectl_olm.kube.finding import Finding, RefusedError, errors, warning
from kubectl_olm.kube.objects import map_at
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_evidence
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import FailedRead
from kubectl_olm.olm.catalogs import is_serving
from kubectl_olm.olm.health.components import failures_of
from kubectl_olm.olm.health.status import failed_read_findings, read_olm
from kubectl_olm.olm.kinds import CATALOG, PACKAGE
from kubectl_olm.olm.operators import OlmSnapshot
from kubectl_olm.olm.packages import CatalogPackage, read_packages
from kubectl_olm.olm.versions.release import known_facts


def list_packages(
    cluster: ClusterReader, namespace: str | None
) -> tuple[list[CatalogPackage], list[Finding]]:
    reader = Reader(cluster, lenient=True)
    reader.items(CATALOG)
    try:
        packages = read_packages(cluster, namespace or "", cluster.address.namespace)
        if not packages and not cluster.served(PACKAGE.api_version):
            raise ApiError(404, "it is not registered")
    except NotRecordedError as problem:
        if not problem.seen:
            raise OlmError(f"the packages are {problem.reason}", code=Code.CANNOT_READ) from problem
        packages = tuple(sorted(set(map(CatalogPackage.of, problem.seen))))
        reader.could_not(FailedRead("list", PACKAGE.resource, "", "", problem.reason))
    except ApiError as problem:
        raise _why_not(cluster, problem) from problem
    snapshot = reader.snapshot()
    priorities = {Ref.of(each): map_at(each, "spec").get("priority", 0) for each in snapshot.all(CATALOG)}
    findings = []
    for ref in (Ref.of(each) for each in snapshot.all(CATALOG) if not is_serving(each)):
        message = f"{ref} is not READY, so its packages may be missing"
        findings.append(warning(Code.CATALOG_DOWN, message, ref, "kubectl olm doctor"))
    ranked = [replace(package, priority=priorities.get(package.catalog)) for package in packages]
    return ranked, findings + failed_read_findings(snapshot)


def _why_not(cluster: ClusterReader, problem: ApiError) -> OlmError:
    if problem.status == 403:
        return OlmError(problem.message, code=Code.PERMISSION_DENIED)
    reader = Reader(cluster, lenient=True)
    read_olm(reader, None)
    read_evidence(reader, reader.answer(failures_of).values())
    findings = reader.answer(lambda snapshot: olm_findings(OlmSnapshot.of(snapshot), known_facts()))
    for finding in errors(findings):
        return RefusedError(replace(finding, message=f"the packages API is down: {finding.message}"))
    return OlmError(f"the packages API is down: {problem}", "kubectl olm doctor", code=Code.PACKAGES_API_DOWN)
