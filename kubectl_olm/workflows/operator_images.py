"""`operator images`: what a mirror must hold for operators' upgrades, and for their rollback."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import count, one_line, some
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError, read_graphs
from kubectl_olm.catalogs.graph import Entry, Graph
from kubectl_olm.catalogs.oc_mirror import KeptPackage, image_set_configuration
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, apply_overrides, error, warning
from kubectl_olm.kube.objects import Obj, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.operators import Operator, OperatorNamespace
from kubectl_olm.olm.properties import properties_of
from kubectl_olm.subjects.operators.checks.mirrored_images import images_of_version
from kubectl_olm.subjects.operators.path import Hop
from kubectl_olm.subjects.operators.plan import bundle_of, prefetch_bundles
from kubectl_olm.subjects.operators.schedule import Schedule, Scheduler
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


@dataclass(frozen=True)
class _Paths:
    """The versions that the operators of one namespace pass through."""

    reader: Reader
    schedule: Schedule
    installed: list[Operator]  # those that move, and those that they depend on
    hops: list[tuple[str, Hop]]  # each with its package


def needed_images(
    cluster: ClusterReader, catalogs: CatalogReader, request: UpgradeRequest, *, verify: bool
) -> tuple[list[NeededImage], tuple[Finding, ...]]:
    all_paths, findings = _all_paths(cluster, catalogs, request)
    versions: dict[tuple[str, str, bool], list[str]] = defaultdict(list)
    unknown = []
    for paths in all_paths:
        namespace = paths.schedule.namespace
        for operator, csv in ((each, each.csv) for each in paths.installed if each.csv):
            images = images_of_version(_entry(catalogs, operator, name_of(csv)), Bundle(csv))
            versions[operator.package_name, str(operator.version), True] += images
        prefetch_bundles(catalogs, namespace, (hop for _, hop in paths.hops))
        for package, hop in paths.hops:
            bundle = bundle_of(paths.reader, catalogs, namespace, hop)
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
    cluster: ClusterReader, catalogs: CatalogReader, request: UpgradeRequest
) -> tuple[Obj, tuple[Finding, ...]]:
    """It needs only the catalogs, and pulls no bundle."""
    all_paths, findings = _all_paths(cluster, catalogs, request)
    packages: dict[Ref, dict[str, KeptPackage]] = defaultdict(dict)
    for catalog, package, channel, csv in (each for paths in all_paths for each in _places(paths)):
        graph = _graph(catalogs, catalog, package)
        if not graph:
            message = f"package {package} cannot be kept: catalog {catalog.path} lacks it, or cannot be read"
            findings.append(error(Code.PATH_UNKNOWN, one_line(message)))
        elif (channel := channel or graph.default_channel) in graph.channels:
            kept = packages[catalog].setdefault(package, KeptPackage(graph, set(), set()))
            kept.channels.add(channel)
            kept.bundles.add(csv)
    images: dict[str, dict[str, KeptPackage]] = defaultdict(dict)
    for catalog, own in packages.items():
        if not (image := catalogs.image_of(catalog)):
            fix = f"give --read-catalog {catalog.name}=docker://IMAGE"
            findings.append(error(Code.WRONG_CATALOG, f"catalog {catalog.path} names no image", catalog, fix))
            continue
        for name, kept in own.items():  # two CatalogSources may serve one image
            merged = images[image].setdefault(name, kept)
            merged.channels.update(kept.channels)
            merged.bundles.update(kept.bundles)
    neighbours = (each for paths in all_paths for each in paths.schedule.namespace.operators)
    sharing = (each for each in neighbours if each.catalog_ref in packages)
    if left_out := sorted(
        {each.package_name for each in sharing if each.package_name not in packages[each.catalog_ref]}
    ):
        message = f"the mirrored catalog would lack {some(left_out, 5)}, and OLM would stop in that namespace"
        findings.append(
            warning(Code.OTHER_OPERATORS, one_line(message), None, "name those too, or give --all")
        )
    return image_set_configuration(images), apply_overrides(findings)


def _places(paths: _Paths) -> Iterator[tuple[Ref, str, str, str]]:
    """The catalog, package, channel and CSV of each version."""
    for operator in paths.installed:
        path, name = paths.schedule.paths.get(operator.ref), name_of(operator.csv) if operator.csv else ""
        for channel in {operator.channel_name, path.channel if path else operator.channel_name}:
            yield operator.catalog_ref, operator.package_name, channel, name
    for package, hop in paths.hops:
        yield hop.catalog, package, hop.entry.channel if hop.entry else hop.channel, hop.name


def _all_paths(
    cluster: ClusterReader, catalogs: CatalogReader, request: UpgradeRequest
) -> tuple[list[_Paths], list[Finding]]:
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
        found.append(_Paths(readers[name][0], schedule, installed, hops))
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
