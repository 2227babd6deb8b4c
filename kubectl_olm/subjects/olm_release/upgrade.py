"""Reads a cluster, and proposes the way from what it has to a release."""

from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.engine.proposal import Proposal, proposal_from
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import errors, warning
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import API_SERVER_ENDPOINTS, read_custom_resources
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.crd_safety import narrowings
from kubectl_olm.olm.changes.planning import plan_olm
from kubectl_olm.olm.health.installation import installation_of
from kubectl_olm.olm.health.status import status_of
from kubectl_olm.olm.kinds import INSTALL_PLAN, OPERATOR_GROUP, PACKAGESERVER
from kubectl_olm.olm.versions.release import Release, known_facts
from kubectl_olm.subjects.olm_release.preflight.checks import PreflightInput, preflight
from kubectl_olm.subjects.olm_release.releases.relocate import possible_refs, relocated
from kubectl_olm.subjects.olm_release.releases.source import Source
from kubectl_olm.subjects.olm_release.survey import baseline_of, installed_releases, start_reading
from kubectl_olm.subjects.olm_release.target.goal import inventory_refs, release_goal
from kubectl_olm.subjects.olm_release.target.helm import has_left_only_crds

ARM_NODES = "kubernetes.io/arch in (arm64,arm)"


@dataclass(frozen=True, kw_only=True)
class ReleaseRequest:
    source: Source
    tag: str
    options: Options
    namespace: str | None = None  # for an install, or to choose among several OLMs
    check_images: bool = True


def propose_release(cluster: ClusterReader, request: ReleaseRequest) -> Proposal:
    source, tag, hint = request.source, request.tag, request.namespace
    facts, reader = known_facts(), start_reading(cluster, hint)
    reader.get(*API_SERVER_ENDPOINTS)
    reader.server_version()
    reader.items(INSTALL_PLAN, cached=True)
    if Code.NO_ARM_UNPACK in facts.problems_of(tag):
        reader.items(kinds.NODE, labels=ARM_NODES, metadata_only=True)
    target = source.load(tag)
    namespace = reader.namespace or hint or target.namespace
    _read_release(reader, target, namespace)
    if reader.namespace is None:
        reader.get(kinds.DEPLOYMENT.ref(PACKAGESERVER, namespace))
        reader.items(OPERATOR_GROUP, record_failure=False)
    installation = reader.answer(lambda snapshot: installation_of(snapshot, facts))
    if request.options.crds_only and not installation.signals:
        message = "--crds-only is for an OLM that is installed, and none was found"
        raise OlmError(message, f"kubectl olm install {tag}", code=Code.NOT_INSTALLED)
    bases = installed_releases(source, installation, target)
    for base in bases:
        _read_release(reader, base, namespace)
    if not bases:
        reader.get(*inventory_refs(facts, namespace, installation.version))
    snapshot = reader.snapshot()
    crds = ((snapshot.get(ref), crd) for ref, crd in target.objects.items() if kinds.CRD.matches(ref))
    read_custom_resources(reader, [live for live, crd in crds if live and narrowings(live, crd)])
    target, *bases = (relocated(release, namespace, snapshot.objects) for release in (target, *bases))

    def proposal(snapshot: Snapshot) -> Proposal:
        options = request.options
        if has_left_only_crds(snapshot, installation, tag, options):
            options = replace(options, crds_only=True)
        goal = release_goal(snapshot, installation, target, bases, facts, options)
        status = status_of(snapshot, facts, installation)
        goal.findings += preflight(
            PreflightInput(
                snapshot=snapshot, status=status, goal=goal, tag=tag, facts=facts, crds_only=options.crds_only
            )
        )
        plan = plan_olm(goal, snapshot, options)
        if gaps := [
            gap
            for gap in snapshot.failed_reads
            if all(str(gap) not in each.message for each in errors(plan.findings))
        ]:
            plan = plan.with_findings(
                warning(Code.CANNOT_READ, f"some checks could not be made; could not {join(gaps)}")
            )
        baseline = replace(baseline_of(snapshot), check_images=request.check_images)
        return proposal_from(cluster, plan, baseline.document(), snapshot)

    return reader.answer(proposal)


def _read_release(reader: Reader, release: Release, namespace: str) -> None:
    refs = [each for ref in release.objects for each in possible_refs(ref, release.namespace, namespace)]
    for ref, obj in release.objects.items():
        if kinds.CRD.matches(ref):
            reader.cluster.learn(obj)
    reader.get(*refs)
    for ref in filter(kinds.NAMESPACE.matches, refs):
        reader.items(kinds.POD, ref.name)
    for ref in filter(kinds.NETWORK_POLICY.matches, refs):
        reader.items(kinds.NETWORK_POLICY, ref.namespace)
