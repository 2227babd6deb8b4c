"""The tree that `doctor NAME` draws: each object from the catalog to the pods, with its state."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from kubectl_olm.base.text import join
from kubectl_olm.doctor.causes import Cause, InstallStage, causes_of
from kubectl_olm.doctor.logs import log_lines
from kubectl_olm.doctor.rules.duplicates import described
from kubectl_olm.doctor.rules.unpacking import unpack_condition, unpack_jobs
from kubectl_olm.kube.finding import errors
from kubectl_olm.kube.health.evidence import quoted, warnings_of
from kubectl_olm.kube.health.rollout import pods_of, rollout_of
from kubectl_olm.kube.objects import Obj, is_true, map_at, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import catalog_state, is_serving
from kubectl_olm.olm.csvs import deployments_of, own_deployments, phase_of
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.relations import overlapping_copies, required_by


@dataclass(frozen=True)
class Link:
    """One node of that tree. `state` is ok, broken, waiting or unknown."""

    label: str
    state: str
    detail: str = ""
    evidence: tuple[str, ...] = ()
    children: tuple["Link", ...] = ()


def tree_of(operator: Operator) -> Link:
    causes = causes_of(operator)
    relations = [Link(f"required by {ref}", "ok") for ref in required_by(operator)]
    relations += [Link(f"pinned at {pin.version} by {pin.ref}", "ok") for pin in [operator.pin] if pin]
    relations += [
        Link(f"second copy: {described(other)}", "unknown") for other in overlapping_copies(operator)
    ]
    state = _state(causes) or ("ok" if operator.is_installed else "waiting")
    evidence = warnings_of(operator.snapshot, operator.ref) + (() if state == "ok" else log_lines(operator))
    links = (*_TreeBuilder(operator, causes).links(), *relations)
    return Link(str(operator.ref), state, str(operator.status.get("state") or ""), evidence, links)


def _state(causes: Iterable[Cause]) -> str | None:
    findings = [each.finding for each in causes]
    return "broken" if errors(findings) else "waiting" if findings else None


class _TreeBuilder:
    def __init__(self, operator: Operator, causes: list[Cause]) -> None:
        self._chain, self._snapshot, self._causes = operator, operator.snapshot, causes

    def links(self) -> Iterator[Link]:
        operator, snapshot = self._chain, self._snapshot
        blamed = [each.finding.ref for each in self._at(InstallStage.CATALOG) if each.finding.ref]
        for ref in dict.fromkeys([operator.catalog_ref, *blamed]):
            catalog = snapshot.get(ref)
            detail = catalog_state(catalog) or self._absence(ref, catalog)
            yield self._link(self._about(ref), ref, detail, works=bool(catalog and is_serving(catalog)))
        yield self._link(
            self._at(InstallStage.PACKAGE),
            f"package {operator.spec.get('name')}",
            f"channel {operator.spec.get('channel') or '(default)'}",
            works=bool(operator.csv_names or operator.channel),
        )
        chosen = f"chose {operator.csv_names[0]}" if operator.csv_names else "nothing chosen"
        is_held = (
            not operator.is_installed
            and operator.failed_condition("ResolutionFailed")
            and not operator.install_plan
        )
        yield self._link(
            self._at(InstallStage.RESOLUTION),
            "resolution",
            chosen,
            works=bool(operator.csv_names) and not is_held,
        )
        if reported := unpack_condition(operator):
            label = f"unpack {join(unpack_jobs(operator))}".strip()
            yield self._link(self._at(InstallStage.UNPACK), label, quoted(reported), works=False)
        plan = operator.install_plan
        yield self._link(
            self._at(InstallStage.PLAN),
            Ref.of(plan) if plan else "InstallPlan",
            phase_of(plan) or "none",
            works=phase_of(plan) == "Complete" if plan else operator.is_installed,
        )
        groups = [name_of(each) for each in operator.namespace.groups]
        yield self._link(
            self._at(InstallStage.GROUP),
            "OperatorGroup",
            join(groups) or "none found",
            works=len(groups) == 1,
        )
        yield from map(self._csv, operator.csvs)
        if not operator.csvs:
            yield self._link(self._at(InstallStage.CSV), CSV.name, "none found", works=False)

    def _csv(self, csv: Obj) -> Link:
        ref, works = Ref.of(csv), phase_of(csv) == "Succeeded"
        detail = (
            "Succeeded" if works else f"{phase_of(csv) or 'not started'}, {quoted(map_at(csv, 'status'))}"
        )
        own = own_deployments(self._snapshot, csv)
        children = tuple(
            self._deployment(each, live)
            for each, live in deployments_of(self._snapshot, csv).items()
            if live is None or live in own
        )
        causes = [each for each in self._at(InstallStage.CSV) if each.csv in (None, ref)]
        return self._link(causes, ref, detail, children, works=works)

    def _deployment(self, ref: Ref, deployment: Obj | None) -> Link:
        if deployment is None:
            return self._link(self._about(ref), ref, self._absence(ref, None), works=False)
        rollout, pods = rollout_of(self._snapshot, deployment), []
        for pod in pods_of(self._snapshot, deployment):
            causes = self._about(Ref.of(pod))
            detail = causes[0].finding.code if causes else str(phase_of(pod))
            pods.append(self._link(causes, Ref.of(pod), detail, works=is_true(pod, "Ready")))
        refused = [each for each in self._about(ref) if each.stage is InstallStage.PODS]
        return self._link(refused, ref, rollout.detail, tuple(pods), works=rollout.done)

    def _at(self, stage: InstallStage) -> list[Cause]:
        return [each for each in self._causes if each.stage is stage]

    def _about(self, ref: Ref) -> list[Cause]:
        return [each for each in self._causes if each.finding.ref == ref]

    def _absence(self, ref: Ref, obj: Obj | None) -> str:
        if obj:
            return "no status"
        return "missing" if self._snapshot.lacks(ref) else "could not be read"

    def _link(
        self,
        causes: list[Cause],
        subject: Ref | str,
        detail: str,
        children: tuple[Link, ...] = (),
        *,
        works: bool,
    ) -> Link:
        state = _state(causes) or ("ok" if works else "unknown")
        evidence = warnings_of(self._snapshot, subject) if isinstance(subject, Ref) else ()
        return Link(str(subject), state, detail, evidence, children)
