"""Stands in for the installed release's files where they cannot be had."""

from dataclasses import dataclass, replace
from typing import Any

from kubectl_olm.base.codes import Code
from kubectl_olm.kube.finding import Finding, Severity
from kubectl_olm.kube.objects import Obj
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.manifests.keyed_lists import put, with_keyed_lists, with_plain_lists
from kubectl_olm.manifests.merge import local_edits
from kubectl_olm.manifests.normalize import normalized
from kubectl_olm.olm.kinds import DEFAULT_NAMESPACE
from kubectl_olm.olm.versions.fields import PublishedFields
from kubectl_olm.subjects.olm_release.releases.relocate import possible_refs
from kubectl_olm.subjects.olm_release.target.local_changes import LocalEditMerger


@dataclass(frozen=True)
class PresumedBase:
    published: PublishedFields
    merger: LocalEditMerger
    namespace: str

    def of(self, live: Obj, target: Obj, schema: Obj | None) -> tuple[Obj, list[Finding]]:
        """The target, with each live value that is to give way. What still differs is a local change."""
        base, findings = with_keyed_lists(normalized(target)), []
        for edit in local_edits(live, [target], schema):
            if not self._is_the_releases(Ref.of(live), edit):
                if self._is_a_local_change(live, edit):
                    continue
                findings.append(self._overwritten(Ref.of(live), edit))
            put(base, edit.path, edit.new)
        return with_plain_lists(base), findings

    def _is_the_releases(self, ref: Ref, edit: FieldChange) -> bool:
        ref = possible_refs(ref, self.namespace, DEFAULT_NAMESPACE)[0]
        if edit.new is None:
            return not self.published.surely_has_field(ref, edit.path, edit.old)
        return self.published.has_value(ref, edit.path, self._as_published(edit.new))

    def _is_a_local_change(self, live: Obj, edit: FieldChange) -> bool:
        """The merger keeps such a value, or says that it does not: under --reset, or for 0 replicas."""
        options, field = self.merger.options, edit.path[-1]
        if options.reset or options.on_conflict == "keep" or edit.old is None:
            return True
        if edit.new is None or "image" in field.lower():  # keeping an image unasked would undo the upgrade
            return False
        return (field == "replicas" and edit.new == 0) or bool(self.merger.editors(live, edit))

    def _as_published(self, value: Any) -> Any:
        """A flag may name the namespace that OLM was moved to."""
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
        lost = (f"{field} would be overwritten",)
        if self.merger.options.on_conflict:
            return Finding(Code.EDIT_OVERWRITTEN, Severity.WARNING, message, ref, lost=lost)
        fix = "keep it with --on-conflict keep, or give it up with --allow edit-overwritten"
        return Finding(Code.EDIT_OVERWRITTEN, Severity.ERROR, message, ref, fix, lost=lost)
