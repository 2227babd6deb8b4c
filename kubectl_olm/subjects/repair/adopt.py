"""The action that gives an orphaned CSV back to its Subscription."""

from collections.abc import Collection
from dataclasses import replace

from kubectl_olm.engine.model import Action, Needs, Plan, RunContext, Step, permits
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, annotations_of, map_at
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.changes.actions import replaced_after
from kubectl_olm.olm.kinds import CSV

_CALM_SECONDS = 2.0  # for a write that OLM had under way to land


class Adopt(Action):
    """A busy OLM overwrites a Subscription's status with an older one, so this writes until it holds."""

    name = "adopt"
    is_restorable = False

    def removes(self, step: Step, plan: Plan) -> Collection[Ref]:
        return replaced_after(step)

    def run(self, step: Step, context: RunContext) -> None:
        cluster, calm_at = context.cluster, 0.0

        def exists(name: str | None) -> bool:
            return bool(name and cluster.get(CSV.ref(name, step.ref.namespace)))

        def look() -> str | None:
            nonlocal calm_at
            live = cluster.get(step.ref)
            status = map_at(live, "status")
            if live and not any(exists(status.get(key)) for key in ("currentCSV", "installedCSV")):
                if not exists(step.args["csv"]):
                    return "the CSV that it was to adopt is gone"
                unchanged = {"resourceVersion": live["metadata"]["resourceVersion"]}
                with ignoring(409):
                    cluster.patch(step.ref, {"metadata": unchanged} | _adoption(step, live), "status")
                calm_at = cluster.clock.monotonic() + _CALM_SECONDS
                return "OLM has not taken it up yet"
            if not status.get("state"):
                return "OLM has not taken it up yet" if live else "it is gone"
            return "OLM may still overwrite its status" if cluster.clock.monotonic() < calm_at else None

        context.waiter.poll(step.ref, look)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        cluster.patch(step.ref, _adoption(step, cluster.get(step.ref)), "status", dry_run=True)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> Needs:
        return permits(step, replace(kind, plural=f"{kind.plural}/status"), "patch")


def _adoption(step: Step, subscription: Obj | None) -> Obj:
    """A dependency's Subscription keeps its plan's name: without one, OLM points it back at its first CSV."""
    is_generated = subscription and "olm.generated-by" in annotations_of(subscription)
    forgotten = dict.fromkeys(["state"] if is_generated else ["state", "installPlanRef", "installplan"])
    return {"status": {"currentCSV": step.args["csv"], "installedCSV": step.args["csv"], **forgotten}}


ADOPT = Adopt()
