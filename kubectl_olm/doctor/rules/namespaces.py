"""A namespace that stays in Terminating, since no operator clears its custom resources' finalizers."""

import re
from collections.abc import Iterator
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line, some
from kubectl_olm.doctor.transient import GRACE_SECONDS
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.finding import Finding, caution, error, fix_options, patch, warning
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import (
    Obj,
    annotations_of,
    condition,
    dig,
    finalizers_of,
    is_deleting,
    is_true,
    labels_of,
    name_of,
)
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.csvs import owned_crds
from kubectl_olm.olm.kinds import CSV, OLM_GROUP

_REMAINING = re.compile(r"([a-z0-9-]+\.[a-z0-9.-]+) has \d+ resource instances")
_GARBAGE_COLLECTORS = ("orphan", "foregroundDeletion")
_OLM_KEY_PREFIXES = ("olm.managed", f"{OLM_GROUP}/", "operatorframework.io/installed-alongside-")
_MOST_NAMED = 10


def orphaned_finalizers(snapshot: Snapshot, only: str | None) -> Iterator[Finding]:
    for namespace in snapshot.held(kinds.NAMESPACE):
        if only in (None, name_of(namespace)):
            crds = map(snapshot.get, remaining_crds(namespace))
            yield from filter(None, (_finding(snapshot, namespace, crd) for crd in crds if crd))


def remaining_crds(namespace: Obj) -> list[Ref]:
    """The CRDs whose objects' finalizers keep a namespace in Terminating."""
    remaining = str(condition(namespace, "NamespaceContentRemaining").get("message"))
    names = _REMAINING.findall(remaining) if is_true(namespace, "NamespaceFinalizersRemaining") else ()
    return [kinds.CRD.ref(name) for name in names]


def _finding(snapshot: Snapshot, namespace: Obj, crd: Obj) -> Finding | None:
    name, kind = name_of(namespace), defined_kind(crd)
    if kind.group == OLM_GROUP or any(_serves(csv, crd, name) for csv in snapshot.all(CSV)):
        return None
    held = [each for each in snapshot.all(kind, name) if is_deleting(each) and _finalizers(each)]
    if not held and snapshot.knows(kind, name):
        return None
    refs, finalizers = tuple(map(Ref.of, held)), sorted({each for obj in held for each in _finalizers(obj)})
    message = f"namespace {name} hangs in Terminating: " + (
        f"{some(refs, _MOST_NAMED)} cannot go while they have the finalizer {one_line(join(finalizers))}"
        if held
        else f"its {kind.resource}, which could not be read, have finalizers"
    )
    fix = fix_options(
        f"install their operator again, in another namespace and watching {name}, so that it cleans up",
        caution(
            "lets them go with no clean-up, so what the operator made for them elsewhere stays",
            *map(_remove_finalizers, held),
        )
        if held
        else None,
    )
    evidence = [quoted(condition(namespace, "NamespaceFinalizersRemaining"))]
    was_olms = any(key.startswith(_OLM_KEY_PREFIXES) for key in (*labels_of(crd), *annotations_of(crd)))
    if was_olms and snapshot.knows(CSV):
        message += f", and no operator that OLM runs serves {kind.resource} there any more"
        return replace(
            error(Code.FINALIZERS_ORPHANED, message, Ref.of(namespace), fix, evidence), affects=refs
        )
    if snapshot.since(dig(namespace, "metadata", "deletionTimestamp")) < GRACE_SECONDS:
        return None
    message += ". No operator was seen for them, but one that OLM does not run may still be at work"
    return replace(warning(Code.FINALIZERS_ORPHANED, message, Ref.of(namespace), fix, evidence), affects=refs)


def _serves(csv: Obj, crd: Obj, namespace: str) -> bool:
    targets = str(annotations_of(csv).get("olm.targetNamespaces", "")).split(",")
    return name_of(crd) in owned_crds(csv) and not is_deleting(csv) and bool({"", namespace} & {*targets})


def _finalizers(obj: Obj) -> list[str]:
    return [each for each in finalizers_of(obj) if each not in _GARBAGE_COLLECTORS]


def _remove_finalizers(obj: Obj) -> str:
    """The garbage collector's own stay: `orphan` keeps the object's dependents."""
    kept = [each for each in finalizers_of(obj) if each in _GARBAGE_COLLECTORS]
    return patch(Ref.of(obj), metadata={"finalizers": kept or None})
