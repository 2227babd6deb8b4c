"""Keeps the garbage collector from deleting data whose owner a step removes.

Merely dropping the owner reference is not enough: an operator that still runs would put it back. So the
object belongs to its namespace until the run is over, and is an orphan only then.
"""

import threading
from collections.abc import Callable, Collection
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.engine.model import Plan, Step
from kubectl_olm.engine.planning.dependents import (
    Cascade,
    can_orphan_dependents,
    cascade_of,
    certain_losses,
    read_dependents,
    removing_steps,
    unknown_dependents,
)
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter, on_conflict
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.finding import Finding, Loss, LossKind, raise_first_error, warning
from kubectl_olm.kube.objects import Obj, annotations_of, owners_of, uid_of
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.reads import CLUSTER_IDENTITY
from kubectl_olm.kube.ref import Ref, owner_refs
from kubectl_olm.manifests.user_data import FORMER_OWNERS

_FRESH_SECONDS = 2.0  # steps that follow each other this closely share one reading of the cluster


class Sparing:
    def __init__(self, cluster: ClusterWriter) -> None:
        self._cluster, self._mutex = cluster, threading.Lock()
        self._latest: tuple[Plan, float, Cascade] | None = None
        self._spared: set[Ref] = set()

    def before(self, step: Step, plan: Plan, accepted: Collection[str]) -> None:
        """Spares what would go with the step. Raises if something that was not accepted cannot be spared."""
        if not step.action.removes(step, plan):
            return
        with self._mutex:
            cascade = self._cascade(plan)
            unknown = () if can_orphan_dependents(step, plan) else unknown_dependents(cascade.gaps)
            losses = (*certain_losses(plan, cascade), *unknown)
            raise_first_error(each for each in losses if not each.is_accepted(accepted))
            unnamed = (ref for ref in cascade.on_request if Loss(LossKind.OBJECT, ref).digest not in accepted)
            new = {*cascade.to_spare, *unnamed} - self._spared
            at_risk = {*cascade.at_risk} - self._spared
            self._spared |= new | at_risk
            self._patch_each(new, self._hand_to_namespace)
            self._patch_each(at_risk, partial(self._hand_to_namespace, keeps_owners=True))

    def propagation(self, step: Step, plan: Plan) -> str:
        """The propagationPolicy of a delete. Orphan also keeps the dependents that we could not list."""
        has_gaps = self._latest and self._latest[2].gaps
        return "Orphan" if has_gaps and can_orphan_dependents(step, plan) else "Background"

    def finish(self, interrupted: Plan | None) -> list[Finding]:
        """Orphans what was spared, also by an earlier attempt at the plan `interrupted`."""
        if interrupted and removing_steps(interrupted):
            self._cascade(interrupted)
        spared, self._spared = self._spared, set()
        return [
            warning(Code.CHANGED_MEANWHILE, f"{ref} was to be kept, but was deleted during the run", ref)
            for ref in self._patch_each(spared, self._orphan)
        ]

    def _cascade(self, plan: Plan) -> Cascade:
        clock, latest = self._cluster.clock, self._latest
        if not (latest and latest[0] is plan and clock.monotonic() - latest[1] < _FRESH_SECONDS):
            cascade = cascade_of(plan, read_dependents(self._cluster, plan, removing_steps(plan)))
            self._spared.update(cascade.half_spared)
            latest = self._latest = plan, clock.monotonic(), cascade
        return latest[2]

    def _patch_each(self, refs: Collection[Ref], metadata_for: Callable[[Obj], Obj]) -> list[Ref]:
        """Returns those that are gone."""

        def patch(ref: Ref) -> bool:
            with ignoring(404):
                if live := self._cluster.get(ref):
                    unchanged = {"resourceVersion": live["metadata"]["resourceVersion"]}
                    return bool(self._cluster.patch(ref, {"metadata": metadata_for(live) | unchanged}))
            return False

        ordered = sorted(refs)
        found = workers.map(lambda ref: on_conflict(self._cluster, partial(patch, ref)), ordered)
        return [ref for ref, is_there in zip(ordered, found, strict=True) if not is_there]

    def _hand_to_namespace(self, live: Obj, *, keeps_owners: bool = False) -> Obj:
        namespace = kinds.NAMESPACE.ref(Ref.of(live).namespace or CLUSTER_IDENTITY.name)
        owner = namespace.document() | {"uid": uid_of(self._cluster.get(namespace))}
        kept = [each for each in owners_of(live) if keeps_owners and each["uid"] != owner["uid"]]
        dropped = (each["uid"] for each in (*owners_of(live), owner) if each not in kept)
        former = ",".join(sorted({*_former_owners(live), *dropped}))
        return {"ownerReferences": [*kept, owner], "annotations": {FORMER_OWNERS: former}}

    def _orphan(self, live: Obj) -> Obj:
        """Any other owner that exists, such as the new version, stays."""
        owners = [
            each
            for each, ref in zip(owners_of(live), owner_refs(live), strict=True)
            if each["uid"] not in _former_owners(live) and uid_of(self._cluster.get(ref)) == each["uid"]
        ]
        return {"ownerReferences": owners or None, "annotations": {FORMER_OWNERS: None}}


def _former_owners(live: Obj) -> list[str]:
    return list(filter(None, annotations_of(live).get(FORMER_OWNERS, "").split(",")))
