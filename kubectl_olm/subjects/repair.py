"""The repairs of `doctor --fix`: the few that cannot lose anything.

They are a subject of their own, so that a repair neither hides nor ends an unfinished upgrade.
"""

from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import ClassVar

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.actions.wait import WAIT
from kubectl_olm.engine.history.run import Run, State
from kubectl_olm.engine.model import (
    Action,
    Checkpoint,
    Operation,
    Plan,
    RequiredPermissions,
    RunContext,
    Stage,
    Step,
    step_permissions,
)
from kubectl_olm.engine.planning.planner import Goal
from kubectl_olm.engine.proposal import Proposal, proposal_from, read_for_proposal
from kubectl_olm.engine.running.waiting import Wait
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, annotations_of, map_at, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.normalize import without_server_fields
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.changes.actions import NUDGE, OLM_PRUNE, REMOVE_FINALIZER, replaced_after
from kubectl_olm.olm.changes.baseline import Baseline
from kubectl_olm.olm.changes.conditions import components_ready
from kubectl_olm.olm.changes.planning import plan_olm
from kubectl_olm.olm.changes.subject import OlmSubject
from kubectl_olm.olm.controllers import own_csv
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.health.components import COMPONENT_NAMES
from kubectl_olm.olm.health.installation import installation_of
from kubectl_olm.olm.health.packages_api import certificate_ref
from kubectl_olm.olm.kinds import CSV, CSV_FINALIZER, DEFAULT_NAMESPACE, PACKAGES_API, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot
from kubectl_olm.olm.other_owners import refuse_openshift
from kubectl_olm.olm.ownership import leftovers
from kubectl_olm.olm.packages import CatalogPackage
from kubectl_olm.olm.relations import adopter_of, replaced_without_approval
from kubectl_olm.olm.versions.release import known_facts

_SETTLE_SECONDS = 2.0  # long enough for a write that OLM has in flight
# By finding: the only kind that its repair may delete, and why that is safe.
_DELETIONS = {
    Code.DEAD_APISERVICE: (kinds.API_SERVICE, "nothing serves it, and it blocks namespace deletion"),
    Code.UNPACK_FAILED: (kinds.JOB, "OLM unpacks again only once the failed Job is gone"),
    Code.BAD_CERTIFICATE: (kinds.SECRET, "olm-operator issues a new certificate when this Secret is missing"),
}


class Adopt(Action):
    """Points a Subscription's status at an orphaned CSV.

    A busy OLM overwrites the status with an older one, so this writes again until it stays.
    """

    name = "adopt"
    is_restorable = False

    def removes(self, step: Step, plan: Plan) -> Collection[Ref]:
        return replaced_after(step)

    def run(self, step: Step, context: RunContext) -> None:
        cluster, settled_at = context.cluster, 0.0

        def exists(name: str | None) -> bool:
            return bool(name and cluster.get(CSV.ref(name, step.ref.namespace)))

        def why_pending() -> str | None:
            nonlocal settled_at
            live = cluster.get(step.ref)
            status = map_at(live, "status")
            if live and not any(exists(status.get(key)) for key in ("currentCSV", "installedCSV")):
                if not exists(step.args["csv"]):
                    return "the CSV that it was to adopt is gone"
                unchanged = {"resourceVersion": live["metadata"]["resourceVersion"]}
                with ignoring(409):
                    cluster.patch(step.ref, {"metadata": unchanged} | _adoption_patch(step, live), "status")
                settled_at = cluster.clock.monotonic() + _SETTLE_SECONDS
                return "OLM has not reconciled it yet"
            if not status.get("state"):
                return "OLM has not reconciled it yet" if live else "it is gone"
            return "OLM may still overwrite its status" if cluster.clock.monotonic() < settled_at else None

        context.waiter.poll(step.ref, why_pending)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        cluster.patch(step.ref, _adoption_patch(step, cluster.get(step.ref)), "status", dry_run=True)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return step_permissions(step, replace(kind, plural=f"{kind.plural}/status"), "patch")


def _adoption_patch(step: Step, subscription: Obj | None) -> Obj:
    """Sets the CSV and clears the state.

    A dependency's Subscription keeps its installPlanRef: without one, OLM points it back at its first CSV.
    """
    is_generated = subscription and "olm.generated-by" in annotations_of(subscription)
    cleared = dict.fromkeys(["state"] if is_generated else ["state", "installPlanRef", "installplan"])
    return {"status": {"currentCSV": step.args["csv"], "installedCSV": step.args["csv"], **cleared}}


ADOPT = Adopt()


def _api_answers(step: Step, context: RunContext) -> Wait:
    return Wait("a new certificate", lambda snapshot: components_ready(snapshot, COMPONENT_NAMES[2:]))


