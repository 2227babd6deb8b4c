"""Plans the removal of OLM, and reports the user's objects that would be lost with it."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import groupby

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join
from kubectl_olm.engine.actions.prune import unknown_contents
from kubectl_olm.engine.history.lock import HISTORY_NAMESPACE
from kubectl_olm.engine.model import Operation, Step
from kubectl_olm.engine.planning.planner import Goal, skipped_refs
from kubectl_olm.engine.proposal import Proposal, proposal_from
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.crds import defining, is_crd_or_namespace
from kubectl_olm.kube.finding import Finding, Severity, error, info, kubectl, warning
from kubectl_olm.kube.objects import condition, is_true
from kubectl_olm.kube.reads import read_contents
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.addon import OLM, is_made_by_olm
from kubectl_olm.olm.changes.actions import OLM_PRUNE
from kubectl_olm.olm.changes.planning import cleanup_steps, plan_olm
from kubectl_olm.olm.controllers import own_controllers
from kubectl_olm.olm.health.installation import installation_of
from kubectl_olm.olm.kinds import CSV, DEFAULT_NAMESPACE, PACKAGES_API
from kubectl_olm.olm.other_owners import managed_elsewhere
from kubectl_olm.olm.ownership import is_operator, not_part_of_olm, read_run_time_objects
from kubectl_olm.olm.pins import is_pin
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.subjects.olm_release.installed import baseline_of, installed_releases, start_reading
from kubectl_olm.subjects.olm_release.releases.relocate import possible_refs
from kubectl_olm.subjects.olm_release.releases.source import Source
from kubectl_olm.subjects.olm_release.subject import OLM_RELEASE
from kubectl_olm.subjects.olm_release.target.goal import inventory_refs

_PROTECTED_NAMESPACES = ("default", "kube-system", "kube-public", "kube-node-lease", HISTORY_NAMESPACE)


def propose_uninstall(cluster: ClusterReader, source: Source, options: Options, hint: str | None) -> Proposal:
    facts, reader = known_facts(), start_reading(cluster, hint)
    read_run_time_objects(reader)
    reader.items(kinds.API_SERVICE)
    installation = reader.answer(lambda snapshot: installation_of(snapshot, facts))
    namespace = reader.namespace or DEFAULT_NAMESPACE
    candidates = {
        each
        for release in installed_releases(source, installation, None)
        for ref in release.objects
        for each in possible_refs(ref, release.namespace, namespace)
    }
    candidates.update(inventory_refs(facts, namespace))
    if not (installation.installed or reader.namespace):
        # Without a trace of OLM, a namespace called "operators" is somebody else's.
        candidates = {ref for ref in candidates if not ref.namespace and not kinds.NAMESPACE.matches(ref)}
    reader.get(*candidates)
    holders = map(reader.snapshot().get, filter(is_crd_or_namespace, candidates))
    read_contents(reader, list(filter(None, holders)), OLM_RELEASE.virtual_apis)

    def proposal(snapshot: Snapshot) -> Proposal:
        plan = plan_olm(_goal(snapshot, installation.version, candidates, options), snapshot, options)
        baseline = replace(baseline_of(snapshot), ready_catalogs=(), working_operators=())
        return proposal_from(cluster, plan, baseline.document(), snapshot)

    return reader.answer(proposal)


def _goal(snapshot: Snapshot, version: str | None, candidates: Collection[Ref], options: Options) -> Goal:
    goal = Goal(
        subject=OLM_RELEASE,
        operation=Operation.UNINSTALL,
        from_version=version,
        to_version=None,
        namespace=snapshot.namespace or DEFAULT_NAMESPACE,
    )
    present = [ref for ref in candidates if snapshot.get(ref)]
    spared = skipped_refs(OLM, options.skip, present)
    spared |= {
        kinds.NAMESPACE.ref(name) for name in (*_PROTECTED_NAMESPACES, *(ref.namespace for ref in spared))
    }
    spared |= {Ref.of(crd) for ref in list(spared) if (crd := defining(snapshot.held(kinds.CRD), ref))}
    deleted = {ref for ref in present if ref not in spared}
    goal.steps += (Step(OLM_PRUNE, ref, "it is part of OLM") for ref in sorted(deleted))
    every_csv_goes = kinds.CRD.ref(CSV.resource) not in spared
    goal.steps += cleanup_steps(snapshot, goal.namespace, None if every_csv_goes else deleted)
    goal.findings += managed_elsewhere(list(own_controllers(snapshot).values()), None)
    goal.findings += _losses(snapshot, deleted)
    if goal.steps:
        message = (
            "a rollback restores OLM's own objects, but not operators, Subscriptions, other custom resources,"
            " or anything else in the deleted namespaces"
        )
        goal.findings.append(warning(Code.ROLLBACK_LIMITED, message))
        message = f"namespace {HISTORY_NAMESPACE} stays, with the checkpoints"
        fix = kubectl("delete", kinds.NAMESPACE.ref(HISTORY_NAMESPACE))
        goal.findings.append(info(Code.CHECKPOINTS_STAY, message, None, fix))
    return goal


def _losses(snapshot: Snapshot, deleted: set[Ref]) -> Iterator[Finding]:
    """Findings for what deleting OLM's CRDs and namespaces would destroy, or leave Terminating."""
    others = not_part_of_olm(snapshot, deleted)
    crds = [obj for obj in snapshot.held(kinds.CRD) if Ref.of(obj) in deleted]
    held = [ref for ref in others if defining(crds, ref)]
    operators = [ref for ref in held if is_operator(ref) and not is_pin(others[ref])]
    if operators:
        running = [ref.path for ref in operators if CSV.matches(ref)] or [ref.path for ref in operators]
        message = f"these operators are installed, and would stop: {join(running)}"
        fix = "remove those operators first, or --allow operators-installed"
        lost = (
            f"would be lost: {kind} {join(ref.path for ref in refs)}"
            for kind, refs in groupby(sorted(held), lambda ref: ref.kind)
        )
        yield Finding(
            Code.OPERATORS_INSTALLED, Severity.ERROR, message, operators[0], fix, tuple(lost), tuple(held)
        )
    elif held:
        message = f"deleting OLM's CRDs deletes {count(len(held), 'object')} of yours: {join(held)}"
        fix = "save and remove them, or --allow data-loss"
        yield Finding(Code.DATA_LOSS, Severity.ERROR, message, held[0], fix, affects=tuple(held))
    namespaces = sorted(ref for ref in deleted if kinds.NAMESPACE.matches(ref))
    for namespace in namespaces:
        if inside := [ref for ref in others if ref.namespace == namespace.name and ref not in held]:
            message = f"{namespace} holds objects that are not OLM's, and they would be lost: {join(inside)}"
            fix = (
                f"move them, keep the namespace with --skip Namespace/{namespace.name},"
                " or --allow namespace-not-empty"
            )
            yield Finding(
                Code.NAMESPACE_NOT_EMPTY, Severity.ERROR, message, namespace, fix, affects=tuple(inside)
            )
    yield from unknown_contents(snapshot.failed_reads if namespaces or crds else ())
    for service in snapshot.all(kinds.API_SERVICE) if namespaces else ():
        ref = Ref.of(service)
        if not is_true(service, "Available") and not is_made_by_olm(service) and ref != PACKAGES_API:
            reason = condition(service, "Available").get("reason")
            message = f"{ref} is down ({reason}), so the deleted namespaces would stay Terminating"
            fix = "repair or delete that APIService, or --skip the namespaces"
            yield error(Code.NAMESPACE_WOULD_HANG, message, ref, fix)
