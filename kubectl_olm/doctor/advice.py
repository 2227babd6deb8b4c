"""The commands that make OLM look again at what it has given up on."""

from kubectl_olm.base.text import one_line
from kubectl_olm.kube.commands import caution, kubectl, patch
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.chain import Chain

REPAIR = "kubectl olm doctor --fix"


def install_again(csv: Ref) -> str:
    return patch(csv, status={"phase": "Pending", "reason": "NeedsReinstall"})


def run_again(plan: Ref) -> str:
    return patch(plan, status={"phase": "Installing"})


def resolve_again(chain: Chain, installed: str | None) -> str:
    """A Subscription that refers to an InstallPlan waits for it, even once it is gone."""
    forgotten = dict.fromkeys(("installPlanRef", "installplan", "state"))
    return patch(chain.ref, status={"currentCSV": installed, "installedCSV": installed, **forgotten})


def install_anew(chain: Chain, name: str) -> str:
    """Deletes whatever CSVs it has. Without `startingCSV`, OLM would then jump to the channel's head."""
    removals = (kubectl("delete", Ref.of(csv)) for csv in chain.csvs)
    return " && ".join([patch(chain.ref, spec={"startingCSV": name}), *removals, resolve_again(chain, None)])


def replace_with(chain: Chain, name: str) -> str:
    consequence = f"stops the operator until OLM has installed {one_line(name)}; CRDs and their objects stay"
    return caution(consequence, install_anew(chain, name))
