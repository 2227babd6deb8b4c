"""The findings about a new CRD, each with its severity."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join
from kubectl_olm.kube.crds import defined_kind, schemas, served_versions, storage_version
from kubectl_olm.kube.finding import Finding, Loss, LossKind, error, info, warning
from kubectl_olm.kube.objects import Obj, dig, list_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.crd_safety.compare import SchemaChange
from kubectl_olm.manifests.crd_safety.harms import Effect, Harm, effect_at, harms
from kubectl_olm.manifests.crd_safety.versions import (
    is_comparable,
    narrowings,
    transitions,
    unchecked_changes,
)
from kubectl_olm.manifests.field_change import path_text

_Harmed = Mapping[Effect, dict[Ref, list[Harm]]]


def crd_findings(
    snapshot: Snapshot, old: Obj, new: Obj, rewritten: Mapping[Ref, Obj | None]
) -> Iterator[Finding]:
    """`rewritten` has what the plan makes of an object, since only that must fit; None if it goes."""
    ref = Ref.of(old)
    if dig(old, "spec", "scope") != dig(new, "spec", "scope"):
        message = f"{ref} would change its scope from {old['spec']['scope']} to {new['spec']['scope']}"
        yield error(Code.CRD_SCOPE, f"{message}, which Kubernetes forbids", ref, "choose another release")
    if is_comparable(old, new):
        yield from _of_versions(ref, old, new)
    if unchecked := dict.fromkeys(unchecked_changes(old, new)):
        message = f"{ref.name} changes what was not checked: {join(unchecked)}"
        yield warning(Code.CRD_CHANGE_UNCHECKED, message, ref)
    if not (found := narrowings(old, new)):
        return
    if served_versions(old) and snapshot.knows(defined_kind(old)):
        yield from _of_objects(ref, found, _harmed(snapshot, old, new, rewritten))
    else:
        yield _of_unread_objects(ref, found, old)


def _of_versions(ref: Ref, old: Obj, new: Obj) -> Iterator[Finding]:
    if dropped := [name for name in list_at(old, "status", "storedVersions") if name not in schemas(new)]:
        message = (
            f"{ref} may have objects stored as {join(dropped)} (status.storedVersions), which it would drop"
        )
        fix = f"keep the present CRD with --skip {ref.kind}/{ref.name}, or migrate the stored objects first"
        yield error(Code.STORED_VERSION_DROPPED, message, ref, fix)
    if gone := [name for name in served_versions(old) if name not in (*served_versions(new), *dropped)]:
        message = f"{ref.name} stops serving {join(gone)}, so programs and manifests that use it will fail"
        yield warning(Code.CRD_VERSION_UNSERVED, message, ref)
    if storage_version(new) not in schemas(old):
        message = (
            f"{ref} starts to store version {storage_version(new)}, so a rollback cannot restore this CRD"
        )
        yield warning(Code.ROLLBACK_LIMITED, message, ref)


def _of_unread_objects(ref: Ref, found: list[SchemaChange], old: Obj) -> Finding:
    why, cure = f"no list on {defined_kind(old).resource}", "ask for that permission"
    if not served_versions(old):
        why, cure = "no version is served", "serve one"
    unread = f"and its objects could not be checked: {why}"
    if any(each.keyword != "default" and effect_at(each.path) is Effect.DATA for each in found):
        fix = f"{cure}, or accept the risk with --allow data-loss"
        finding = error(Code.DATA_LOSS, f"{ref} drops or tightens fields, {unread}", ref, fix)
        return replace(finding, lost=(Loss(LossKind.UNKNOWN_CONTENTS, ref),))
    return warning(Code.CRD_CHANGE_UNCHECKED, f"{ref} changes defaults or status fields, {unread}", ref, cure)


def _harmed(snapshot: Snapshot, old: Obj, new: Obj, rewritten: Mapping[Ref, Obj | None]) -> _Harmed:
    visible = [each for each in transitions(old, new) if not each.is_converted]
    harmed: _Harmed = defaultdict(dict)
    for live in snapshot.all(defined_kind(old)):
        ref = Ref.of(live)
        if (obj := rewritten.get(ref, live)) is None:
            continue
        obj = obj | {key: live[key] for key in live.keys() & {"status"}}  # a plan never writes it
        for harm in dict.fromkeys(harm for each in visible for harm in harms(obj, each)):
            # What the plan writes was made for the new defaults.
            if harm.effect is not Effect.DEFAULT or ref not in rewritten:
                harmed[harm.effect].setdefault(ref, []).append(harm)
    return harmed


def _of_objects(ref: Ref, found: list[SchemaChange], harmed: _Harmed) -> Iterator[Finding]:
    def summary(effect: Effect) -> str:
        return join(dict.fromkeys(harm.text for each in harmed[effect].values() for harm in each))

    if hurt := harmed[Effect.DATA]:
        message = f"the new schema of {ref.name} hurts {count(len(hurt), 'object')}: "
        message += "; ".join(f"{each} {join(harm.text for harm in its)}" for each, its in hurt.items())
        fix = "change or remove those objects first, or accept it with --allow data-loss"
        lost = tuple(harm.loss_to(each) for each, its in hurt.items() for harm in its)
        yield replace(error(Code.DATA_LOSS, message, ref, fix), affects=tuple(hurt), lost=lost)
    # No error: controllers write status anew, and nobody could clear it to let a rollback through.
    if hurt := harmed[Effect.STATUS]:
        message = f"the new schema of {ref.name} hurts the status of {count(len(hurt), 'object')}: "
        message += summary(Effect.STATUS)
        yield replace(warning(Code.CRD_STATUS_LOSS, message, ref), affects=tuple(hurt))
    if hurt := harmed[Effect.CEL]:
        message = f"{ref.name} gains CEL rules, which were not evaluated for {join(hurt)}"
        yield warning(Code.CRD_RULES_UNCHECKED, message, ref)
    if hurt := harmed[Effect.UNJUDGED]:
        message = f"{ref.name} changes what was not checked for {count(len(hurt), 'object')}: "
        message += summary(Effect.UNJUDGED)
        yield replace(warning(Code.CRD_CHANGE_UNCHECKED, message, ref), affects=tuple(hurt))
    # One default in place of another also changes what the next object means.
    replaced = [
        each for each in found if each.keyword == "default" and "default" in each.old.keys() & each.new
    ]
    if (hurt := harmed[Effect.DEFAULT]) or replaced:
        fields = {path_text(each.path) for each in replaced}
        fields |= {harm.text for each in hurt.values() for harm in each}
        message = f"{ref.name} changes the default of {join(sorted(fields))}"
        message += f", on which {count(len(hurt), 'object')} may rely" if hurt else ""
        yield replace(warning(Code.CRD_DEFAULT_CHANGED, message, ref), affects=tuple(hurt))
    tightened = {each.path for each in found if each.keyword != "default"}
    if tightened and not any(harmed[effect] for effect in Effect if effect is not Effect.DEFAULT):
        message = f"{ref.name} drops or tightens {count(len(tightened), 'field')}; no object is hurt"
        paths = sorted(tightened, key=lambda path: (len(path), path))
        names = tuple(path_text(path) or "the top" for path in paths)
        yield replace(info(Code.CRD_NARROWED, message, ref), evidence=names)
