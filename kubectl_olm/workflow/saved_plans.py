"""Runs a saved plan only if planning again, now, gives the same one."""

from dataclasses import dataclass
from pathlib import Path

from kubectl_olm.cluster.api import Api
from kubectl_olm.model.errors import OlmError, RefusedError
from kubectl_olm.model.finding import error
from kubectl_olm.model.objects import Obj
from kubectl_olm.model.plan import Options
from kubectl_olm.model.text import join
from kubectl_olm.model.version import parse_tag
from kubectl_olm.planning.drift import drift
from kubectl_olm.planning.saved import read_plan
from kubectl_olm.releases.source import Source
from kubectl_olm.workflow.proposals import Proposal, propose_release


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

    def propose(self, api: Api, source: Source) -> Proposal:
        options = Options.from_document(self.document["options"])
        proposal = propose_release(api, source, self.tag, options, self.document["namespace"])
        if changed := drift(self.document, proposal.document()):
            finding = error(
                "plan-stale",
                f"{self.path} no longer holds: {join(changed)}",
                None,
                f"plan again: kubectl olm plan {self.tag} --out FILE",
            )
            raise RefusedError(finding)
        return proposal
