"""Records all that the read-only commands need: by listing broadly, then by running those commands."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from kubectl_olm.base.errors import OlmError
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError, read_graphs
from kubectl_olm.catalogs.registry.puller import NO_PULL, PullSettings
from kubectl_olm.catalogs.resolution import NamespaceState, Resolver
from kubectl_olm.doctor.report import diagnose_cluster
from kubectl_olm.engine.proposal import read_for_proposal
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.objects import Obj, containers, dig, grouped, is_true, map_at, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import API_SERVER_ENDPOINTS, read_custom_resources
from kubectl_olm.kube.recorded.recorder import LOG_LINES, Recorder
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.controllers import own_pods
from kubectl_olm.olm.csvs import owned_crds
from kubectl_olm.olm.health.installation import crd_refs
from kubectl_olm.olm.health.status import read_olm, read_status
from kubectl_olm.olm.kinds import (
    CSV,
    DEFAULT_NAMESPACE,
    OLM_KINDS,
    OPERATOR_CONDITION,
    PACKAGE,
    SUBSCRIPTION,
)
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.packages import read_packages
from kubectl_olm.olm.recordings import shared_namespace
from kubectl_olm.olm.v1 import CLUSTER_EXTENSION
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.snapshots.masking import is_operand
from kubectl_olm.subjects.olm_release.target.goal import inventory_refs
from kubectl_olm.subjects.olm_release.upgrade import ARM_NODES
from kubectl_olm.subjects.operators.path import Destination
from kubectl_olm.subjects.operators.plan import plan_upgrades

_CLUSTER_WIDE = (
    *(*OLM_KINDS, OPERATOR_CONDITION, PACKAGE, CLUSTER_EXTENSION, kinds.NAMESPACE),
    *(kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, kinds.PRIORITY_CLASS, kinds.RUNTIME_CLASS),
    *(kinds.VALIDATING_WEBHOOK, kinds.MUTATING_WEBHOOK),
    *(kinds.ADMISSION_POLICY, kinds.POLICY_BINDING, kinds.MUTATING_POLICY),
)
_IN_OPERATOR_NAMESPACES = (
    *(kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD, kinds.EVENT),
    *(kinds.SERVICE_ACCOUNT, kinds.ROLE, kinds.ROLE_BINDING),
)
_IN_OLM_NAMESPACES = (kinds.NETWORK_POLICY, kinds.SERVICE, kinds.JOB, kinds.RESOURCE_QUOTA, kinds.LIMIT_RANGE)


@dataclass(frozen=True, kw_only=True)
class Scope:
    namespace: str | None = None  # for a user who may not list cluster-wide
    logs: bool = True
    custom_resources: bool = True
    catalogs: bool = True


def capture(
    live: ClusterReader, places: Mapping[str, str], scope: Scope, pull: PullSettings = NO_PULL
) -> tuple[Recorder, CatalogReader]:
    """Reads the cluster and its catalogs; nothing is masked yet. `places` comes from --read-catalog."""
    recorder = Recorder(
        live,
        shared_namespace,
        lambda kind: scope.custom_resources or not is_operand(kind),
        with_logs=scope.logs,
    )
    recorder.discover(_apis_down(recorder))
    reader = Reader(recorder, lenient=True)
    _read_broadly(reader, scope.namespace)
    read_status(recorder, scope.namespace)
    diagnose_cluster(recorder, scope.namespace, None)
    catalogs = CatalogReader(recorder, places, None, pull)
    if scope.catalogs:
        _plan_each_operator(recorder, catalogs, reader.snapshot().held(SUBSCRIPTION))
        _read_dependencies(recorder, catalogs, OlmSnapshot.of(reader.snapshot()))
        _read_other_catalogs(recorder, catalogs, reader.snapshot().held(SUBSCRIPTION))
    recorder.recording.taken = live.now()
    return recorder, catalogs


def _apis_down(recorder: Recorder) -> set[str]:
    reader = Reader(recorder, lenient=True)
    services = reader.snapshot([reader.items(kinds.API_SERVICE)]).held(kinds.API_SERVICE)
    specs = (map_at(each, "spec") for each in services if not is_true(each, "Available"))
    down = {f"{spec.get('group')}/{spec.get('version')}" for spec in specs}
    return down | ({PACKAGE.api_version} if recorder.probe_api(PACKAGE.api_version) else set())


def _read_broadly(reader: Reader, hint: str | None) -> None:
    read_for_proposal(reader)
    reader.get(*API_SERVER_ENDPOINTS)
    reader.items(kinds.NODE, labels=ARM_NODES)
    lists = {kind: reader.items(kind, cached=kind == CSV) for kind in _CLUSTER_WIDE}
    read_olm(reader, hint)
    olm_namespace, facts = reader.namespace or hint or DEFAULT_NAMESPACE, known_facts()
    inventory = inventory_refs(facts, olm_namespace)
    olm_namespaces = {ref.namespace for ref in inventory} - {""}
    fallback_namespaces = {*olm_namespaces, hint or olm_namespace, reader.cluster.address.namespace}
    for kind in (kind for kind, future in lists.items() if kind.namespaced and not future.result()):
        reader.items_within(kind, fallback_namespaces)
    snapshot = reader.snapshot()
    for namespace in {
        *olm_namespaces,
        *(namespace_of(each) for kind in (SUBSCRIPTION, CSV) for each in snapshot.held(kind)),
    }:
        for kind in (*_IN_OPERATOR_NAMESPACES, *(_IN_OLM_NAMESPACES if namespace in olm_namespaces else ())):
            reader.items(kind, namespace)
    crds = [
        *crd_refs(facts),
        *(kinds.CRD.ref(name) for csv in snapshot.held(CSV) for name in owned_crds(csv)),
    ]
    reader.get(
        *inventory, *crds, *_policy_parameters(snapshot.held(kinds.ADMISSION_POLICY), reader, olm_namespaces)
    )
    snapshot = reader.snapshot()
    read_custom_resources(reader, snapshot.held(kinds.CRD))
    for pod in own_pods(snapshot):
        reader.log(Ref.of(pod), containers(pod["spec"])[0]["name"], LOG_LINES)
    reader.snapshot()


def _policy_parameters(policies: list[Obj], reader: Reader, namespaces: set[str]) -> Iterator[Ref]:
    """The parameter objects of admission policies, and their CRDs. Secrets are never read for this."""
    parameters = {name_of(each): map_at(each, "spec", "paramKind") for each in policies}
    for binding in reader.snapshot().held(kinds.POLICY_BINDING):
        named, of = map_at(binding, "spec", "paramRef"), parameters.get(dig(binding, "spec", "policyName"))
        if of and named.get("name") and of["kind"] != kinds.SECRET.name:
            with suppress(OlmError):
                if kind := reader.cluster.kind_of(Ref.make(of["apiVersion"], of["kind"], "")):
                    places = [named["namespace"]] if named.get("namespace") else namespaces
                    yield from (kind.ref(named["name"], each) for each in places)
                    yield from [] if kind.is_built_in else [kinds.CRD.ref(kind.resource)]


def _read_dependencies(recorder: Recorder, catalogs: CatalogReader, snapshot: OlmSnapshot) -> None:
    scope = CatalogScope(recorder)
    for namespace in map(snapshot.in_namespace, {namespace_of(each) for each in snapshot.held(SUBSCRIPTION)}):
        with suppress(OlmError):
            Resolver(catalogs, scope, namespace).read_dependencies(NamespaceState.of(namespace))


def _read_other_catalogs(recorder: Recorder, catalogs: CatalogReader, subscriptions: list[Obj]) -> None:
    """An operator may be moved to any catalog that has its package."""
    installed = {dig(each, "spec", "name") for each in subscriptions}
    with suppress(OlmError):
        offers = (
            each for each in read_packages(recorder, "", recorder.address.namespace) if each.name in installed
        )
        for catalog, own in grouped(offers, lambda each: [each.catalog]).items():
            with suppress(CatalogUnreadableError):
                catalogs.graphs(catalog, {each.name for each in own})


def _plan_each_operator(recorder: Recorder, catalogs: CatalogReader, subscriptions: list[Obj]) -> None:
    """Plans each operator's upgrade into each channel, so that all that such a plan reads is recorded."""
    operators = [Operator(OlmSnapshot(objects={}, reads={}), each) for each in subscriptions]
    graphs, scope = read_graphs(catalogs, operators), CatalogScope(recorder)
    for operator in operators:
        graph = graphs.get((operator.catalog_ref, operator.package_name))
        for channel in {None, *(graph.channels if graph else ())} - {operator.spec.get("channel") or ""}:
            with suppress(OlmError):
                plan_upgrades(
                    recorder, catalogs, {operator.ref: Destination(channel=channel)}, Options(), scope=scope
                )
