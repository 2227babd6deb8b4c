"""One attempt at a run, from its first step to its outcome. The caller holds the lock."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError, as_error
from kubectl_olm.base.text import count, one_line
from kubectl_olm.engine.history.journal import Journal
from kubectl_olm.engine.history.lock import Lock
from kubectl_olm.engine.history.run import AttemptKind, Run, State
from kubectl_olm.engine.model import Operation, Plan, RunContext, Stage, Step
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.recovery import plan_automatic_rollback, wait_until_settled
from kubectl_olm.engine.running.executor import run_steps
from kubectl_olm.engine.running.sparing import Sparing
from kubectl_olm.engine.running.waiting import Observer, Waiter, WaitEvents
from kubectl_olm.engine.settings import InterruptedRunError, RunSettings
from kubectl_olm.kube.errors import ApiError, UnreachableError
from kubectl_olm.kube.finding import Finding, RefusedError, Severity, error, errors, raise_first_error
from kubectl_olm.kube.reader import Reader

_LAST_TRY_SECONDS = 5  # for the record of an interrupted run


class Events(WaitEvents):
    """Reports a run's progress. This base class reports nothing."""

    def phase(self, text: str, steps: Sequence[Step] = ()) -> None:
        """A part of the run begins, with these steps to do."""

    def finished(self, step: Step, seconds: float) -> None:
        """A step is done."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How a run, a resume or a rollback ended."""

    run: Run
    verdict: str  # the last line of the output
    findings: tuple[Finding, ...] = ()
    alerted: tuple[Finding, ...] = ()  # shown already, while it ran

    @property
    def succeeded(self) -> bool:
        return not errors(self.findings)


