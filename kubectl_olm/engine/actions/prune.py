"""The action that deletes an object, unless that would lose something that the admin has not accepted."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join, one_line
from kubectl_olm.engine.model import Action, Plan, RequiredPermissions, RunContext, Step, step_permissions
from kubectl_olm.engine.running.waiting import Pending, Wait
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter
from kubectl_olm.kube.crds import holds, is_crd_or_namespace
from kubectl_olm.kube.errors import ignoring
from kubectl_olm.kube.finding import Finding, Loss, LossKind, error, warning
from kubectl_olm.kube.health.rollout import pods_of
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, is_deleting, list_at, uid_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_contents
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import FailedRead, Snapshot
from kubectl_olm.manifests.field_change import path_text
from kubectl_olm.manifests.merge import user_edits


class Prune(Action):
    name = "prune"
    deletes = True

    def guard(self, step: Step, plan: Plan, reader: Reader) -> Iterator[Finding]:
        ref, planned = step.ref, plan.before.get(step.ref)
        live = planned and reader.current(ref)
        if not (planned and live) or is_deleting(live) or uid_of(live) != uid_of(planned):
            return
        if fields := [path_text(edit.path) for edit in user_edits(plan.subject.addon, live, planned)]:
            message = f"{ref} is to be deleted, but was edited since the plan, at {join(fields)}"
            finding = error(Code.EDITED_SINCE, message, ref, "save it, then --allow edited-since")
            yield replace(finding, lost=tuple(Loss(LossKind.EDIT, ref, each) for each in fields))
        if is_crd_or_namespace(ref) and not step.if_unused:
            held, gaps = _contents(live, plan, reader)
            if held:
                code = plan.subject.loss_code(ref, held)
                message = f"deleting {ref} would delete {join(held)}"
                fix = f"save and remove them, or --allow {code}"
                yield replace(error(code, message, ref, fix), affects=held)
            yield from unknown_contents(gaps)

    def run(self, step: Step, context: RunContext) -> None:
        planned = context.plan.before[step.ref]
        if step.if_unused:
            held, gaps = _contents(planned, context.plan, Reader(context.cluster))
            if held or gaps:
                found = join([*held, *(f"whatever is behind {gap}" for gap in gaps)])
                message = f"{step.ref} stays, since it now holds {found}"
                context.note(warning(Code.NOT_PRUNED, message, step.ref))
                return
        with ignoring(409):  # a new object has its name, or it is being deleted already
            policy = context.propagation_policy(step)
            context.cluster.delete(step.ref, preconditions={"uid": uid_of(planned)}, propagationPolicy=policy)
        self.await_removal(planned, context)

    def await_removal(self, planned: Obj, context: RunContext) -> None:
        def runs(snapshot: Snapshot) -> Pending | None:
            return Pending("its pods still run") if pods_of(snapshot, planned) else None

        if kinds.DEPLOYMENT.matches(ref := Ref.of(planned)):
            context.waiter.until(Wait(ref, runs))
        else:
            context.waiter.poll(ref, partial(_deletion_status, context.cluster, planned))

    def dry_run(self, step: Step, cluster: ClusterWriter) -> None:
        cluster.delete(step.ref, dry_run=True)

    def permissions(self, step: Step, plan: Plan, kind: Kind) -> RequiredPermissions:
        return step_permissions(step, kind, "delete")


def unknown_contents(gaps: Collection[FailedRead]) -> Iterator[Finding]:
    if gaps:
        message = f"what would be lost is not fully known; could not {join(gaps)}"
        fix = "use an account that may, or --allow namespace-not-empty"
        lost = (Loss(LossKind.UNKNOWN_CONTENTS, None, f"{gap.resource}/{gap.namespace}") for gap in gaps)
        yield replace(error(Code.NAMESPACE_NOT_EMPTY, message, None, fix), lost=tuple(lost))


def _contents(holder: Obj, plan: Plan, reader: Reader) -> tuple[tuple[Ref, ...], tuple[FailedRead, ...]]:
    read_contents(reader, [holder], plan.subject.virtual_apis)
    snapshot = reader.snapshot()
    held = (ref for ref in plan.subject.foreign_objects(snapshot, plan.deleted) if holds(holder, ref))
    return tuple(held), snapshot.failed_reads


def _deletion_status(cluster: ClusterReader, planned: Obj) -> str | None:
    live = cluster.get(Ref.of(planned))
    if uid_of(live) != uid_of(planned):
        return None
    true = (each for each in list_at(live, "status", "conditions") if each.get("status") == "True")
    causes = [each.get("message") for each in true if "Namespace" in each["type"]]
    return one_line(f"being deleted{': ' if causes else ''}{join(causes)}")


PRUNE = Prune()
