"""What resume and rollback share."""

from kubectl_olm.cli.conduct import Change, Manner, conduct
from kubectl_olm.cli.session import Session
from kubectl_olm.execution.dry_run import dry_run
from kubectl_olm.model.objects import Obj
from kubectl_olm.planning.saved import plan_document
from kubectl_olm.workflow.recovery import Recovery, recover
from kubectl_olm.workflow.status import cluster_of


def run_recovery(session: Session, recovery: Recovery, manner: Manner, diff: bool = False) -> Obj:
    api, plan, run = session.api, recovery.plan, recovery.run
    session.console.line(f"{run}, started {run.started} by {run.user}, {run.state}", "Run:      ", "bold")
    change = Change(
        plan,
        plan_document(plan, cluster_of(api)),
        lambda: dry_run(api, plan, [], []),
        lambda control: recover(api, control, recovery),
    )
    return conduct(session, change, manner, diff)
