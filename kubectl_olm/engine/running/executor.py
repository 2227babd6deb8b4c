"""The one executor: runs steps side by side, as far as their needs allow, each behind its guard."""

from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from graphlib import TopologicalSorter

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import as_error
from kubectl_olm.engine.model import RunContext, Step
from kubectl_olm.engine.running.sparing import Sparing
from kubectl_olm.engine.settings import InterruptedRunError
from kubectl_olm.kube.errors import UnreachableError
from kubectl_olm.kube.finding import RefusedError, error, raise_first_error
from kubectl_olm.kube.reader import Reader

_AT_ONCE = 16


def run_steps(
    steps: Iterable[Step], context: RunContext, sparing: Sparing, on_done: Callable[[Step, float], None]
) -> None:
    """Raises the first failure, once every step under way has ended."""
    for crd in context.plan.new_crds:
        context.cluster.learn(crd)
    by_id = {step.id: step for step in steps}
    order = TopologicalSorter({key: by_id.keys() & step.needs for key, step in by_id.items()})
    order.prepare()
    running: dict[Future[float], Step] = {}
    failure: BaseException | None = None
    with ThreadPoolExecutor(_AT_ONCE, "step") as pool:
        while running or (order.is_active() and not failure):
            for key in order.get_ready():
                running[pool.submit(_perform, by_id[key], context, sparing)] = by_id[key]
            wait(running, return_when=FIRST_COMPLETED)
            for future in [each for each in running if each.done()]:
                step = running.pop(future)
                if future.exception():
                    failure = failure or future.exception()
                    context.waiter.abandoned.set()
                else:
                    on_done(step, future.result())
                    order.done(step.id)
    context.waiter.abandoned.clear()
    if failure:
        raise failure


def _perform(step: Step, context: RunContext, sparing: Sparing) -> float:
    context.waiter.check()
    started = context.cluster.clock.monotonic()
    try:
        losses = step.action.guard(step, context.plan, Reader(context.cluster))
        raise_first_error(each for each in losses if not each.is_accepted(context.accepted))
        sparing.before(step, context.plan, context.accepted)
        step.action.run(step, context)
    except (RefusedError, InterruptedRunError, UnreachableError):
        raise
    except Exception as fault:
        problem = as_error(fault)
        code = Code.STEP_FAILED if problem.code is Code.FAILED else problem.code
        message = f"{step.action} of {step.ref} failed: {problem}"
        raise RefusedError(error(code, message, step.ref, problem.fix)) from fault
    return context.cluster.clock.monotonic() - started
