"""The goal of a rollback: the objects as a checkpoint recorded them, with later edits carried over."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from kubectl_olm.model import kinds
from kubectl_olm.model.checkpoint import Checkpoint
from kubectl_olm.model.crds import defined_kind, served_versions
from kubectl_olm.model.finding import Finding, Severity, error, info, warning
from kubectl_olm.model.objects import (
    CSV_FINALIZER,
    FIELD_MANAGER,
    LAST_APPLIED,
    Obj,
    annotations_of,
    field_entries,
    finalizers_of,
    is_deleting,
    uid_of,
)
from kubectl_olm.model.olm_labels import is_made_by_olm
from kubectl_olm.model.plan import WRITES, Action, Operation, Options, Step, path_text
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.release import ReleaseFacts
from kubectl_olm.model.snapshot import Snapshot
from kubectl_olm.model.text import join
from kubectl_olm.planning.essence import as_written
from kubectl_olm.planning.merge import local_edits, merge
from kubectl_olm.planning.optional import skipped_refs
from kubectl_olm.planning.ownership import content_entries, restored, same_entries
from kubectl_olm.planning.planner import Goal, finalizer_in_play, standing
from kubectl_olm.planning.removal_goal import aftermath, goes_with, is_operator, strangers
from kubectl_olm.planning.schema import pruned, schema_for
from kubectl_olm.planning.steps import finalizer_sweep, write_step


def checkpoint_goal(
    snapshot: Snapshot,
    checkpoint: Checkpoint,
    facts: ReleaseFacts,
    options: Options,
    admitted: Mapping[Ref, list[Obj]],
) -> Goal:
    """`admitted` has what the server makes of an object's old and new content, where that is in doubt."""
    plan = checkpoint.plan
    goal = Goal(Operation.ROLLBACK, plan.target, plan.source, plan.namespace)
    touched = {step.ref for step in plan.steps if step.action is not Action.REMOVE_FINALIZER}
    written = {step.ref: step.content for step in plan.steps if step.action in WRITES and step.content}
    removed = {step.ref for step in plan.steps if step.action is Action.PRUNE}
    skipped = skipped_refs(options.skip, touched)
    goal.findings += (warning("skipped", f"{ref} is not rolled back", ref) for ref in sorted(skipped))
    for ref in sorted((touched - skipped) & plan.before.keys()):
        prior, live = plan.before[ref], standing(snapshot, ref)
        remade = live and ref in removed and uid_of(live) != uid_of(prior) and not _is_our_work(live)
        if remade or is_deleting(prior) or (is_made_by_olm(prior) and plan.operation is not Operation.FIX):
            continue
        if live is None and ref not in removed and kinds.CATALOG.matches(ref):
            goal.findings.append(info("stays-away", f"{ref} was deleted since the run, and stays away", ref))
            continue
        _restore(goal, snapshot, prior, [*filter(None, [written.get(ref)]), *admitted.get(ref, ())], options)
    created = {
        ref for ref in written.keys() - skipped - plan.before.keys() if _is_our_work(snapshot.get(ref))
    }
    _remove_created(goal, snapshot, created, written.keys() - plan.before.keys())
    server = kinds.CSV.ref(kinds.PACKAGESERVER, plan.namespace)
    if server in written and server not in plan.before and not checkpoint.had_packages_api:
        goal.steps += aftermath(snapshot, plan.namespace, written.keys() - plan.before.keys(), facts)
    elif _predates_finalizer(plan.source, plan.before.get(server), facts) and finalizer_in_play(
        snapshot, facts
    ):
        goal.steps.append(finalizer_sweep(plan.namespace, f"{plan.source or 'the earlier OLM'} never clears"))
    if plan.operation is Operation.UNINSTALL:
        goal.findings += (each for each in plan.findings if each.code == "rollback-limited")
    return goal


def _predates_finalizer(version: str | None, csv: Obj | None, facts: ReleaseFacts) -> bool:
    """An OLM of unknown version shows it by its own CSV."""
    if version:
        return not facts.clears_finalizer(version)
    return csv is not None and CSV_FINALIZER not in finalizers_of(csv)


