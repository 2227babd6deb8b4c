"""Reads each catalog from --read-catalog, from a snapshot, or from its pod, and caches the answers."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import count, one_line, some
from kubectl_olm.catalogs.bundle_files import BundleFiles
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.file_catalog import FileCatalog, bundle_blob, package_blobs
from kubectl_olm.catalogs.graph import BundleIndex, CatalogContents, Entry, Graph
from kubectl_olm.catalogs.registry.puller import NO_PULL, TRANSPORT, Puller, PullError, PullSettings
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.errors import ApiError, NotRecordedError
from kubectl_olm.kube.finding import Finding, warning
from kubectl_olm.kube.objects import Obj, dig, is_deleting, is_true, list_at, map_at
from kubectl_olm.kube.reader import Reader, workers
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, CATALOG_LABEL, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.properties import LABEL, BundleProperties, Constraint

T = TypeVar("T")

RECORDED_AS = "catalogs"  # among the extras of a snapshot
_PORT = 50051
_ADDRESS = re.compile(r"(\[[0-9a-fA-F:]+\]|[\w.-]+):[0-9]+")


class CatalogUnreadableError(OlmError):
    """A catalog in the cluster cannot be reached. One given by --read-catalog raises OlmError instead."""

    def __init__(self, catalog: Ref, why: str) -> None:
        super().__init__(f"catalog {catalog.path} could not be read ({why})")
        self.why = why


class CatalogReader:
    def __init__(
        self,
        cluster: ClusterReader | None,
        places: Mapping[str, str],
        recorded: Obj | None = None,
        pull: PullSettings = NO_PULL,
    ) -> None:
        """`places` has a path, an address or an image, by a catalog's NAME or NAMESPACE/NAME.

        With `recorded`, which `record` has made, no pod or address of the cluster is ever dialled.
        With no `cluster`, only `places` can be read.
        """
        self._cluster, self._places, self._recorded = cluster, places, recorded
        self.pulls_bundles = pull.pulls_bundles
        self._pulled: dict[str, BundleFiles | PullError] = {}  # by image
        self._only_images: set[tuple[Ref, str]] = set()
        self._not_pulled: dict[str, PullError] = {}  # of those that were needed
        # A snapshot may be a stranger's, so the mirrors that it names are dialled only with --pull.
        self.puller = Puller(pull, cluster if recorded is None or pull.pulls_bundles else None)
        self._manifests: dict[tuple[Ref, str], list[Obj]] = {}
        self._sources: dict[Ref, CatalogContents] = {}
        self._graphs: dict[tuple[Ref, str], Graph | None] = {}
        self._indexes: dict[Ref, BundleIndex] = {}
        self._failures: dict[Ref, CatalogUnreadableError] = {}
        self._next_source: str | None = None

    def with_source(self, catalog: Ref, source: str | OlmError) -> "CatalogReader":
        """A reader for that one catalog, as it will be. An error says why its source is not known."""
        reader = CatalogReader(None, {})
        reader.puller, reader.pulls_bundles = self.puller, self.pulls_bundles
        reader._pulled, reader._not_pulled = self._pulled, self._not_pulled
        if isinstance(source, OlmError):
            reader._failures[catalog] = CatalogUnreadableError(catalog, source.message)
        else:
            reader._next_source = source
        return reader

    @property
    def failures(self) -> list[OlmError]:
        return [self._failures[catalog] for catalog in sorted(self._failures)]

    def graphs(self, catalog: Ref, packages: Collection[str]) -> dict[str, Graph | None]:
        """The graph of each package, or None if the catalog lacks it."""
        if new := {name for name in packages if (catalog, name) not in self._graphs}:
            found = self._ask(catalog, lambda source: source.graphs(new))
            self._graphs |= {(catalog, name): found.get(name) for name in new}
        return {name: self._graphs[catalog, name] for name in packages}

    def is_recorded(self, catalog: Ref) -> bool:
        """Whether it is read from a snapshot, which has only the packages that its operators need."""
        return self._recorded is not None and not self._place_of(catalog)

    def _place_of(self, catalog: Ref) -> str | None:
        return self._places.get(catalog.path) or self._places.get(catalog.name)

    def index(self, catalog: Ref) -> BundleIndex:
        if catalog not in self._indexes:
            self._indexes[catalog] = self._ask(catalog, lambda source: BundleIndex(source.all_properties()))
        return self._indexes[catalog]

    def manifests(self, catalog: Ref, entry: Entry) -> list[Obj]:
        if (catalog, entry.name) not in self._manifests:
            self._manifests[catalog, entry.name] = self._ask(catalog, lambda source: source.manifests(entry))
        return self._manifests[catalog, entry.name]

    @property
    def uses_mirrors(self) -> bool:
        """Whether there is a mirror that may be asked for images."""
        with suppress(OlmError):  # registries.conf is broken, which a pull reports
            return self.pulls_bundles and self.puller.has_mirrors
        return False

    def prefetch(self, entries: Iterable[tuple[Ref, Entry]]) -> None:
        """Pulls in parallel the bundles that `bundle` will be asked for. A catalog holds all, or none."""
        by_catalog: dict[Ref, list[Entry]] = defaultdict(list)
        for catalog, entry in entries if self.pulls_bundles else ():
            by_catalog[catalog] += [entry] if entry.image else []
        lacking = (own for catalog, own in by_catalog.items() if own and not self._held(catalog, own[0]))
        self._pulled |= self.puller.bundles(entry.image for own in lacking for entry in own)

    def bundle(self, catalog: Ref, entry: Entry) -> Bundle | None:
        """From the catalog, else from the bundle's image. `registry_findings` tells of a failure there."""
        if not isinstance(self._pulled.get(entry.image), BundleFiles):
            if held := self._held(catalog, entry):
                return held
            self.prefetch([(catalog, entry)])
        pulled = self._pulled.get(entry.image)
        if isinstance(pulled, BundleFiles) and pulled.bundle.name == entry.name:
            self._manifests[catalog, entry.name] = pulled.manifests  # for a snapshot
            return pulled.bundle
        if isinstance(pulled, BundleFiles):
            pulled = PullError(
                entry.image, OlmError(one_line(f"it holds {pulled.bundle.name}, not {entry.name}"))
            )
        self._not_pulled |= {entry.image: pulled} if pulled else {}
        return None

    def registry_findings(self) -> list[Finding]:
        """At most one, however many images and registries have failed."""
        failed = list(self._not_pulled.values())
        if not (problems := [*failed, *self.puller.unanswered]):
            return []
        first, reasons = problems[0], dict.fromkeys(each.why for each in problems)
        message = first.message + (f" (and {count(len(problems) - 1, 'more image')})" if problems[1:] else "")
        message += ". A hop whose bundle was not pulled is checked at its turn" if failed else ""
        fix = f"{first.fix}; or give --no-pull" if first.fix and failed else first.fix
        return [warning(Code.REGISTRY_FAILED, message, None, fix, list(reasons)[1:6])]

    def image_of(self, catalog: Ref) -> str | None:
        """The catalog's own image: the one in --read-catalog, else the CatalogSource's."""
        place = self._next_source or self._place_of(catalog) or ""
        if place.startswith(TRANSPORT):
            return place.removeprefix(TRANSPORT)
        return str(dig(self._cluster and self._cluster.get(catalog), "spec", "image") or "") or None

    def _held(self, catalog: Ref, entry: Entry) -> Bundle | None:
        """Each question may cost a port-forward. After a bundle that is only an image, so are the next."""
        if not (entry.image and (catalog, entry.replaces) in self._only_images):
            with suppress(CatalogUnreadableError):
                if (bundle := Bundle.of(self.manifests(catalog, entry))) and bundle.is_complete:
                    return bundle
        self._only_images.add((catalog, entry.name))
        return None

    def record(self, masked: Callable[[Obj], Obj]) -> Obj:
        """What a snapshot keeps of each catalog: the packages that were read."""
        # A constraint may test any property of a bundle.
        keeps_all = any(
            isinstance(need, Constraint) for each in self._indexes.values() for need in each.found
        )

        def blob(catalog: Ref, name: str, properties: BundleProperties) -> Obj:
            others = frozenset(each for each in properties.others if keeps_all or each[0] == LABEL)
            kept = replace(properties, others=others)
            return bundle_blob(name, kept, map(masked, self._manifests.get((catalog, name), ())))

        blobs: dict[Ref, list[Obj]] = {
            catalog: [] for catalog in (*self._indexes, *(key[0] for key in self._graphs))
        }
        for (catalog, package), graph in self._graphs.items():
            blobs[catalog] += package_blobs(package, graph, partial(blob, catalog)) if graph else ()
        failures = {catalog.path: {"failure": problem.why} for catalog, problem in self._failures.items()}
        return failures | {catalog.path: {"blobs": each} for catalog, each in blobs.items()}

    def _ask(self, catalog: Ref, question: Callable[[CatalogContents], T]) -> T:
        if catalog in self._failures:
            raise self._failures[catalog]
        place = self._place_of(catalog)
        try:
            if catalog not in self._sources:
                self._sources[catalog] = _open(place, self.puller) if place else self._in_cluster(catalog)
            return question(self._sources[catalog])
        except OlmError as problem:
            if place:
                why = problem.why if isinstance(problem, PullError) else problem.message
                message = f"--read-catalog {catalog.name}={place}: {why}"
                raise OlmError(message, problem.fix, code=problem.code) from problem
            why = problem.reason if isinstance(problem, ApiError) else problem.message
            self._failures[catalog] = CatalogUnreadableError(catalog, why)
            raise self._failures[catalog] from problem

    def _in_cluster(self, catalog: Ref) -> CatalogContents:
        if self._next_source:
            return _open(self._next_source, self.puller)
        if self._recorded is not None or self._cluster is None:
            return _as_recorded(catalog, map_at(self._recorded, catalog.path))
        for pod in self._cluster.items(kinds.POD, catalog.namespace, f"{CATALOG_LABEL}={catalog.name}"):
            if is_true(pod, "Ready") and not is_deleting(pod):
                return _over_grpc(partial(_port_forward, self._cluster, Ref.of(pod)))
        address = str(dig(self._cluster.get(catalog), "spec", "address") or "")
        if not _ADDRESS.fullmatch(address):
            raise OlmError("it has no ready pod")
        return _over_grpc(lambda: nullcontext(f"dns:///{address}"))


