"""The way back from a hop, an install or a removal: the old CSV with all that OLM had made for it."""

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
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, OPERATOR, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.subjects.operators.actions.csv import FORGET, REMOVE_CSV, RESTORE
from kubectl_olm.subjects.operators.actions.install_plan import WITHDRAW
from kubectl_olm.subjects.operators.actions.subscription import (
    RELEASE,
    TRACK,
    hold_steps,
    owner_findings_for,
)
from kubectl_olm.subjects.operators.baseline import OperatorBaseline, operator_object_name, other_installs
from kubectl_olm.subjects.operators.checks.live_objects import LiveObjects
from kubectl_olm.subjects.operators.checks.preconditions import dependent_findings

_NO_CSV = CSV.ref("none").bare_object()


def plan_rollback(cluster: ClusterWriter, checkpoint: Checkpoint, ref: Ref, options: Options) -> Plan:
    before, done = OperatorBaseline.of(checkpoint), checkpoint.plan
    reader = Reader(cluster, ref.namespace, lenient=True)
    for crd in before.crds:
        cluster.learn(crd)
    reader.items(CSV, cached=True)
    reader.items(SUBSCRIPTION, ref.namespace)
    reader.get(*map(Ref.of, (*before.crds, *before.parts, *before.data)), *before.created)
    reader.get(
        *(
            CSV.ref(name, ref.namespace)
            for name in (before.new_csv, before.csv and name_of(before.csv))
            if name
        )
    )
    snapshot = reader.snapshot()
    pairs = ((snapshot.get(Ref.of(prior)), prior) for prior in before.crds)
    read_custom_resources(reader, (live for live, prior in pairs if live and narrowings(live, prior)))

    edits = list(_edits_to_the_new_version(reader, before, ref.namespace))

    def planned(snapshot: Snapshot) -> Plan:
        goal = Goal.undoing(done)
        _put_crds_back(goal, snapshot, before, options)
        goal.findings += (*_findings(snapshot, before, done, ref), *edits)
        goal.steps = in_sequence(*_stages(snapshot, before, done.operation, ref))
        if (live := snapshot.get(ref)) and Code.MANAGED_ELSEWHERE not in done.options.allow:
            goal.findings += owner_findings_for(goal.steps, live)
        was_automatic = before.was_automatic or chose_automatic(live or before.subscription)
        if was_automatic and before.subscription and all(step.action is not RELEASE for step in goal.steps):
            goal.findings.append(left_manual(ref, "so that OLM does not take the hop again"))
        return plan_toward(goal, snapshot, options)

    plan = reader.answer(planned)
    return replace(plan, findings=tuple(map(_with_advice, plan.findings)))


def install_in_progress(cluster: ClusterReader, checkpoint: Checkpoint, namespace: str) -> str | None:
    """Says if OLM is halfway through the InstallPlan that the run approved. Nothing stops it there."""
    if not (name := OperatorBaseline.of(checkpoint).install_plan):
        return None
    plan = cluster.get(ref := INSTALL_PLAN.ref(name, namespace))
    is_stuck = dig(plan, "status", "message")  # it retries a step in vain
    return f"OLM is still carrying out {ref}" if _is_under_way(plan) and not is_stuck else None


def _is_under_way(plan: Obj | None) -> bool:
    return bool(dig(plan, "spec", "approved")) and phase_of(plan) not in ("Complete", "Failed")


