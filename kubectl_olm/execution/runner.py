"""A run from its first checkpoint to its last word. The caller holds the lock."""

from collections.abc import Callable, Collection
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.errors import UnreachableError
from kubectl_olm.diagnosis.health import PART_NAMES
from kubectl_olm.execution import gates
from kubectl_olm.execution.comeback import came_back, read_comeback
from kubectl_olm.execution.control import Control, InterruptedRunError, LockLostError
from kubectl_olm.execution.executor import Executor
from kubectl_olm.execution.image_check import check_images, probe_pods, remove_probes
from kubectl_olm.execution.journal import Journal, checkpoint_objects, forget_old
from kubectl_olm.execution.rollback_plan import plan_unattended_rollback
from kubectl_olm.execution.waiting import Judge, Pending, Waiter
from kubectl_olm.model import kinds
from kubectl_olm.model.checkpoint import Checkpoint
from kubectl_olm.model.errors import OlmError, RefusedError
from kubectl_olm.model.finding import Finding, Severity, error, errors, info
from kubectl_olm.model.plan import Operation, Plan, Step
from kubectl_olm.model.release import ReleaseFacts
from kubectl_olm.model.run import WAYS_ON, Outcome, Run, State, timestamp
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.text import one_line


class Runner:
    def __init__(
        self, api: Api, control: Control, facts: ReleaseFacts, run: Run, checkpoint: Checkpoint
    ) -> None:
        self._api, self._control, self._facts, self._checkpoint = api, control, facts, checkpoint
        self._journal = Journal(api, run)
        self._waiter = Waiter(api, checkpoint.plan.namespace, control)
        self._findings: list[Finding] = []
        self._alerted: tuple[Finding, ...] = ()
        self._changed = True
        self._was_unwell = bool(checkpoint.unhealthy_parts) or run.state is State.FAILED

    def begin(self, earlier: list[Run]) -> Outcome:
        run, objects = checkpoint_objects(self._journal.run, self._checkpoint)
        try:
            for obj in objects:
                self._api.apply(obj)
        except OlmError as problem:
            raise OlmError(
                f"nothing was changed, since no checkpoint could be written: {problem}", code="no-checkpoint"
            ) from problem
        self._journal, self._changed = Journal(self._api, run), False
        with suppress(OlmError):  # the next run tries again
            forget_old(self._api, earlier)
        return self._to_the_end(self._forward)

    def resume(self) -> Outcome:
        self._journal.save(state=State.RUNNING, ended=None, error=None)
        return self._to_the_end(self._forward)

    def roll_back(self, plan: Plan) -> Outcome:
        return self._to_the_end(lambda: self._backward(lambda: plan))

    def _to_the_end(self, work: Callable[[], State]) -> Outcome:
        with closing(self._waiter.observer):
            try:
                state = work()
            except (InterruptedRunError, UnreachableError) as problem:
                state = State.INTERRUPTED
                self._findings.append(
                    error(problem.code, f"{self._journal.run} is unfinished: {problem}", None, WAYS_ON)
                )
                self._api.client.patience = 5
                if isinstance(problem, LockLostError):
                    return Outcome(replace(self._journal.run, state=state), False, tuple(self._findings))
        cause = next((one_line(each.message) for each in errors(self._findings)), self._journal.run.error)
        try:
            self._journal.save(state=state, error=cause, ended=timestamp(self._api.client.now()))
        except OlmError as problem:
            if state is not State.INTERRUPTED:
                message = f"the run ended as {state}, but that could not be recorded: {problem}"
                self._findings.append(error("not-recorded", message, None, "kubectl olm resume"))
        return Outcome(
            self._journal.run, not errors(self._findings), tuple(self._findings), self._changed, self._alerted
        )

    def _forward(self) -> State:
        plan, done = self._checkpoint.plan, set(self._journal.run.steps)
        if self._attempt(lambda: self._go_forward(plan, done)):
            return State.SUCCEEDED
        if not self._changed:
            return State.ROLLED_BACK
        if not self._control.roll_back:
            self._findings.append(
                error(
                    "unfinished-run",
                    f"{self._journal.run} is left as it stands (--no-rollback)",
                    None,
                    WAYS_ON,
                )
            )
            return State.FAILED
        self._alerted = (self._findings[-1],)
        self._control.progress.alert(self._findings[-1])
        return self._backward(lambda: plan_unattended_rollback(self._api, self._checkpoint, self._facts))

    def _go_forward(self, plan: Plan, done: set[str]) -> None:
        if self._checkpoint.check_images and not done and probe_pods(plan):
            self._control.progress.phase("Checking that the new image can be pulled")
            check_images(self._api, plan, self._waiter)
        self._control.check()
        if self._was_unwell:
            self._waiter.inherit_troubles()
        self._changed = True
        self._run_steps("Running", plan, done, ())

        def well(snapshot: Snapshot) -> Pending | None:
            return gates.healthy(snapshot, plan, self._parts(snapshot)) or gates.stays_up(snapshot)

        if plan.operation in (Operation.INSTALL, Operation.UPGRADE):
            self._await_health(well)
            self._await_comeback(well)

    def _backward(self, planned: Callable[[], Plan]) -> State:
        # Without olm-operator, nothing acts on the CSV.
        sick = self._checkpoint.unhealthy_parts
        unwatched = {*sick, *(PART_NAMES[2:] if PART_NAMES[0] in sick else ())}

        def work() -> None:
            plan = planned()
            for finding in errors(plan.findings):
                raise RefusedError(finding)
            self._findings += (each for each in plan.findings if each.severity is Severity.WARNING)
            self._journal.save(
                state=State.RUNNING, rolling_back=True, rollback_options=plan.options.document(), ended=None
            )
            if self._checkpoint.check_images:
                remove_probes(self._api, self._checkpoint.plan)
            self._waiter.inherit_troubles()
            self._run_steps("Rolling back", plan, (), unwatched)
            if watched := [name for name in PART_NAMES if name not in unwatched]:
                self._await_health(
                    lambda snapshot: gates.healthy(snapshot, plan, {*watched} & {*self._parts(snapshot)})
                )

        if not self._attempt(work):
            run = self._journal.run
            message = (
                f"the rollback failed too. {run} had done {len(run.steps)}"
                f" of {run.total_steps} steps, and its"
                f" rollback {len(run.rollback_steps)}; 'kubectl olm status'"
                " shows each part's version and health"
            )
            self._findings.append(
                error("rollback-failed", message, None, "mend the cause above, then: kubectl olm rollback")
            )
            return State.FAILED
        try:
            self._await_comeback()
        except RefusedError as problem:  # the old OLM is back; there is nothing further to go back to
            self._findings.append(replace(problem.as_finding(), severity=Severity.WARNING))
        return State.ROLLED_BACK

    def _parts(self, snapshot: Snapshot) -> Collection[str]:
        """A packageserver that was not there, and that the plan leaves out, is not waited for."""
        plan = self._checkpoint.plan
        server = kinds.CSV.ref(kinds.PACKAGESERVER, plan.namespace)
        left_out = not (
            self._checkpoint.had_packages_api
            or snapshot.get(server)
            or server in [each.ref for each in plan.steps]
        )
        return PART_NAMES[:2] if left_out else PART_NAMES

    def _attempt(self, work: Callable[[], None]) -> bool:
        try:
            work()
        except (InterruptedRunError, UnreachableError):
            raise
        except OlmError as problem:
            if problem.code == "unauthorized":
                raise InterruptedRunError(problem.message, code=problem.code) from problem
            self._findings.append(problem.as_finding())
            return False
        return True

    def _run_steps(self, title: str, plan: Plan, done: Collection[str], unwatched: Collection[str]) -> None:
        def on_done(step: Step, seconds: float) -> None:
            self._journal.step_done(step.id, seconds)
            self._control.progress.finished(step, seconds)

        self._control.progress.phase(title, len(plan.steps) - len(done))
        Executor(self._api, plan, self._waiter, unwatched).run(done, on_done)

    def _await_health(self, judge: Judge) -> None:
        self._control.progress.phase("Checking OLM's health")
        self._waiter.until("OLM", judge)

    def _await_comeback(self, still_well: Judge = lambda _: None) -> None:
        """This may take minutes, in which OLM itself can fail again."""
        checkpoint = self._checkpoint

        def judge(snapshot: Snapshot) -> Pending | None:
            return still_well(snapshot) or came_back(snapshot, checkpoint)

        if checkpoint.ready_catalogs or checkpoint.working_operators:
            self._waiter.until("catalogs and operators", judge, partial(read_comeback, checkpoint=checkpoint))
        if number := len(checkpoint.working_operators):
            message = f"every operator that worked before the run works again ({number} in all)"
            self._findings.append(info("operators-back", message))
