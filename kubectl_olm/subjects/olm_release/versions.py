"""Which version a command may go to, and which one `upgrade` takes when none is given."""

from packaging.version import Version

from kubectl_olm.base.cache import recall, remember
from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.objects import checksum
from kubectl_olm.olm.health.installation import installation_of
from kubectl_olm.olm.locate import could_search
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.olm.versions.tags import as_tag
from kubectl_olm.subjects.olm_release.releases.source import Source


def _memo(cluster: ClusterReader) -> str:
    return f"planned/{checksum(cluster.address.server)[:16]}"


def remember_planned(cluster: ClusterReader, tag: str) -> None:
    remember(_memo(cluster), tag.encode())


def default_version(cluster: ClusterReader, source: Source) -> tuple[str, str]:
    """The tag, and why it is that one."""
    if planned := as_tag((recall(_memo(cluster)) or b"").decode(errors="replace")):
        return planned, "the version last planned for this cluster"
    facts = known_facts()
    tags = (
        [*facts.tags, *filter(None, [source.latest_published()])]
        if source.is_remote
        else source.tags_at_hand()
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
    raise OlmError(
        "OLM is not installed, so there is nothing to upgrade",
        f"kubectl olm install {proposal.plan.to_version}",
        code=Code.NOT_INSTALLED,
    )


def forbid_upgrading(proposal: Proposal) -> Proposal:
    """`install` finishes and repairs, but never moves a whole OLM to another version."""
    plan = proposal.plan
    broken = any(each.code in (Code.HALF_INSTALLED, Code.MIXED_VERSIONS) for each in plan.findings)
    if plan.operation is Operation.INSTALL or plan.from_version == plan.to_version or broken:
        return proposal
    message = (
        f"OLM {plan.from_version or '(unknown version)'} is already installed in namespace {plan.namespace}"
    )
    raise OlmError(message, f"kubectl olm upgrade {plan.to_version}", code=Code.ALREADY_INSTALLED)