def _put_crds_back(goal: Goal, snapshot: Snapshot, before: OperatorBaseline, options: Options) -> None:
    skipped = skipped_refs(OLM, options.skip, map(Ref.of, before.crds))
    for prior in before.crds:
        ref, content = Ref.of(prior), without_server_fields(OLM, prior)
        live = snapshot.get(ref)
        converts = [is_converted_by_webhook(each) for each in (prior, live)]
        sharers = _sharers(snapshot, before, ref, goal.namespace) if schemas(live) != schemas(prior) else []
        needing = tuple(Ref.of(each) for each in sharers if not _runs_on_old_crds(each, before))
        if ref in skipped or (live and needing):
            message = f"{ref} stays as it is, since these installs need it: {join(needing)}"
            goal.findings.append(
                warning(Code.SKIPPED, f"{ref} is not rolled back", ref)
                if ref in skipped
                else replace(warning(Code.SHARED_CRD, message, ref), affects=needing)
            )
            if converts[1] and live and is_one_way(prior, live):
                message = f"the old version cannot convert the objects of {ref.name}, and would damage them"
                goal.findings.append(
                    error(Code.ONE_WAY, message, None, "go forward instead; or --allow one-way")
                )
        elif live:
            # The webhook's certificate is OLM's to renew, and labels and annotations are anybody's.
            conversion = {"conversion": live["spec"]["conversion"]} if all(converts) else {}
            edited = merge(OLM, without_server_fields(OLM, live), user_edits(OLM, prior, live)).content
            goal.contents[ref] = edited | {"spec": content["spec"] | conversion}
            if others := tuple(map(Ref.of, sharers)):
                message = f"{ref} goes back for these other installs too: {join(others)}"
                goal.findings.append(replace(warning(Code.SHARED_CRD, message, ref), affects=others))
        else:
            goal.contents[ref] = content | {"spec": content["spec"] | {"conversion": {"strategy": "None"}}}


def _sharers(snapshot: Snapshot, before: OperatorBaseline, crd: Ref, namespace: str) -> list[Obj]:
    csvs = snapshot.strict().all(CSV)
    return [each for each in csvs if namespace_of(each) != namespace and crd.name in owned_crds(each)]


def _runs_on_old_crds(csv: Obj, before: OperatorBaseline) -> bool:
    return before.csv is not None and name_of(csv) == name_of(before.csv)


def _edits_to_the_new_version(reader: Reader, before: OperatorBaseline, namespace: str) -> Iterator[Finding]:
    """Its CSV, Deployments and roles go. Every other object keeps its edits."""
    if before.new_csv and (csv := reader.current(CSV.ref(before.new_csv, namespace))):
        own = {Ref.of(csv), *map(Ref.of, reader.answer(lambda snapshot: own_deployments(snapshot, csv)))}
        objects = LiveObjects(reader.cluster, namespace, Bundle(csv), Bundle(before.csv or _NO_CSV))
        yield from objects.edits(lambda ref: ref in own or ref.group == kinds.ROLE.group)


def _with_advice(finding: Finding) -> Finding:
    if finding.code is not Code.STORED_VERSION_DROPPED or not finding.ref:
        return finding
    fix = f"that hop was one-way; to run the old version on the new CRD, add --skip crd/{finding.ref.name}"
    return replace(finding, fix=fix)


def _findings(snapshot: Snapshot, before: OperatorBaseline, done: Plan, ref: Ref) -> Iterator[Finding]:
    ours = {before.new_csv, before.csv and name_of(before.csv)}
    subscription = snapshot.get(ref)
    if subscription:
        for csv in Operator(OlmSnapshot.of(snapshot), subscription).csvs:
            if name_of(csv) not in ours:
                message = (
                    f"the operator has gone on to {version_of(csv)} since that run, which made no checkpoint"
                )
                yield error(Code.CHANGED_MEANWHILE, message, Ref.of(csv))
    elif before.subscription and done.operation is not Operation.UNINSTALL:
        yield error(Code.CHANGED_MEANWHILE, f"{ref} was deleted since that run", ref)
    if before.new_csv and (new := snapshot.get(CSV.ref(before.new_csv, ref.namespace))):
        came_with_it = {CSV.ref(name, ref.namespace) for name in before.others}
        yield from dependent_findings(
            [each for each in snapshot.all(CSV) if Ref.of(each) not in came_with_it], new, before.csv
        )
        if before.others:
            yield warning(
                Code.NOT_PRUNED, f"these came with the same approval, and stay: {join(before.others)}"
            )
    yield from (each for each in done.findings if each.code is Code.ROLLBACK_LIMITED)


