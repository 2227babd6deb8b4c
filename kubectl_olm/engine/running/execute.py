"""Takes a proposal through the lock to a run. It prints nothing, and sets no signal handler."""

import getpass
import os
import secrets
import socket

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.engine.history.journal import Journal
from kubectl_olm.engine.history.lock import held_lock
from kubectl_olm.engine.history.run import Actor
from kubectl_olm.engine.history.store import runs_in
from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.planning.dependents import (
    cascade_findings,
    cascade_of,
    read_dependents,
    removing_steps,
)
from kubectl_olm.engine.proposal import Proposal, Proposer
from kubectl_olm.engine.recovery import wait_until_settled
from kubectl_olm.engine.running.permissions import permission_findings
from kubectl_olm.engine.running.runner import Events, Outcome, Runner
from kubectl_olm.engine.settings import RunSettings
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter
from kubectl_olm.kube.finding import Severity, apply_overrides, raise_first_error


def with_permissions(
    cluster: ClusterReader, proposal: Proposal, severity: Severity = Severity.ERROR
) -> Proposal:
    return proposal.with_findings(permission_findings(cluster, proposal, severity))


def with_dependents(cluster: ClusterReader, proposal: Proposal) -> Proposal:
    """Adds what would go with the objects that it removes. That takes a list of every kind."""
    plan = proposal.plan
    if not (steps := removing_steps(plan)):
        return proposal
    accepted = (proposal.run and proposal.run.accepted) or ()
    findings = (
        each.allowed() if each.is_accepted(accepted) else each
        for each in cascade_findings(plan, cascade_of(plan, read_dependents(cluster, plan, steps)))
    )
    allow = plan.options.allow if proposal.allow is None else proposal.allow
    return proposal.with_findings(apply_overrides(findings, allow))


def execute(
    cluster: ClusterWriter, shown: Proposal, propose: Proposer, settings: RunSettings, events: Events
) -> Outcome:
    """Takes the lock, plans again, and runs that plan if `shown` covers it.

    Raises if nothing was changed. Once a run has a record, a failure is in the outcome.
    """
    user = cluster.identity() or _local_user()
    # No other run shares this name.
    holder = f"{user} on {socket.gethostname()} (pid {os.getpid()}, {secrets.token_hex(2)})"
    actor = Actor(user, holder, settings.reason)
    with held_lock(cluster, holder, settings, events.waiting) as lock:
        if shown.plan.operation is Operation.ROLLBACK:
            wait_until_settled(cluster, shown.checkpoint, settings, events)
        current = propose()
        if current is None:
            raise _stale(["another run has acted in the meantime"])
        raise_first_error(current.plan.findings)
        if changed := current.changes_since(shown):
            raise _stale(changed)
        current = current.accepting(shown.plan.losses)
        settings.check()
        if current.run:
            journal = Journal(lock.cluster, current.run, actor)
        else:
            journal = Journal.begin(lock.cluster, current.checkpoint, runs_in(current.snapshot), actor)
        return Runner(lock, journal, current, settings, events).to_the_end()


def _stale(changed: list[str]) -> OlmError:
    message = f"nothing was changed, since the cluster is no longer as planned: {join(changed)}"
    return OlmError(message, "run the command again", code=Code.PLAN_STALE)


def _local_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"
