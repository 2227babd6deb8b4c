"""What every goal for OLM's own objects must also allow for."""

from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.engine.plan import Operation, Options, Plan
from kubectl_olm.engine.planning.planner import Goal, plan_toward
from kubectl_olm.engine.planning.undo import edit_conflict
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import error, warning
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.health.packageserver import is_stuck
from kubectl_olm.olm.kinds import CSV, OPERATOR_GROUP, PACKAGES_API, PACKAGESERVER


def plan_olm(goal: Goal, snapshot: Snapshot, options: Options) -> Plan:
    server = [kinds.DEPLOYMENT.ref(PACKAGESERVER, goal.namespace), PACKAGES_API]
    goal = replace(
        goal,
        contents=dict(goal.contents),
        steps=list(goal.steps),
        findings=list(goal.findings),
        context={ref: obj for ref in server if (obj := snapshot.get(ref))},
    )
    if is_stuck(snapshot):  # rolling a CSV that is right already writes nothing but its phase
        reason = "olm-operator does not replace its unready pods unless it is told to install the CSV again"
        goal.forced = {CSV.ref(PACKAGESERVER, goal.namespace): reason}
    for ref in list(filter(OPERATOR_GROUP.matches, goal.contents)):
        if snapshot.lacks(ref) and (
            others := list(map(name_of, snapshot.all(OPERATOR_GROUP, ref.namespace)))
        ):
            _settle_second_group(goal, ref, others, options)
    return plan_toward(goal, snapshot, options)


def _settle_second_group(goal: Goal, ref: Ref, others: list[str], options: Options) -> None:
    message = f"{ref} would stand beside your {join(others)}, and OLM runs no operator where there are two"
    if goal.operation is Operation.ROLLBACK:
        fix = "leave it out with --on-conflict keep, or make it with --allow edited-since"
        goal.findings.append(edit_conflict(message, ref, options, fix))
    elif options.on_conflict:
        goal.findings.append(warning(Code.CONFLICT, message, ref))
    else:
        fix = "leave it out with --on-conflict keep, or make it with --on-conflict release"
        goal.findings.append(error(Code.CONFLICT, message, ref, fix))
    if options.on_conflict == "keep":
        del goal.contents[ref]
        goal.steps = [step for step in goal.steps if step.ref != ref]
        goal.findings[-1] = replace(goal.findings[-1], message=f"{message}; it is left out")
