"""Runs all the checks of one hop, on a bundle from a catalog or on a real InstallPlan."""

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
from kubectl_olm.catalogs.bundles import Bundle, planned_bundle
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
from kubectl_olm.olm.install_plans import Planned, planned_csvs
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.olm.operators import Operator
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
        reader.server_version()

    def assess_install_plan(self, operator: Operator, plan: Obj) -> tuple[Assessment, Bundle | None]:
        """Checks every bundle in an InstallPlan. Also returns the operator's own, if it can be read."""
        planned, own = planned_csvs(plan), str(operator.status.get("currentCSV"))
        subscriptions = {each.package_name: each.ref for each in operator.neighbours}
        findings, assessments, bundle = list[Finding](), list[Assessment](), None
        version = planned[own].properties.version
        # Dependencies come first, since their CRDs may serve what the operator's manifests use.
        for csv in sorted(planned.values(), key=lambda each: (each.name == own, each.name)):
            label = version if csv.name == own else csv.name
            if csv.name != own:
                findings += labelled(
                    [_other_csv_finding(csv, subscriptions.get(csv.properties.package))], version
                )
            if bundle := planned_bundle(self._reader, plan, csv.name):
                old = (
                    operator.snapshot.get(CSV.ref(csv.replaces, operator.ref.namespace))
                    if csv.replaces
                    else None
                )
                assessments.append(self.assess(self.installed(old, bundle), bundle, label))
            else:
                message = "not checked, since the ConfigMap with its manifests is gone or may not be read"
                unknown = warning(Code.MANIFESTS_UNKNOWN, f"{label}: {message}")
                assessments.append(Assessment(findings=(unknown,), is_reversible=None))
        findings += (each for assessment in reversed(assessments) for each in assessment.findings)
        migrations = tuple(ref for assessment in assessments for ref in assessment.migrations)
        return replace(assessments[-1], findings=tuple(findings), migrations=migrations), bundle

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
            *live_findings(reader.cluster, str(reader.namespace), old, new),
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


def _other_csv_finding(csv: Planned, subscription: Ref | None) -> Finding:
    if subscription is None and not csv.replaces:
        return warning(Code.NEW_DEPENDENCIES, f"brings {csv.name} with it, as a dependency")
    what = f"upgrade {csv.replaces} to {csv.name}" if csv.replaces else f"install {csv.name}"
    message = f"the same approval would {what}: OLM makes one InstallPlan for a whole namespace"
    return error(
        Code.OTHER_OPERATORS, message, subscription, "--allow other-operators; a rollback will not undo that"
    )
