"""`readiness`: a verdict on OLM and on each operator. It only reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.catalog_reader import CatalogReader, read_graphs
from kubectl_olm.doctor.readiness import olm_v1
from kubectl_olm.doctor.readiness.kubernetes import Minor, Move, dotted, kubernetes_findings
from kubectl_olm.doctor.readiness.operator_version import OperatorVersion
from kubectl_olm.doctor.readiness.removed_apis import KNOWN_UNTIL
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, apply_overrides, errors, info, warning
from kubectl_olm.kube.objects import Obj, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.controllers import own_csv
from kubectl_olm.olm.health.installation import installation_of
from kubectl_olm.olm.health.status import read_olm
from kubectl_olm.olm.kinds import (
    CATALOG,
    CSV,
    INSTALL_PLAN,
    OPENSHIFT_NAMESPACE,
    OPERATOR_CONDITION,
    OPERATOR_GROUP,
)
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.properties import BundleProperties
from kubectl_olm.olm.subscriptions import command, read_subscriptions
from kubectl_olm.olm.v1 import read_extensions
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.subjects.olm_release.target.goal import inventory_refs
from kubectl_olm.subjects.operators.listing import what_is_left_out
from kubectl_olm.subjects.operators.path import Destination, find_path
from kubectl_olm.subjects.operators.plan import bundles_on


@dataclass(frozen=True, kw_only=True)
class Verdict:
    name: str
    namespace: str
    version: str | None
    findings: tuple[Finding, ...]
    first_fit: str | None = None  # the first version on its path that would be ready

    @property
    def ready(self) -> bool | None:
        is_blind = any(each.code in (Code.MANIFESTS_UNKNOWN, Code.CANNOT_READ) for each in self.findings)
        return False if errors(self.findings) else None if is_blind else True

    def document(self) -> Obj:
        return {
            **{"name": self.name, "namespace": self.namespace, "version": self.version, "ready": self.ready},
            **{"firstFit": self.first_fit, "findings": [each.document() for each in self.findings]},
        }


@dataclass(frozen=True, kw_only=True)
class Readiness:
    kubernetes: Minor | None
    olm: Verdict | None
    operators: list[Verdict]
    findings: list[Finding]

    @property
    def verdicts(self) -> list[Verdict]:
        return [*filter(None, [self.olm]), *self.operators]

    def document(self) -> Obj:
        return {
            "kubernetes": self.kubernetes and dotted(self.kubernetes),
            "olm": self.olm and self.olm.document(),
            "operators": [each.document() for each in self.operators],
            "findings": [
                each.document() for each in (*(self.olm.findings if self.olm else ()), *self.findings)
            ],
        }


def check_readiness(
    cluster: ClusterReader,
    catalogs: CatalogReader,
    namespace: str | None,
    target: Minor | None,
    *,
    for_v1: bool,
) -> Readiness:
    """With no question asked, it is about the next minor version of Kubernetes."""
    reader, olms = read_subscriptions(cluster, namespace), Reader(cluster, lenient=True)
    for kind in (INSTALL_PLAN, OPERATOR_GROUP, *([OPERATOR_CONDITION] * for_v1)):
        reader.items(kind, reader.namespace or "")
    reader.items(CSV, cached=True, record_failure=False)
    reader.items(CATALOG, record_failure=False)
    read_extensions(reader)
    read_olm(olms, namespace)
    present = cluster.kubernetes_version()
    if not (target or for_v1):
        if not present:
            raise OlmError(
                "the cluster's version is unknown", "name the next with --kubernetes, such as 1.35"
            )
        target = (present[0], present[1] + 1)
    move = target and Move(present=present, target=target, is_openshift=olms.namespace == OPENSHIFT_NAMESPACE)
    judge = _Judge(reader, catalogs, move, for_v1=for_v1)
    installed = OlmSnapshot.of(reader.snapshot())
    operators = installed.operators(reader.namespace)
    verdicts = reader.answer(lambda snapshot: [judge.of_operator(each, snapshot) for each in operators])
    orphans = installed.unsubscribed_csvs(reader.namespace)
    verdicts += reader.answer(lambda snapshot: [judge.of_csv(csv, None, snapshot) for csv in orphans])
    read_graphs(
        catalogs, (each for each, verdict in zip(operators, verdicts, strict=False) if verdict.ready is False)
    )
    verdicts[: len(operators)] = map(partial(judge.with_first_fit, reader.snapshot()), operators, verdicts)
    findings = what_is_left_out(reader, namespace)
    if target and target > KNOWN_UNTIL:
        message = f"beyond Kubernetes {dotted(KNOWN_UNTIL)}, only the removals announced by then are known"
        findings.append(warning(Code.UNKNOWN_VERSION, message))
    return Readiness(
        kubernetes=target,
        olm=olms.answer(partial(_of_olm, move)) if move else None,
        operators=sorted(verdicts, key=lambda each: (each.namespace, each.name)),
        findings=findings + [olm_v1.THE_MOVE] * for_v1,
    )


def _of_olm(move: Move, snapshot: Snapshot) -> Verdict | None:
    facts = known_facts()
    installation = installation_of(snapshot, facts)
    if not installation.namespace:
        return None
    version = installation.version
    is_known = version in facts.tags or move.is_openshift  # the platform upgrades its own
    manifests = tuple(
        inventory_refs(facts, installation.namespace, version if version in facts.tags else None)
    )
    edition = OperatorVersion(
        version=version or "",
        bundle=Bundle(own_csv(snapshot) or {}),
        properties=BundleProperties(),
        manifests=manifests,
    )
    findings = kubernetes_findings(edition, move)
    if not is_known:
        findings.append(
            warning(Code.MANIFESTS_UNKNOWN, "OLM's release is not a known one, nor are its manifests")
        )
    return Verdict(name="OLM", namespace=installation.namespace, version=version, findings=tuple(findings))


class _Judge:
    def __init__(self, reader: Reader, catalogs: CatalogReader, move: Move | None, *, for_v1: bool) -> None:
        self._reader, self._catalogs, self._move, self._for_v1 = reader, catalogs, move, for_v1
        self._scope = CatalogScope(reader.cluster)

    def of_operator(self, operator: Operator, snapshot: Snapshot) -> Verdict:
        if operator.csv:
            return self.of_csv(operator.csv, operator, snapshot)
        unknown = warning(
            Code.MANIFESTS_UNKNOWN, "it has no CSV to judge", None, command("doctor", operator.ref)
        )
        return Verdict(
            name=operator.ref.name, namespace=operator.ref.namespace, version=None, findings=(unknown,)
        )

    def of_csv(self, csv: Obj, operator: Operator | None, snapshot: Snapshot) -> Verdict:
        edition = OperatorVersion.installed(csv, snapshot.all(INSTALL_PLAN, namespace_of(csv)))
        findings = [*self._of_edition(edition)]
        findings += olm_v1.install_findings(snapshot, csv, operator) if self._for_v1 else ()
        return Verdict(
            name=operator.ref.name if operator else name_of(csv),
            namespace=namespace_of(csv),
            version=edition.version,
            findings=apply_overrides(replace(each, ref=each.ref or Ref.of(csv)) for each in findings),
        )

    def with_first_fit(self, snapshot: Snapshot, operator: Operator, verdict: Verdict) -> Verdict:
        """Where the fault is in how it is installed, no other version helps."""
        plans = snapshot.held(INSTALL_PLAN, operator.ref.namespace)
        if not (operator.csv and errors(self._of_edition(OperatorVersion.installed(operator.csv, plans)))):
            return verdict
        path = find_path(operator, self._catalogs, self._reader.cluster, Destination(), self._scope)
        fit, fix = None, None
        message = "no version on its path is fit" if path.is_complete else "the rest of its path is unknown"
        for hop, bundle in bundles_on(self._reader, self._catalogs, operator, path):
            if bundle is None:
                message = (
                    f"the manifests of {hop.version} cannot be read yet; it is the first that may be fit"
                )
                break
            if not errors(
                self._of_edition(OperatorVersion.offered(bundle, hop.entry.properties if hop.entry else None))
            ):
                fit, message = hop.version, f"{hop.version} is the first version on its path that is fit"
                fix = command("operator plan", operator.ref, f"--to={fit}")
                break
        told = info(Code.FIT_VERSION, message, Ref.of(operator.csv), fix)
        return replace(verdict, first_fit=fit, findings=(*verdict.findings, told))

    def _of_edition(self, edition: OperatorVersion) -> Iterator[Finding]:
        yield from kubernetes_findings(edition, self._move) if self._move else ()
        yield from olm_v1.bundle_findings(edition) if self._for_v1 else ()
