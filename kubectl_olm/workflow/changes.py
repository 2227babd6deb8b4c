"""Takes a proposal through a dry run, or through the lock to a run."""

import getpass
import os
import secrets
import socket
from contextlib import AbstractContextManager

from kubectl_olm.cluster.access import user_name
from kubectl_olm.cluster.api import Api
from kubectl_olm.diagnosis.health import PART_NAMES, catalog_part, parts_of
from kubectl_olm.execution.control import Control
from kubectl_olm.execution.dry_run import dry_run
from kubectl_olm.execution.image_check import probe_pods
from kubectl_olm.execution.journal import checkpoint_objects, runs_in
from kubectl_olm.execution.lock import LOCK, held_lock
from kubectl_olm.execution.runner import Runner
from kubectl_olm.model import kinds
from kubectl_olm.model.checkpoint import Checkpoint
from kubectl_olm.model.errors import OlmError, RefusedError
from kubectl_olm.model.finding import Severity, errors
from kubectl_olm.model.objects import dig
from kubectl_olm.model.plan import Operation
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.run import Check, Outcome, Run, State, timestamp
from kubectl_olm.model.text import join
from kubectl_olm.planning.drift import drift
from kubectl_olm.releases.facts import known_facts
from kubectl_olm.workflow.permissions import permission_findings
from kubectl_olm.workflow.proposals import Proposal, Proposer

# How long one request is retried during a run: enough for an API server to restart.
_RUN_PATIENCE = 90.0


def with_permissions(api: Api, proposal: Proposal, severity: Severity, check_images: bool) -> Proposal:
    first_run = proposal.snapshot.lacks(kinds.NAMESPACE, LOCK.namespace)
    return proposal.with_findings(permission_findings(api, proposal.plan, severity, first_run, check_images))


def rehearse(api: Api, proposal: Proposal, check_images: bool) -> list[Check]:
    objects = checkpoint_objects(_new_run(api, proposal, "", ""), _checkpoint(proposal, check_images))[1]
    return dry_run(api, proposal.plan, objects, probe_pods(proposal.plan) if check_images else [])


def carry_out(api: Api, control: Control, shown: Proposal, again: Proposer, check_images: bool) -> Outcome:
    user, holder = identity(api)
    with locked(api, holder, control):
        current = again()
        for finding in errors(current.plan.findings):
            raise RefusedError(finding)
        refuse_if_stale(drift(shown.document(), current.document()))
        control.check()
        runner = Runner(
            api,
            control,
            known_facts(),
            _new_run(api, current, user, holder),
            _checkpoint(current, check_images),
        )
        return runner.begin(runs_in(current.snapshot))


def refuse_if_stale(changed: list[str]) -> None:
    if changed:
        message = f"nothing was changed, since the cluster is no longer as planned: {join(changed)}"
        raise OlmError(message, "run the command again", code="plan-stale")


def identity(api: Api) -> tuple[str, str]:
    """Who the cluster says we are, and a name for this process that no other run shares."""
    try:
        user = user_name(api) or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        user = "unknown"
    return user, f"{user} on {socket.gethostname()} (pid {os.getpid()}, {secrets.token_hex(2)})"


def locked(api: Api, holder: str, control: Control) -> AbstractContextManager[None]:
    api.client.patience = _RUN_PATIENCE
    return held_lock(api, holder, control)


def _new_run(api: Api, proposal: Proposal, user: str, holder: str) -> Run:
    plan, earlier = proposal.plan, runs_in(proposal.snapshot)
    number = str(int(earlier[-1].id) + 1 if earlier else 1)
    started = timestamp(api.client.now())
    return Run(
        number,
        plan.operation,
        plan.source,
        plan.target,
        State.RUNNING,
        user,
        holder,
        started,
        len(plan.steps),
        0,
    )


def _checkpoint(proposal: Proposal, check_images: bool) -> Checkpoint:
    plan, snapshot = proposal.plan, proposal.snapshot
    if plan.operation is Operation.FIX:
        return Checkpoint(plan, PART_NAMES, check_images=False)
    lasting = plan.operation is not Operation.UNINSTALL
    server = kinds.CSV.ref(kinds.PACKAGESERVER, plan.namespace)
    working = (Ref.of(csv) for csv in snapshot.all(kinds.CSV) if dig(csv, "status", "phase") == "Succeeded")
    return Checkpoint(
        plan,
        tuple(part.name for part in parts_of(snapshot) if not part.ready),
        tuple(Ref.of(each) for each in snapshot.all(kinds.CATALOG) if lasting and catalog_part(each).ready),
        tuple(ref for ref in working if lasting and ref != server),
        snapshot.get(kinds.PACKAGES_API) is not None,
        check_images,
    )
