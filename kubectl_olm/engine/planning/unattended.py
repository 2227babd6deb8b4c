"""The rollback that follows a failure, which nobody can be asked about."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.history.checkpoint import Checkpoint
from kubectl_olm.engine.plan import Options, Plan
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.finding import errors, warning

_UNATTENDED = Options(allow=(Code.OPERATORS_INSTALLED,), on_conflict="keep")


def plan_unattended_undo(
    cluster: ClusterWriter,
    checkpoint: Checkpoint,
    options: Options = _UNATTENDED,
    judged: Callable[[Plan], Plan] = lambda plan: plan,
) -> Plan:
    """It keeps later edits, and leaves a CRD that cannot go back without loss."""
    propose = partial(checkpoint.plan.subject.propose_undo, cluster, checkpoint)
    plan = judged(propose(options))
    stuck = [(each.ref, each) for each in errors(plan.findings) if each.ref and kinds.CRD.matches(each.ref)]
    if not stuck:
        return plan
    plan = judged(
        propose(replace(options, skip=(*options.skip, *(f"{ref.kind}/{ref.name}" for ref, _ in stuck))))
    )
    spared = (replace(warning(each.code, each.message, ref), lost=()) for ref, each in stuck)
    return replace(plan, findings=(*spared, *plan.findings))