class Runner:
    def __init__(
        self, lock: Lock, journal: Journal, proposal: Proposal, settings: RunSettings, events: Events
    ) -> None:
        self._cluster, self._journal, self._proposal = lock.cluster, journal, proposal
        self._settings, self._events = settings, events
        self._checkpoint, self._subject = proposal.checkpoint, proposal.plan.subject
        namespace = proposal.plan.namespace
        self._observer = Observer(
            lock.cluster, namespace, self._subject.observed(namespace), self._subject.observe
        )
        self._waiter = Waiter(lock, self._observer, settings, events)
        self._sparing = Sparing(lock.cluster)
        self._findings: list[Finding] = []
        self._alerted: list[Finding] = []
        self._recorded_failure: Finding | None = None  # the one that an automatic rollback follows
        self._has_changed = proposal.run is not None

    def to_the_end(self) -> Outcome:
        plan = self._proposal.plan
        with closing(self._observer), self._journal.flushing():
            try:
                is_rollback = plan.operation is Operation.ROLLBACK
                state = self._backward(lambda: plan) if is_rollback else self._forward(plan)
            except (InterruptedRunError, UnreachableError) as problem:
                state, run = State.INTERRUPTED, self._journal.run
                message = f"{run} is unfinished: {problem}"
                self._findings.append(error(problem.code, message, None, run.recovery_hint))
                self._cluster.retry_seconds = _LAST_TRY_SECONDS
        try:
            self._journal.end_attempt(state, self._cause())
        except OlmError as problem:
            if state is not State.INTERRUPTED:
                message = f"the run ended as {state}, but that could not be recorded: {problem}"
                self._findings.append(error(Code.NOT_RECORDED, message, None, "kubectl olm resume"))
        return Outcome(
            run=self._journal.run,
            verdict=self._verdict(),
            findings=tuple(self._findings),
            alerted=tuple(self._alerted),
        )

    def _forward(self, plan: Plan) -> State:
        earlier = self._proposal.run

        def work() -> None:
            if earlier:
                self._journal.begin_attempt(AttemptKind.RESUME, plan.losses)
            self._run_stages(self._proposal.prelude, plan)
            self._waiter.check()
            if self._subject.was_unhealthy(self._checkpoint) or (earlier and earlier.state is State.FAILED):
                self._tolerate_present_pods()
            self._has_changed = True
            self._run_steps("Running", plan)
            self._run_stages(self._subject.gates(self._checkpoint, plan), plan)

        if self._attempt(work):
            return State.SUCCEEDED
        if not self._has_changed:
            return State.ROLLED_BACK
        if not self._settings.roll_back:
            message = f"{self._journal.run} is left as it stands (--no-rollback)"
            self._findings.append(error(Code.UNFINISHED_RUN, message, None, self._journal.run.recovery_hint))
            return State.FAILED
        self._alert(self._findings[-1])
        return self._backward(self._plan_automatic_rollback, self._cause())

    def _plan_automatic_rollback(self) -> Plan:
        wait_until_settled(self._cluster, self._checkpoint, self._settings, self._events)
        return plan_automatic_rollback(self._cluster, self._checkpoint)

    def _backward(self, planned: Callable[[], Plan], cause: str | None = None) -> State:
        def work() -> None:
            plan = planned()
            raise_first_error(plan.findings)
            self._findings += (each for each in plan.findings if each.severity is Severity.WARNING)
            self._journal.begin_attempt(AttemptKind.ROLLBACK, plan.losses, plan.options, cause)
            self._recorded_failure = next(iter(errors(self._findings)), None) if cause else None
            self._run_stages(self._subject.prelude(self._checkpoint, plan), plan)
            self._tolerate_present_pods()
            self._run_steps("Rolling back", plan)
            self._run_stages(self._subject.gates(self._checkpoint, plan), plan)

        if self._attempt(work):
            return State.ROLLED_BACK
        run = self._journal.run
        message = (
            f"the rollback failed{' too' if cause else ''}. {run} had done {len(run.steps)}"
            f" of {run.total_steps} steps, and its rollback {len(run.rollback_steps)};"
            f" {self._subject.where_to_look}"
        )
        fix = f"fix the cause above, then: {run.undo_command}"
        self._findings.append(error(Code.ROLLBACK_FAILED, message, None, fix))
        return State.FAILED

    def _attempt(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except (InterruptedRunError, UnreachableError):
            raise
        except Exception as fault:
            problem = as_error(fault)
            if problem.code is Code.UNAUTHORIZED:
                raise InterruptedRunError(problem.message, code=problem.code) from fault
            self._findings.append(Finding.of(problem))
            return False
        return True

    def _run_steps(self, title: str, plan: Plan) -> None:
        def on_done(step: Step, seconds: float) -> None:
            self._journal.step_done(step.id, seconds)
            self._events.finished(step, seconds)

        self._events.phase(title, plan.steps)
        run_steps(plan.steps, self._context(plan), self._sparing, on_done)
        earlier = self._proposal.run
        with suppress(ApiError):  # what is spared then still belongs to its namespace, which does no harm
            interrupted = self._checkpoint.plan if earlier and earlier.unfinished else None
            self._findings += self._sparing.finish(interrupted)

    def _run_stages(self, stages: Iterable[Stage], plan: Plan) -> None:
        for stage in stages:
            if stage.title:
                self._events.phase(stage.title)
            try:
                run_steps(stage.steps, self._context(plan), self._sparing, lambda step, seconds: None)
            except RefusedError as problem:
                if not stage.is_advisory:
                    raise
                self._findings.append(replace(problem.finding, severity=Severity.WARNING))

    def _context(self, plan: Plan) -> RunContext:
        def note(finding: Finding) -> None:
            self._findings.append(finding)
            self._alert(finding)

        return RunContext(
            cluster=self._cluster,
            checkpoint=self._checkpoint,
            plan=plan,
            accepted=frozenset(self._journal.run.accepted or ()),
            waiter=self._waiter,
            propagation_policy=lambda step: self._sparing.propagation(step, plan),
            note=note,
        )

    def _alert(self, finding: Finding) -> None:
        self._alerted.append(finding)
        self._events.alert(finding)

    def _tolerate_present_pods(self) -> None:
        reader, _ = self._observer.look()
        self._waiter.tolerated_pods = reader.answer(
            lambda snapshot: self._subject.own_pods(snapshot.lenient())
        )

    def _cause(self) -> str | None:
        """The first error that the journal does not have yet."""
        causes = (each for each in errors(self._findings) if each is not self._recorded_failure)
        return next((one_line(each.message) for each in causes), None)

    def _verdict(self) -> str:
        run = self._journal.run
        if run.unfinished:
            done = f"{len(run.steps)} of {run.total_steps} steps"
            if run.rolling_back:
                done = count(len(run.rollback_steps), "step")
            ended = "failed" if run.state is State.FAILED else f"is {run.state}"
            return f"{run.activity} {ended} after {done}."
        if not self._has_changed:
            return f"{run} stopped before its first step. Nothing was changed."
        try:
            reader = Reader(self._cluster, self._proposal.plan.namespace)
            self._subject.observe(reader, self._proposal.plan.namespace)
            words = reader.answer(lambda snapshot: self._subject.final_summary(snapshot, run))
        except OlmError as problem:
            words = f"what runs now is not known: {problem}."
        if run.state is State.SUCCEEDED:
            return words
        partly = any(
            each.code in (Code.SKIPPED, Code.NOT_PRUNED, Code.SHARED_CRD) or each.lost == ()
            for each in self._findings
        )
        return f"{run} was rolled back{', except as noted above' if partly else ''}; {words}"
