"""The one planner. A release, a checkpoint, a removal and a repair differ only in their goal."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from kubectl_olm.diagnosis.installation import own_controllers
from kubectl_olm.diagnosis.packageserver import is_stuck
from kubectl_olm.diagnosis.rollout import pods_of
from kubectl_olm.model import kinds
from kubectl_olm.model.crds import defining
from kubectl_olm.model.finding import Finding, error, settle
from kubectl_olm.model.objects import CSV_FINALIZER, Obj, finalizers_of, is_deleting
from kubectl_olm.model.plan import Action, Operation, Options, Plan, Step
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.release import ReleaseFacts
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.workloads import Controller, Image, main_container, pod_specs
from kubectl_olm.planning.crd_safety import crd_findings
from kubectl_olm.planning.ordering import in_order
from kubectl_olm.planning.schema import pruned, schema_for
from kubectl_olm.planning.steps import unsticking_step, write_step


@dataclass
class Goal:
    operation: Operation
    source: str | None
    target: str | None
    namespace: str
    contents: dict[Ref, Obj] = field(default_factory=dict)  # what each object should be
    why_missing: dict[Ref, str] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)  # all but those that write the contents
    findings: list[Finding] = field(default_factory=list)
    checksums: Mapping[str, str] = field(default_factory=dict)


def plan_toward(goal: Goal, snapshot: Snapshot, options: Options) -> Plan:
    crds = [*(obj for ref, obj in goal.contents.items() if kinds.CRD.matches(ref)), *snapshot.all(kinds.CRD)]
    steps = list(goal.steps)
    for ref, content in goal.contents.items():
        schema = schema_for(crds, ref)
        why = goal.why_missing.get(ref, "it is missing")
        if step := write_step(standing(snapshot, ref), pruned(content, schema), schema, why):
            steps.append(step)
        elif ref == kinds.CSV.ref(kinds.PACKAGESERVER, goal.namespace) and is_stuck(snapshot):
            steps.append(unsticking_step(pruned(content, schema)))
    involved = {*goal.contents, *(step.ref for step in steps)}
    before = {ref: obj for ref in sorted(involved) if (obj := snapshot.get(ref))}
    server = [kinds.DEPLOYMENT.ref(kinds.PACKAGESERVER, goal.namespace), kinds.PACKAGES_API]
    made_by_olm = {ref: obj for ref in server if (obj := snapshot.get(ref))}
    ordered, edges = in_order(steps, made_by_olm | before | goal.contents)
    findings = settle(
        [*goal.findings, *_crd_safety(goal, snapshot, steps), *_blind(snapshot, involved)], options.allow
    )
    return Plan(
        goal.operation,
        goal.source,
        goal.target,
        goal.namespace,
        ordered,
        findings,
        options,
        before,
        goal.checksums,
        edges,
    )


def standing(snapshot: Snapshot, ref: Ref) -> Obj | None:
    """The live object, unless it is on its way out, alone or with what holds it."""
    holders = (snapshot.get(kinds.NAMESPACE.ref(ref.namespace)), defining(snapshot.all(kinds.CRD), ref))
    return None if any(map(is_deleting, (snapshot.get(ref), *holders))) else snapshot.get(ref)


def finalizer_in_play(snapshot: Snapshot, facts: ReleaseFacts) -> bool:
    """Whether a CSV has OLM's finalizer, or a controller may yet add it."""
    if any(CSV_FINALIZER in finalizers_of(csv) for csv in snapshot.all(kinds.CSV)):
        return True
    operator = own_controllers(snapshot).get(Controller.OLM)
    specs = [*pod_specs(operator), *(pod["spec"] for pod in pods_of(snapshot, operator))] if operator else []
    versions = (facts.version_of(Image.parse(str(main_container(spec).get("image")))) for spec in specs)
    return any(version is None or facts.clears_finalizer(version) for version in versions)


def _crd_safety(goal: Goal, snapshot: Snapshot, steps: list[Step]) -> Iterator[Finding]:
    removed = {step.ref: None for step in steps if step.action is Action.PRUNE}
    for step in steps:
        live = standing(snapshot, step.ref)
        if step.action is Action.REPLACE_CRD and live and step.content:
            yield from crd_findings(snapshot, live, step.content, {**goal.contents, **removed})


def _blind(snapshot: Snapshot, involved: set[Ref]) -> Iterator[Finding]:
    """An object that could not be read would be planned as missing."""
    names = {(ref.namespace, ref.name) for ref in involved}
    if gaps := [gap for gap in snapshot.unseen if gap.verb == "get" and (gap.namespace, gap.name) in names]:
        message = (
            f"no safe plan can be made without reading OLM's objects; could not {'; '.join(map(str, gaps))}"
        )
        yield error(
            "permission-denied", message, None, "ask for these permissions, or use an account that has them"
        )
