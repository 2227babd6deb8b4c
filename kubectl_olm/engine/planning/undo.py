"""The goal of a rollback: the objects as a checkpoint recorded them, with later edits carried over."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.engine.actions.apply import RESTORE_OWNERSHIP, as_admitted
from kubectl_olm.engine.actions.prune import PRUNE
from kubectl_olm.engine.model import Operation, Plan, Step
from kubectl_olm.engine.planning.planner import Goal, live_unless_deleting, skipped_refs
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.addon import Addon
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.crds import holds, is_crd_or_namespace, served_versions
from kubectl_olm.kube.finding import Finding, Loss, LossKind, Severity, error, local_change, warning
from kubectl_olm.kube.objects import (
    FIELD_MANAGER,
    LAST_APPLIED,
    Obj,
    annotations_of,
    field_entries,
    is_deleting,
    uid_of,
)
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_contents, read_custom_resources
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.crd_safety import narrowings
from kubectl_olm.manifests.field_change import path_text
from kubectl_olm.manifests.graph import build_graph
from kubectl_olm.manifests.merge import local_edits, merge, pending_changes, user_edits
from kubectl_olm.manifests.normalize import without_server_fields
from kubectl_olm.manifests.ownership import content_entries, restored, same_entries, user_entries
from kubectl_olm.manifests.schema import schema_for, without_unknown_fields

_EDITS = (Code.EDITED_SINCE, Code.LOCAL_CHANGE)


def undo_goal(
    cluster: ClusterWriter, reader: Reader, plan: Plan, options: Options, left_alone: Collection[Ref] = ()
) -> Goal:
    """Reads what it needs. `left_alone` are objects of the checkpoint that the subject does not want back."""
    _read(reader, plan)
    goal = reader.answer(partial(_goal, plan, options, left_alone, {}))
    edited = {each.ref for each in goal.findings if each.code in _EDITS and each.ref in plan.before}
    admitted = {
        ref: as_admitted(cluster, live, filter(None, (plan.before[ref], plan.written.get(ref))))
        for ref, live in reader.snapshot().objects.items()
        if ref in edited
    }
    return reader.answer(partial(_goal, plan, options, left_alone, admitted)) if admitted else goal


def edit_conflict(message: str, lost: Sequence[Loss], options: Options, fix: str) -> Finding:
    """The finding for edits that a rollback would undo. --on-conflict makes it a warning."""
    finding = replace(error(Code.EDITED_SINCE, message, lost[0].ref, fix), lost=tuple(lost))
    if not options.on_conflict:
        return finding
    undone = () if options.on_conflict == "keep" else finding.lost
    return replace(finding, severity=Severity.WARNING, fix=None, lost=undone)


def _read(reader: Reader, plan: Plan) -> None:
    refs = {step.ref for step in plan.steps}
    reader.get(*refs)
    snapshot = reader.snapshot()
    holders = {ref: obj for ref in refs if is_crd_or_namespace(ref) and (obj := snapshot.get(ref))}
    crds = ((obj, plan.before.get(ref)) for ref, obj in holders.items() if kinds.CRD.matches(ref))
    read_custom_resources(reader, [live for live, prior in crds if prior and narrowings(live, prior)])
    created = [obj for ref, obj in holders.items() if ref not in plan.before]
    read_contents(reader, created, plan.subject.virtual_apis)


def _goal(
    plan: Plan,
    options: Options,
    left_alone: Collection[Ref],
    admitted: Mapping[Ref, list[Obj]],
    snapshot: Snapshot,
) -> Goal:
    """`admitted` has what the server makes of an object's old and new content, where that is in doubt."""
    goal, addon = Goal.undoing(plan), plan.subject.addon
    touched, written = {step.ref for step in plan.steps if step.action.is_restorable}, plan.written
    skipped = skipped_refs(addon, options.skip, touched)
    goal.findings += (warning(Code.SKIPPED, f"{ref} is not rolled back", ref) for ref in sorted(skipped))
    for ref in sorted((touched - skipped) & plan.before.keys()):
        prior, live = plan.before[ref], live_unless_deleting(snapshot, ref)
        remade = (
            live and ref in plan.deleted and uid_of(live) != uid_of(prior) and not _is_our_work(addon, live)
        )
        if not (remade or is_deleting(prior) or ref in left_alone):
            bases = [*filter(None, [written.get(ref)]), *admitted.get(ref, ())]
            _restore(goal, snapshot, prior, bases, options)
    new = {ref: content for ref, content in written.items() if ref not in plan.before}
    # One that could not be read gets a step too, and the planner then refuses.
    created = {
        ref
        for ref in new.keys() - skipped
        if _is_our_work(addon, snapshot.get(ref)) or snapshot.why_unknown(ref)
    }
    _remove_created(goal, snapshot, created - _edited_and_kept(goal, snapshot, created, new, options), new)
    if plan.operation is Operation.UNINSTALL:
        goal.findings += (each for each in plan.findings if each.code is Code.ROLLBACK_LIMITED)
    return goal


