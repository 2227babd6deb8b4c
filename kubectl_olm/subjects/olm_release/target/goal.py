"""The goal of an install or upgrade: the target release, with the admin's local changes carried over.

Local changes come from a three-way merge, whose base is the installed release.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.engine.model import Operation, Step
from kubectl_olm.engine.planning.planner import Goal, live_unless_deleting, skipped_refs, takeover_steps
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import is_crd_or_namespace
from kubectl_olm.kube.finding import Finding, error, info, warning
from kubectl_olm.kube.objects import Obj, dig, labels_of, map_at, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.manifests.graph import denies_traffic
from kubectl_olm.manifests.merge import local_edits
from kubectl_olm.manifests.ownership import installers
from kubectl_olm.manifests.schema import schema_for, without_unknown_fields
from kubectl_olm.olm.addon import OLM, pod_specs
from kubectl_olm.olm.changes.actions import OLM_PRUNE
from kubectl_olm.olm.changes.planning import finalizer_in_play, finalizer_removal
from kubectl_olm.olm.health.installation import VERSION_LABEL, Installation, ships_without_packageserver
from kubectl_olm.olm.kinds import CATALOG, CSV, DEFAULT_NAMESPACE, OPERATOR_GROUP, PACKAGESERVER
from kubectl_olm.olm.versions.fields import PublishedFields
from kubectl_olm.olm.versions.release import Release, ReleaseFacts
from kubectl_olm.subjects.olm_release.releases.relocate import possible_refs
from kubectl_olm.subjects.olm_release.subject import OLM_RELEASE
from kubectl_olm.subjects.olm_release.target.images import Mirrors, images_of
from kubectl_olm.subjects.olm_release.target.local_changes import InferredBase, LocalEditMerger
from kubectl_olm.subjects.olm_release.target.old_kubernetes import fit_to_server


def inventory_refs(facts: ReleaseFacts, namespace: str, version: str | None = None) -> list[Ref]:
    """The objects of one known version, or of all, for when the release's files are not available."""
    names = (ref for ref, span in facts.inventory.items() if version is None or version in span)
    return [each for ref in names for each in possible_refs(ref, DEFAULT_NAMESPACE, namespace)]


