"""Resume and rollback. Both need only the cluster: no release files, and nothing from a home folder."""

from dataclasses import dataclass, replace

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.locate import locate
from kubectl_olm.cluster.reader import Reader
from kubectl_olm.execution.control import Control
from kubectl_olm.execution.journal import list_runs, load_checkpoint
from kubectl_olm.execution.rollback_plan import plan_rollback, plan_unattended_rollback
from kubectl_olm.execution.runner import Runner
from kubectl_olm.model.checkpoint import Checkpoint
from kubectl_olm.model.errors import OlmError, RefusedError
from kubectl_olm.model.finding import Severity, errors, settle
from kubectl_olm.model.plan import Operation, Options, Plan
from kubectl_olm.model.run import Outcome, Run, last_standing
from kubectl_olm.planning.drift import unlisted_losses
from kubectl_olm.planning.preflight import openshift_refusal
from kubectl_olm.releases.facts import known_facts
from kubectl_olm.workflow.changes import identity, locked, refuse_if_stale
from kubectl_olm.workflow.permissions import permission_findings


@dataclass(frozen=True)
class Recovery:
    run: Run
    checkpoint: Checkpoint
    plan: Plan  # what is left to do


def propose_resume(api: Api) -> Recovery | None:
    run = _last_run(api)
    if run is None or not run.unfinished:
        return None
    checkpoint = load_checkpoint(api, run)
    if run.rolling_back:
        plan = plan_unattended_rollback(
            api, checkpoint, known_facts(), Options.from_document(run.rollback_options)
        )
    else:
        left = [step for step in checkpoint.plan.steps if step.id not in run.steps]
        plan = replace(
            checkpoint.plan,
            steps=tuple(
                replace(step, needs=tuple(each for each in step.needs if each not in run.steps))
                for step in left
            ),
        )
    return _checked(api, Recovery(run, checkpoint, plan))


def propose_rollback(api: Api, options: Options) -> Recovery | None:
    run = _last_run(api)
    if run is None:
        return None
    checkpoint = load_checkpoint(api, run)
    return _checked(api, Recovery(run, checkpoint, plan_rollback(api, checkpoint, known_facts(), options)))


def recover(api: Api, control: Control, shown: Recovery) -> Outcome:
    holder = identity(api)[1]
    with locked(api, holder, control):
        run = last_standing(list_runs(api))
        if run is None or _position(run) != _position(shown.run):
            raise OlmError(
                "another run has acted in the meantime",
                "see 'kubectl olm history', then try again",
                code="plan-stale",
            )
        runner = Runner(api, control, known_facts(), replace(run, holder=holder), shown.checkpoint)
        if shown.plan.operation is not Operation.ROLLBACK:
            return runner.resume()
        plan = plan_rollback(api, shown.checkpoint, known_facts(), shown.plan.options)
        for finding in errors(plan.findings):
            raise RefusedError(finding)
        # Steps may differ: controllers go on acting on a half-done run.
        then, now = ([finding.document() for finding in each.findings] for each in (shown.plan, plan))
        refuse_if_stale(unlisted_losses(then, now))
        return runner.roll_back(plan)


def _position(run: Run) -> tuple[object, ...]:
    """Not its state: a dead run reads as running until its lock has expired."""
    return run.id, run.holder, run.rolling_back, run.unfinished


def _last_run(api: Api) -> Run | None:
    runs = list_runs(api)
    if not runs and (refusal := openshift_refusal(locate(Reader(api), None))):
        raise RefusedError(refusal)
    return last_standing(runs)


def _checked(api: Api, recovery: Recovery) -> Recovery:
    plan = recovery.plan
    findings = permission_findings(
        api, plan, Severity.ERROR, False, recovery.checkpoint.check_images and not recovery.run.steps
    )
    return replace(recovery, plan=replace(plan, findings=settle([*plan.findings, *findings])))
