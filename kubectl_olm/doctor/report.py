"""Runs `doctor`: lists the cluster, reads details where something is wrong, and applies the rules."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import count
from kubectl_olm.doctor.diagnosis import diagnose, diagnose_one
from kubectl_olm.doctor.rules.namespaces import remaining_crds
from kubectl_olm.doctor.transient import has_recent_changes
from kubectl_olm.doctor.tree import Link, tree_of
from kubectl_olm.engine.history.run import Run
from kubectl_olm.engine.history.store import read_runs, runs_in
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import ApiError
from kubectl_olm.kube.finding import Finding, errors
from kubectl_olm.kube.health.pods import failure_of
from kubectl_olm.kube.health.rollout import pods_of, rollout_of
from kubectl_olm.kube.objects import is_deleting, namespace_of
from kubectl_olm.kube.reader import Reader, workers
from kubectl_olm.kube.reads import read_events, read_evidence
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import is_serving
from kubectl_olm.olm.controllers import own_controllers
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.health.operators import namespaces_lacking_deployments
from kubectl_olm.olm.health.packages_api import certificate_ref, is_answering, read_why_down
from kubectl_olm.olm.health.status import read_olm
from kubectl_olm.olm.kinds import CATALOG, CATALOG_LABEL, CSV, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.ownership import read_run_time_objects
from kubectl_olm.olm.packages import CatalogPackage, read_packages
from kubectl_olm.olm.subscriptions import subscription_named
from kubectl_olm.olm.versions.release import known_facts

_OPERATOR_KINDS = (SUBSCRIPTION, CSV, CATALOG, OPERATOR_GROUP)
_CONTROLLER_LOG_LINES = 500
_MORE_ATTEMPTS, _PAUSE = 2, 2.0
_FEW_PACKAGES = 20  # beyond that, one list of all is quicker


@dataclass(frozen=True)
class Report:
    reader: Reader  # has all that was read, for a repair to build on
    snapshot: OlmSnapshot
    findings: tuple[Finding, ...]
    scope: str
    chain: Link | None = None


def diagnose_cluster(cluster: ClusterReader, namespace: str | None, name: str | None) -> Report:
    """Diagnoses all operators, or the one called `name`. While OLM is busy, an error must be seen twice."""
    report, seen = _diagnose_once(cluster, namespace, name), set[tuple[Code, Ref | None]]()
    for _ in range(_MORE_ATTEMPTS):
        wrong = {(each.code, each.ref) for each in errors(report.findings)}
        if wrong <= seen or not has_recent_changes(report.snapshot):
            break
        cluster.clock.wait(_PAUSE)
        report, seen = _diagnose_once(cluster, namespace, name), wrong
    return report


def _diagnose_once(cluster: ClusterReader, namespace: str | None, name: str | None) -> Report:
    reader, history = Reader(cluster, lenient=True), Reader(cluster)
    read_runs(history)
    packages, runs = _read_cluster(reader, namespace, name), tuple[Run, ...]()
    with suppress(OlmError):  # a team's admin may not read them, and need not be told
        runs = tuple(runs_in(history.snapshot()))
    return reader.answer(
        lambda snapshot: _report(reader, OlmSnapshot.of(snapshot, packages, runs), namespace, name)
    )


def _report(reader: Reader, snapshot: OlmSnapshot, namespace: str | None, name: str | None) -> Report:
    if name is None:
        catalogs, subscriptions = snapshot.all(CATALOG), snapshot.all(SUBSCRIPTION, namespace)
        scope = f"OLM, {count(len(catalogs), 'catalog')} and {count(len(subscriptions), 'Subscription')}"
        scope += f" in namespace {namespace}" if namespace else ""
        return Report(reader, snapshot, diagnose(snapshot, known_facts(), namespace), scope)
    home = reader.cluster.address.namespace
    operator = snapshot.operator(subscription_named(snapshot, name, namespace, home))
    findings = diagnose_one(operator, known_facts())
    return Report(reader, snapshot, findings, f"OLM and {operator.ref}", tree_of(operator))


def _read_cluster(reader: Reader, hint: str | None, focus: str | None) -> tuple[CatalogPackage, ...] | None:
    """Returns the packages, if they could be read. Details of operator `focus` are read in any state."""
    home = reader.cluster.address.namespace
    lists = {kind: reader.items(kind, cached=kind == CSV) for kind in _OPERATOR_KINDS}
    reader.items(kinds.DEPLOYMENT, labels="olm.owner")
    reader.items(kinds.API_SERVICE, labels="olm.owner")
    reader.items(kinds.SERVICE_ACCOUNT, hint or "", metadata_only=True, record_failure=False)
    reader.items(kinds.NAMESPACE, fields="status.phase=Terminating")
    read_olm(reader, hint)
    for kind in (kind for kind, future in lists.items() if not future.result()):
        reader.items_within(kind, {home, reader.namespace or home})
    snapshot = OlmSnapshot.of(reader.snapshot())
    if not lists[SUBSCRIPTION].result():
        reader.items(INSTALL_PLAN, hint or "", record_failure=False)
    if snapshot.namespace:
        read_why_down(reader, snapshot)
        # With the API up, not being allowed to read its certificate is not worth reporting.
        reader.get(certificate_ref(snapshot.namespace), record_failure=not is_answering(snapshot))
    remaining = [ref for each in snapshot.held(kinds.NAMESPACE) for ref in remaining_crds(each)]
    if remaining:
        reader.get(*remaining)
        for crd in filter(None, map(reader.snapshot().get, remaining)):
            reader.cluster.learn(crd)  # a dump has no discovery
    operators = snapshot.operators(hint)
    suspects = [
        operator
        for operator in operators
        if focus in (operator.ref.name, operator.package_name) or not operator.is_settled
    ]
    _read_details(reader, snapshot, suspects)
    packages = _packages(reader.cluster, operators, home) if is_answering(snapshot) else None
    detailed = reader.snapshot()
    read_evidence(reader, filter(None, (failure_of(detailed, pod) for pod in detailed.held(kinds.POD))))
    return packages


def _packages(
    cluster: ClusterReader, operators: list[Operator], home: str
) -> tuple[CatalogPackage, ...] | None:
    """A public catalog's whole list is megabytes, so it is read only to suggest another name."""
    names = {operator.package_name for operator in operators}
    if len(names) > _FEW_PACKAGES or any(each.failed_condition("ResolutionFailed") for each in operators):
        names = {""}
    with suppress(ApiError):
        lists = workers.map(partial(read_packages, cluster, "", home), names)
        return tuple(sorted({package for each in lists for package in each}))
    return None


