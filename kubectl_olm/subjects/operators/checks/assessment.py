"""Runs all the checks of one hop, on a bundle from a catalog or from a real InstallPlan."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.catalogs.bundle_checks import (
    after_writing,
    content_findings,
    crd_change_findings,
    field_changes,
    is_one_way,
    kubernetes_findings,
    mode_findings,
    versions_to_migrate,
)
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.permissions import new_permissions
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import (
    defined_kind,
    schemas,
)
from kubectl_olm.kube.errors import NotRecordedError
from kubectl_olm.kube.finding import Finding, error, warning
from kubectl_olm.kube.objects import Obj, map_at, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import read_custom_resources
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import FailedRead
from kubectl_olm.manifests.crd_safety import narrowings
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.csvs import owned_crds
from kubectl_olm.olm.groups import install_modes, targets_of
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.subjects.operators.checks.live_objects import live_findings


@dataclass(frozen=True, kw_only=True)
class Assessment:
    findings: tuple[Finding, ...]
    is_reversible: bool | None  # None where manifests or CRDs could not be read
    migrations: tuple[Ref, ...] = ()  # CRDs whose objects must be written again first
    changes: tuple[tuple[Ref, list[FieldChange]], ...] = ()


class Assessor:
    """Checks hops in their order. It remembers the CRDs that each leaves, for the next."""

    def __init__(self, reader: Reader, group: Obj | None, *, diff: bool = False) -> None:
        self._reader, self._group, self._diff = reader, group, diff
        self._written: dict[str, Obj] = {}
        self._seen: dict[Ref, Obj] = {}
        self._bundles: dict[str, Bundle | None] = {}  # by CSV; None if it could not be read
        reader.server_version()

    def assess_csv(self, name: str, replaces: str, bundle: Bundle | None) -> Assessment:
        """Checks the hop to a CSV, from one that runs or that an earlier hop installs."""
        if bundle and (flaw := bundle.crd_flaw):
            self._bundles[name] = None
            refusal = error(Code.BAD_CRD, f"{name}: {flaw}", None, "ask its authors for another bundle")
            return Assessment(findings=(refusal,), is_reversible=None)
        if replaces in self._bundles:
            old = self._bundles[replaces]
            bundle = bundle if old else None  # what an unchecked hop leaves is unknown
        else:
            csv = (
                self._reader.snapshot().get(CSV.ref(replaces, str(self._reader.namespace)))
                if replaces
                else None
            )
            old = bundle and self.installed(csv, bundle)
        self._bundles[name] = bundle
        return self.assess(old, bundle, name) if bundle else Assessment(findings=(), is_reversible=None)

    def installed(self, csv: Obj | None, successor: Bundle) -> Bundle | None:
        """The running version as a bundle: its CSV, and the roles and bindings that `successor` replaces."""
        if csv is None:
            return None
        shipped = (obj for obj in successor.objects if Ref.of(obj).group == kinds.ROLE.group)
        refs = [
            kind.ref(name_of(obj), namespace_of(csv))
            for obj in shipped
            if (kind := OLM.known_kinds.get((kinds.ROLE.api_version, obj["kind"])))
        ]
        snapshot = self._reader.snapshot(self._reader.get(*refs, record_failure=False)).lenient()
        return Bundle(csv, tuple(filter(None, map(snapshot.get, refs))))

    def assess(self, old: Bundle | None, new: Bundle, label: str) -> Assessment:
        """Checks the change from one bundle to the next. Each message starts with `label`."""
        reader, crds = self._reader, new.crds
        refs = list(map(kinds.CRD.ref, crds))
        snapshot = reader.snapshot(reader.get(*refs, record_failure=False)).lenient()
        live = {ref.name: crd for ref in refs if (crd := snapshot.get(ref))}
        before = live | {name: crd for name, crd in self._written.items() if name in crds}
        read_objects_at_risk(reader, live, before, crds)
        snapshot = reader.snapshot()
        watches_all = bool(self._group and targets_of(self._group) == [""])
        findings = [
            *mode_findings(install_modes(map_at(new.csv, "spec")), self._group),
            *kubernetes_findings(new, snapshot.kubernetes, self._is_served),
            *(
                each
                for name in before
                for each in crd_change_findings(snapshot, live.get(name), before[name], crds[name])
            ),
            *new_permissions(old, new, watches_all=watches_all),
            *content_findings(old, new),
            *live_findings(reader.cluster, str(reader.namespace), old, new, self._seen),
            *self._shared_crd_findings(
                [name for name in before if schemas(before[name]) != schemas(crds[name])]
            ),
        ]
        if unread := [ref.name for ref in refs if snapshot.why_unknown(ref)]:
            findings.append(
                warning(
                    Code.CANNOT_READ,
                    f"its CRDs were not checked, since these could not be read: {join(unread)}",
                )
            )
        self._written |= {name: after_writing(before.get(name), crd) for name, crd in crds.items()}
        one_way = any(is_one_way(before[name], crds[name]) for name in before)
        return Assessment(
            findings=tuple(labelled(findings, label)),
            is_reversible=False if one_way else None if unread else True,
            migrations=tuple(
                kinds.CRD.ref(name) for name in before if versions_to_migrate(before[name], crds[name])
            ),
            changes=tuple(field_changes(Bundle(old.csv, tuple(before.values())), new))
            if old and self._diff
            else (),
        )

    def _shared_crd_findings(self, changed_crds: list[str]) -> Iterator[Finding]:
        """Names the installs in other namespaces that get the change too, since a CRD is cluster-wide."""
        if not changed_crds:
            return
        listing = self._reader.items(CSV, record_failure=False, cached=True)
        elsewhere = [
            csv
            for csv in self._reader.snapshot([listing]).held(CSV)
            if namespace_of(csv) != self._reader.namespace
        ]
        for name in changed_crds:
            if others := tuple(Ref.of(csv) for csv in elsewhere if name in owned_crds(csv)):
                message = f"changes {name}, which these other installs use too: {join(others)}"
                yield replace(warning(Code.SHARED_CRD, message, kinds.CRD.ref(name)), affects=others)

    def _is_served(self, ref: Ref) -> bool:
        is_added = any(defined_kind(crd).matches(ref) for crd in self._written.values())
        try:
            return is_added or bool(self._reader.cluster.kind_of(ref))
        except NotRecordedError as problem:
            self._reader.could_not(FailedRead("discover", ref.api_version, "", "", problem.reason))
            return True


def labelled(findings: Iterable[Finding], label: str) -> Iterator[Finding]:
    for each in findings:
        yield replace(each, message=f"{label}: {each.message}")


def read_objects_at_risk(
    reader: Reader, live: Mapping[str, Obj], old: Mapping[str, Obj], new: Mapping[str, Obj]
) -> None:
    """Lists the custom resources of each live CRD whose schema gets stricter. The maps are by CRD name."""
    read_custom_resources(
        reader, (live[name] for name in new if name in live and narrowings(old[name], new[name]))
    )


def companion_finding(name: str, replaces: str, subscription: Ref | None) -> Finding:
    """For a CSV that was not asked for, and comes with the same InstallPlan."""
    if subscription is None:
        return warning(Code.NEW_DEPENDENCIES, f"OLM also installs {name}, as a new dependency")
    what = f"upgrade {replaces} to {name}" if replaces else f"install {name}"
    message = f"the same approval would {what}: OLM makes one InstallPlan for a whole namespace"
    return error(
        Code.OTHER_OPERATORS, message, subscription, "name that operator too, or --allow other-operators"
    )


def unreadable_plan_finding(name: str) -> Finding:
    message = f"{name}: not checked, since the ConfigMap with its manifests is gone or may not be read"
    return warning(Code.MANIFESTS_UNKNOWN, message)
