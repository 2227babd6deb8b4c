"""Reads what the doctor's rules need: broadly first, then closely where something is wrong."""

from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.errors import ApiError
from kubectl_olm.cluster.reader import Reader
from kubectl_olm.cluster.snapshots import read_events, read_run_time_objects
from kubectl_olm.diagnosis.catalog_rules import catalog_finding
from kubectl_olm.diagnosis.chain import Chain
from kubectl_olm.diagnosis.doctor import diagnose
from kubectl_olm.diagnosis.installation import own_controllers
from kubectl_olm.diagnosis.packages_api import certificate_ref, is_answering
from kubectl_olm.diagnosis.pods import trouble_of
from kubectl_olm.diagnosis.rollout import pods_of, rollout_of
from kubectl_olm.diagnosis.trace import trace
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.finding import Finding
from kubectl_olm.model.objects import Obj, dig, is_deleting, is_true, listed, namespace_of
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.status import Link
from kubectl_olm.model.text import count, join
from kubectl_olm.releases.facts import known_facts
from kubectl_olm.workflow.packages import read_offers
from kubectl_olm.workflow.status import read_evidence, read_olm

_CHAIN_KINDS = (kinds.SUBSCRIPTION, kinds.CSV, kinds.CATALOG, kinds.OPERATOR_GROUP)
_CONTROLLER_LOG_LINES = 500


@dataclass(frozen=True)
class Report:
    snapshot: Snapshot
    findings: tuple[Finding, ...]
    scope: str
    chain: Link | None = None


def consult(api: Api, namespace: str | None, name: str | None) -> Report:
    snapshot = _examine(api, namespace, name)
    if name is None:
        counts = (
            count(len(snapshot.all(kinds.CATALOG)), "catalog"),
            count(len(snapshot.all(kinds.SUBSCRIPTION, namespace)), "Subscription"),
        )
        scope = f"OLM, {counts[0]} and {counts[1]}" + (f" in namespace {namespace}" if namespace else "")
        return Report(snapshot, diagnose(snapshot, known_facts(), namespace), scope)
    chain = Chain(snapshot, _subscription(snapshot, name, namespace, api.client.connection.namespace))
    return Report(
        snapshot,
        diagnose(snapshot, known_facts(), chain.ref.namespace, name),
        f"OLM and {chain.ref}",
        trace(chain),
    )


def _subscription(snapshot: Snapshot, name: str, namespace: str | None, home: str) -> Obj:
    """Without -n: the one in the context's namespace, else the only one of that name."""
    every = list(map(Ref.of, snapshot.all(kinds.SUBSCRIPTION)))
    named = [ref for ref in every if ref.name == name]
    found = [ref for ref in named if ref.namespace == (namespace or home)] or ([] if namespace else named)
    if len(found) == 1:
        return snapshot.objects[found[0]]
    if not snapshot.could_see(kinds.SUBSCRIPTION, namespace or home):
        raise OlmError(
            f"you may not list {kinds.SUBSCRIPTION.resource} in namespace {namespace or home}",
            code="permission-denied",
        )
    near = named or [ref for ref in every if get_close_matches(name, [ref.name])]
    hint = (
        f"name one of these, with -n: {join(ref.path for ref in near)}"
        if near
        else "kubectl get subscriptions.operators.coreos.com -A"
    )
    raise OlmError(
        f"there is no Subscription {name} in namespace {namespace or home}", hint, code="no-subscription"
    )


def _examine(api: Api, hint: str | None, focus: str | None) -> Snapshot:
    """`focus` names a Subscription to read closely even if it looks well."""
    reader, home = Reader(api), api.client.connection.namespace
    lists = {kind: reader.items(kind, cached=kind == kinds.CSV) for kind in _CHAIN_KINDS}
    reader.items(kinds.DEPLOYMENT, labels="olm.owner")
    reader.items(kinds.API_SERVICE, labels="olm.owner")
    read_olm(reader, hint)
    for kind in (kind for kind, future in lists.items() if not future.result()):
        reader.items_within(kind, {home, reader.namespace or home})
    snapshot = reader.snapshot()
    # With the API up, not being allowed to read its certificate is no gap worth a word.
    scout = Reader(api) if is_answering(snapshot) else reader
    scout.get(*([certificate_ref(snapshot.namespace)] if snapshot.namespace else []))
    chains = [Chain(snapshot, each) for each in snapshot.all(kinds.SUBSCRIPTION)]
    suspects = [chain for chain in chains if chain.ref.name == focus or _is_suspect(chain)]
    _read_closely(reader, snapshot, suspects)
    snapshot = reader.snapshot()
    read_evidence(reader, filter(None, (trouble_of(snapshot, pod) for pod in snapshot.all(kinds.POD))))
    snapshot = reader.snapshot()
    snapshot = replace(snapshot, objects={**scout.snapshot().objects, **snapshot.objects})
    if any(chain.complaint("ResolutionFailed") or not chain.csv_names for chain in suspects):
        return _with_offers(api, snapshot, home)
    return snapshot


def _is_suspect(chain: Chain) -> bool:
    states = listed(chain.subscription, "status", "conditions")
    return not chain.is_installed or any(state.get("status") == "True" for state in states)


def _read_closely(reader: Reader, snapshot: Snapshot, suspects: list[Chain]) -> None:
    csvs = [csv for csv in snapshot.all(kinds.CSV) if dig(csv, "status", "phase") != "Succeeded"]
    stalled = [each for each in snapshot.all(kinds.DEPLOYMENT) if not rollout_of(snapshot, each).done]
    for namespace in {*map(namespace_of, csvs + stalled), *(chain.ref.namespace for chain in suspects)}:
        for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD, kinds.INSTALL_PLAN):
            reader.items(kind, namespace)
        reader.items(kinds.EVENT, namespace, fields="type=Warning")
    for namespace in {
        chain.catalog_ref.namespace for chain in suspects if not chain.is_installed or chain.unpack_complaint
    }:
        reader.items(kinds.JOB, namespace)
        reader.items(kinds.POD, namespace)
        reader.items(kinds.EVENT, namespace, fields="type=Warning")
    for catalog in snapshot.all(kinds.CATALOG):
        if catalog_finding(snapshot, catalog):
            reader.items(kinds.POD, namespace_of(catalog), "olm.catalogSource")
            reader.get(kinds.NAMESPACE.ref(namespace_of(catalog)))
            read_events(reader, Ref.of(catalog))
    for role, deployment in own_controllers(snapshot).items() if suspects else ():
        for pod in pods_of(snapshot, deployment):
            if not trouble_of(snapshot, pod):
                reader.log(Ref.of(pod), role, lines=_CONTROLLER_LOG_LINES)
    if not all(is_true(service, "Available") for service in snapshot.all(kinds.API_SERVICE)):
        reader.items(kinds.NAMESPACE, fields="status.phase=Terminating")
    if not own_controllers(snapshot) or any(map(is_deleting, snapshot.all(kinds.CSV))):
        read_run_time_objects(reader)


def _with_offers(api: Api, snapshot: Snapshot, home: str) -> Snapshot:
    if is_answering(snapshot):
        with suppress(ApiError):
            return replace(snapshot, offers=read_offers(api, "", home))
    return snapshot