def _is_our_work(live: Obj | None) -> bool:
    """An object with no fields, such as a ServiceAccount, has no managers at all."""
    managers = {entry.get("manager") for entry in content_entries(live)}
    return live is not None and (
        FIELD_MANAGER in managers or managers <= {"olm", "catalog", "kube-controller-manager"}
    )


def _restore(goal: Goal, snapshot: Snapshot, prior: Obj, written: list[Obj], options: Options) -> None:
    ref, content = Ref.of(prior), as_written(prior)
    live, schema = standing(snapshot, ref), schema_for(snapshot.all(kinds.CRD), ref)
    goal.why_missing[ref] = "it was there before the run"
    if live:
        bases = [pruned(each, schema) for each in (*written, content)]
        merged = merge(content, local_edits(live, bases, schema), lambda _: options.on_conflict == "keep")
        content = merged.content
        for conflict in merged.conflicts:
            message = f"{ref} was edited since the run, at {conflict.describe('the run', 'the checkpoint')}"
            fix = "keep the edit with --on-conflict keep, or overwrite it with --allow edited-since"
            finding = error("edited-since", message, ref, fix)
            goal.findings.append(
                replace(finding, severity=Severity.WARNING, fix=None) if options.on_conflict else finding
            )
        if merged.kept:
            message = (
                f"edits made since the run stay on {ref}:"
                f" {join(path_text(edit.path) for edit in merged.kept)}"
            )
            goal.findings.append(info("local-change", message, ref))
    goal.contents[ref] = content
    annotation = annotations_of(prior).get(LAST_APPLIED)
    untouched = (
        live is not None
        and annotations_of(live).get(LAST_APPLIED) == annotation
        and same_entries(_installed_entries(field_entries(live)), _installed_entries(restored(live, prior)))
        and write_step(live, pruned(content, schema), schema, "") is None
    )
    if not untouched:
        metadata = {"managedFields": content_entries(prior), "annotations": {LAST_APPLIED: annotation}}
        reason = "its field managers and last-applied annotation go back to what they were"
        goal.steps.append(Step(Action.RESTORE_OWNERSHIP, ref, reason, content={"metadata": metadata}))


def _installed_entries(entries: list[Obj]) -> list[Obj]:
    return [entry for entry in entries if entry.get("manager") not in ("olm", "catalog")]


def _remove_created(goal: Goal, snapshot: Snapshot, created: set[Ref], ours: set[Ref]) -> None:
    others = strangers(snapshot, ours)
    for ref in sorted(created):
        holder = kinds.CRD.matches(ref) or kinds.NAMESPACE.matches(ref)
        if held := list(_held_by(snapshot, ref, others, ours)):
            message = f"{ref} stays, since it holds objects that the run did not create: {join(held)}"
            goal.findings.append(Finding("not-pruned", Severity.WARNING, message, ref, affects=tuple(held)))
        elif kinds.CRD.matches(ref) and not served_versions(snapshot.objects[ref]):
            message = f"{ref} stays, since it serves no version that would show what it holds"
            goal.findings.append(Finding("not-pruned", Severity.WARNING, message, ref))
        else:
            goal.steps.append(Step(Action.PRUNE, ref, "the run created it", if_unused=holder))
    operators = [ref for ref in others if is_operator(ref)]
    if operators and kinds.CRD.ref(kinds.CSV.resource) in created:
        message = f"undoing the install would leave these operators with no OLM: {join(operators)}"
        fix = "remove them, or --allow operators-installed"
        goal.findings.append(
            Finding(
                "operators-installed", Severity.ERROR, message, operators[0], fix, affects=tuple(operators)
            )
        )


def _held_by(snapshot: Snapshot, holder: Ref, others: dict[Ref, Obj], ours: set[Ref]) -> Iterator[Ref]:
    if kinds.NAMESPACE.matches(holder):
        yield from (ref for ref in others if ref.namespace == holder.name)
    elif kinds.CRD.matches(holder):
        kind = defined_kind(snapshot.objects[holder])
        yield from (Ref.of(obj) for obj in snapshot.all(kind) if not goes_with(obj, ours))