def release_goal(
    snapshot: Snapshot,
    installation: Installation,
    target: Release,
    bases: Sequence[Release],
    facts: ReleaseFacts,
    options: Options,
) -> Goal:
    """Builds the goal. `target` and `bases`, the installed releases, are already in OLM's namespace."""
    operation = Operation.UPGRADE if installation.signals else Operation.INSTALL
    goal = Goal(
        subject=OLM_RELEASE,
        operation=operation,
        from_version=installation.version,
        to_version=target.tag,
        namespace=target.namespace,
        checksums=target.checksums,
    )
    lacks_base = not bases and installation.installed
    old = {ref for base in bases for ref in base.objects}
    if lacks_base:
        old = set(inventory_refs(facts, target.namespace, installation.version))
    live = {ref: obj for ref in {*old, *target.objects} if (obj := live_unless_deleting(snapshot, ref))}
    fields = PublishedFields(installation.versions, facts) if lacks_base else None
    mirrors = Mirrors(live, target, bases, facts, options.image_mirrors, fields)
    left_out = _left_out(goal, snapshot, target, bases, old, live, mirrors, options)
    if options.crds_only:
        left_out |= {ref for ref in {*target.objects, *live} if not kinds.CRD.matches(ref)}
        goal.findings = [each for each in goal.findings if each.ref and kinds.CRD.matches(each.ref)]
        message = f"only the CRDs go to {target.tag}; the rest of OLM is left to "
        goal.findings.append(info(Code.SKIPPED, message + (installation.managed_by or "you")))
    merger = LocalEditMerger(installation.version, target.tag, installers(OLM, live.values()), options)

    def bases_of(ref: Ref, wanted: Obj, schema: Obj | None) -> list[Obj]:
        if fields is None:
            return [_with_live_version(live[ref], each) for each in _bases_of(ref, bases, mirrors, schema)]
        nearest = _with_live_version(live[ref], without_unknown_fields(mirrors.base(ref, wanted), schema))
        base, findings = InferredBase(fields, merger, target.namespace).infer(live[ref], nearest, schema)
        goal.findings += findings
        return [base]

    for ref in (each for each in target.objects if each not in left_out):
        wanted = without_unknown_fields(mirrors.target(ref, live.get(ref)), _schema(target, ref))
        if ref in live:
            schema = schema_for(snapshot.held(kinds.CRD), ref)
            wanted, findings = merger.carry_over(live[ref], bases_of(ref, wanted, schema), wanted, schema)
            goal.findings += findings
            if kinds.CRD.matches(ref):
                published = [each.objects[ref] for each in (*bases, target) if ref in each.objects]
                goal.findings += merger.crd_findings(live[ref], published, facts)
            goal.steps += () if options.crds_only else takeover_steps(live[ref], merger.installers)
        elif not installation.installed or ref not in old:
            goal.why_missing[ref] = f"{'new in' if installation.installed else 'part of'} {target.tag}"
        goal.contents[ref] = wanted
    fit_to_server(goal, snapshot)
    for ref in sorted(live.keys() - target.objects.keys() - left_out):
        schema = schema_for(snapshot.held(kinds.CRD), ref)
        edits = local_edits(OLM, live[ref], bases_of(ref, ref.bare_object(), schema), schema)
        _prune(goal, ref, edits, merger)
    if options.crds_only:
        return goal
    if not facts.clears_finalizer(target.tag) and finalizer_in_play(snapshot):
        goal.steps.append(finalizer_removal(target.namespace, f"{target.tag} never clears"))
    if lacks_base and installation.signals:
        message = (
            f"the files of the installed release ({installation.version or 'unknown version'}) are not"
            " available, so any value that no such release is known to have is treated as your change"
        )
        fix = "give a --source that has that release too; for a Job, render it with --installed"
        goal.findings.append(warning(Code.BASE_UNKNOWN, message, None, fix))
    goal.findings += _mirrored_images(goal, target)
    goal.findings += _unmirrored_images(goal, target, live) if mirrors.mirrors_controllers else ()
    return goal


def _schema(release: Release, ref: Ref) -> Obj | None:
    return schema_for((obj for each, obj in release.objects.items() if kinds.CRD.matches(each)), ref)


def _bases_of(ref: Ref, bases: Sequence[Release], mirrors: Mirrors, live_schema: Obj | None) -> list[Obj]:
    """The object as each installed release has it. If none has it, every field is a local change."""
    found = [
        without_unknown_fields(
            without_unknown_fields(mirrors.base(ref, base.objects[ref]), _schema(base, ref)), live_schema
        )
        for base in bases
        if ref in base.objects
    ]
    return found or [ref.bare_object()]


def _with_live_version(live: Obj, base: Obj) -> Obj:
    """Copies a CSV's version into its base, so that a chart's spelling of it is no local change."""
    if not CSV.matches(Ref.of(live)):
        return base
    labels = labels_of(base) | {VERSION_LABEL: labels_of(live).get(VERSION_LABEL)}
    metadata = base["metadata"] | {
        "labels": {key: value for key, value in labels.items() if value is not None}
    }
    version = dig(live, "spec", "version")
    spec = {key: value for key, value in map_at(base, "spec").items() if key != "version"}
    return base | {"metadata": metadata, "spec": spec | ({"version": version} if version else {})}


