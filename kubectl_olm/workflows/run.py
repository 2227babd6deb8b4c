"""One run, from start to end: show its plan, dry-run it or ask, execute it, report."""

import math
import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError, as_error
from kubectl_olm.engine.history.run import Run
from kubectl_olm.engine.proposal import Proposal, Proposer
from kubectl_olm.engine.running.dry_run import Check, dry_run
from kubectl_olm.engine.running.execute import execute, with_dependents, with_permissions
from kubectl_olm.engine.running.runner import Events, Outcome
from kubectl_olm.engine.settings import RunSettings
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.finding import Finding, error, errors


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    dry_run: bool = False
    timeout: float = math.inf  # of each wait
    roll_back: bool = True  # after a failure
    reason: str | None = None  # goes on record


class User:
    """Whom a workflow asks. This base class has agreed beforehand, and never stops a run."""

    def confirm(self) -> None:
        """Raises unless the user agrees to what was just reported."""

    def may_stop(self, stop: threading.Event) -> AbstractContextManager[None]:
        """While it is entered, the user can set `stop`."""
        return nullcontext()


class Reporter:
    """Whom a workflow tells what it does. This base class tells nobody."""

    def planned(self, proposal: Proposal, shown: Collection[Finding] | None) -> None:
        """`shown` is for one of several runs: the cluster and these findings were reported already."""

    def refused(self, findings: Iterable[Finding], *, is_first: bool) -> None:
        """A plan has errors, so it is not run."""

    def nothing_to_do(self, summary: str, *, is_healthy: bool) -> None:
        """A plan has no steps."""

    def dry_run_ended(self, checks: list[Check]) -> None:
        """The API server has judged each step."""

    def ready(self) -> None:
        """A plan can run, once the user agrees."""

    def progress(self) -> AbstractContextManager[Events]:
        """Follows a run, or a wait between runs."""
        return nullcontext(Events())

    def found(self, finding: Finding) -> None:
        """Something that no plan has shown."""

    def run_ended(self, outcome: Outcome) -> None:
        """However it ended."""

    def stopped_short(self, cause: Finding) -> None:
        """A sequence has changed the cluster, but could not begin its next run."""


@dataclass(frozen=True)
class Invocation:
    """What every workflow that changes a cluster is given."""

    cluster: ClusterWriter
    request: RunRequest
    user: User
    reporter: Reporter


@dataclass(frozen=True, kw_only=True)
class RunResult:
    proposal: Proposal | None = None  # None if nothing was planned
    new_findings: tuple[Finding, ...] = ()  # those that its plan does not have
    checks: list[Check] | None = None  # of a dry run
    run: Run | None = None  # None if nothing was changed

    @property
    def findings(self) -> tuple[Finding, ...]:
        return *self.new_findings, *(self.proposal.plan.findings if self.proposal else ())

    @property
    def has_failed(self) -> bool:
        return bool(errors(self.findings))

    @property
    def has_succeeded(self) -> bool:
        """It has changed the cluster, and all went well."""
        return self.run is not None and not self.has_failed


def run_once(
    invocation: Invocation,
    proposal: Proposal,
    propose_again: Proposer,
    shown: Collection[Finding] | None = None,
) -> RunResult:
    """`propose_again` is called under the lock: the run begins only if that gives the same plan."""
    cluster, reporter = invocation.cluster, invocation.reporter
    proposal = with_dependents(cluster, with_permissions(cluster, proposal))
    plan, result = proposal.plan, RunResult(proposal=proposal)
    reporter.planned(proposal, shown)
    if plan.blocked:
        reporter.refused(plan.findings, is_first=shown is None)
        return result
    if proposal.is_idle:
        summary, problems = plan.subject.nothing_to_do(plan)
        reporter.nothing_to_do(summary, is_healthy=not problems)
        return replace(result, new_findings=tuple(problems))
    if invocation.request.dry_run:
        reporter.dry_run_ended(checks := dry_run(cluster, proposal))
        return replace(result, new_findings=tuple(_refusals(checks)), checks=checks)
    reporter.ready()
    try:
        invocation.user.confirm()
        outcome = _execute(invocation, proposal, propose_again)
    except OlmError as problem:
        reporter.found(Finding.of(problem))
        return replace(result, new_findings=(Finding.of(problem),))
    new_findings = tuple(each for each in outcome.findings if each not in plan.findings)
    for finding in (each for each in new_findings if each not in outcome.alerted):
        reporter.found(finding)
    reporter.run_ended(outcome)
    return replace(result, new_findings=new_findings, run=outcome.run)


def without_raising(workflow: Callable[[], RunResult], reporter: Reporter) -> RunResult:
    """For a caller that has no user to show an error to, and must give a result either way."""
    try:
        return workflow()
    except Exception as problem:
        reporter.found(finding := Finding.of(as_error(problem)))
        return RunResult(new_findings=(finding,))


def _execute(invocation: Invocation, proposal: Proposal, propose_again: Proposer) -> Outcome:
    request = invocation.request
    settings = RunSettings(timeout=request.timeout, roll_back=request.roll_back, reason=request.reason)
    with invocation.reporter.progress() as events, invocation.user.may_stop(settings.stop):
        return execute(invocation.cluster, proposal, propose_again, settings, events)


def _refusals(checks: list[Check]) -> Iterable[Finding]:
    refused = (each for each in checks if each.passed is False)
    return (error(Code.DRY_RUN_REFUSED, f"{each.id}: {each.detail}", each.ref) for each in refused)
