"""All the checks of one hop. It remembers the CRDs that a hop leaves, for the next."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind, schemas
from kubectl_olm.kube.errors import NotRecordedError
from kubectl_olm.kube.finding import Finding, warning
from kubectl_olm.kube.objects import Obj, map_at, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import FailedRead
from kubectl_olm.manifests.field_change import FieldChange
from kubectl_olm.olm.addon import OLM
from kubectl_olm.olm.csvs import owned_crds
from kubectl_olm.olm.groups import install_modes, targets_of
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.subjects.operators.checks.contents import content_findings, field_changes
from kubectl_olm.subjects.operators.checks.crds import (
    after_writing,
    is_one_way,
    operator_crd_findings,
    read_objects_at_risk,
    versions_to_migrate,
)
from kubectl_olm.subjects.operators.checks.fit import kubernetes_findings, mode_findings
from kubectl_olm.subjects.operators.checks.live_objects import live_findings
from kubectl_olm.subjects.operators.checks.permissions import new_permissions


@dataclass(frozen=True, kw_only=True)
class Assessment:
    findings: tuple[Finding, ...]
    is_reversible: bool | None  # None where manifests or CRDs could not be read
    migrations: tuple[Ref, ...] = ()  # CRDs whose objects must be written again first
    changes: tuple[tuple[Ref, list[FieldChange]], ...] = ()


class Assessor:
    def __init__(self, reader: Reader, group: Obj | None, *, diff: bool = False) -> None:
        self._reader, self._group, self._diff = reader, group, diff
        self._written: dict[str, Obj] = {}
        reader.server_version()

    def installed(self, csv: Obj | None, successor: Bundle) -> Bundle | None:
        """With the live objects that the successor's roles and bindings would replace."""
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
        """`label` leads each message."""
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
                for each in operator_crd_findings(snapshot, live.get(name), before[name], crds[name])
            ),
            *new_permissions(old, new, watches_all=watches_all),
            *content_findings(old, new),
            *live_findings(reader.cluster, str(reader.namespace), old, new),
            *self._sharers([name for name in before if schemas(before[name]) != schemas(crds[name])]),
        ]
        if gaps := [ref.name for ref in refs if snapshot.why_unknown(ref)]:
            findings.append(
                warning(
                    Code.CANNOT_READ,
                    f"its CRDs were not checked, since these could not be read: {join(gaps)}",
                )
            )
        self._written |= {name: after_writing(before.get(name), crd) for name, crd in crds.items()}
        one_way = any(is_one_way(before[name], crds[name]) for name in before)
        return Assessment(
            findings=tuple(labelled(findings, label)),
            is_reversible=False if one_way else None if gaps else True,
            migrations=tuple(
                kinds.CRD.ref(name) for name in before if versions_to_migrate(before[name], crds[name])
            ),
            changes=tuple(field_changes(Bundle(old.csv, tuple(before.values())), new))
            if old and self._diff
            else (),
        )

    def _sharers(self, changed_crds: list[str]) -> Iterator[Finding]:
        """A CRD is cluster-wide, so every install of it gets the change."""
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
        comes = any(defined_kind(crd).matches(ref) for crd in self._written.values())
        try:
            return comes or bool(self._reader.cluster.kind_of(ref))
        except NotRecordedError as problem:
            self._reader.could_not(FailedRead("discover", ref.api_version, "", "", problem.reason))
            return True


def labelled(findings: Iterable[Finding], label: str) -> Iterator[Finding]:
    for each in findings:
        yield replace(each, message=f"{label}: {each.message}")