def _left_out(
    goal: Goal,
    snapshot: Snapshot,
    target: Release,
    bases: Sequence[Release],
    old: set[Ref],
    live: dict[Ref, Obj],
    mirrors: Mirrors,
    options: Options,
) -> set[Ref]:
    """The objects that the plan does not write: those under --skip, and those that the admin removed."""
    optional = _optional_refs(target.objects, live)
    server = CSV.ref(PACKAGESERVER, target.namespace)
    skipped = skipped_refs(OLM, options.skip, {*target.objects, *live})
    for ref in sorted(skipped & target.objects.keys()):
        is_essential = pod_specs(target.objects[ref]) or not (ref in optional or ref in live)
        needed = ref in live if ref == server else is_essential
        if needed:
            message = f"OLM {target.tag} cannot run without its {ref}"
            goal.findings.append(error(Code.SKIP_NEEDED, message, ref, "leave out that --skip"))
        else:
            goal.findings.append(info(Code.SKIPPED, f"{ref} is left out (--skip)", ref))
    expected = {ref for ref in old & target.objects.keys() if all(ref in base.objects for base in bases)}
    missing = expected - live.keys() - skipped
    # If OLM cannot work without what is missing, the install was interrupted, and the plan completes it.
    if ships_without_packageserver(snapshot):
        missing &= {*optional, server, *filter(OPERATOR_GROUP.matches, missing)}
    elif not missing <= optional:
        missing = set(filter(CATALOG.matches, missing)) if mirrors.mirrors_controllers else set()
    if goal.from_version and not options.reset:
        for ref in sorted(missing):
            message = f"{ref} was removed from this install, and is not recreated"
            fix = "--reset brings it back, and drops ALL local changes"
            goal.findings.append(info(Code.STAYS_AWAY, message, ref, fix))
        skipped |= missing
    gone = {ref.name for ref in skipped if kinds.NAMESPACE.matches(ref) and ref not in live}
    return skipped | {ref for ref in target.objects if ref.namespace in gone}


def _prune(goal: Goal, ref: Ref, edits: list[FieldChange], merger: LocalEditMerger) -> None:
    """Deletes an object that the target no longer has, unless it is a CRD or a namespace."""
    if is_crd_or_namespace(ref):
        message = f"{ref} is not part of {goal.to_version}; it stays,"
        message += " since deleting it would delete what it holds"
        goal.findings.append(info(Code.NOT_PRUNED, message, ref))
        return
    goal.steps.append(Step(OLM_PRUNE, ref, f"{goal.to_version} no longer has it"))
    # A label or an annotation means nothing without its object.
    if own := [each for each in edits if each.new is not None and each.path[0] != "metadata"]:
        cause = f"{ref} is not part of {goal.to_version}, and would be deleted"
        goal.findings.append(merger.loss_finding(ref, cause, own))


def _mirrored_images(goal: Goal, target: Release) -> Iterator[Finding]:
    published = {image.repository for obj in target.objects.values() for image in images_of(obj).values()}
    moved = {
        str(image): name_of(obj)
        for ref, obj in goal.contents.items()
        for use, image in images_of(obj).items()
        if image.repository not in published and use in images_of(target.objects[ref])
    }
    if moved:
        fix = f"kubectl olm images {target.tag} --image-mirror FROM=TO prints the pairs to copy"
        yield info(Code.MIRROR_IMAGES, f"your mirror must hold: {join(sorted(moved))}", None, fix)


def _unmirrored_images(goal: Goal, target: Release, live: dict[Ref, Obj]) -> Iterator[Finding]:
    for ref, obj in goal.contents.items():
        for use, image in images_of(obj).items():
            if image == images_of(target.objects[ref]).get(use) and use not in images_of(live.get(ref)):
                message = f"OLM's images come from a mirror, but {ref} would newly pull {image}"
                fix = f"say where it is with --image-mirror {image.repository}=TO; or --allow off-mirror"
                yield error(Code.OFF_MIRROR, message, ref, fix)


def _optional_refs(objects: Mapping[Ref, Obj], present: Iterable[Ref]) -> set[Ref]:
    """The objects that OLM runs without. An allow policy is needed while a deny policy is present."""
    with_workloads = {ref.namespace for ref, obj in objects.items() if pod_specs(obj)}
    bound = {dig(obj, "roleRef", "name") for obj in objects.values()}
    denying = {ref.namespace for ref in present if ref in objects and denies_traffic(objects[ref])}

    def is_optional(ref: Ref) -> bool:
        if kinds.NETWORK_POLICY.matches(ref):
            return ref.namespace not in denying
        if kinds.CLUSTER_ROLE.matches(ref) or kinds.ROLE.matches(ref):
            return ref.name not in bound
        place = ref.name if kinds.NAMESPACE.matches(ref) else ref.namespace
        return CATALOG.matches(ref) or bool(place and place not in with_workloads)

    return set(filter(is_optional, objects))