def _read_details(reader: Reader, snapshot: OlmSnapshot, suspects: list[Operator]) -> None:
    csvs = [csv for csv in snapshot.all(CSV) if phase_of(csv) != "Succeeded"]
    stalled = [each for each in snapshot.held(kinds.DEPLOYMENT) if not rollout_of(snapshot, each).done]
    troubled = {*map(namespace_of, csvs + stalled), *(operator.ref.namespace for operator in suspects)}
    for namespace in namespaces_lacking_deployments(snapshot) - troubled:
        reader.items(kinds.DEPLOYMENT, namespace)
    for namespace in troubled:
        for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD, INSTALL_PLAN):
            reader.items(kind, namespace)
        reader.items(kinds.EVENT, namespace, fields="type=Warning")
    for operator in suspects:
        # The list of CSVs came from a cache, and may be older than the Subscription.
        named = (CSV.ref(name, operator.ref.namespace) for name in operator.csv_names)
        for ref in filter(snapshot.lacks, named):
            reader.items(CSV, ref.namespace, fields=f"metadata.name={ref.name}")
            read_events(reader, ref)
    for namespace in {operator.catalog_ref.namespace for operator in suspects if not operator.is_settled}:
        reader.items(kinds.JOB, namespace)
        reader.items(kinds.POD, namespace)
        reader.items(kinds.EVENT, namespace, fields="type=Warning")
    for catalog in snapshot.all(CATALOG):
        reader.items(kinds.POD, namespace_of(catalog), CATALOG_LABEL)
        if not is_serving(catalog):
            reader.get(kinds.NAMESPACE.ref(namespace_of(catalog)))
            reader.items(kinds.EVENT, namespace_of(catalog), fields="type=Warning")
    for role, deployment in own_controllers(snapshot).items() if suspects or csvs else ():
        for pod in pods_of(snapshot, deployment):
            if not failure_of(snapshot, pod):
                reader.log(Ref.of(pod), role, lines=_CONTROLLER_LOG_LINES)
    if not own_controllers(snapshot) or any(map(is_deleting, snapshot.all(CSV))):
        read_run_time_objects(reader)
