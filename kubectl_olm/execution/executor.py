"""The one executor: runs a plan's steps side by side, as far as their needs allow."""

import time
from collections.abc import Callable, Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.errors import ApiError, UnreachableError
from kubectl_olm.diagnosis.evidence import quoted
from kubectl_olm.diagnosis.packageserver import holds_up_its_csv, is_stuck
from kubectl_olm.execution import gates
from kubectl_olm.execution.control import InterruptedRunError
from kubectl_olm.execution.removals import Removals
from kubectl_olm.execution.waiting import Pending, Waiter
from kubectl_olm.execution.writes import Writes, new_crds
from kubectl_olm.model import kinds
from kubectl_olm.model.errors import OlmError, RefusedError
from kubectl_olm.model.finding import error, warning
from kubectl_olm.model.objects import Obj, condition, dig, is_true
from kubectl_olm.model.plan import Action, Plan, Step
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.workloads import controller_role, deployment_specs

_AT_ONCE = 16
_REINSTALL_EVERY = 10.0


class Executor:
    def __init__(self, api: Api, plan: Plan, waiter: Waiter, unwatched: Collection[str] = ()) -> None:
        """`unwatched` names the parts of OLM whose rollout is not waited for."""
        self._api, self._plan, self._waiter, self._unwatched = api, plan, waiter, unwatched
        for crd in new_crds(plan):
            api.learn(crd)
        self._writes, removals = Writes(api, plan, waiter), Removals(api, plan, waiter)
        self._actions: dict[Action, Callable[[Step], object]] = {
            Action.STRIP_ANNOTATION: self._writes.strip,
            Action.CONVERT_TO_SSA: self._writes.convert,
            Action.REPLACE_CRD: self._replace_crd,
            Action.APPLY: self._writes.write,
            Action.ROLL_DEPLOYMENT: self._roll,
            Action.REMOVE_FINALIZER: removals.remove_finalizer,
            Action.RESTORE_OWNERSHIP: self._writes.restore_ownership,
            Action.PRUNE: removals.prune,
        }

    def run(self, done: Collection[str], on_done: Callable[[Step, float], None]) -> None:
        """Raises the first failure, once every step under way has come to rest."""
        steps = {step.id: step for step in self._plan.steps if step.id not in done}
        order = TopologicalSorter(
            {key: [need for need in step.needs if need in steps] for key, step in steps.items()}
        )
        order.prepare()
        running: dict[Future[float], Step] = {}
        failure: BaseException | None = None
        with ThreadPoolExecutor(_AT_ONCE, "step") as pool:
            while running or (order.is_active() and not failure):
                running |= {pool.submit(self._perform, steps[key]): steps[key] for key in order.get_ready()}
                for future in wait(running, return_when=FIRST_COMPLETED).done:
                    step = running.pop(future)
                    if future.exception():
                        failure = failure or future.exception()
                        self._waiter.abandoned.set()
                    else:
                        on_done(step, future.result())
                        order.done(step.id)
        self._waiter.abandoned.clear()
        if failure:
            raise failure

    def _perform(self, step: Step) -> float:
        self._waiter.check()
        started = time.monotonic()
        try:
            self._actions[step.action](step)
        except (RefusedError, InterruptedRunError, UnreachableError):
            raise
        except OlmError as problem:
            code = "step-failed" if problem.code == "failed" else problem.code
            raise RefusedError(
                error(code, f"{step.action} of {step.ref} failed: {problem}", step.ref, problem.fix)
            ) from problem
        return time.monotonic() - started

    def _replace_crd(self, step: Step) -> None:
        def amiss(crd: Obj | None) -> str | None:
            return (
                None
                if is_true(crd, "Established")
                else f"not served yet ({quoted(condition(crd, 'NamesAccepted'))})"
            )

        if amiss(self._writes.write(step)):
            self._waiter.poll(step.ref, lambda: amiss(self._api.get(step.ref)))

    def _roll(self, step: Step) -> None:
        content = step.content or {}
        if kinds.DEPLOYMENT.matches(step.ref):
            self._writes.write(step)
            if controller_role(content) not in self._unwatched:
                self._waiter.until(step.ref, lambda snapshot: gates.deployment_rolled(snapshot, step.ref))
            return
        refs = [kinds.DEPLOYMENT.ref(name, step.ref.namespace) for name in deployment_specs(content)]
        generations: dict[Ref, object] = {
            ref: dig(self._api.get(ref), "metadata", "generation") for ref in refs
        }
        csv = self._writes.write(step)
        if deployment_specs(csv) == deployment_specs(self._plan.before.get(step.ref) or {"kind": ""}):
            generations.clear()
        told_at: float | None = None

        def rolled(snapshot: Snapshot) -> Pending | None:
            nonlocal told_at
            # At first not every difference shows. Later, telling it again and again would be a loop.
            if (holds_up_its_csv(snapshot) and told_at is None) or (
                is_stuck(snapshot) and time.monotonic() > (told_at or 0) + _REINSTALL_EVERY
            ):
                told_at = time.monotonic()
                self._reinstall(step.ref)
            told_at = told_at or 0
            if step.ref.name in self._unwatched:
                return None
            return gates.csv_rolled(snapshot, csv, generations)

        self._waiter.until(step.ref, rolled)

    def _reinstall(self, csv: Ref) -> None:
        """From Pending, olm-operator writes the Deployment without waiting for it. Deleting that is worse."""
        status = {"phase": "Pending", "reason": "NeedsReinstall", "message": "requested by kubectl-olm"}
        try:
            self._api.patch(csv, {"status": status}, "status")
        except ApiError as problem:
            message = f"olm-operator could not be told to install {csv} again: {problem}"
            self._waiter.control.progress.alert(warning("packageserver-stuck", message, csv))
