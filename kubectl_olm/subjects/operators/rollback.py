"""Plans the rollback of a hop, an install or an uninstall, from the baseline in its checkpoint.

It restores the old CSV and its objects. Subscribing again would need the old bundle in the catalog.
"""

from collections.abc import Iterator
from dataclasses import replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.catalogs.bundle_checks import is_one_way
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.engine.actions.prune import PRUNE
from kubectl_olm.engine.actions.wait import WAIT
from kubectl_olm.engine.model import Checkpoint, Operation, Plan, Step
from kubectl_olm.engine.planning.ordering import in_sequence
from kubectl_olm.engine.planning.planner import Goal, plan_toward, skipped_refs
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader, ClusterWriter
from kubectl_olm.kube.crds import is_converted_by_webhook, is_crd_or_namespace, schemas
from kubectl_olm.kube.finding import Finding, error, warning
from kubectl_olm.kube.objects import Obj, annotations_of, dig, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_custom_resources
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.crd_safety import narrowings
from kubectl_olm.manifests.merge import merge, user_edits
from kubectl_olm.manifests.normalize import without_server_fields
from kubectl_olm.manifests.ownership import editors
from kubectl_olm.olm.addon import OLM, deployment_specs, olm_owner
from kubectl_olm.olm.approval import (
    as_manual,
    chose_automatic,
    is_automatic,
    left_manual,
)
from kubectl_olm.olm.csvs import own_deployments, owned_crds, phase_of, version_of
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot
from kubectl_olm.subjects.operators.actions.csv import FORGET, REMOVE_CSV, RESTORE
from kubectl_olm.subjects.operators.actions.install_plan import WITHDRAW
from kubectl_olm.subjects.operators.actions.subscription import (
    RELEASE,
    TRACK,
    hold_steps,
    owner_findings_for,
    release_step,
)
from kubectl_olm.subjects.operators.baseline import OperatorBaseline, other_installs
from kubectl_olm.subjects.operators.checks.live_objects import LiveObjects
from kubectl_olm.subjects.operators.checks.preconditions import dependent_findings

_NO_CSV = CSV.ref("none").bare_object()


def plan_rollback(cluster: ClusterWriter, checkpoint: Checkpoint, ref: Ref, options: Options) -> Plan:
    baseline, done = OperatorBaseline.of(checkpoint), checkpoint.plan
    reader = _read_live_state(cluster, baseline, ref.namespace)
    edits = list(_lost_edit_findings(reader, baseline, ref.namespace))

    def planned(snapshot: Snapshot) -> Plan:
        goal, live = Goal.undoing(done), snapshot.get(ref)
        _restore_crds(goal, snapshot, baseline, options)
        goal.steps = in_sequence(*_stages(snapshot, baseline, done.operation, ref))
        goal.findings += (*_findings(snapshot, baseline, done, ref), *edits)
        if live and Code.MANAGED_ELSEWHERE not in done.options.allow:
            goal.findings += owner_findings_for(goal.steps, live)
        was_automatic = baseline.was_automatic or chose_automatic(live or baseline.subscription)
        if was_automatic and baseline.subscription and all(step.action is not RELEASE for step in goal.steps):
            goal.findings.append(left_manual(ref, "so that OLM does not take the hop again"))
        return plan_toward(goal, snapshot, options)

    plan = reader.answer(planned)
    return replace(plan, findings=tuple(map(_with_skip_advice, plan.findings)))


def _read_live_state(cluster: ClusterWriter, baseline: OperatorBaseline, namespace: str) -> Reader:
    reader = Reader(cluster, namespace, lenient=True)
    for crd in baseline.crds:
        cluster.learn(crd)
    reader.items(CSV, cached=True)
    reader.items(SUBSCRIPTION, namespace)
    reader.get(*map(Ref.of, (*baseline.crds, *baseline.bundle_objects, *baseline.deleted)), *baseline.created)
    reader.get(*(CSV.ref(name, namespace) for name in (baseline.new_csv, baseline.old_csv) if name))
    snapshot = reader.snapshot()
    pairs = ((snapshot.get(Ref.of(prior)), prior) for prior in baseline.crds)
    read_custom_resources(reader, (live for live, prior in pairs if live and narrowings(live, prior)))
    return reader


