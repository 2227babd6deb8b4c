"""The actions that approve an InstallPlan, or delete one that OLM is carrying out."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import one_line
from kubectl_olm.catalogs.bundle_checks import crd_change_findings
from kubectl_olm.catalogs.bundles import Bundle, planned_bundle
from kubectl_olm.engine.actions.prune import Prune
from kubectl_olm.engine.model import Action, Plan, RunContext, Step
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterWriter
from kubectl_olm.kube.finding import Finding, Severity, error
from kubectl_olm.kube.objects import Obj, dig, namespace_of, uid_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import UnknownError
from kubectl_olm.olm.changes.actions import replaced_after
from kubectl_olm.olm.install_plans import Planned, planned_csvs
from kubectl_olm.olm.kinds import CSV, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot
from kubectl_olm.subjects.operators.checks.assessment import read_objects_at_risk
from kubectl_olm.subjects.operators.checks.live_objects import LiveObjects


class Approve(Action):
    name = "approve"
    is_restorable = False

    def step(self, ref: Ref, reason: str, spared: Iterable[Ref], also_replaced: Collection[Ref] = ()) -> Step:
        """`spared` are the objects that OLM hands to the new CSVs. `also_replaced` are CSVs of stuck hops."""
        args: Obj = {"spared": [each.document() for each in sorted(spared)]}
        args |= {"replaced": [each.name for each in also_replaced]} if also_replaced else {}
        return Step(self, ref, reason, args=args)

    def removes(self, step: Step, plan: Plan) -> Collection[Ref]:
        planned = planned_csvs(plan.before.get(step.ref)).values()
        direct = (CSV.ref(each.replaces, step.ref.namespace) for each in planned if each.replaces)
        return [*direct, *replaced_after(step)]

    def guard(self, step: Step, plan: Plan, reader: Reader) -> Iterator[Finding]:
        """Looks once more for losses that OLM would not notice: pruned fields, and overwritten edits."""
        install_plan = reader.current(step.ref)
        if install_plan is None or dig(install_plan, "spec", "approved"):
            return
        reader.items(SUBSCRIPTION, step.ref.namespace)
        namespace = OlmSnapshot.of(reader.snapshot()).in_namespace(step.ref.namespace)
        for former in namespace.former_catalogs(install_plan):
            message = f"{step.ref} is from catalog {former.path}, which its Subscription has left"
            fix = "roll this run back, and upgrade again"
            yield error(Code.INSTALL_PLAN_STALE, one_line(message), step.ref, fix)
        for planned in planned_csvs(install_plan).values():
            yield from _losses(reader, install_plan, planned)

    def run(self, step: Step, context: RunContext) -> None:
        shown = context.plan.before[step.ref]

        def approve(live: Obj | None) -> Obj:
            if live is None or uid_of(live) != uid_of(shown) or planned_csvs(live) != planned_csvs(shown):
                raise OlmError("it is no longer the plan that was checked", code=Code.CHANGED_MEANWHILE)
            unchanged = {"resourceVersion": live["metadata"]["resourceVersion"]}
            return context.cluster.patch(step.ref, {"metadata": unchanged, "spec": {"approved": True}})

        context.update(step.ref, approve)

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        cluster.patch(step.ref, {"spec": {"approved": True}}, dry_run=True)


def _losses(reader: Reader, install_plan: Obj, csv: Planned) -> Iterator[Finding]:
    namespace = namespace_of(install_plan)
    if (bundle := planned_bundle(reader, install_plan, csv.name)) is None:
        raise UnknownError(f"the manifests of {csv.name} can no longer be read", code=Code.CANNOT_READ)
    old = reader.current(CSV.ref(csv.replaces, namespace)) if csv.replaces else None
    objects = LiveObjects(reader.cluster, namespace, Bundle(old) if old else None, bundle)
    yield from objects.edit_findings()
    yield from (replace(each, severity=Severity.ERROR) for each in objects.read_failures())
    reader.get(*map(kinds.CRD.ref, crds := bundle.crds))
    live = {name: crd for name in crds if (crd := reader.current(kinds.CRD.ref(name)))}
    read_objects_at_risk(reader, live, live, crds)
    for name, crd in live.items():
        findings = crd_change_findings(reader.snapshot(), crd, crd, crds[name])
        yield from (each for each in findings if each.losses)


class Withdraw(Prune):
    """Deletes an InstallPlan before anything is written. A plain prune would come last."""

    name = "withdraw"
    deletes = False
    is_restorable = False

    def guard(self, step: Step, plan: Plan, reader: Reader) -> Iterator[Finding]:
        return iter(())


APPROVE, WITHDRAW = Approve(), Withdraw()
