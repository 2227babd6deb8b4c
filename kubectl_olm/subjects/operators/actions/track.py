"""The action that corrects a Subscription's status, which OLM goes by when it resolves."""

import math
from collections.abc import Collection
from dataclasses import replace

from kubectl_olm.base.clock import timestamp
from kubectl_olm.engine.model import (
    Action,
    Plan,
    RequiredPermissions,
    RunContext,
    Step,
    step_permissions,
)
from kubectl_olm.kube.cluster import ClusterWriter, Permission
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, annotations_of, dig, list_at, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.kinds import INSTALL_PLAN
from kubectl_olm.olm.operators import Operator

_TRIES = 3
_ANSWER_SECONDS, _PIN_SECONDS = 20.0, 2.0


class Track(Action):
    """Points a Subscription's status at the running CSV, and repeats that if a busy OLM overwrites it."""

    name = "track"
    is_restorable = False

    def step(
        self,
        ref: Ref,
        csv: str | None,
        reason: str,
        *,
        resolve_again: bool = False,
        expected: Collection[str] = (),
    ) -> Step:
        """`resolve_again` also deletes the waiting InstallPlan, so that OLM makes a new one.

        `expected` are the CSVs that the new one should have, new dependencies aside.
        """
        args = {"csv": csv, "afresh": resolve_again} | ({"expected": sorted(expected)} if expected else {})
        return Step(self, ref, reason, args=args)

    def run(self, step: Step, context: RunContext) -> None:
        context.waiter.poll(step.ref, Tracking(context.cluster, step).look)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        with ignoring(404):
            cluster.patch(step.ref, {"status": {"currentCSV": step.args["csv"]}}, "status", dry_run=True)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        deleting = Permission(INSTALL_PLAN.group, INSTALL_PLAN.plural, "delete", step.ref.namespace)
        return step_permissions(step, replace(kind, plural=f"{kind.plural}/status"), "patch") | {deleting: ()}


TRACK = Track()


class Tracking:
    """One step of `Track`, while it lasts."""

    def __init__(self, cluster: ClusterWriter, step: Step) -> None:
        self._cluster, self._ref, self._csv = cluster, step.ref, step.args["csv"]
        self._expected = step.args.get("expected")
        self._reset_at = None if step.args["afresh"] else -math.inf  # None until a reset that is due
        self._wrong_plans = 0
        self._deleted_plans: set[str] = set()

    def look(self) -> str | None:
        """Resets the status if that is needed. Returns what is still awaited."""
        cluster, operator = self._cluster, Operator.read(Reader(self._cluster), self._ref)
        _free_neighbours(cluster, operator, self._deleted_plans)  # OLM may have been writing their status
        if self._reset_at is None or _has_lost_track(operator, self._csv):
            return self._reset(operator)
        if self._expected and operator.pending:
            planned = operator.namespace.subscribed_csvs(operator.unfinished_plan or {})
            if sorted(planned) != self._expected:
                # OLM may not have seen the pins yet. In the end, the hop's checks say what is wrong.
                self._wrong_plans += 1
                return None if self._wrong_plans == _TRIES else self._reset(operator)
            if all(each.csv or each.pending for each in planned.values()):
                return None  # else OLM has still to write the status of one that is new
        is_settled = cluster.clock.monotonic() - self._reset_at >= self._patience(operator)
        return None if is_settled else "OLM may still overwrite its status"

    def _patience(self, operator: Operator) -> float:
        """A reset clears the state. OLM resolves a namespace in one loop, so once it has set the state
        again, no older write is left. Whether it heeds a lasting pin shows a moment later.
        """
        if self._expected or not operator.status.get("state"):
            return _ANSWER_SECONDS
        return _PIN_SECONDS if operator.pin else 0

    def _reset(self, operator: Operator) -> str:
        self._reset_at = None  # so that one which fails halfway is repeated
        deleted = _delete_open_plans(self._cluster, operator)
        self._deleted_plans |= deleted
        _point_at(self._cluster, operator.subscription, self._csv)
        _free_neighbours(self._cluster, operator, deleted)
        self._reset_at = self._cluster.clock.monotonic()
        return "OLM has not read its status yet"


def _has_lost_track(operator: Operator, csv: str | None) -> bool:
    """If the status names no CSV, OLM plans a new install beside the one that runs."""
    if csv is None or operator.has_old_catalog_plan:
        return operator.has_lost_plan or operator.has_old_catalog_plan
    is_fresh = operator.pending is not None and not operator.pending.replaces
    is_pin_ignored = operator.pin is not None and operator.awaits_csv
    is_undone = operator.awaits_csv and phase_of(operator.install_plan) == "Complete"
    return not operator.csvs or is_fresh or is_pin_ignored or is_undone or operator.has_lost_plan


def _delete_open_plans(cluster: ClusterWriter, operator: Operator) -> set[str]:
    """Those for the CSV that OLM chose. Returns their names."""
    chosen, deleted = operator.status.get("currentCSV"), set()
    for plan in cluster.items(INSTALL_PLAN, operator.ref.namespace):
        is_open = phase_of(plan) == "Failed" or not dig(plan, "spec", "approved")
        if is_open and chosen in list_at(plan, "spec", "clusterServiceVersionNames"):
            cluster.delete(Ref.of(plan))
            deleted.add(name_of(plan))
    return deleted


def _free_neighbours(cluster: ClusterWriter, operator: Operator, deleted: set[str]) -> None:
    """They would wait for ever for an InstallPlan that we have deleted."""
    for other in operator.neighbours if deleted else ():
        if (
            other.ref != operator.ref
            and other.awaits_csv
            and dig(other.status, "installPlanRef", "name") in deleted
        ):
            _point_at(cluster, other.subscription, next(map(name_of, other.csvs), None))


def _point_at(cluster: ClusterWriter, subscription: Obj, csv: str | None) -> None:
    """A Subscription that OLM generated keeps its installPlanRef, or OLM would point it at its first CSV."""
    forgotten = (
        () if "olm.generated-by" in annotations_of(subscription) else ("installPlanRef", "installplan")
    )
    status = {"currentCSV": csv, "installedCSV": csv, "state": None, **dict.fromkeys(forgotten)}
    cluster.patch(
        Ref.of(subscription), {"status": status | {"lastUpdated": timestamp(cluster.now())}}, "status"
    )
