"""Runs a saved plan only if planning again, now, gives the same one."""

from dataclasses import dataclass
from pathlib import Path

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.engine.planning.document import plan_document, read_plan, staleness
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import RefusedError, error
from kubectl_olm.kube.objects import Obj
from kubectl_olm.manifests.normalize import content_hash
from kubectl_olm.olm.versions.tags import parse_tag
from kubectl_olm.subjects.olm_release.releases.source import Source
from kubectl_olm.subjects.olm_release.upgrade import ReleaseRequest, propose_release


@dataclass(frozen=True)
class SavedPlan:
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
        options = Options.from_document(self.document["options"])
        namespace = self.document["namespace"]
        request = ReleaseRequest(
            source=source, tag=self.tag, options=options, namespace=namespace, check_images=check_images
        )
        proposal = propose_release(cluster, request)
        # The digests of a plan from an earlier release cover every value.
        forms = (proposal.document(), plan_document(proposal.plan, proposal.cluster, content_hash))
        if changed := min((staleness(self.document, each) for each in forms), key=len):
            finding = error(
                Code.PLAN_STALE,
                f"{self.path} no longer holds: {join(changed)}",
                None,
                f"plan again: kubectl olm plan {self.tag} --out FILE",
            )
            raise RefusedError(finding)
        return proposal