@contextmanager
def _port_forward(cluster: ClusterReader, pod: Ref) -> Iterator[str]:
    with cluster.forwarded(pod, _PORT) as socket:
        yield f"unix:{socket}"


def read_graphs(
    catalogs: CatalogReader, operators: Iterable[Operator]
) -> dict[tuple[Ref, str], Graph | None]:
    """Reads each catalog once, for all these operators. Those of an unreadable catalog are left out."""
    wanted = defaultdict(set)
    for operator in operators:
        wanted[operator.catalog_ref].add(operator.package_name)

    def read(catalog: Ref) -> dict[tuple[Ref, str], Graph | None]:
        with suppress(CatalogUnreadableError):
            return {
                (catalog, name): graph for name, graph in catalogs.graphs(catalog, wanted[catalog]).items()
            }
        return {}

    return {key: graph for graphs in workers.map(read, wanted) for key, graph in graphs.items()}


def _open(place: str, puller: Puller) -> CatalogContents:
    if (image := place.removeprefix(TRANSPORT)) != place:
        return FileCatalog.of(image, puller.catalog(image))
    if _ADDRESS.fullmatch(place) and not Path(place).exists():
        return _over_grpc(lambda: nullcontext(f"dns:///{place}"))
    return FileCatalog.at(Path(place).expanduser())


