"""Plans an install or an upgrade of OLM, to a named version, a default version or a saved plan's."""

from dataclasses import dataclass, replace
from pathlib import Path

from packaging.version import Version

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.host import recall, remember
from kubectl_olm.base.text import join
from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.planning.document import plan_document, read_plan, stale_finding, staleness
from kubectl_olm.engine.proposal import Proposal, proposal_from
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import RefusedError, warning
from kubectl_olm.kube.objects import Obj, checksum
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import API_SERVER_ENDPOINTS, read_custom_resources
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.crd_safety.versions import narrowings
from kubectl_olm.manifests.normalize import content_hash
from kubectl_olm.olm.changes.planning import plan_olm
from kubectl_olm.olm.health.installation import installation_of
from kubectl_olm.olm.health.status import status_of
from kubectl_olm.olm.kinds import INSTALL_PLAN, OPERATOR_GROUP, PACKAGESERVER
from kubectl_olm.olm.locate import could_search
from kubectl_olm.olm.versions.release import Release, known_facts
from kubectl_olm.olm.versions.tags import as_tag, parse_tag
from kubectl_olm.subjects.olm_release.installed import baseline_of, installed_releases, start_reading
from kubectl_olm.subjects.olm_release.preflight import PreflightInput, preflight
from kubectl_olm.subjects.olm_release.releases.relocate import possible_refs, relocated
from kubectl_olm.subjects.olm_release.releases.source import Source
from kubectl_olm.subjects.olm_release.target.goal import inventory_refs, release_goal
from kubectl_olm.subjects.olm_release.target.helm import only_crds_remain

ARM_NODES = "kubernetes.io/arch in (arm64,arm)"


@dataclass(frozen=True, kw_only=True)
class ReleaseRequest:
    source: Source
    tag: str
    options: Options
    namespace: str | None = None  # for an install, or to choose among several OLMs
    check_images: bool = True


def propose_release(cluster: ClusterReader, request: ReleaseRequest) -> Proposal:
    """Reads the cluster and plans the steps to the requested release, with the preflight findings."""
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
        if only_crds_remain(snapshot, installation, tag, options):
            options = replace(options, crds_only=True)
        goal = release_goal(snapshot, installation, target, bases, facts, options)
        status = status_of(snapshot, facts, installation)
        goal.findings += preflight(
            PreflightInput(
                snapshot=snapshot, status=status, goal=goal, tag=tag, facts=facts, crds_only=options.crds_only
            )
        )
        plan = plan_olm(goal, snapshot, options)
        # The planner has already made an error of each failed read of the plan's own objects.
        reported = set(map(snapshot.why_unknown, (*plan.contents, *(step.ref for step in plan.steps))))
        if failed_reads := [read for read in snapshot.failed_reads if read not in reported]:
            plan = plan.with_findings(
                warning(Code.CANNOT_READ, f"some checks could not be made; could not {join(failed_reads)}")
            )
        baseline = replace(baseline_of(snapshot), check_images=request.check_images)
        return proposal_from(cluster, plan, baseline.document(), snapshot)

    return reader.answer(proposal)


def _read_release(reader: Reader, release: Release, namespace: str) -> None:
    """Reads the live objects of a release, and the pods and NetworkPolicies that preflight checks."""
    refs = [each for ref in release.objects for each in possible_refs(ref, release.namespace, namespace)]
    for ref, obj in release.objects.items():
        if kinds.CRD.matches(ref):
            reader.cluster.learn(obj)
    reader.get(*refs)
    for ref in filter(kinds.NAMESPACE.matches, refs):
        reader.items(kinds.POD, ref.name)
    for ref in filter(kinds.NETWORK_POLICY.matches, refs):
        reader.items(kinds.NETWORK_POLICY, ref.namespace)


@dataclass(frozen=True)
class SavedPlan:
    """A file written by `plan --out`."""

    path: Path
    document: Obj
    tag: str

    @classmethod
    def read(cls, path: Path, expected: str | None) -> "SavedPlan":
        document = read_plan(path)
        tag = parse_tag(str(document["to"]))
        if expected not in (None, tag):
            raise OlmError(f"{path} is a plan for {tag}, not for {expected}", "leave out the version")
        return cls(path, document, tag)

    def propose(self, cluster: ClusterReader, source: Source, *, check_images: bool) -> Proposal:
        """Plans again, and refuses unless the result is the saved plan."""
        options = Options.from_document(self.document["options"])
        namespace = self.document["namespace"]
        request = ReleaseRequest(
            source=source, tag=self.tag, options=options, namespace=namespace, check_images=check_images
        )
        proposal = propose_release(cluster, request)
        # Earlier versions of this plugin hashed every value, so that form is accepted too.
        forms = (proposal.document(), plan_document(proposal.plan, proposal.cluster, content_hash))
        if changed := min((staleness(self.document, each) for each in forms), key=len):
            raise RefusedError(stale_finding(self.path, changed, f"kubectl olm plan {self.tag} --out FILE"))
        return proposal


def _last_planned_key(cluster: ClusterReader) -> str:
    return f"planned/{checksum(cluster.address.server)[:16]}"


def remember_planned(cluster: ClusterReader, tag: str) -> None:
    """Makes `tag` the default version of the next upgrade of this cluster."""
    remember(_last_planned_key(cluster), tag.encode())


def default_version(cluster: ClusterReader, source: Source) -> tuple[str, str]:
    """The version that `upgrade` takes when none is given, and the reason for it."""
    if planned := as_tag((recall(_last_planned_key(cluster)) or b"").decode(errors="replace")):
        return planned, "the version last planned for this cluster"
    facts = known_facts()
    tags = (
        [*facts.tags, *filter(None, [source.latest_published()])] if source.is_remote else source.local_tags()
    )
    good = [
        tag
        for tag in tags
        if not facts.problems_of(tag).keys() - {Code.NO_ARM_UNPACK} and not Version(tag).is_prerelease
    ]
    if not good:
        raise OlmError(f"{source.location} has no release without known problems", "name a version")
    return max(good, key=Version), "the newest release with no known problems"


def require_installed(proposal: Proposal) -> Proposal:
    if installation_of(proposal.snapshot, known_facts()).installed or not could_search(proposal.snapshot):
        return proposal
    message = "OLM is not installed, so there is nothing to upgrade"
    raise OlmError(message, f"kubectl olm install {proposal.plan.to_version}", code=Code.NOT_INSTALLED)


def forbid_upgrading(proposal: Proposal) -> Proposal:
    """Refuses to let `install` change the version of a complete OLM. It may finish or repair one."""
    plan = proposal.plan
    broken = any(each.code in (Code.HALF_INSTALLED, Code.MIXED_VERSIONS) for each in plan.findings)
    if plan.operation is Operation.INSTALL or plan.from_version == plan.to_version or broken:
        return proposal
    message = (
        f"OLM {plan.from_version or '(unknown version)'} is already installed in namespace {plan.namespace}"
    )
    raise OlmError(message, f"kubectl olm upgrade {plan.to_version}", code=Code.ALREADY_INSTALLED)