def _stages(
    snapshot: Snapshot, before: OperatorBaseline, undone: Operation, ref: Ref
) -> Iterator[list[Step]]:
    live, was = snapshot.get(ref), before.subscription
    if live and was:
        yield hold_steps(live, str(dig(was, "spec", "channel") or ""))
    if before.install_plan and _is_under_way(
        snapshot.get(plan := INSTALL_PLAN.ref(before.install_plan, ref.namespace))
    ):
        yield [Step(WITHDRAW, plan, "OLM is still carrying it out")]
    if live and not was:
        yield [Step(PRUNE, ref, "the run created it")]
    yield from version_stages(snapshot, before, ref)
    if was and not live:
        manual = as_manual(was | {"metadata": was["metadata"] | {"annotations": _without_origin(was)}})
        yield [RESTORE.step(manual, "it was there before the run")]
    if was:
        old = before.csv and name_of(before.csv)
        yield [TRACK.step(ref, old or None, "OLM must know which version runs, and plan afresh", afresh=True)]
    if before.csv and undone is not Operation.PREPARE:
        yield [WAIT.step(Ref.of(before.csv), "runs", "until it is healthy")]
    missing = (
        obj
        for obj in before.data
        if not snapshot.get(Ref.of(obj)) and not OPERATOR_GROUP.matches(Ref.of(obj))
    )
    yield [RESTORE.step(obj, "the run deleted it") for obj in missing]
    yield [
        Step(PRUNE, each, "the run created it", if_unused=is_crd_or_namespace(each))
        for each in _unwanted(snapshot, before, ref)
    ]
    if live and not was:
        yield [
            Step(FORGET, OPERATOR.ref(operator_object_name(live)), "OLM's index of the operator's objects")
        ]
    # A Subscription that had a hop pending would take it at once.
    if is_automatic(was) and dig(was, "status", "state") == "AtLatestKnown" and not before.install_plan:
        yield [RELEASE.step(ref, "its approval was Automatic", installPlanApproval="Automatic")]


def _unwanted(snapshot: Snapshot, before: OperatorBaseline, subscription: Ref) -> Iterator[Ref]:
    """Of what the run created, that which no other operator has come to use."""
    has_neighbours = any(
        Ref.of(each) != subscription for each in snapshot.all(SUBSCRIPTION, subscription.namespace)
    )
    new = before.new_csv and snapshot.get(CSV.ref(before.new_csv, subscription.namespace))
    is_shared = bool(other_installs(snapshot.all(CSV), [each for each in (new, before.csv) if each]))
    for ref in before.created:
        is_place = kinds.NAMESPACE.matches(ref) or OPERATOR_GROUP.matches(ref)
        if (obj := snapshot.get(ref)) and not (has_neighbours if is_place else is_shared):
            owner = olm_owner(obj)
            if editors(OLM, obj) and not is_crd_or_namespace(ref) and not is_place:
                continue
            if not (owner and owner.namespace):  # else OLM deletes it with its CSV
                yield ref


def version_stages(snapshot: Snapshot, before: OperatorBaseline, subscription: Ref) -> Iterator[list[Step]]:
    """Takes the new CSV away, and lets the old one have its Deployments again."""
    old, namespace = before.csv, subscription.namespace
    new = CSV.ref(before.new_csv, namespace) if before.new_csv else None
    has_new = bool(new and snapshot.get(new))
    if new and has_new:
        spared = [kinds.DEPLOYMENT.ref(name, namespace) for name in (deployment_specs(old) if old else ())]
        spared += (Ref.of(obj) for obj in before.parts if namespace_of(obj))
        yield [REMOVE_CSV.step(new, "the version that goes", spared)]
    groups = (obj for obj in before.data if OPERATOR_GROUP.matches(Ref.of(obj)))
    if not snapshot.all(OPERATOR_GROUP, namespace):
        yield [RESTORE.step(obj, "the run deleted it") for obj in groups]
    if has_new or (old and phase_of(snapshot.get(Ref.of(old))) != "Succeeded"):
        yield [RESTORE.step(old, "the version that comes back", subscription)] if old else []
        for is_binding in (False, True):  # whoever binds a role must be able to read it
            yield [RESTORE.step(obj, "as it was") for obj in before.parts if ("roleRef" in obj) == is_binding]


def _without_origin(subscription: Obj) -> Obj:
    """OLM would look for the InstallPlan that made it, and fail the whole namespace over that."""
    return {key: value for key, value in annotations_of(subscription).items() if key != "olm.generated-by"}