def _stages(
    snapshot: Snapshot, baseline: OperatorBaseline, undone: Operation, ref: Ref
) -> Iterator[list[Step]]:
    live, prior = snapshot.get(ref), baseline.subscription
    # Stop OLM.
    if live and prior:
        yield hold_steps(live, str(dig(prior, "spec", "channel") or ""))
    plan = INSTALL_PLAN.ref(baseline.install_plan, ref.namespace) if baseline.install_plan else None
    if plan and _is_under_way(snapshot.get(plan)):
        yield [Step(WITHDRAW, plan, "OLM is still carrying it out")]
    if live and not prior:
        yield [Step(PRUNE, ref, "the run created it")]

    # Bring the old version back, under its Subscription.
    yield from swap_csv_stages(snapshot, baseline, ref)
    if prior and not live:
        yield [RESTORE.step(as_manual(_without_generated_by(prior)), "it was there before the run")]
    if prior:
        reason = "OLM must know which version runs, and resolve again"
        yield [TRACK.step(ref, baseline.old_csv, reason, resolve_again=True)]
    if baseline.csv and undone is not Operation.PREPARE:
        yield [WAIT.step(Ref.of(baseline.csv), "runs", "until it is healthy")]

    # Restore what the run deleted, and delete what it created.
    operands = (obj for obj in baseline.deleted if not OPERATOR_GROUP.matches(Ref.of(obj)))
    yield [RESTORE.step(obj, "the run deleted it") for obj in operands if not snapshot.get(Ref.of(obj))]
    yield [
        Step(PRUNE, each, "the run created it", if_unused=is_crd_or_namespace(each))
        for each in _created_and_unused(snapshot, baseline, ref)
    ]
    if live and not prior:
        yield [FORGET.step(live)]
    # A Subscription that had a hop pending would take it at once.
    if is_automatic(prior) and dig(prior, "status", "state") == "AtLatestKnown" and not baseline.install_plan:
        yield [release_step(ref)]


def swap_csv_stages(
    snapshot: Snapshot, baseline: OperatorBaseline, subscription: Ref
) -> Iterator[list[Step]]:
    """Removes the new CSV and restores the old one, which takes its Deployments over again."""
    old, objects, namespace = baseline.csv, baseline.bundle_objects, subscription.namespace
    new = snapshot.get(CSV.ref(baseline.new_csv, namespace)) if baseline.new_csv else None
    if new:
        spared = [kinds.DEPLOYMENT.ref(name, namespace) for name in (deployment_specs(old) if old else ())]
        spared += (Ref.of(obj) for obj in objects if namespace_of(obj))
        yield [REMOVE_CSV.step(Ref.of(new), "the version that goes", spared)]
    if not snapshot.all(OPERATOR_GROUP, namespace):
        groups = (obj for obj in baseline.deleted if OPERATOR_GROUP.matches(Ref.of(obj)))
        yield [RESTORE.step(obj, "the run deleted it") for obj in groups]
    if new or (old and phase_of(snapshot.get(Ref.of(old))) != "Succeeded"):
        yield [RESTORE.step(old, "the version that comes back", subscription)] if old else []
        # Bindings come last: whoever binds a role must be able to read it.
        yield [RESTORE.step(obj, "as it was") for obj in objects if "roleRef" not in obj]
        yield [RESTORE.step(obj, "as it was") for obj in objects if "roleRef" in obj]


def _without_generated_by(subscription: Obj) -> Obj:
    """OLM would look for the InstallPlan that this annotation names, and fail the whole namespace."""
    kept = {key: value for key, value in annotations_of(subscription).items() if key != "olm.generated-by"}
    return subscription | {"metadata": subscription["metadata"] | {"annotations": kept}}


def _created_and_unused(snapshot: Snapshot, baseline: OperatorBaseline, subscription: Ref) -> Iterator[Ref]:
    """What the run created, unless another operator has come to use it, or someone has edited it."""
    namespace = subscription.namespace
    has_neighbours = any(Ref.of(each) != subscription for each in snapshot.all(SUBSCRIPTION, namespace))
    new = baseline.new_csv and snapshot.get(CSV.ref(baseline.new_csv, namespace))
    is_shared = bool(other_installs(snapshot.all(CSV), [each for each in (new, baseline.csv) if each]))
    for ref in baseline.created:
        if not (obj := snapshot.get(ref)):
            continue
        if kinds.NAMESPACE.matches(ref) or OPERATOR_GROUP.matches(ref):
            is_wanted = has_neighbours
        else:
            is_wanted = is_shared or bool(editors(OLM, obj) and not kinds.CRD.matches(ref))
        goes_with_its_csv = (owner := olm_owner(obj)) and owner.namespace
        if not (is_wanted or goes_with_its_csv):
            yield ref


