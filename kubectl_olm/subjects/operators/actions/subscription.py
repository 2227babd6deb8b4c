"""The actions that steer OLM through a Subscription."""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from kubectl_olm.base.clock import timestamp
from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, some
from kubectl_olm.engine.model import (
    Action,
    Plan,
    RequiredPermissions,
    RunContext,
    Step,
    step_permissions,
)
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterWriter, Permission
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.finding import Finding, error
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, annotations_of, dig, list_at, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.olm.approval import (
    is_automatic,
    record_of_choice,
    was_made_manual_by_others,
)
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.kinds import INSTALL_PLAN
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.subscription_config import config_changes, config_of
from kubectl_olm.subjects.operators.checks.preconditions import owner_findings

_TRIES = 3
_ANSWER_SECONDS, _PIN_SECONDS = 20.0, 2.0


class SetSubscription(Action):
    """Patches a Subscription's spec.

    HOLD makes it Manual for a while, or sets its source, and RELEASE makes it Automatic. SET is for good.
    """

    is_restorable = False

    def __init__(self, name: str) -> None:
        self.name = name

    def step(self, ref: Ref, reason: str, **spec: str | None) -> Step:
        return Step(self, ref, reason, args=spec)

    def run(self, step: Step, context: RunContext) -> None:
        self._write(step, context.cluster, dry_run=False)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        with ignoring(404):  # an earlier step restores it
            self._write(step, cluster, dry_run=True)

    def _write(self, step: Step, cluster: ClusterWriter, *, dry_run: bool) -> None:
        """Writes the approval and the annotation with the user's choice at once. A later choice wins."""
        live, spec = cluster.get(step.ref), dict(step.args)
        change, approval = {"spec": spec}, spec.get("installPlanApproval")
        if approval == "Automatic":
            change["metadata"] = record_of_choice(None)
            if live and was_made_manual_by_others(live):
                del spec["installPlanApproval"]
        elif approval and self is SET:
            change["metadata"] = record_of_choice(None)
        elif approval and is_automatic(live):
            change["metadata"] = record_of_choice("Automatic")
        cluster.patch(step.ref, change, dry_run=dry_run)


class Configure(Action):
    """Replaces a Subscription's `spec.config`."""

    name = "configure"
    is_restorable = False

    def step(self, ref: Ref, config: Obj, changes: list[FieldChange]) -> Step:
        reason = f"changes {some([each.where for each in changes], 3)}"
        return Step(self, ref, reason, args={"config": config}, changes=tuple(changes))

    def run(self, step: Step, context: RunContext) -> None:
        def configure(live: Obj | None) -> Obj:
            known = (step.args["config"], config_of(context.plan.before[step.ref]))
            if live is None or all(config_changes(live, each) for each in known):
                raise OlmError("its config is no longer as it was planned", code=Code.CHANGED_MEANWHILE)
            return self._write(step, context.cluster, live, dry_run=False)

        context.update(step.ref, configure)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        if live := cluster.get(step.ref):
            self._write(step, cluster, live, dry_run=True)

    def _write(self, step: Step, cluster: ClusterWriter, live: Obj, *, dry_run: bool) -> Obj:
        values = {
            "/metadata/resourceVersion": live["metadata"]["resourceVersion"],
            "/spec/config": step.args["config"],
        }
        patch = [{"op": "add", "path": path, "value": value} for path, value in values.items()]
        stored = cluster.patch(step.ref, patch, dry_run=dry_run)
        if dropped := [each.where for each in config_changes(stored, step.args["config"])]:
            raise OlmError(f"the API server does not keep {some(dropped, 3)}", "correct that in its file")
        return stored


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
        cluster, csv, expected = context.cluster, step.args["csv"], step.args.get("expected")
        must_write, reset_at, tries = step.args["afresh"], -math.inf, 0
        dropped: set[str] = set()

        def look() -> str | None:
            nonlocal must_write, reset_at, tries
            operator = Operator.read(Reader(cluster), step.ref)
            _free_neighbours(cluster, operator, dropped)  # OLM may have been writing their status just then
            must_write = must_write or _has_lost_track(operator, csv)
            if expected and operator.pending and not must_write:
                planned = operator.namespace.subscribed_csvs(operator.unfinished_plan or {})
                if sorted(planned) != expected:
                    if (tries := tries + 1) == _TRIES:
                        return None  # the hop's checks say what is wrong with that InstallPlan
                    must_write = True  # OLM may not have seen the pins yet
                elif all(each.csv or each.pending for each in planned.values()):
                    return None  # else OLM has still to write the status of one that is new
            if must_write:
                dropped.update(plans := _reset(cluster, operator, csv))
                _free_neighbours(cluster, operator, plans)
                must_write, reset_at = False, cluster.clock.monotonic()
                return "OLM has not read its status yet"
            # The reset clears the state. OLM resolves a namespace in one loop, so once it has set the state
            # again, no older write is left. Whether it heeds a lasting pin shows a moment later.
            patience = (
                _PIN_SECONDS * bool(operator.pin)
                if operator.status.get("state") and not expected
                else _ANSWER_SECONDS
            )
            return (
                "OLM may still overwrite its status"
                if cluster.clock.monotonic() - reset_at < patience
                else None
            )

        context.waiter.poll(step.ref, look)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        with ignoring(404):
            cluster.patch(step.ref, {"status": {"currentCSV": step.args["csv"]}}, "status", dry_run=True)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        deleting = Permission(INSTALL_PLAN.group, INSTALL_PLAN.plural, "delete", step.ref.namespace)
        return step_permissions(step, replace(kind, plural=f"{kind.plural}/status"), "patch") | {deleting: ()}


