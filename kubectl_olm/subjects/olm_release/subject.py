"""OLM itself as a subject: the checks before and after a run, and the run's closing message."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.engine.actions.apply import REPLACE_CRD
from kubectl_olm.engine.actions.wait import WAIT
from kubectl_olm.engine.history.formats import FIRST_SUBJECT
from kubectl_olm.engine.history.run import Run, State
from kubectl_olm.engine.model import Checkpoint, Operation, Plan, RunContext, Stage, Step
from kubectl_olm.engine.running.waiting import Pending, Wait
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, Severity, error, info
from kubectl_olm.kube.objects import is_deleting
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.changes.baseline import Baseline
from kubectl_olm.olm.changes.conditions import annotations_taken_up, healthy, stays_up
from kubectl_olm.olm.changes.subject import OlmSubject
from kubectl_olm.olm.controllers import Controller, own_controllers
from kubectl_olm.olm.health.components import components_of
from kubectl_olm.olm.health.installation import version_signals
from kubectl_olm.olm.kinds import CATALOG, CSV, PACKAGESERVER
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.subjects.olm_release.image_check import image_checks
from kubectl_olm.subjects.olm_release.recovery_gate import pending_recovery, read_for_recovery

_PICK_UP_SECONDS = 20  # how long olm-operator gets to pick up a change; a webhook may hide that it has
UNHEALTHY_CODES = (Code.ALREADY_UNHEALTHY, Code.MIXED_VERSIONS, Code.HALF_INSTALLED)


def _olm_healthy(step: Step, context: RunContext) -> Wait:
    """Waits until OLM's components are healthy and stay up."""
    baseline, plan, own = Baseline.of(context.checkpoint), context.plan, context.checkpoint.plan
    server, clock = CSV.ref(PACKAGESERVER, plan.namespace), context.cluster.clock
    watched = baseline.watched_parts(plan)
    pick_up_deadline = clock.monotonic() + (_PICK_UP_SECONDS if PACKAGESERVER in watched else 0)

    def condition(snapshot: Snapshot) -> Pending | None:
        # A packageserver that was not there, and that the plan leaves out, is not waited for.
        has_server = (
            baseline.had_packages_api or snapshot.get(server) or server in [each.ref for each in own.steps]
        )
        pending = healthy(snapshot, plan, watched if has_server else watched & {*Controller})
        if not pending and clock.monotonic() < pick_up_deadline:
            pending = annotations_taken_up(snapshot)
        return pending or (None if context.is_undoing else stays_up(snapshot))

    return Wait("OLM", condition)


def _operators_recovered(step: Step, context: RunContext) -> Wait:
    """Waits for the catalogs and operators that worked before the run.

    That may take minutes, in which the new OLM can fail, so its health is checked again too.
    """
    baseline, olm_healthy = Baseline.of(context.checkpoint), _olm_healthy(step, context).condition
    number = len(baseline.working_operators)
    message = f"every operator that worked before the run works again ({number} in all)"
    return Wait(
        "catalogs and operators",
        lambda snapshot: (
            (None if context.is_undoing else olm_healthy(snapshot)) or pending_recovery(snapshot, baseline)
        ),
        partial(read_for_recovery, baseline=baseline),
        info(Code.OPERATORS_BACK, message) if number else None,
    )


def _olm_removed(step: Step, context: RunContext) -> Wait:
    """Fails if something has recreated a controller that the uninstall deleted."""

    def condition(snapshot: Snapshot) -> Pending | None:
        for obj in own_controllers(snapshot).values():
            if (ref := Ref.of(obj)) in context.checkpoint.plan.deleted and not is_deleting(obj):
                message = f"{ref} is there again: something put it back during the run"
                return Pending(message, finding=error(Code.CHANGED_MEANWHILE, message, ref), grace=0)
        return None

    return Wait("OLM's removal", condition)


class OlmRelease(OlmSubject):
    key = FIRST_SUBJECT
    conditions: ClassVar = {"healthy": _olm_healthy, "back": _operators_recovered, "removed": _olm_removed}

    def observed(self, namespace: str) -> tuple[Ref, ...]:
        """The last gate waits for the catalogs to reconnect."""
        return *super().observed(namespace), CATALOG.ref("", namespace)

    def prelude(self, checkpoint: Checkpoint, plan: Plan) -> list[Stage]:
        checks = image_checks(checkpoint.plan) if Baseline.of(checkpoint).check_images else ()
        title = None if plan.operation is Operation.ROLLBACK else "Checking that the new image can be pulled"
        return [Stage(title, checks)] if checks else []

    def gates(self, checkpoint: Checkpoint, plan: Plan) -> list[Stage]:
        def wait(condition: str) -> tuple[Step]:
            return (WAIT.step(kinds.NAMESPACE.ref(plan.namespace), condition, "a run ends on what it sees"),)

        if plan.operation is Operation.UNINSTALL:
            return [Stage(None, wait("removed"))]
        baseline, stages = Baseline.of(checkpoint), []
        if baseline.watched_parts(plan) and plan.operation is not Operation.FIX:
            stages.append(Stage("Checking OLM's health", wait("healthy")))
        if baseline.ready_catalogs or baseline.working_operators:
            # After a rollback this only warns: there is nothing further to roll back to.
            stages.append(Stage(None, wait("back"), is_advisory=plan.operation is Operation.ROLLBACK))
        return stages

    def final_summary(self, snapshot: Snapshot, run: Run) -> str:
        signals = list(version_signals(snapshot, known_facts()))
        versions, found = {each.version for each in signals}, "; ".join(map(str, signals))
        if run.state is State.ROLLED_BACK:
            if not signals:
                return "OLM is not installed."
            unready = [part.name for part in components_of(snapshot) if not part.ready]
            health = f" Not ready: {join(unready)}; see 'kubectl olm status'." if unready else ""
            if versions == {run.from_version} != {None}:
                return f"OLM is at {run.from_version} again.{health}"
            return f"OLM is not at {run.from_version or 'a known release'}: {found}.{health}"
        if run.operation == Operation.UNINSTALL:
            return f"OLM is removed, except that {found}." if signals else "OLM is removed."
        what = f"OLM {join(versions)}" if len(versions) == 1 and None not in versions else f"OLM ({found})"
        health = "running and healthy" if run.operation != Operation.FIX else "repaired"
        if run.steps and all(step.startswith(f"{REPLACE_CRD}:") for step in run.steps):
            what = f"The CRDs are at {run.to_version}, and {what}"
        return f"{what} is {health}. 'kubectl olm rollback' undoes this."

    def nothing_to_do(self, plan: Plan) -> tuple[str, list[Finding]]:
        objects = "CRD" if plan.options.crds_only else "object"
        if unhealthy := [each for each in plan.findings if each.code in UNHEALTHY_CODES]:
            message = f"every {objects} is at {plan.to_version} already, but OLM is not healthy."
            as_errors = [replace(each, severity=Severity.ERROR) for each in unhealthy]
            return f"{message} Try: kubectl olm doctor", as_errors
        if plan.options.crds_only:
            return f"every CRD is at {plan.to_version}.", []
        if plan.to_version:
            return f"OLM {plan.to_version} is installed and healthy.", []
        return "OLM is not installed.", []


OLM_RELEASE = OlmRelease()
