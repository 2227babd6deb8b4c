"""`readiness`: a verdict on OLM and on each operator. It only reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.catalog_reader import CatalogReader, read_graphs
from kubectl_olm.doctor.readiness import olm_v1
from kubectl_olm.doctor.readiness.kubernetes import KubernetesUpgrade, Minor, dotted, kubernetes_findings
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
from kubectl_olm.subjects.operators.plan import bundle_of, prefetch_bundles


@dataclass(frozen=True, kw_only=True)
class Verdict:
    name: str
    namespace: str
    version: str | None
    findings: tuple[Finding, ...]
    first_fit: str | None = None  # the first version on its path that would be ready

    @property
    def ready(self) -> bool | None:
        is_unknown = any(each.code in (Code.MANIFESTS_UNKNOWN, Code.CANNOT_READ) for each in self.findings)
        return False if errors(self.findings) else None if is_unknown else True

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
    """With neither `target` nor `for_v1`, it checks the next minor version of Kubernetes."""
    reader, olm_reader = read_subscriptions(cluster, namespace), Reader(cluster, lenient=True)
    for kind in (INSTALL_PLAN, OPERATOR_GROUP, *([OPERATOR_CONDITION] * for_v1)):
        reader.items(kind, reader.namespace or "")
    reader.items(CSV, cached=True, record_failure=False)
    reader.items(CATALOG, record_failure=False)
    read_extensions(reader)
    read_olm(olm_reader, namespace)
    present = cluster.kubernetes_version()
    if not (target or for_v1):
        if not present:
            raise OlmError(
                "the cluster's version is unknown", "name the next with --kubernetes, such as 1.35"
            )
        target = (present[0], present[1] + 1)
    upgrade = target and KubernetesUpgrade(
        present=present, target=target, is_openshift=olm_reader.namespace == OPENSHIFT_NAMESPACE
    )
    verdicts = _Checker(reader, catalogs, upgrade, for_v1=for_v1).verdicts()
    findings = what_is_left_out(reader, namespace)
    if target and target > KNOWN_UNTIL:
        message = f"beyond Kubernetes {dotted(KNOWN_UNTIL)}, only the removals announced by then are known"
        findings.append(warning(Code.UNKNOWN_VERSION, message))
    return Readiness(
        kubernetes=target,
        olm=olm_reader.answer(partial(_of_olm, upgrade)) if upgrade else None,
        operators=sorted(verdicts, key=lambda each: (each.namespace, each.name)),
        findings=findings + [olm_v1.MIGRATION_NOTE] * for_v1,
    )


def _of_olm(upgrade: KubernetesUpgrade, snapshot: Snapshot) -> Verdict | None:
    facts = known_facts()
    installation = installation_of(snapshot, facts)
    if not installation.namespace:
        return None
    version = installation.version
    is_known = version in facts.tags or upgrade.is_openshift  # the platform upgrades its own
    manifests = tuple(
        inventory_refs(facts, installation.namespace, version if version in facts.tags else None)
    )
    candidate = OperatorVersion(
        version=version or "",
        bundle=Bundle(own_csv(snapshot) or {}),
        properties=BundleProperties(),
        manifests=manifests,
    )
    findings = kubernetes_findings(candidate, upgrade)
    if not is_known:
        findings.append(
            warning(Code.MANIFESTS_UNKNOWN, "OLM's release is not a known one, nor are its manifests")
        )
    return Verdict(name="OLM", namespace=installation.namespace, version=version, findings=tuple(findings))


class _Checker:
    """Gives each operator its verdict."""

    def __init__(
        self, reader: Reader, catalogs: CatalogReader, upgrade: KubernetesUpgrade | None, *, for_v1: bool
    ) -> None:
        self._reader, self._catalogs, self._upgrade, self._for_v1 = reader, catalogs, upgrade, for_v1
        self._scope = CatalogScope(reader.cluster)

    def verdicts(self) -> list[Verdict]:
        subscribed, unsubscribed = self._reader.answer(self._as_installed)
        read_graphs(self._catalogs, (each for each, verdict in subscribed.items() if verdict.ready is False))
        return [*(self._with_first_fit(*pair) for pair in subscribed.items()), *unsubscribed]

    def _as_installed(self, read: Snapshot) -> tuple[dict[Operator, Verdict], list[Verdict]]:
        snapshot, namespace = OlmSnapshot.of(read), self._reader.namespace
        return (
            {each: self._of_operator(each) for each in snapshot.operators(namespace)},
            [self._of_csv(snapshot, csv, None) for csv in snapshot.unsubscribed_csvs(namespace)],
        )

    def _of_operator(self, operator: Operator) -> Verdict:
        if operator.csv:
            return self._of_csv(operator.snapshot, operator.csv, operator)
        unknown = warning(
            Code.MANIFESTS_UNKNOWN, "it has no CSV to judge", None, command("doctor", operator.ref)
        )
        return Verdict(
            name=operator.ref.name, namespace=operator.ref.namespace, version=None, findings=(unknown,)
        )

    def _of_csv(self, snapshot: OlmSnapshot, csv: Obj, operator: Operator | None) -> Verdict:
        candidate = _installed(snapshot, csv)
        findings = [*self._of_version(candidate)]
        findings += olm_v1.install_findings(snapshot, csv, operator) if self._for_v1 else ()
        return Verdict(
            name=operator.ref.name if operator else name_of(csv),
            namespace=namespace_of(csv),
            version=candidate.version,
            findings=apply_overrides(replace(each, ref=each.ref or Ref.of(csv)) for each in findings),
        )

    def _with_first_fit(self, operator: Operator, verdict: Verdict) -> Verdict:
        """Adds the first version on its upgrade path that would be ready, if its own version is not."""
        if not (operator.csv and errors(self._of_version(_installed(operator.snapshot, operator.csv)))):
            return verdict
        path = find_path(operator, self._catalogs, self._reader.cluster, Destination(), self._scope)
        fit, fix = None, None
        message = "no version on its path is fit" if path.is_complete else "the rest of its path is unknown"
        prefetch_bundles(self._catalogs, operator.namespace, path.hops)
        for hop in path.hops:
            bundle = bundle_of(self._reader, self._catalogs, operator.namespace, hop)
            if bundle is None:
                message = (
                    f"the manifests of {hop.version} cannot be read yet; it is the first that may be fit"
                )
                break
            candidate = OperatorVersion.offered(bundle, hop.entry.properties if hop.entry else None)
            if not errors(self._of_version(candidate)):
                fit, message = hop.version, f"{hop.version} is the first version on its path that is fit"
                fix = command("operator plan", operator.ref, f"--to={fit}")
                break
        note = info(Code.FIT_VERSION, message, Ref.of(operator.csv), fix)
        failed = [] if fit else self._catalogs.registry_findings()
        return replace(verdict, first_fit=fit, findings=(*verdict.findings, *failed, note))

    def _of_version(self, candidate: OperatorVersion) -> Iterator[Finding]:
        yield from kubernetes_findings(candidate, self._upgrade) if self._upgrade else ()
        yield from olm_v1.bundle_findings(candidate) if self._for_v1 else ()


def _installed(snapshot: OlmSnapshot, csv: Obj) -> OperatorVersion:
    return OperatorVersion.installed(csv, snapshot.in_namespace(namespace_of(csv)).steps_for(name_of(csv)))