def _is_our_work(addon: Addon, live: Obj | None) -> bool:
    """Whether we wrote it. An object with no fields, such as a ServiceAccount, has no field managers."""
    managers = {entry.get("manager") for entry in user_entries(addon, live)}
    return live is not None and (FIELD_MANAGER in managers or not managers)


def _restore(goal: Goal, snapshot: Snapshot, prior: Obj, written: list[Obj], options: Options) -> None:
    addon = goal.subject.addon
    ref, content = Ref.of(prior), without_server_fields(addon, prior)
    live, schema = live_unless_deleting(snapshot, ref), schema_for(snapshot.held(kinds.CRD), ref)
    goal.why_missing[ref] = "it was there before the run"
    if live:
        bases = [without_unknown_fields(each, schema) for each in (*written, content)]
        edits = local_edits(addon, live, bases, schema)
        merged = merge(addon, content, edits, lambda _: options.on_conflict == "keep")
        content = merged.content
        for conflict in merged.conflicts:
            message = f"{ref} was edited since the run, at {conflict.describe('the run', 'the checkpoint')}"
            fix = "keep the edit with --on-conflict keep, or overwrite it with --allow edited-since"
            loss = Loss(LossKind.EDIT, ref, conflict.edit.where, conflict.edit.new_value_digest)
            goal.findings.append(edit_conflict(message, [loss], options, fix))
        if merged.kept:
            paths = join(path_text(edit.path) for edit in merged.kept)
            goal.findings.append(local_change("edits made since the run stay on", ref, paths))
    goal.contents[ref] = content
    annotation = annotations_of(prior).get(LAST_APPLIED)
    untouched = (
        live is not None
        and annotations_of(live).get(LAST_APPLIED) == annotation
        and same_entries(
            _installed_entries(addon, field_entries(live)), _installed_entries(addon, restored(live, prior))
        )
        and not pending_changes(addon, live, without_unknown_fields(content, schema), schema)
    )
    if not untouched:
        metadata = {"managedFields": content_entries(prior), "annotations": {LAST_APPLIED: annotation}}
        reason = "its field managers and last-applied annotation go back to what they were"
        goal.steps.append(Step(RESTORE_OWNERSHIP, ref, reason, content={"metadata": metadata}))


def _installed_entries(addon: Addon, entries: list[Obj]) -> list[Obj]:
    return [entry for entry in entries if entry.get("manager") not in addon.managers]


def _edited_and_kept(
    goal: Goal, snapshot: Snapshot, created: set[Ref], new: Mapping[Ref, Obj], options: Options
) -> set[Ref]:
    """The created objects that stay because they were edited, and those that they need.

    A NetworkPolicy that denies all traffic must not stay alone.
    """
    addon, edited = goal.subject.addon, set()
    for ref in sorted(created & snapshot.objects.keys()):
        if fields := [path_text(edit.path) for edit in user_edits(addon, snapshot.objects[ref], new[ref])]:
            edited.add(ref)
            message = f"the run created {ref}, and it was edited since, at {join(fields)}"
            fix = "keep it with --on-conflict keep, or delete it with --allow edited-since"
            lost = [Loss(LossKind.EDIT, ref, each) for each in fields]
            goal.findings.append(edit_conflict(message, lost, options, fix))
    if not edited or options.on_conflict != "keep":
        return set()
    import networkx as nx

    graph = build_graph(addon, {ref: new[ref] for ref in created}, goal.subject.edge_rules)
    kept = edited | {needed for ref in edited for needed in nx.ancestors(graph, ref)}
    message = f"these stay, for the sake of those edits: {join(sorted(kept))}"
    goal.findings.append(warning(Code.NOT_PRUNED, message))
    return kept


def _remove_created(goal: Goal, snapshot: Snapshot, created: set[Ref], ours: Collection[Ref]) -> None:
    others = goal.subject.foreign_objects(snapshot, ours)
    for ref in sorted(created):
        live = snapshot.get(ref)
        if held := tuple(each for each in others if live and holds(live, each)):
            message = f"{ref} stays, since it holds objects that the run did not create: {join(held)}"
            goal.findings.append(replace(warning(Code.NOT_PRUNED, message, ref), affects=held))
        elif live and kinds.CRD.matches(ref) and not served_versions(live):
            message = f"{ref} stays, since it serves no version that would show what it holds"
            goal.findings.append(warning(Code.NOT_PRUNED, message, ref))
        else:
            prune = goal.subject.action(PRUNE.name)
            goal.steps.append(Step(prune, ref, "the run created it", if_unused=is_crd_or_namespace(ref)))
