"""The steps that delete an object or a finalizer."""

from functools import partial

from kubectl_olm.cluster.api import Api
from kubectl_olm.cluster.errors import ApiError
from kubectl_olm.cluster.reader import Reader
from kubectl_olm.cluster.snapshots import read_namespace_contents, read_run_time_objects
from kubectl_olm.diagnosis.rollout import pods_of
from kubectl_olm.execution.gates import outgoing_pods_gone
from kubectl_olm.execution.waiting import Pending, Waiter
from kubectl_olm.model import kinds
from kubectl_olm.model.crds import defined_kind
from kubectl_olm.model.finding import warning
from kubectl_olm.model.objects import CSV_FINALIZER, Obj, finalizers_of, is_deleting, listed, uid_of
from kubectl_olm.model.plan import Action, Operation, Plan, Step
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.text import join, one_line
from kubectl_olm.planning.removal_goal import goes_with, leftovers, strangers


class Removals:
    def __init__(self, api: Api, plan: Plan, waiter: Waiter) -> None:
        self._api, self._plan, self._waiter = api, plan, waiter
        self._pruned = {step.ref: step for step in plan.steps if step.action is Action.PRUNE}

    def prune(self, step: Step) -> None:
        if step.sweep:
            self._sweep_leftovers()
            return
        planned = self._plan.before[step.ref]
        if step.if_unused and (held := self._held_by(planned)):
            message = f"{step.ref} stays, since it now holds {join(held)}"
            self._waiter.control.progress.alert(warning("not-pruned", message, step.ref))
            return
        self._delete(planned)
        if kinds.DEPLOYMENT.matches(step.ref):
            self._waiter.until(
                step.ref,
                lambda snapshot: Pending("its pods still run") if pods_of(snapshot, planned) else None,
            )
        elif not kinds.CSV.matches(step.ref):  # its finalizer is a later step's
            self._waiter.poll(step.ref, partial(self._what_lingers, planned))

    def remove_finalizer(self, step: Step) -> None:
        refs = [step.ref]
        if step.sweep:
            # The outgoing controller would put it straight back.
            self._waiter.until(step.ref, outgoing_pods_gone)
            csvs = self._api.items(kinds.CSV, metadata_only=True)
            refs = [Ref.of(csv) for csv in csvs if CSV_FINALIZER in finalizers_of(csv)]
        for ref in refs:
            self._api.client.on_conflict(partial(self._release, ref))

    def _release(self, ref: Ref) -> None:
        csv = self._api.get(ref)
        if csv and CSV_FINALIZER in finalizers_of(csv):
            others = [each for each in finalizers_of(csv) if each != CSV_FINALIZER]
            patch = {
                "metadata": {
                    "finalizers": others or None,
                    "resourceVersion": csv["metadata"]["resourceVersion"],
                }
            }
            try:
                self._api.patch(ref, patch)
            except ApiError as problem:
                if problem.status != 404:  # the reply was lost, and the CSV went with its finalizer
                    raise

    def _delete(self, obj: Obj) -> None:
        try:
            self._api.delete(Ref.of(obj), preconditions={"uid": uid_of(obj)})
        except ApiError as problem:
            if problem.status != 409:  # a new object has its name, or it is being deleted already
                raise

    def _what_lingers(self, planned: Obj) -> str | None:
        live = self._api.get(Ref.of(planned))
        if uid_of(live) != uid_of(planned):
            return None
        conditions = listed(live, "status", "conditions")
        causes = [
            each.get("message")
            for each in conditions
            if each.get("status") == "True" and "Namespace" in each["type"]
        ]
        return one_line(f"being deleted{': ' if causes else ''}{join(causes)}")

    def _sweep_leftovers(self) -> None:
        reader = Reader(self._api)
        read_run_time_objects(reader)
        reader.get(kinds.PACKAGES_API, kinds.DEPLOYMENT.ref(kinds.PACKAGESERVER, self._plan.namespace))
        snapshot = reader.snapshot()
        for gap in snapshot.unseen:
            raise ApiError(403, f"could not {gap}")
        everything = (
            self._plan.operation is Operation.UNINSTALL and kinds.CRD.ref(kinds.CSV.resource) in self._pruned
        )
        owners = {*self._pruned, kinds.CSV.ref(kinds.PACKAGESERVER, self._plan.namespace)}
        for ref in {kinds.PACKAGES_API, *leftovers(snapshot, None if everything else owners)}:
            self._api.delete(ref)

    def _held_by(self, holder: Obj) -> list[object]:
        if holder["kind"] == kinds.CRD.name:
            self._api.learn(holder)
            objects = self._api.items(defined_kind(holder), metadata_only=True)
            return [
                Ref.of(each)
                for each in objects
                if not is_deleting(each) and not goes_with(each, self._pruned)
            ]
        reader = Reader(self._api)
        read_namespace_contents(reader, [Ref.of(holder).name])
        snapshot = reader.snapshot()
        return [*strangers(snapshot, self._pruned), *(f"whatever is behind {gap}" for gap in snapshot.unseen)]