class Repair(OlmSubject):
    key = "repair"
    actions = (*OlmSubject.actions, ADOPT)
    conditions: ClassVar = {"api-answers": _api_answers}

    def gates(self, checkpoint: Checkpoint, plan: Plan) -> list[Stage]:
        """Waits only for a new certificate, which takes OLM a while. The other repairs work at once."""
        is_renewed = certificate_ref(plan.namespace) in checkpoint.plan.deleted
        if plan.operation is Operation.ROLLBACK or not is_renewed:
            return []
        wait = WAIT.step(PACKAGES_API, "api-answers", "its certificate is gone")
        return [Stage(None, (wait,), is_advisory=True)]

    def final_summary(self, snapshot: Snapshot, run: Run) -> str:
        return "the repairs are made." if run.state is State.SUCCEEDED else "its changes are undone."


REPAIR = Repair()


def propose_repairs(
    reader: Reader,
    packages: tuple[CatalogPackage, ...] | None,
    findings: Collection[Finding],
    options: Options,
) -> Proposal:
    """Plans the repairs for the doctor's findings. `reader` holds what the doctor read."""
    refuse_openshift(reader.namespace)
    read_for_proposal(reader)
    baseline = Baseline(unhealthy_parts=COMPONENT_NAMES).document()

    def proposal(snapshot: Snapshot) -> Proposal:
        goal = _goal(OlmSnapshot.of(snapshot, packages), findings)
        return proposal_from(reader.cluster, plan_olm(goal, snapshot, options), baseline, snapshot)

    return reader.answer(proposal)


def _goal(snapshot: OlmSnapshot, findings: Collection[Finding]) -> Goal:
    version = installation_of(snapshot, known_facts()).version
    goal = Goal(
        subject=REPAIR,
        operation=Operation.FIX,
        from_version=version,
        to_version=version,
        namespace=snapshot.namespace or DEFAULT_NAMESPACE,
    )
    for finding in findings:
        ref = finding.ref
        if ref is None or ref not in snapshot.objects:
            continue
        if finding.code in _DELETIONS and _DELETIONS[finding.code][0].matches(ref):
            goal.steps.append(Step(OLM_PRUNE, ref, _DELETIONS[finding.code][1]))
        elif finding.code == Code.PACKAGESERVER_STUCK:
            goal.contents[ref] = without_server_fields(OLM, snapshot.objects[ref])
        elif finding.code == Code.STRANDED_FINALIZER:
            reason = f"OLM made it for {ref.name}, and its finalizer would have deleted it"
            goal.steps += (Step(OLM_PRUNE, each, reason) for each in leftovers(snapshot, [ref]))
            goal.steps.append(Step(REMOVE_FINALIZER, ref, f"no controller will clear {CSV_FINALIZER}"))
        elif finding.code == Code.ORPHANED_CSV:
            goal.steps += _adoption_steps(snapshot, snapshot.objects[ref])
    deletions = tuple(step.id for step in goal.steps)
    reason = "OLM would otherwise take minutes to look at it again"
    waiting = {ref for finding in findings for ref in _needs_nudge(snapshot, finding)} - goal.contents.keys()
    for ref in sorted(waiting):
        args = _upgrades_in(snapshot, ref.namespace) if SUBSCRIPTION.matches(ref) else {}
        goal.steps.append(Step(NUDGE, ref, reason, needs=deletions, args=args))
    return goal


def _adoption_steps(snapshot: OlmSnapshot, csv: Obj) -> list[Step]:
    """No step if a package has two orphaned CSVs: only the admin knows which is to stay."""
    adopter, name = adopter_of(snapshot, csv), name_of(csv)
    if not adopter:
        return []
    others = (each for each in snapshot.all(CSV, adopter.ref.namespace) if name_of(each) != name)
    if any((rival := adopter_of(snapshot, each)) and rival.ref == adopter.ref for each in others):
        return []
    replaced = replaced_without_approval(adopter, csv)
    args = {"csv": name} | _upgrades_in(snapshot, adopter.ref.namespace, replaced)
    return [Step(ADOPT, adopter.ref, f"{name} belongs to its package, and has no Subscription", args=args)]


def _upgrades_in(snapshot: OlmSnapshot, namespace: str, more: Iterable[Ref] = ()) -> Obj:
    """The CSVs that a repair gets replaced: OLM resolves the whole namespace, and upgrades automatically."""
    replaced = set(more).union(*map(replaced_without_approval, snapshot.operators(namespace)))
    return {"replaced": sorted(each.name for each in replaced)}


def _needs_nudge(snapshot: Snapshot, finding: Finding) -> Iterable[Ref]:
    """The objects that OLM would be slow to reconcile after this finding's repair."""
    csv = own_csv(snapshot)
    if finding.code is Code.BAD_CERTIFICATE and csv and phase_of(csv) != "Succeeded":
        return [Ref.of(csv)]
    is_job = finding.code is Code.UNPACK_FAILED and finding.ref and kinds.JOB.matches(finding.ref)
    return finding.affects if is_job or finding.code is Code.UNPACK_WAITING else ()
