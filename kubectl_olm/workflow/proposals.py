"""Reads a cluster and proposes a plan for it: toward a release, or toward nothing."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from packaging.version import Version

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.reader import Reader
from kubectl_olm.cluster.snapshots import (
    API_SERVER_ENDPOINTS,
    CLUSTER_IDENTITY,
    read_custom_resources,
    read_namespace_contents,
    read_run_time_objects,
)
from kubectl_olm.diagnosis.health import status_of
from kubectl_olm.diagnosis.installation import installation_of
from kubectl_olm.execution.journal import read_runs
from kubectl_olm.execution.lock import LOCK
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError, RefusedError
from kubectl_olm.model.finding import Finding, settle, warning
from kubectl_olm.model.objects import Obj
from kubectl_olm.model.plan import Options, Plan
from kubectl_olm.model.release import Release
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.status import Installation
from kubectl_olm.model.text import join
from kubectl_olm.planning.crd_safety import narrowings
from kubectl_olm.planning.planner import Goal, plan_toward
from kubectl_olm.planning.preflight import Flight, openshift_refusal, preflight
from kubectl_olm.planning.release_goal import inventory_refs, release_goal
from kubectl_olm.planning.relocate import possible_refs, relocated
from kubectl_olm.planning.removal_goal import uninstall_goal
from kubectl_olm.planning.saved import plan_document
from kubectl_olm.releases.facts import known_facts
from kubectl_olm.releases.source import Source
from kubectl_olm.workflow.status import cluster_of, read_olm, unfinished_finding, unfinished_run


@dataclass(frozen=True)
class Proposal:
    plan: Plan
    snapshot: Snapshot
    cluster: Obj
    installed: bool = True

    def document(self) -> Obj:
        return plan_document(self.plan, self.cluster)

    def with_findings(self, findings: list[Finding]) -> "Proposal":
        return replace(self, plan=replace(self.plan, findings=settle([*self.plan.findings, *findings])))


# A run asks again once it holds the lock.
Proposer = Callable[[], Proposal]


def start_reading(api: Api, hint: str | None) -> Reader:
    """Reads what every plan needs, and refuses OpenShift before anything is downloaded."""
    reader = Reader(api)
    reader.get(CLUSTER_IDENTITY, kinds.NAMESPACE.ref(LOCK.namespace))
    reader.items(kinds.CSV, cached=True)
    reader.items(kinds.CATALOG)
    read_runs(reader)
    read_olm(reader, hint)
    if refusal := openshift_refusal(reader.namespace):
        raise RefusedError(refusal)
    return reader


def finish(api: Api, goal: Goal, snapshot: Snapshot, options: Options) -> Proposal:
    if run := unfinished_run(snapshot):
        goal.findings.append(unfinished_finding(run))
    return Proposal(plan_toward(goal, snapshot, options), snapshot, cluster_of(api, snapshot))


def propose_release(api: Api, source: Source, tag: str, options: Options, hint: str | None) -> Proposal:
    facts, reader = known_facts(), start_reading(api, hint)
    reader.get(*API_SERVER_ENDPOINTS)
    reader.server_version()
    reader.items(kinds.INSTALL_PLAN, cached=True)
    if "no-arm-unpack" in facts.problems_of(tag):
        reader.items(kinds.NODE, labels="kubernetes.io/arch in (arm64,arm)", metadata_only=True)
    target = source.load(tag)
    namespace = reader.namespace or hint or target.namespace
    _read_release(reader, target, namespace)
    installation = installation_of(reader.snapshot(), facts)
    bases = _installed_releases(source, installation, target)
    for base in bases:
        _read_release(reader, base, namespace)
    if not bases:
        reader.get(*inventory_refs(facts, namespace, installation.version))
    snapshot = reader.snapshot()
    crds = ((snapshot.get(ref), crd) for ref, crd in target.objects.items() if kinds.CRD.matches(ref))
    read_custom_resources(reader, [live for live, crd in crds if live and narrowings(live, crd)], cached=True)
    snapshot = reader.snapshot()
    target, *bases = (relocated(release, namespace, snapshot.objects) for release in (target, *bases))
    goal = release_goal(snapshot, installation, target, bases, facts, options)
    goal.findings += preflight(Flight(snapshot, status_of(snapshot, facts, installation), goal, tag, facts))
    if gaps := [gap for gap in snapshot.unseen if gap.verb == "list"]:
        goal.findings.append(warning("cannot-read", f"some checks could not be made; could not {join(gaps)}"))
    return replace(finish(api, goal, snapshot, options), installed=installation.installed)


def propose_uninstall(api: Api, source: Source, options: Options, hint: str | None) -> Proposal:
    facts, reader = known_facts(), start_reading(api, hint)
    read_run_time_objects(reader)
    reader.items(kinds.API_SERVICE)
    installation = installation_of(reader.snapshot(), facts)
    namespace = reader.namespace or kinds.DEFAULT_NAMESPACE
    releases = _installed_releases(source, installation, None)
    candidates = {
        each
        for release in releases
        for ref in release.objects
        for each in possible_refs(ref, release.namespace, namespace)
    }
    candidates.update(inventory_refs(facts, namespace))
    if not (installation.installed or reader.namespace):
        # Without a trace of OLM, a namespace called "operators" is somebody else's.
        candidates = {ref for ref in candidates if not ref.namespace and not kinds.NAMESPACE.matches(ref)}
    reader.get(*candidates)
    snapshot = reader.snapshot()
    read_custom_resources(reader, snapshot.all(kinds.CRD))
    read_namespace_contents(
        reader, [ref.name for ref in candidates if kinds.NAMESPACE.matches(ref) and snapshot.get(ref)]
    )
    snapshot = reader.snapshot()
    return finish(
        api, uninstall_goal(snapshot, installation.version, candidates, facts, options), snapshot, options
    )


def _read_release(reader: Reader, release: Release, namespace: str) -> None:
    refs = [each for ref in release.objects for each in possible_refs(ref, release.namespace, namespace)]
    for ref, obj in release.objects.items():
        if kinds.CRD.matches(ref):
            reader.api.learn(obj)
    reader.get(*refs)
    for ref in filter(kinds.NAMESPACE.matches, refs):
        reader.items(kinds.POD, ref.name)
    for ref in filter(kinds.NETWORK_POLICY.matches, refs):
        reader.items(kinds.NETWORK_POLICY, ref.namespace)


def _installed_releases(source: Source, installation: Installation, target: Release | None) -> list[Release]:
    """Empty unless the running version's own files can be had."""
    tags = (
        sorted(installation.versions, key=Version)
        or list(installation.crd_versions if not installation.signals else ())[-3:]
    )
    releases = {target.tag: target} if target and target.tag in tags else {}
    for tag in set(tags) - releases.keys():
        with suppress(OlmError):
            releases[tag] = source.load(tag)
    return (
        [releases[tag] for tag in tags if tag in releases]
        if installation.version in (None, *releases)
        else []
    )