def _restore_crds(goal: Goal, snapshot: Snapshot, baseline: OperatorBaseline, options: Options) -> None:
    """Adds each old CRD to the goal, unless --skip names it or another install needs the new one."""
    skipped = skipped_refs(OLM, options.skip, map(Ref.of, baseline.crds))
    for prior in baseline.crds:
        live = snapshot.get(ref := Ref.of(prior))
        sharers = _sharers(snapshot, ref, goal.namespace) if schemas(live) != schemas(prior) else ()
        needing = tuple(each for each in sharers if each.name != baseline.old_csv)
        if ref in skipped:
            goal.findings.append(warning(Code.SKIPPED, f"{ref} is not rolled back", ref))
        elif live and needing:
            message = f"{ref} stays as it is, since these installs need it: {join(needing)}"
            goal.findings.append(replace(warning(Code.SHARED_CRD, message, ref), affects=needing))
        else:
            goal.contents[ref] = _restored_crd(prior, live)
            if live and sharers:
                message = f"{ref} goes back for these other installs too: {join(sharers)}"
                goal.findings.append(replace(warning(Code.SHARED_CRD, message, ref), affects=sharers))
            continue
        if live and is_converted_by_webhook(live) and is_one_way(prior, live):
            message = f"the old version cannot convert the objects of {ref.name}, and would damage them"
            goal.findings.append(error(Code.ONE_WAY, message, None, "go forward instead; or --allow one-way"))


def _restored_crd(prior: Obj, live: Obj | None) -> Obj:
    """The old spec. Labels and annotations stay as they are, and so does the CA bundle, which OLM renews."""
    content = without_server_fields(OLM, prior)
    if not live:
        return content | {"spec": content["spec"] | {"conversion": {"strategy": "None"}}}
    both_convert = is_converted_by_webhook(prior) and is_converted_by_webhook(live)
    conversion = {"conversion": live["spec"]["conversion"]} if both_convert else {}
    edited = merge(OLM, without_server_fields(OLM, live), user_edits(OLM, prior, live)).content
    return edited | {"spec": content["spec"] | conversion}


def _sharers(snapshot: Snapshot, crd: Ref, namespace: str) -> tuple[Ref, ...]:
    """The CSVs of other namespaces that own this CRD."""
    others = (each for each in snapshot.strict().all(CSV) if namespace_of(each) != namespace)
    return tuple(Ref.of(each) for each in others if crd.name in owned_crds(each))


def _findings(snapshot: Snapshot, baseline: OperatorBaseline, done: Plan, ref: Ref) -> Iterator[Finding]:
    """What has changed since the run, and what the rollback would break or cannot undo."""
    if subscription := snapshot.get(ref):
        for csv in OlmSnapshot.of(snapshot).operator(subscription).csvs:
            if name_of(csv) not in (baseline.new_csv, baseline.old_csv):
                message = f"the operator has gone on to {version_of(csv)} since that run"
                yield error(Code.CHANGED_MEANWHILE, f"{message}, which made no checkpoint", Ref.of(csv))
    elif baseline.subscription and done.operation is not Operation.UNINSTALL:
        yield error(Code.CHANGED_MEANWHILE, f"{ref} was deleted since that run", ref)
    if baseline.new_csv and (new := snapshot.get(CSV.ref(baseline.new_csv, ref.namespace))):
        came_with_it = {CSV.ref(name, ref.namespace) for name in baseline.other_csvs}
        others = [each for each in snapshot.all(CSV) if Ref.of(each) not in came_with_it]
        yield from dependent_findings(others, new, baseline.csv)
        if came_with_it:
            message = f"these came with the same approval, and stay: {join(baseline.other_csvs)}"
            yield warning(Code.NOT_PRUNED, message)
    yield from (each for each in done.findings if each.code is Code.ROLLBACK_LIMITED)


def _lost_edit_findings(reader: Reader, baseline: OperatorBaseline, namespace: str) -> Iterator[Finding]:
    """Edits to the new CSV, its Deployments and its roles are lost. Every other object keeps its edits."""
    if baseline.new_csv and (csv := reader.current(CSV.ref(baseline.new_csv, namespace))):
        own = {Ref.of(csv), *map(Ref.of, reader.answer(lambda snapshot: own_deployments(snapshot, csv)))}
        objects = LiveObjects(reader.cluster, namespace, Bundle(csv), Bundle(baseline.csv or _NO_CSV))
        yield from objects.edit_findings(lambda ref: ref in own or ref.group == kinds.ROLE.group)


def _with_skip_advice(finding: Finding) -> Finding:
    if finding.code is not Code.STORED_VERSION_DROPPED or not finding.ref:
        return finding
    fix = f"that hop was one-way; to run the old version on the new CRD, add --skip crd/{finding.ref.name}"
    return replace(finding, fix=fix)


def install_in_progress(cluster: ClusterReader, checkpoint: Checkpoint, namespace: str) -> str | None:
    """Says if OLM is halfway through the InstallPlan that the run approved. Nothing stops it there."""
    if not (name := OperatorBaseline.of(checkpoint).install_plan):
        return None
    plan = cluster.get(ref := INSTALL_PLAN.ref(name, namespace))
    is_stuck = dig(plan, "status", "message")  # it retries a step in vain
    return f"OLM is still carrying out {ref}" if _is_under_way(plan) and not is_stuck else None


def _is_under_way(plan: Obj | None) -> bool:
    return bool(dig(plan, "spec", "approved")) and phase_of(plan) not in ("Complete", "Failed")
