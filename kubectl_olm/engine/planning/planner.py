"""The one planner. A release, a checkpoint, a removal and a repair differ only in their goal."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.engine.actions.apply import CONVERT_TO_SSA, REPLACE_CRD, STRIP_ANNOTATION
from kubectl_olm.engine.model import Action, Operation, Plan, Step, Subject
from kubectl_olm.engine.planning.ordering import in_order
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.crds import defining, holds, is_crd_or_namespace
from kubectl_olm.kube.finding import Finding, Loss, LossKind, apply_overrides, error
from kubectl_olm.kube.objects import LAST_APPLIED, Obj, annotations_of, is_deleting
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.crd_safety import crd_findings
from kubectl_olm.manifests.field_change import FieldChange, path_text, version_changes
from kubectl_olm.manifests.merge import pending_changes
from kubectl_olm.manifests.ownership import content_entries
from kubectl_olm.manifests.schema import schema_for, without_unknown_fields

_NAMED_FIELDS = 3
_VERSIONS = ("spec", "versions")


@dataclass(kw_only=True)
class Goal:
    """What a subject wants the cluster to be."""

    subject: Subject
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
        elif found := pending_changes(goal.subject.addon, live, content, schema):
            steps.append(write_step(action, content, found))
        elif ref in goal.forced:
            steps.append(Step(action, ref, goal.forced[ref], content=content))
    involved = {*goal.contents, *(step.ref for step in steps)}
    before = {ref: obj for ref in sorted(involved) if (obj := snapshot.get(ref))}
    ordered, edges = in_order(goal.subject, steps, goal.context | before | goal.contents)
    findings = [
        *goal.findings,
        *_crd_safety(snapshot, steps, goal.contents),
        *_unread_objects(snapshot, involved),
    ]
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
    """The live object, or None if it, its namespace or its CRD is being deleted."""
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


def _expected_losses(snapshot: Snapshot, steps: list[Step]) -> Iterator[Loss]:
    """All the losses that the guards would find in this snapshot. Those of users also have a finding."""
    yield from (loss for finding in _crd_safety(snapshot, steps, {}) for loss in finding.losses)
    for step in steps:
        if step.action.deletes and is_crd_or_namespace(step.ref) and (holder := snapshot.get(step.ref)):
            yield from (Loss(LossKind.OBJECT, ref) for ref in snapshot.objects if holds(holder, ref))


def _unread_objects(snapshot: Snapshot, involved: set[Ref]) -> Iterator[Finding]:
    """Refuses the plan if an object could not be read, since it would be planned as missing."""
    if gaps := sorted(set(filter(None, map(snapshot.why_unknown, involved)))):
        failed = "; ".join(map(str, gaps))
        message = f"no safe plan can be made without reading its objects; could not {failed}"
        if all(gap.is_unrecorded for gap in gaps):
            yield error(Code.CANNOT_READ, message, None, "ask for a file of: kubectl olm snapshot --to FILE")
        else:
            fix = "ask for these permissions, or use an account that has them"
            yield error(Code.PERMISSION_DENIED, message, None, fix)


def takeover_steps(live: Obj, installers: Collection[str]) -> Iterator[Step]:
    """The steps that move an object from its installer's field managers to server-side apply."""
    ref = Ref.of(live)
    if LAST_APPLIED in annotations_of(live):
        yield Step(STRIP_ANNOTATION, ref, "client-side apply left a copy of the old manifest on it")
    owners = {each["manager"] for each in content_entries(live) if "manager" in each}
    if managers := sorted(owners.intersection(installers)):
        yield Step(CONVERT_TO_SSA, ref, f"its fields belong to {join(managers)}", managers=tuple(managers))


def write_step(action: Action, content: Obj, found: list[FieldChange]) -> Step:
    shown: list[FieldChange] = []
    for change in found:
        shown += version_changes(change) if action is REPLACE_CRD and change.path == _VERSIONS else [change]
    return Step(action, Ref.of(content), _summary(found), content=content, changes=tuple(shown))


def _summary(found: list[FieldChange]) -> str:
    names = sorted(dict.fromkeys(map(_short_name, found)), key=lambda name: name not in ("image", "schema"))
    more = f" and {len(names) - _NAMED_FIELDS} more" if len(names) > _NAMED_FIELDS else ""
    return f"changes {join(names[:_NAMED_FIELDS])}{more}"


def _short_name(change: FieldChange) -> str:
    path = change.path
    if path == _VERSIONS:
        return "schema"
    # The field right below the innermost container, or below a spec.
    starts = [index for index, key in enumerate(path[:-1]) if key in ("spec", "metadata")]
    starts += [index + 1 for index, key in enumerate(path[:-2]) if key == "containers"]
    return path_text(path[max(starts, default=-1) + 1 :][:1])


def skipped_refs(addon: Addon, patterns: Iterable[str], refs: Iterable[Ref]) -> set[Ref]:
    """The objects that --skip names, as KIND/NAME or KIND/NAMESPACE/NAME. KIND is spelled as for kubectl."""
    refs, skipped = list(refs), set()
    for pattern in patterns:
        kind, _, name = pattern.partition("/")
        found = {
            ref
            for ref in refs
            if name in (ref.name, ref.path) and _is_called(addon, ref, kind.lower().partition(".")[0])
        }
        if not found:
            message = f"--skip {pattern} names no object of this plan"
            raise OlmError(message, "write it as KIND/NAME, as the plan lists it")
        skipped |= found
    return skipped


def _is_called(addon: Addon, ref: Ref, word: str) -> bool:
    known = addon.known_kinds.get((ref.api_version, ref.kind))
    others = (known.plural, known.short) if known else ()
    return word == ref.kind.lower() or word in filter(None, others)
