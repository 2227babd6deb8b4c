"""Plans the rollback of a run on operators, from the baseline in its checkpoint.

It restores each old CSV and its objects. Subscribing again would need the old bundle in the catalog.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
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
from kubectl_olm.olm.addon import OLM, olm_owner
from kubectl_olm.olm.approval import (
    as_manual,
    chose_automatic,
    is_automatic,
    left_manual,
)
from kubectl_olm.olm.csvs import deployment_refs, own_deployments, owned_crds, phase_of, version_of
from kubectl_olm.olm.health.broken import fails_forward, is_hidden
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.properties import PackageRange, properties_of
from kubectl_olm.olm.subscription_config import config_changes, config_of
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.actions.csv import FORGET, REMOVE_CSV, RESTORE
from kubectl_olm.subjects.operators.actions.install_plan import WITHDRAW
from kubectl_olm.subjects.operators.actions.pins import PIN, temporary_pin_steps
from kubectl_olm.subjects.operators.actions.replacement import SUSPEND, UNHIDE
from kubectl_olm.subjects.operators.actions.subscription import (
    CONFIGURE,
    RELEASE,
    hold_steps,
    owner_findings_for,
    release_step,
)
from kubectl_olm.subjects.operators.actions.track import TRACK
from kubectl_olm.subjects.operators.baseline import OperatorBaseline, other_installs
from kubectl_olm.subjects.operators.checks.live_objects import LiveObjects
from kubectl_olm.subjects.operators.checks.preconditions import dependent_findings
from kubectl_olm.subjects.operators.configuring import config_stages
from kubectl_olm.subjects.operators.pinning import add_pin, remove_pins

_NO_CSV = CSV.ref("none").bare_object()


Members = Mapping[Ref, OperatorBaseline]  # by Subscription; the one that led the run is first


def plan_rollback(cluster: ClusterWriter, checkpoint: Checkpoint, ref: Ref, options: Options) -> Plan:
    baseline, done = OperatorBaseline.of(checkpoint), checkpoint.plan
    if done.operation in (Operation.PIN, Operation.UNPIN):
        return _plan_former_pin(cluster, done, ref, baseline.pin, options)
    if done.operation is Operation.CONFIGURE:
        return _plan_former_config(cluster, done, ref, baseline, options)
    everyone = {ref: baseline, **baseline.companions}
    reader = _read_live_state(cluster, everyone.values(), ref.namespace)
    members = reader.answer(lambda snapshot: _without_needed_dependencies(snapshot, everyone))
    edits = [
        each for member in members.values() for each in _lost_edit_findings(reader, member, ref.namespace)
    ]

    def planned(read: Snapshot) -> Plan:
        goal, snapshot = Goal.undoing(done), OlmSnapshot.of(read)
        skipped = skipped_refs(
            OLM, options.skip, (Ref.of(crd) for each in members.values() for crd in each.crds)
        )
        for member in members.values():
            _restore_crds(goal, snapshot, member, skipped)
        goal.steps = in_sequence(*_each_once(_stages(snapshot, members, done)))
        goal.findings += (
            *_findings(snapshot, members, done),
            *edits,
            *_lead_findings(snapshot, goal, ref, baseline, done),
        )
        if staying := [
            *baseline.other_csvs,
            *(each.new_csv for key, each in everyone.items() if key not in members),
        ]:
            goal.findings.append(
                warning(Code.NOT_PRUNED, f"these came with the same approval, and stay: {join(staying)}")
            )
        return plan_toward(goal, read, options)

    plan = reader.answer(planned)
    return replace(plan, findings=tuple(map(_with_skip_advice, plan.findings)))


def _plan_former_pin(
    cluster: ClusterReader, done: Plan, ref: Ref, version: str | None, options: Options
) -> Plan:
    reader, goal = Reader(cluster, ref.namespace, lenient=True), Goal.undoing(done)
    operator = Operator.read(reader, ref)
    if version:
        add_pin(goal, operator, version)
    else:
        remove_pins(goal, operator)
    return reader.answer(lambda snapshot: plan_toward(goal, snapshot, options))


def _plan_former_config(
    cluster: ClusterReader, done: Plan, ref: Ref, baseline: OperatorBaseline, options: Options
) -> Plan:
    """Its approval stays Manual, or OLM might take a hop at once."""
    reader, goal = Reader(cluster, ref.namespace, lenient=True), Goal.undoing(done)
    operator, former = Operator.read(reader, ref), config_of(baseline.subscription)
    for written in (step.args["config"] for step in done.steps if step.action is CONFIGURE):
        goal.steps = in_sequence(*config_stages(operator, former, 0, awaits_health=not baseline.was_broken))
        if goal.steps and config_changes(operator.subscription, written):
            message = f"the config of {ref} has been edited since that run"
            goal.findings.append(error(Code.CHANGED_MEANWHILE, message, ref))
    if chose_automatic(baseline.subscription) and not chose_automatic(operator.subscription):
        goal.findings.append(left_manual(ref, "so that OLM takes no hop unchecked"))
    return reader.answer(lambda snapshot: plan_toward(goal, snapshot, options))


def _read_live_state(cluster: ClusterWriter, members: Collection[OperatorBaseline], namespace: str) -> Reader:
    reader, crds = Reader(cluster, namespace, lenient=True), [crd for each in members for crd in each.crds]
    for crd in crds:
        cluster.learn(crd)
    reader.items(CSV, cached=True)
    reader.items(SUBSCRIPTION, namespace)
    for each in members:
        reader.get(*map(Ref.of, (*each.crds, *each.bundle_objects, *each.deleted)), *each.created)
        reader.get(*(CSV.ref(name, namespace) for name in (each.new_csv, each.old_csv) if name))
    snapshot = reader.snapshot()
    pairs = ((snapshot.get(Ref.of(prior)), prior) for prior in crds)
    read_custom_resources(reader, (live for live, prior in pairs if live and narrowings(live, prior)))
    return reader


def _without_needed_dependencies(snapshot: Snapshot, members: Members) -> Members:
    """A dependency that the run installed stays if another operator has come to need it."""
    after = _csvs_after(snapshot, members)
    for ref, member in list(members.items())[1:]:
        new = _new_csv(snapshot, member, ref.namespace)
        if new and not member.subscription and any(dependent_findings(after, new, None)):
            return _without_needed_dependencies(
                snapshot, {key: members[key] for key in members if key != ref}
            )
    return members


def _new_csv(snapshot: Snapshot, member: OperatorBaseline, namespace: str) -> Obj | None:
    return snapshot.get(CSV.ref(member.new_csv, namespace)) if member.new_csv else None


def _csvs_after(snapshot: Snapshot, members: Members) -> list[Obj]:
    """Those of every namespace, once the rollback is done."""
    restored = {Ref.of(each.csv): each.csv for each in members.values() if each.csv}
    going = {CSV.ref(each.new_csv, ref.namespace) for ref, each in members.items() if each.new_csv}
    staying = (
        each for each in snapshot.all(CSV) if Ref.of(each) not in going and Ref.of(each) not in restored
    )
    return [*staying, *restored.values()]


def _stages(snapshot: OlmSnapshot, members: Members, done: Plan) -> Iterator[Iterable[Step]]:
    (lead, baseline), live = next(iter(members.items())), {ref: snapshot.get(ref) for ref in members}
    namespace, prior = snapshot.in_namespace(lead.namespace), baseline.subscription
    created = [found for ref, found in live.items() if found and not members[ref].subscription]
    # Stop OLM.
    if live[lead] and prior:
        operator = namespace.operator(lead)
        # With --approve-only the run has not changed the channel, so any change since is from Git.
        channel = (
            operator.channel_name if done.options.approve_only else str(dig(prior, "spec", "channel") or "")
        )
        yield hold_steps(operator, channel, _former_catalog(snapshot, baseline))
    plan = INSTALL_PLAN.ref(baseline.install_plan, lead.namespace) if baseline.install_plan else None
    if plan and _is_under_way(snapshot.get(plan)):
        yield [Step(WITHDRAW, plan, "OLM is still carrying it out")]
    yield [Step(PRUNE, Ref.of(each), "the run created it") for each in created]

    # Bring the old versions back, under their Subscriptions. A dependent goes before its dependency,
    # which OLM would else install again.
    for ref, member in (next(iter(members.items())), *list(members.items())[:0:-1]):
        yield from swap_csv_stages(snapshot, member, ref)
    if prior and not live[lead]:
        yield [RESTORE.step(as_manual(_without_generated_by(prior)), "it was there before the run")]
    if baseline.pin:
        yield [PIN.step(lead, baseline.pin, is_lasting=True)]
    yield temporary_pin_steps(namespace, {})
    yield [
        Step(UNHIDE, Ref.of(csv), "its properties, as they were") for csv in namespace.csvs if is_hidden(csv)
    ]
    reason = "OLM must know which version runs, and resolve again"
    for ref, member in members.items():
        yield [TRACK.step(ref, member.old_csv, reason, resolve_again=True)] if member.subscription else []
    if done.operation is not Operation.PREPARE:
        yield [
            WAIT.step(Ref.of(each.csv), "reinstalled", "until OLM has installed it; it was broken before")
            if each.was_broken
            else WAIT.step(Ref.of(each.csv), "runs", "until it is healthy")
            for each in members.values()
            if each.csv
        ]

    # Restore what the run deleted, and delete what it created.
    operands = (obj for obj in baseline.deleted if not OPERATOR_GROUP.matches(Ref.of(obj)))
    yield [RESTORE.step(obj, "the run deleted it") for obj in operands if not snapshot.get(Ref.of(obj))]
    has_neighbours = any(each.ref not in members for each in namespace.operators)
    yield [
        Step(PRUNE, each, "the run created it", if_unused=is_crd_or_namespace(each))
        for member in members.values()
        for each in _created_and_unused(snapshot, member, lead.namespace, has_neighbours=has_neighbours)
    ]
    yield [FORGET.step(each) for each in created]
    # A Subscription that had a hop pending would take it at once.
    was_at_rest = dig(prior, "status", "state") == "AtLatestKnown" and not baseline.install_plan
    if (
        not done.options.approve_only
        and is_automatic(prior)
        and (was_at_rest or namespace.is_manual_by_choice)
        and _is_held(snapshot, lead)
    ):
        yield [release_step(lead)]


def _is_held(snapshot: OlmSnapshot, ref: Ref) -> bool:
    """Whether the Subscription is Manual once the rollback has stopped OLM, or has restored it."""
    live = snapshot.get(ref)
    return not live or not is_automatic(live) or snapshot.operator(live).needs_hold


def _former_catalog(snapshot: OlmSnapshot, baseline: OperatorBaseline) -> Ref | None:
    """The one that the run has left, unless it is gone: OLM would then resolve nothing in the namespace."""
    if not (baseline.leaves_catalog and baseline.subscription):
        return None
    catalog = Operator(snapshot, baseline.subscription).catalog_ref
    return None if snapshot.lacks(catalog) else catalog


def _each_once(stages: Iterable[Iterable[Step]]) -> Iterator[list[Step]]:
    """Two bundles may have an object in common."""
    seen: set[object] = set()
    for stage in stages:
        new = {(step.action, step.ref): step for step in stage if (step.action, step.ref) not in seen}
        seen |= new.keys()
        yield list(new.values())


def swap_csv_stages(
    snapshot: Snapshot, baseline: OperatorBaseline, subscription: Ref
) -> Iterator[list[Step]]:
    """Removes the new CSV and restores the old one, which takes its Deployments over again."""
    old, objects, namespace = baseline.csv, baseline.bundle_objects, subscription.namespace
    if new := _new_csv(snapshot, baseline, namespace):
        spared = deployment_refs(old, namespace) if old else []
        spared += (Ref.of(obj) for obj in objects if namespace_of(obj))
        if (
            old
            and snapshot.get(Ref.of(old))
            and any(map(fails_forward, snapshot.all(OPERATOR_GROUP, namespace)))
        ):
            yield [Step(SUSPEND, Ref.of(old), "it must not be Replacing once its successor is gone")]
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


def _created_and_unused(
    snapshot: Snapshot, baseline: OperatorBaseline, namespace: str, *, has_neighbours: bool
) -> Iterator[Ref]:
    """What the run created, unless another operator has come to use it, or someone has edited it."""
    new = _new_csv(snapshot, baseline, namespace)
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


def _restore_crds(goal: Goal, snapshot: Snapshot, baseline: OperatorBaseline, skipped: set[Ref]) -> None:
    """Adds each old CRD to the goal, unless --skip names it or another install needs the new one."""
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


def _findings(snapshot: OlmSnapshot, members: Members, done: Plan) -> Iterator[Finding]:
    """What has changed since the run, and what the rollback would break or cannot undo."""
    unknown = set(next(iter(members.values())).other_csvs)
    after = [each for each in _csvs_after(snapshot, members) if name_of(each) not in unknown]
    for ref, member in members.items():
        subscription, new = snapshot.get(ref), _new_csv(snapshot, member, ref.namespace)
        for csv in snapshot.operator(subscription).csvs if subscription else ():
            if name_of(csv) not in (member.new_csv, member.old_csv, *member.replaced_csvs):
                message = f"{ref.name} has gone on to {version_of(csv)} since that run"
                yield error(Code.CHANGED_MEANWHILE, f"{message}, which made no checkpoint", Ref.of(csv))
        if not subscription and member.subscription and done.operation is not Operation.UNINSTALL:
            yield error(Code.CHANGED_MEANWHILE, f"{ref} was deleted since that run", ref)
        if new and subscription and snapshot.operator(subscription).pin:
            yield error(
                Code.PINNED, f"{ref.name} is pinned at {version_of(new)}", ref, command("operator unpin", ref)
            )
        if new:
            yield from dependent_findings(after, new, member.csv)
        if member.was_broken and done.operation is not Operation.PREPARE:
            message = f"{member.old_csv} was broken before that run, and comes back as it was"
            yield warning(Code.CSV_NOT_SUCCEEDED, message, ref, command("doctor", ref))
        if new and member.csv:
            yield from _range_conflicts(after, member.csv)
    yield from (each for each in done.findings if each.code is Code.ROLLBACK_LIMITED)


def _range_conflicts(csvs: list[Obj], old: Obj) -> Iterator[Finding]:
    """OLM resolves nothing in a namespace where a dependency has gone past what the old version accepts."""
    neighbours = {
        Ref.of(each): properties_of(each) for each in csvs if namespace_of(each) == namespace_of(old)
    }
    for need in properties_of(old).requires:
        for ref, other in neighbours.items():
            if isinstance(need, PackageRange) and other.package == need.package and not other.meets(need):
                message = f"{name_of(old)} needs {need}, and {ref.name} has been installed since"
                yield error(
                    Code.OTHER_OPERATORS,
                    message,
                    ref,
                    "roll that operator back first, or --allow other-operators",
                )


def _lead_findings(
    snapshot: OlmSnapshot, goal: Goal, ref: Ref, baseline: OperatorBaseline, done: Plan
) -> Iterator[Finding]:
    """About the one Subscription that a run edits."""
    live, prior = snapshot.get(ref), baseline.subscription
    if live and Code.MANAGED_ELSEWHERE not in done.options.allow:
        yield from owner_findings_for(goal.steps, live, done.options)
    was_automatic = baseline.was_automatic or chose_automatic(live or prior)
    if (
        was_automatic
        and prior
        and _is_held(snapshot, ref)
        and all(step.action is not RELEASE for step in goal.steps)
    ):
        yield left_manual(ref, "so that OLM does not take the hop again")
    if live and baseline.leaves_catalog and not _former_catalog(snapshot, baseline):
        yield warning(Code.SKIPPED, f"{ref} stays with its new catalog, since the old one is gone", ref)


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
