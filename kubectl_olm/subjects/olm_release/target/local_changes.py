"""Carries the admin's local changes to an object over to the target release."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import some
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.crds import fingerprint
from kubectl_olm.kube.finding import Finding, Loss, LossKind, Severity, error, info, local_change, warning
from kubectl_olm.kube.objects import FIELD_MANAGER, Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.manifests.keyed_lists import put, with_keyed_lists, with_plain_lists
from kubectl_olm.manifests.merge import Merged, changes, local_edits, merge
from kubectl_olm.manifests.normalize import normalized
from kubectl_olm.manifests.ownership import owning_entries
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.kinds import DEFAULT_NAMESPACE
from kubectl_olm.olm.versions.fields import PublishedFields
from kubectl_olm.olm.versions.release import ReleaseFacts
from kubectl_olm.subjects.olm_release.releases.relocate import possible_refs
from kubectl_olm.subjects.olm_release.target.old_kubernetes import without_cel_rules

_MAX_FIELDS_SHOWN = 5


@dataclass(frozen=True)
class LocalEditMerger:
    source: str | None
    target: str
    installers: set[str]
    options: Options

    def carry_over(
        self, live: Obj, bases: Sequence[Obj], target: Obj, schema: Obj | None
    ) -> tuple[Obj, list[Finding]]:
        """Returns `target` with the differences between `bases` and `live` applied, and the findings."""
        ref, findings = Ref.of(live), []
        edits = local_edits(OLM, live, bases, schema)
        if stopped := [each for each in edits if each.path[-1] == "replicas" and each.new == 0]:
            findings.append(warning(Code.SCALED_TO_ZERO, f"{ref} is scaled to 0, and will be started", ref))
        edits = [each for each in edits if each not in stopped]
        merged = merge(OLM, target, edits, lambda edit: self._keeps_on_conflict(live, edit))
        if not self.options.reset:
            return merged.content, [*findings, *self._report(live, merged)]
        if dropped := [*merged.kept, *(each.edit for each in merged.conflicts)]:
            listed = "; ".join(dict.fromkeys(map(_described, dropped)))
            message = f"--reset drops local changes on {ref}: {listed}"
            findings.append(warning(Code.LOCAL_CHANGE_DROPPED, message, ref))
        return target, findings

    def crd_findings(self, live: Obj, published: Sequence[Obj], facts: ReleaseFacts) -> Iterator[Finding]:
        """Reports local changes to a CRD's spec, which is replaced and not merged.

        `published` is this CRD in each installed release, then in the target.
        """
        edits = _spec_changes(published[0], live)
        if not (
            edits
            and all(_spec_changes(without_cel_rules(each), without_cel_rules(live)) for each in published)
        ):
            return
        known = facts.crd_fingerprints
        is_unpublished = fingerprint(published[0]) in known and fingerprint(live) not in known
        if (self.source and is_unpublished) or any(self.editors(live, each) for each in edits):
            ref = Ref.of(live)
            yield self.loss_finding(ref, f"{ref} differs from the release's, and would be replaced", edits)

    def loss_finding(self, ref: Ref, cause: str, edits: Sequence[FieldChange]) -> Finding:
        places = [each.where for each in edits]
        message = f"{cause}, along with your changes at {some(places, _MAX_FIELDS_SHOWN)}"
        if self.options.reset:
            return warning(Code.LOCAL_CHANGE_DROPPED, message, ref)
        fix = f"keep it with --skip {ref.kind}/{ref.path}, or give them up with --allow edit-overwritten"
        lost = tuple(Loss(LossKind.EDIT, ref, each) for each in places)
        return replace(error(Code.EDIT_OVERWRITTEN, message, ref, fix), lost=lost)

    def editors(self, live: Obj, edit: FieldChange) -> list[Obj]:
        """The field's managedFields entries, except those of installers, OLM and this plugin."""
        settled = (*self.installers, *OLM.managers, FIELD_MANAGER)
        return [entry for entry in owning_entries(live, edit.path) if entry.get("manager") not in settled]

    def _is_set_by_controller(self, live: Obj, edit: FieldChange) -> bool:
        """Such as an autoscaler's replicas. An image never counts: keeping it would undo the upgrade."""
        return "image" not in edit.path[-1].lower() and any(
            not entry["manager"].startswith("kubectl")
            and (entry["operation"] == "Apply" or entry.get("subresource"))
            for entry in self.editors(live, edit)
        )

    def _keeps_on_conflict(self, live: Obj, edit: FieldChange) -> bool:
        choice = self.options.on_conflict
        return choice == "keep" or (choice is None and self._is_set_by_controller(live, edit))

    def _report(self, live: Obj, merged: Merged) -> Iterator[Finding]:
        ref = Ref.of(live)
        for conflict in merged.conflicts:
            told = replace(conflict, edit=replace(conflict.edit, public=(conflict.edit.old, conflict.theirs)))
            message = f"{ref}, {told.describe(self.source or 'the installed release', self.target)}"
            if conflict.edit in merged.kept:
                yield info(Code.CONFLICT, f"{message}; the cluster's value stays", ref)
            elif self.options.on_conflict:
                yield warning(Code.CONFLICT, f"{message}; the release's value wins", ref)
            else:
                fix = "choose with --on-conflict keep or --on-conflict release"
                yield error(Code.CONFLICT, message, ref, fix)
        for edit in merged.kept:
            if edit.path[-1] == "image" and "containers" in edit.path and edit.old:
                message = f"{ref} keeps your image {edit.new}, so it does not run the build of {self.target}"
                yield warning(Code.CUSTOM_IMAGE, message, ref)
        if merged.kept:
            yield local_change("kept on", ref, "; ".join(map(_described, merged.kept)))


