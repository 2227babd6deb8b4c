"""`operator images`: what a mirror must hold for operators' upgrades, and for their rollback."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import count, one_line, some
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError, read_graphs
from kubectl_olm.catalogs.graph import Entry, Graph
from kubectl_olm.catalogs.oc_mirror import KeptPackage, image_set_configuration
from kubectl_olm.doctor.readiness.report import ReadinessRequest, check_readiness
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, apply_overrides, error, errors, warning
from kubectl_olm.kube.objects import Obj, grouped, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.operators import Operator, OperatorNamespace
from kubectl_olm.olm.properties import properties_of
from kubectl_olm.subjects.operators.checks.mirrored_images import images_of_version
from kubectl_olm.subjects.operators.path import Hop
from kubectl_olm.subjects.operators.plan import bundle_of, prefetch_bundles
from kubectl_olm.subjects.operators.schedule import Scheduler
from kubectl_olm.workflows.operators import UpgradeRequest, find_goals


@dataclass(frozen=True, kw_only=True)
class NeededImage:
    image: str
    operator: str  # its package
    version: str
    is_installed: bool  # so that a rollback needs it
    is_present: bool | None = None  # in the mirror; None if that is not known

    def document(self) -> Obj:
        named = {"image": self.image, "operator": self.operator, "version": self.version}
        return named | ({} if self.is_present is None else {"present": self.is_present})


@dataclass(frozen=True, kw_only=True)
class _Paths:
    """The versions that the operators of one namespace pass through, with one set of catalogs."""

    reader: Reader
    namespace: OperatorNamespace
    reader_of: Callable[[Ref], CatalogReader]
    installed: list[Operator]  # those that move, and those that they depend on
    hops: list[tuple[str, Hop]]  # each with its package
    starts: list[tuple[Ref, str, str, str]]  # a catalog, package, channel and CSV that must stay


def needed_images(
    cluster: ClusterReader,
    catalogs: CatalogReader,
    request: UpgradeRequest | ReadinessRequest,
    *,
    verify: bool,
) -> tuple[list[NeededImage], tuple[Finding, ...]]:
    all_paths, findings = _all_paths(cluster, catalogs, request)
    versions: dict[tuple[str, str, bool], list[str]] = defaultdict(list)
    unknown = []
    for paths in all_paths:
        namespace = paths.namespace
        for operator, csv in ((each, each.csv) for each in paths.installed if each.csv):
            images = images_of_version(_entry(catalogs, operator, name_of(csv)), Bundle(csv))
            versions[operator.package_name, str(operator.version), True] += images
        for catalog, hops in grouped((hop for _, hop in paths.hops), lambda hop: [hop.catalog]).items():
            prefetch_bundles(paths.reader_of(catalog), namespace, hops)
        for package, hop in paths.hops:
            bundle = bundle_of(paths.reader, paths.reader_of(hop.catalog), namespace, hop)
            versions[package, hop.version, False] += images_of_version(hop.entry, bundle)
            unknown += [] if bundle or (hop.entry and hop.entry.related_images) else [hop.name]
    present = catalogs.puller.presence(each for own in versions.values() for each in own) if verify else {}
    needed = [
        NeededImage(
            image=image,
            operator=package,
            version=version,
            is_installed=is_installed,
            is_present=answer if isinstance(answer := present.get(image), bool) else None,
        )
        for (package, version, is_installed), images in sorted(versions.items(), key=lambda each: each[0][0])
        for image in dict.fromkeys(images)
    ]
    if unknown:
        message = f"the list is incomplete: the bundles of {some(unknown, 5)} were not read"
        fix = None if catalogs.pulls_bundles else "give --pull, or --read-catalog NAME=docker://IMAGE"
        findings.append(warning(Code.MANIFESTS_UNKNOWN, one_line(message), None, fix))
    findings += catalogs.registry_findings()
    if verify:
        findings += _verdicts(present, findings, catalogs)
    return needed, apply_overrides(findings)


def _verdicts(
    present: dict[str, bool | OlmError], findings: list[Finding], catalogs: CatalogReader
) -> list[Finding]:
    """It passes only if every image is known, and was seen."""
    verdicts = []
    if missing := [one_line(image) for image, answer in present.items() if answer is False]:
        message = f"the mirror lacks {count(len(missing), 'image')}"
        verdicts.append(error(Code.IMAGE_MISSING, message, None, "mirror them; see -o oc-mirror", missing))
    is_partial = any(each.code in (Code.MANIFESTS_UNKNOWN, Code.PATH_UNKNOWN) for each in findings)
    if is_partial or any(isinstance(answer, OlmError) for answer in present.values()):
        verdicts.append(error(Code.CANNOT_READ, "not every image could be verified"))
    if (seen := catalogs.puller.mirror_sets) and seen.failed_reads:
        message = f"the cluster's mirrors are not known: could not {some(seen.failed_reads, 3)}"
        verdicts.append(error(Code.CANNOT_READ, message))
    elif direct := [
        image for image in present if present[image] is True and not catalogs.puller.mirrors_of(image)
    ]:
        message = f"no mirror is set for {count(len(direct), 'image')}, so their own registries were asked"
        verdicts.append(warning(Code.OFF_MIRROR, message))
    return verdicts


def mirror_configuration(
    cluster: ClusterReader, catalogs: CatalogReader, request: UpgradeRequest | ReadinessRequest
) -> tuple[Obj, tuple[Finding, ...]]:
    """For an upgrade it needs only the catalogs, and pulls no bundle."""
    all_paths, findings = _all_paths(cluster, catalogs, request)
    packages: dict[tuple[CatalogReader, Ref], dict[str, KeptPackage]] = defaultdict(dict)
    for paths, (catalog, package, channel, csv) in (
        (own, each) for own in all_paths for each in _places(own)
    ):
        graph = _graph(reader := paths.reader_of(catalog), catalog, package)
        if not graph:
            message = f"package {package} cannot be kept: catalog {catalog.path} lacks it, or cannot be read"
            findings.append(error(Code.PATH_UNKNOWN, one_line(message)))
        elif (channel := channel or graph.default_channel) in graph.channels:
            kept = packages[reader, catalog].setdefault(package, KeptPackage(graph, set(), set()))
            kept.channels.add(channel)
            kept.bundles.add(csv)
    images: dict[str, dict[str, KeptPackage]] = defaultdict(dict)
    for (reader, catalog), own in packages.items():
        if not (image := reader.image_of(catalog)):
            fix = f"give --{'read' if reader is catalogs else 'next'}-catalog {catalog.name}=docker://IMAGE"
            findings.append(error(Code.WRONG_CATALOG, f"catalog {catalog.path} names no image", catalog, fix))
            continue
        for name, kept in own.items():  # two CatalogSources may serve one image
            merged = images[image].setdefault(name, kept)
            merged.channels.update(kept.channels)
            merged.bundles.update(kept.bundles)
    neighbours = (each for paths in all_paths for each in paths.namespace.operators)
    sharing = (each for each in neighbours if (catalogs, each.catalog_ref) in packages)
    if left_out := sorted(
        {
            each.package_name
            for each in sharing
            if each.package_name not in packages[catalogs, each.catalog_ref]
        }
    ):
        message = f"the mirrored catalog would lack {some(left_out, 5)}, and OLM would stop in that namespace"
        findings.append(
            warning(Code.OTHER_OPERATORS, one_line(message), None, "name those too, or give --all")
        )
    return image_set_configuration(images), apply_overrides(findings)


def _places(paths: _Paths) -> Iterator[tuple[Ref, str, str, str]]:
    """The catalog, package, channel and CSV of each version."""
    yield from paths.starts
    for package, hop in paths.hops:
        yield hop.catalog, package, hop.entry.channel if hop.entry else hop.channel, hop.name


def _all_paths(
    cluster: ClusterReader, catalogs: CatalogReader, request: UpgradeRequest | ReadinessRequest
) -> tuple[list[_Paths], list[Finding]]:
    if isinstance(request, ReadinessRequest):
        return _paths_of_each_stage(cluster, catalogs, request)
    goals, scope = find_goals(cluster, request), CatalogScope(cluster)
    readers = {ref.namespace: (Reader(cluster, ref.namespace, lenient=True), ref) for ref in goals}
    namespaces = {name: OperatorNamespace.read(*pair) for name, pair in readers.items()}
    read_graphs(catalogs, [each for namespace in namespaces.values() for each in namespace.operators])
    found, findings = [], list[Finding]()
    for name, namespace in namespaces.items():
        own = {ref: to for ref, to in goals.items() if ref.namespace == name}
        schedule = Scheduler(cluster, catalogs, scope, namespace, own, takes_others=False).schedule()
        findings += (each for path in schedule.paths.values() for each in path.findings)
        packages: dict[Ref | None, str] = {each.ref: each.package_name for each in namespace.operators}
        hops = [
            (hop.entry.properties.package if hop.entry else packages.get(ref, hop.name), hop)
            for joint in schedule.joint_hops
            for ref, hop in (*joint.hops.items(), *((None, each) for each in joint.dependencies))
        ]
        moving = {*own, *(ref for joint in schedule.joint_hops for ref in joint.hops)}
        installed = _with_providers(schedule.namespace, moving, (hop.entry for _, hop in hops if hop.entry))
        starts = [
            (each.catalog_ref, each.package_name, channel, name_of(each.csv) if each.csv else "")
            for each in installed
            for channel in {
                each.channel_name,
                schedule.paths[each.ref].channel if each.ref in own else each.channel_name,
            }
        ]
        found.append(
            _Paths(
                reader=readers[name][0],
                namespace=schedule.namespace,
                reader_of=lambda _: catalogs,
                installed=installed,
                hops=hops,
                starts=starts,
            )
        )
    return found, findings


def _paths_of_each_stage(
    cluster: ClusterReader, catalogs: CatalogReader, request: ReadinessRequest
) -> tuple[list[_Paths], list[Finding]]:
    """Every operator must be in the catalogs of every stage, whether it moves then or not."""
    report = check_readiness(cluster, catalogs, request)
    scheduler, found, findings = report.scheduler, [], errors(report.findings)
    assert scheduler
    if stuck := [each.name for each in report.operators if not each.has_schedule]:
        message = f"the list is incomplete, since no schedule is known for {some(stuck, 5)}"
        findings.append(error(Code.PATH_UNKNOWN, message, None, "'kubectl olm readiness' says why"))
    steps = grouped(scheduler.steps, lambda each: [(each.subscription.namespace, each.stage)])
    for namespace, operators in grouped(
        (each.operator for each in scheduler.schedules.values()), lambda each: [each.namespace]
    ).items():
        reader = Reader(cluster, namespace.name, lenient=True)
        places = {
            (each.catalog_ref, each.package_name): (each.channel_name, name_of(each.csv or {}))
            for each in operators
        }
        for at, stage in enumerate(scheduler.stages):
            starts, hops = [(*key, *place) for key, place in places.items()], []
            for step in steps.get((namespace.name, at), ()):
                if step.hop and step.hop.entry:
                    hops.append((package := step.hop.entry.properties.package, step.hop))
                    places[step.hop.catalog, package] = step.channel, step.hop.name
                elif own := scheduler.schedules.get(step.subscription):
                    key = own.operator.catalog_ref, own.operator.package_name
                    places[key] = step.channel, places[key][1]
                    starts.append((*key, *places[key]))
            installed = [] if at else operators
            found.append(
                _Paths(
                    reader=reader,
                    namespace=namespace,
                    reader_of=stage.reader_of,
                    installed=installed,
                    hops=hops,
                    starts=starts,
                )
            )
    return found, findings


def _with_providers(namespace: OperatorNamespace, refs: set[Ref], entries: Iterable[Entry]) -> list[Operator]:
    """These operators, and the installed ones that they, their hops or those in turn depend on."""
    running = {each.ref: properties_of(each.csv) for each in namespace.operators if each.csv}
    needs, new = {need for each in entries for need in each.properties.requires}, set(refs)
    while new:
        needs.update(need for ref in new & running.keys() for need in running[ref].requires)
        new = {ref for ref in running.keys() - refs if any(map(running[ref].meets, needs))}
        refs = refs | new
    return [each for each in namespace.operators if each.ref in refs]


def _graph(catalogs: CatalogReader, catalog: Ref, package: str) -> Graph | None:
    with suppress(CatalogUnreadableError):
        return catalogs.graphs(catalog, [package])[package]
    return None


def _entry(catalogs: CatalogReader, operator: Operator, name: str) -> Entry | None:
    graph = _graph(catalogs, operator.catalog_ref, operator.package_name)
    return next((each for each in (graph.entries if graph else ()) if each.name == name), None)
