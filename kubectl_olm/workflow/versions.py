"""Which version a command may go to, and which one `upgrade` takes when none is given."""

from packaging.version import Version

from kubectl_olm.cluster.api import Api
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.objects import checksum
from kubectl_olm.model.plan import Operation
from kubectl_olm.model.version import as_tag
from kubectl_olm.releases.cache import recall, remember
from kubectl_olm.releases.facts import known_facts
from kubectl_olm.releases.source import Source
from kubectl_olm.workflow.proposals import Proposal


def _memo(api: Api) -> str:
    return f"planned/{checksum(api.client.connection.server)[:16]}"


def remember_planned(api: Api, tag: str) -> None:
    remember(_memo(api), tag.encode())


def default_version(api: Api, source: Source) -> tuple[str, str]:
    """The tag, and why it is that one."""
    if planned := as_tag((recall(_memo(api)) or b"").decode(errors="replace")):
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
        if not facts.problems_of(tag).keys() - {"no-arm-unpack"} and not Version(tag).is_prerelease
    ]
    if not good:
        raise OlmError(f"{source.location} has no release without known problems", "name a version")
    return max(good, key=Version), "the newest release with no known problems"


def require_installed(proposal: Proposal) -> Proposal:
    if proposal.installed or not proposal.snapshot.could_see(kinds.DEPLOYMENT):
        return proposal
    raise OlmError(
        "OLM is not installed, so there is nothing to upgrade",
        f"kubectl olm install {proposal.plan.target}",
        code="not-installed",
    )


def forbid_upgrading(proposal: Proposal) -> Proposal:
    """`install` finishes and repairs, but never moves a whole OLM to another version."""
    plan = proposal.plan
    broken = any(each.code in ("half-installed", "mixed-versions") for each in plan.findings)
    if plan.operation is Operation.INSTALL or plan.source == plan.target or broken:
        return proposal
    message = f"OLM {plan.source or '(unknown version)'} is already installed in namespace {plan.namespace}"
    raise OlmError(message, f"kubectl olm upgrade {plan.target}", code="already-installed")
