"""Planning, upgrading, installing and removing OLM itself."""

from functools import partial
from pathlib import Path

from kubectl_olm.engine.planning.document import write_plan
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.running.execute import with_dependents, with_permissions
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Severity
from kubectl_olm.subjects.olm_release.releases.source import Source
from kubectl_olm.subjects.olm_release.uninstall import propose_uninstall
from kubectl_olm.subjects.olm_release.upgrade import (
    ReleaseRequest,
    SavedPlan,
    forbid_upgrading,
    propose_release,
    remember_planned,
    require_installed,
)
from kubectl_olm.workflows.run import Invocation, RunResult, run_once


def plan_olm(
    cluster: ClusterReader, request: ReleaseRequest, save_to: Path | None, *, is_live: bool = True
) -> Proposal:
    # Only a warning, since whoever plans may not be the one who runs it.
    proposal = with_permissions(cluster, propose_release(cluster, request), Severity.WARNING)
    if is_live:  # a snapshot does not list every kind
        proposal = with_dependents(cluster, proposal)
    if save_to:
        write_plan(proposal.document(), save_to)
    if is_live:
        remember_planned(cluster, request.tag)
    return proposal


def upgrade_olm(invocation: Invocation, request: ReleaseRequest) -> RunResult:
    propose = partial(propose_release, invocation.cluster, request)
    return run_once(invocation, require_installed(propose()), propose)


def run_saved_plan(
    invocation: Invocation, saved: SavedPlan, source: Source, *, check_images: bool
) -> RunResult:
    propose = partial(saved.propose, invocation.cluster, source, check_images=check_images)
    return run_once(invocation, propose(), propose)


def install_olm(invocation: Invocation, request: ReleaseRequest) -> RunResult:
    propose = partial(propose_release, invocation.cluster, request)
    return run_once(invocation, forbid_upgrading(propose()), propose)


def uninstall_olm(
    invocation: Invocation, source: Source, options: Options, namespace: str | None
) -> RunResult:
    propose = partial(propose_uninstall, invocation.cluster, source, options, namespace)
    return run_once(invocation, propose(), propose)
