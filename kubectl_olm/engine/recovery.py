"""Resume and rollback. Both need only the cluster: no release files, and nothing from a home folder."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kubectl_olm.base.codes import LOSSES, Code
from kubectl_olm.engine.history.run import Run
from kubectl_olm.engine.history.store import load_checkpoint
from kubectl_olm.engine.model import Checkpoint, Plan, Subject
from kubectl_olm.engine.proposal import Proposal, cluster_of
from kubectl_olm.engine.running.waiting import WaitEvents
from kubectl_olm.engine.settings import Options, RunSettings
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter
from kubectl_olm.kube.finding import Finding, Severity, apply_overrides, errors, warning
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.snapshot import Snapshot

_AUTOMATIC = Options(allow=(Code.OPERATORS_INSTALLED,), on_conflict="keep")
_SETTLE_SECONDS = 60


def propose_resume(
    cluster: ClusterWriter, history: Snapshot, run: Run, subject: Subject, allow: tuple[str, ...]
) -> Proposal:
    checkpoint = load_checkpoint(cluster, run, subject)
    options = Options.from_document(run.rollback_options) if run.rolling_back else checkpoint.plan.options

    def judged(plan: Plan) -> Plan:
        findings = (_judged(each, run, checkpoint, options) for each in plan.findings)
        return replace(plan, findings=apply_overrides(findings, allow))

    if run.rolling_back:
        # A loss is judged by what was accepted, not by the codes that were allowed then.
        unallowed = replace(options, allow=tuple(code for code in options.allow if code not in LOSSES))
        plan = plan_automatic_rollback(cluster, checkpoint, unallowed, judged)
    else:
        left = [step for step in checkpoint.plan.steps if step.id not in run.steps]
        reader = Reader(cluster)
        reader.get(*(step.ref for step in left))
        guarded = [each for step in left for each in step.action.guard(step, checkpoint.plan, reader)]
        steps = (
            replace(step, needs=tuple(each for each in step.needs if each not in run.steps)) for step in left
        )
        findings = (*checkpoint.plan.findings, *guarded)
        plan = judged(replace(checkpoint.plan, steps=tuple(steps), findings=findings))
    return Proposal(
        plan=plan, checkpoint=checkpoint, cluster=cluster_of(cluster), snapshot=history, run=run, allow=allow
    )


def propose_rollback(
    cluster: ClusterWriter, history: Snapshot, run: Run, subject: Subject, options: Options
) -> Proposal:
    checkpoint = load_checkpoint(cluster, run, subject)
    plan = subject.propose_undo(cluster, checkpoint, options)
    return Proposal(plan=plan, checkpoint=checkpoint, cluster=cluster_of(cluster), snapshot=history, run=run)


def _judged(finding: Finding, run: Run, checkpoint: Checkpoint, options: Options) -> Finding:
    """Allows a loss that an earlier attempt has accepted, and makes any other an error."""
    if not finding.losses:
        return finding
    if run.accepted is None:
        # Such an old record tells only the allowed codes, and which objects are the subject's own.
        own = finding.affects and checkpoint.plan.before.keys() >= set(finding.affects)
        was_accepted = bool(own) or finding.code in options.allow or finding.severity is not Severity.ERROR
    else:
        was_accepted = finding.is_accepted(run.accepted)
    if was_accepted:
        return finding.allowed()
    fix = f"save what you need, then: kubectl olm resume --allow {finding.code}"
    fix += "" if run.rolling_back else f"; or: {run.undo_command}"
    return replace(finding, severity=Severity.ERROR, fix=fix)


def wait_until_settled(
    cluster: ClusterReader, checkpoint: Checkpoint, settings: RunSettings, events: WaitEvents
) -> None:
    """Lets controllers finish what a run has set off, since only then is it known what there is to undo.

    A run does this under its lock, just before it plans the rollback. Planning itself never waits.
    """
    subject, deadline = checkpoint.plan.subject, cluster.clock.monotonic() + _SETTLE_SECONDS
    try:
        while cluster.clock.monotonic() < deadline and (
            detail := subject.still_changing(cluster, checkpoint)
        ):
            events.waiting("the rollback", detail)
            cluster.clock.wait(0.3, settings.stop)
            settings.check()
    finally:
        events.waiting("the rollback", None)


def plan_automatic_rollback(
    cluster: ClusterWriter,
    checkpoint: Checkpoint,
    options: Options = _AUTOMATIC,
    judged: Callable[[Plan], Plan] = lambda plan: plan,
) -> Plan:
    """Plans a rollback that nobody can be asked about, so that it loses nothing.

    It keeps later edits, and leaves a CRD as it is if the old schema would drop data.
    """
    propose = partial(checkpoint.plan.subject.propose_undo, cluster, checkpoint)
    plan = judged(propose(options))
    stuck = [(each.ref, each) for each in errors(plan.findings) if each.ref and kinds.CRD.matches(each.ref)]
    if not stuck:
        return plan
    skip = (*options.skip, *(f"{ref.kind}/{ref.name}" for ref, _ in stuck))
    plan = judged(propose(replace(options, skip=skip)))
    spared = (replace(warning(each.code, each.message, ref), lost=()) for ref, each in stuck)
    return replace(plan, findings=(*spared, *plan.findings))