def _spec_changes(old: Obj, new: Obj) -> list[FieldChange]:
    return [each for each in changes(OLM, old, new) if each.path[0] == "spec"]


def _described(edit: FieldChange) -> str:
    where = edit.where.replace("spec.template.spec.", "").replace("spec.install.spec.", "")
    if edit.new is None:
        return f"{where} removed"
    return where if edit.path[-1].startswith("[{") else f"{where} = {edit.shown(edit.new)}"


@dataclass(frozen=True)
class InferredBase:
    """Infers the merge base from known release values, when the installed release's files are missing."""

    published: PublishedFields
    merger: LocalEditMerger
    namespace: str

    def infer(self, live: Obj, target: Obj, schema: Obj | None) -> tuple[Obj, list[Finding]]:
        """The target, plus each live value to be overwritten. What still differs is a local change."""
        base, findings = with_keyed_lists(OLM, normalized(OLM, target)), []
        for edit in local_edits(OLM, live, [target], schema):
            if not self._is_published(Ref.of(live), edit):
                if self._is_a_local_change(live, edit):
                    continue
                findings.append(self._overwritten(Ref.of(live), edit))
            put(base, edit.path, edit.new)
        return with_plain_lists(base), findings

    def _is_published(self, ref: Ref, edit: FieldChange) -> bool:
        ref = possible_refs(ref, self.namespace, DEFAULT_NAMESPACE)[0]
        if edit.new is None:
            return not self.published.surely_has_field(ref, edit.path, edit.old)
        return self.published.has_value(ref, edit.path, self._in_default_namespace(edit.new))

    def _is_a_local_change(self, live: Obj, edit: FieldChange) -> bool:
        """Whether the merger handles the value: keeps it, or reports it under --reset or at 0 replicas."""
        options, field = self.merger.options, edit.path[-1]
        if options.reset or options.on_conflict == "keep" or edit.old is None:
            return True
        if edit.new is None or "image" in field.lower():  # keeping an image unasked would undo the upgrade
            return False
        return (field == "replicas" and edit.new == 0) or bool(self.merger.editors(live, edit))

    def _in_default_namespace(self, value: Any) -> Any:
        """Undoes a move of OLM to another namespace in a flag's values."""
        if isinstance(value, tuple):
            return tuple(DEFAULT_NAMESPACE if word == self.namespace else word for word in value)
        return value

    def _overwritten(self, ref: Ref, edit: FieldChange) -> Finding:
        edit = replace(edit, public=(edit.old,))
        field = f"{ref}, {edit.where}"
        message = (
            f"{field}: the cluster has {edit.shown(edit.new)}, which may be your own setting;"
            f" {self.merger.target} would replace it with {edit.shown(edit.old)}"
        )
        lost = (Loss(LossKind.EDIT, ref, edit.where),)
        if self.merger.options.on_conflict:
            return Finding(Code.EDIT_OVERWRITTEN, Severity.WARNING, message, ref, lost=lost)
        fix = "keep it with --on-conflict keep, or give it up with --allow edit-overwritten"
        return Finding(Code.EDIT_OVERWRITTEN, Severity.ERROR, message, ref, fix, lost=lost)
