"""The minor versions that a cluster upgrade passes through, each with the catalogs that it brings."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError, UsageError
from kubectl_olm.base.text import join, some
from kubectl_olm.catalogs.catalog_reader import CatalogReader
from kubectl_olm.catalogs.graph import BundleIndex, Graph
from kubectl_olm.catalogs.registry.puller import TRANSPORT
from kubectl_olm.doctor.readiness.kubernetes import (
    KubernetesUpgrade,
    Minor,
    dotted,
    kubernetes_findings,
    openshift_of,
)
from kubectl_olm.doctor.readiness.operator_version import OperatorVersion
from kubectl_olm.kube.finding import Finding, errors
from kubectl_olm.kube.objects import annotations_of, dig
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.kinds import CATALOG

_TEMPLATE = "olm.catalogImageTemplate"
_MARKETPLACE = "openshift-marketplace"
_OF_OPENSHIFT = ("redhat-operators", "certified-operators", "community-operators", "redhat-marketplace")
_VERSION_TAG = re.compile(r"(?<=-index:v)[0-9]+\.[0-9]+$")


@dataclass(frozen=True, kw_only=True)
class NextCatalog:
    """One --next-catalog."""

    version: str | None  # from which on it serves; None is the target
    name: str  # [NAMESPACE/]NAME of the CatalogSource
    source: str


@dataclass(frozen=True, kw_only=True, eq=False)
class Stage:
    """The time for which the cluster is at one minor version. It answers as a CatalogReader does."""

    name: str  # that version, of OpenShift or of Kubernetes, as the user has named the target
    arrival: KubernetesUpgrade  # the move into it; for the present, one that changes nothing
    today: CatalogReader
    readers: Mapping[Ref, CatalogReader] = field(default_factory=dict)  # of the catalogs replaced by then
    new_catalogs: Mapping[Ref, str | None] = field(default_factory=dict)  # with their sources, if known
    unseen: frozenset[Ref] = frozenset()  # those of them whose CatalogSource could not be read
    _errors: dict[tuple[OperatorVersion, bool], list[Finding]] = field(default_factory=dict)

    def reader_of(self, catalog: Ref) -> CatalogReader:
        return self.readers.get(catalog, self.today)

    def graphs(self, catalog: Ref, packages: Collection[str]) -> dict[str, Graph | None]:
        return self.reader_of(catalog).graphs(catalog, packages)

    def index(self, catalog: Ref) -> BundleIndex:
        return self.reader_of(catalog).index(catalog)

    def errors_of(self, version: OperatorVersion, *, arrives: bool) -> list[Finding]:
        """Why a version cannot be brought along into this stage, or else cannot be installed in it."""
        if (version, arrives) not in self._errors:
            upgrade = self.arrival if arrives else self.arrival.afterwards
            self._errors[version, arrives] = errors(kubernetes_findings(version, upgrade))
        return self._errors[version, arrives]


def stages_of(
    upgrade: KubernetesUpgrade,
    openshift: Minor | None,
    snapshot: Snapshot,
    used: set[Ref],
    today: CatalogReader,
    given: Iterable[NextCatalog],
) -> list[Stage]:
    """`openshift` is the target, if the user has named it so. `used` are the Subscriptions' catalogs."""
    present, target = upgrade.present, upgrade.target
    minors = [(1, each) for each in range(present[1] + 1, target[1])] if present else []
    minors = [present or target, *minors, target]
    numbers = [openshift_of(each, is_5=bool(openshift and openshift[0] == 5)) for each in minors]
    names = list(map(dotted, numbers if openshift else minors))
    known = used | set(map(Ref.of, snapshot.held(CATALOG)))
    spellings = {dotted(each): at for own in (minors, numbers) for at, each in enumerate(own) if at}
    sources: dict[tuple[int, Ref], str] = {}
    for each in given:
        if each.version not in (None, *spellings):
            raise UsageError(
                f"--next-catalog names {each.version}, but the cluster moves to {join(names[1:])}"
            )
        if not (named := [ref for ref in known if each.name in (ref.name, ref.path)]):
            fix = f"name one of these: {some(sorted(ref.path for ref in known), 10)}" if known else None
            raise OlmError(
                f"--next-catalog names {each.name}, which is no catalog here", fix, code=Code.WRONG_CATALOG
            )
        sources |= {(spellings.get(each.version or "", len(minors) - 1), ref): each.source for ref in named}
    start = KubernetesUpgrade(present=minors[0], target=minors[0], is_openshift=upgrade.is_openshift)
    stages = [Stage(name=names[0], arrival=start, today=today)]
    for at in range(1, len(minors)):
        arrival = KubernetesUpgrade(
            present=minors[at - 1] if at > 1 else present,
            target=minors[at],
            is_openshift=upgrade.is_openshift,
        )
        new = {
            ref: sources.get((at, ref)) or _next_source(snapshot, ref, arrival, numbers[at], today)
            for ref in sorted(known)
        }
        readers = {ref: today.with_source(ref, source) for ref, source in new.items() if source}
        stages.append(
            Stage(
                name=names[at],
                arrival=arrival,
                today=today,
                unseen=frozenset(
                    ref for ref in readers if (at, ref) not in sources and ref not in snapshot.objects
                ),
                readers={**stages[-1].readers, **readers},
                new_catalogs={
                    ref: each if isinstance(each, str) else None for ref, each in new.items() if each
                },
            )
        )
    return stages


def _next_source(
    snapshot: Snapshot, ref: Ref, move: KubernetesUpgrade, openshift: Minor, today: CatalogReader
) -> str | OlmError | None:
    """The image that the cluster will switch a catalog to, or why that is unknown. None if it stays."""
    catalog, is_default = (
        snapshot.objects.get(ref),
        ref.namespace == _MARKETPLACE and ref.name in _OF_OPENSHIFT,
    )
    image = str(dig(catalog, "spec", "image") or "")
    if template := annotations_of(catalog).get(_TEMPLATE):
        image = template.replace("{kube_major_version}", str(move.target[0]))
        image = image.replace("{kube_minor_version}", str(move.target[1]))
        if "{" in image:
            return OlmError("its image template needs the patch version")
    elif is_default and move.is_openshift:
        if not _VERSION_TAG.search(image):
            return OlmError("its present image does not tell the next")
        image = _VERSION_TAG.sub(dotted(openshift), image)
    else:
        return OlmError("its CatalogSource is not known") if snapshot.why_unknown(ref) else None
    if image == dig(catalog, "spec", "image"):
        return None
    return TRANSPORT + image if today.pulls_bundles else OlmError(f"{image} is pulled only with --pull")