def _as_recorded(catalog: Ref, recorded: Obj) -> CatalogContents:
    if "blobs" not in recorded:
        raise OlmError(one_line(recorded.get("failure") or NotRecordedError.REASON))
    return FileCatalog(
        catalog.path, lambda: (each for each in list_at(recorded, "blobs") if dig(each, "schema"))
    )


def _over_grpc(dial: Callable[[], AbstractContextManager[str]]) -> CatalogContents:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # it would log to our stderr
    from kubectl_olm.catalogs.grpc_catalog import GrpcCatalog  # gRPC is slow to import

    return GrpcCatalog(dial)


def unknown_catalogs(
    cluster: ClusterReader, names: Iterable[str], namespace: str | None, *, for_install: bool = False
) -> dict[str, OlmError]:
    """An error for each name in --read-catalog that no CatalogSource has and no Subscription uses.

    A misspelt name would otherwise be ignored. An install may need a catalog that the user cannot list.
    """
    reader = Reader(cluster, lenient=True)
    has_all_catalogs = reader.items(CATALOG).result()
    if not reader.items(SUBSCRIPTION).result():
        reader.items(SUBSCRIPTION, namespace or cluster.address.namespace)
    seen = OlmSnapshot.of(reader.snapshot())
    known = {
        *map(Ref.of, seen.held(CATALOG)),
        *(Operator(seen, each).catalog_ref for each in seen.held(SUBSCRIPTION)),
    }
    if not has_all_catalogs and (for_install or not known):
        return {}
    fix = f"name one of these: {some(sorted(ref.path for ref in known), 10)}" if known else None
    return {
        name: OlmError(f"--read-catalog names {name}, which is no catalog here", fix, code=Code.WRONG_CATALOG)
        for name in sorted(set(names) - {each for ref in known for each in (ref.name, ref.path)})
    }
