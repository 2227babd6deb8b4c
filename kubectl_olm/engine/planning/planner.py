"""The one planner. A release, a checkpoint, a removal and a repair differ only in their goal."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.actions.replace_crd import REPLACE_CRD
from kubectl_olm.engine.plan import Operation, Options, Plan, Step
from kubectl_olm.engine.planning.ordering import in_order
from kubectl_olm.engine.planning.steps import write_step
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defining, holds, is_holder
from kubectl_olm.kube.finding import Finding, apply_overrides, error, loss_of
from kubectl_olm.kube.objects import Obj, is_deleting
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.crd_safety import crd_findings
from kubectl_olm.manifests.merge import pending_changes
from kubectl_olm.manifests.schema import schema_for, without_unknown_fields

if TYPE_CHECKING:
    from kubectl_olm.engine.subject import Subject


@dataclass(kw_only=True)
class Goal:
    subject: "Subject"
    operation: Operation
    from_version: str | None
    to_version: str | None
    namespace: str
    contents: dict[Ref, Obj] = field(default_factory=dict)  # what each object should be
    why_missing: dict[Ref, str] = field(default_factory=dict)
    forced: dict[Ref, str] = field(default_factory=dict)  # why these get a step even if they are right
    steps: list[Step] = field(default_factory=list)  # all but those that write the contents
    context: dict[Ref, Obj] = field(default_factory=dict)  # objects that only connect others in the graph
    findings: list[Finding] = field(default_factory=list)
    checksums: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def undoing(cls, plan: Plan) -> "Goal":
        return cls(
            subject=plan.subject,
            operation=Operation.ROLLBACK,
            from_version=plan.to_version,
            to_version=plan.from_version,
            namespace=plan.namespace,
        )


def plan_toward(goal: Goal, snapshot: Snapshot, options: Options) -> Plan:
    crds = [*(obj for ref, obj in goal.contents.items() if kinds.CRD.matches(ref)), *snapshot.held(kinds.CRD)]
    steps = list(goal.steps)
    for ref, wanted in goal.contents.items():
        schema, action = schema_for(crds, ref), goal.subject.write_action(wanted)
        live, content = live_unless_deleting(snapshot, ref), without_unknown_fields(wanted, schema)
        if live is None:
            steps.append(Step(action, ref, goal.why_missing.get(ref, "it is missing"), content=content))
        elif found := pending_changes(live, content, schema):
            steps.append(write_step(action, content, found))
        elif ref in goal.forced:
            steps.append(Step(action, ref, goal.forced[ref], content=content))
    involved = {*goal.contents, *(step.ref for step in steps)}
    before = {ref: obj for ref in sorted(involved) if (obj := snapshot.get(ref))}
    ordered, edges = in_order(goal.subject, steps, goal.context | before | goal.contents)
    findings = [*goal.findings, *_crd_safety(snapshot, steps, goal.contents), *_blind(snapshot, involved)]
    return Plan(
        subject=goal.subject,
        operation=goal.operation,
        from_version=goal.from_version,
        to_version=goal.to_version,
        namespace=goal.namespace,
        steps=ordered,
        findings=apply_overrides(findings, options.allow),
        options=options,
        before=before,
        contents=goal.contents,
        checksums=goal.checksums,
        edges=edges,
        expected_losses=frozenset(_expected_losses(snapshot, steps)),
    )


def live_unless_deleting(snapshot: Snapshot, ref: Ref) -> Obj | None:
    """The live object, unless it is on its way out, alone or with what holds it."""
    holders = (
        snapshot.objects.get(kinds.NAMESPACE.ref(ref.namespace)),
        defining(snapshot.held(kinds.CRD), ref),
    )
    return None if any(map(is_deleting, (snapshot.get(ref), *holders))) else snapshot.get(ref)


def _crd_safety(snapshot: Snapshot, steps: list[Step], rewritten: Mapping[Ref, Obj]) -> Iterator[Finding]:
    removed = {step.ref: None for step in steps if step.action.deletes}
    for step in steps:
        if step.action is REPLACE_CRD and (live := live_unless_deleting(snapshot, step.ref)):
            yield from crd_findings(snapshot, live, step.content or {}, {**rewritten, **removed})


def _expected_losses(snapshot: Snapshot, steps: list[Step]) -> Iterator[str]:
    """All that the guards would see in this snapshot. What of it is somebody else's has a finding."""
    yield from (loss for finding in _crd_safety(snapshot, steps, {}) for loss in finding.losses)
    for step in steps:
        if step.action.deletes and is_holder(step.ref) and (holder := snapshot.get(step.ref)):
            yield from (loss_of(ref) for ref in snapshot.objects if holds(holder, ref))


def _blind(snapshot: Snapshot, involved: set[Ref]) -> Iterator[Finding]:
    """An object that could not be read would be planned as missing."""
    if gaps := sorted(set(filter(None, map(snapshot.why_unknown, involved)))):
        message = (
            f"no safe plan can be made without reading its objects; could not {'; '.join(map(str, gaps))}"
        )
        if all(gap.is_unrecorded for gap in gaps):
            yield error(Code.CANNOT_READ, message, None, "ask for a file of: kubectl olm snapshot --to FILE")
        else:
            fix = "ask for these permissions, or use an account that has them"
            yield error(Code.PERMISSION_DENIED, message, None, fix)
