"""What the Jobs of `render` run. The exit code says whether another pod is worth starting."""

import json
import math
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from kubectl_olm.cli.handlers.olm_release import release_request
from kubectl_olm.cli.output.console import out
from kubectl_olm.cli.output.operator_plans import show_operator_plans
from kubectl_olm.cli.session import Session
from kubectl_olm.cli.terminal import TerminalReporter, TerminalUser, options_of
from kubectl_olm.engine.proposal import cluster_of
from kubectl_olm.subjects.in_cluster import FAILED
from kubectl_olm.subjects.operators.gitops.sync_plan import SyncPlan
from kubectl_olm.workflows.job import SYNC_REASON, JobResult, sync_from_a_job, upgrade_from_a_job
from kubectl_olm.workflows.operator_sync import SyncRequest
from kubectl_olm.workflows.run import Invocation, RunRequest, RunResult, without_raising

_TRY_AGAIN = 75  # EX_TEMPFAIL; the Job starts another pod
_TERMINATION_LOG = Path("/dev/termination-log")


def job(session: Session, version: str, uid: str, carried: Path | None, timeout: float, **given: Any) -> int:
    def upgrade_here() -> RunResult:
        request = release_request(session, version, given)
        request = replace(request, source=replace(request.source, carried=carried))
        return upgrade_from_a_job(_invocation(session, timeout, f"Job {uid}"), request)

    return _finish(JobResult.of(without_raising(upgrade_here, TerminalReporter(out)), to=version))


def sync_job(session: Session, soak: float, linger: float, timeout: float, **given: Any) -> int:
    def show(plan: SyncPlan) -> None:
        show_operator_plans(out, plan.plans, cluster_of(session.cluster), diff=False, notes=plan.notes)

    options = replace(options_of(given), approve_only=True)
    request = SyncRequest(
        files=None, namespace=session.namespace, options=options, soak=soak, only_managed=True
    )
    return _finish(
        sync_from_a_job(_invocation(session, timeout, SYNC_REASON), session.catalogs, request, linger, show)
    )


def _invocation(session: Session, timeout: float, reason: str) -> Invocation:
    request = RunRequest(timeout=timeout or math.inf, reason=reason)
    return Invocation(session.cluster, request, TerminalUser(yes=True), TerminalReporter(out))


def _finish(result: JobResult) -> int:
    with suppress(OSError):  # outside a pod
        if _TERMINATION_LOG.exists():
            _TERMINATION_LOG.write_text(json.dumps(result.termination_message()))
    return 0 if result.has_arrived else _TRY_AGAIN if result.is_worth_another_pod else FAILED