def _has_lost_track(operator: Operator, csv: str | None) -> bool:
    """If the status names no CSV, OLM plans a new install beside the one that runs."""
    if csv is None or operator.has_old_catalog_plan:
        return operator.has_lost_plan or operator.has_old_catalog_plan
    is_fresh = operator.pending is not None and not operator.pending.replaces
    is_pin_ignored = operator.pin is not None and operator.awaits_csv
    is_undone = operator.awaits_csv and phase_of(operator.install_plan) == "Complete"
    return not operator.csvs or is_fresh or is_pin_ignored or is_undone or operator.has_lost_plan


def _reset(cluster: ClusterWriter, operator: Operator, csv: str | None) -> set[str]:
    """Deletes and names the open InstallPlans for the CSV that OLM chose. Points the status at `csv`."""
    chosen, dropped = operator.status.get("currentCSV"), set()
    for plan in cluster.items(INSTALL_PLAN, operator.ref.namespace):
        is_open = phase_of(plan) == "Failed" or not dig(plan, "spec", "approved")
        if is_open and chosen in list_at(plan, "spec", "clusterServiceVersionNames"):
            cluster.delete(Ref.of(plan))
            dropped.add(name_of(plan))
    _point_at(cluster, operator.subscription, csv)
    return dropped


def _free_neighbours(cluster: ClusterWriter, operator: Operator, dropped: set[str]) -> None:
    """They would wait for ever for an InstallPlan that we have deleted."""
    for other in operator.neighbours if dropped else ():
        if (
            other.ref != operator.ref
            and other.awaits_csv
            and dig(other.status, "installPlanRef", "name") in dropped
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


HOLD, RELEASE, TRACK = SetSubscription("hold"), SetSubscription("release"), Track()
SET, CONFIGURE = SetSubscription("set"), Configure()


def owner_findings_for(steps: Iterable[Step], subscription: Obj, options: Options) -> Iterator[Finding]:
    """Checks these steps against a tool that manages the Subscription. A write to its status is no edit."""
    ref = Ref.of(subscription)
    edits = [step.reason for step in steps if step.ref == ref and step.action is not TRACK]
    if edits and options.approve_only:
        message = f"this needs a change of {ref} ({join(edits)}), which --approve-only rules out"
        yield error(Code.NOT_APPLIED, message, ref, "make that change in its file, and have it applied")
    else:
        yield from owner_findings(subscription, edits_it=bool(edits))


def hold_steps(operator: Operator, channel: str, catalog: Ref | None = None) -> list[Step]:
    """Sets approval, channel and catalog in one write, so that OLM never follows a new one unasked."""
    spec, reasons = dict[str, str | None](), []
    if operator.channel_name != channel:
        spec["channel"] = channel or None
        reasons.append(f"channel {operator.channel_name or '(default)'} -> {channel or '(default)'}")
    if catalog and catalog != operator.catalog_ref:
        spec |= {"source": catalog.name, "sourceNamespace": catalog.namespace}
        reasons.append(f"catalog {operator.catalog_ref.path} -> {catalog.path}")
    if operator.needs_hold:
        spec["installPlanApproval"] = "Manual"
        reasons.append("approval Automatic -> Manual")
    return [HOLD.step(operator.ref, join(reasons), **spec)] if spec else []


def release_step(subscription: Ref) -> Step:
    return RELEASE.step(subscription, "approval Manual -> Automatic", installPlanApproval="Automatic")
