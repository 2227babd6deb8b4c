"""One operator's chain as a tree, with the broken link marked."""

from collections.abc import Iterator
from dataclasses import dataclass

from kubectl_olm.base.text import join
from kubectl_olm.doctor.causes import LinkKind, causes_of
from kubectl_olm.doctor.rules.duplicates import DuplicateInstalls, described, required_by
from kubectl_olm.kube.finding import Severity
from kubectl_olm.kube.health.evidence import quoted, warnings_of
from kubectl_olm.kube.health.pods import failure_of
from kubectl_olm.kube.health.rollout import pods_of, rollout_of
from kubectl_olm.kube.objects import Obj, dig, is_true, map_at, name_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.catalogs import catalog_state
from kubectl_olm.olm.chain import Chain, deployments_of
from kubectl_olm.olm.kinds import CATALOG, CSV, OPERATOR_GROUP


@dataclass(frozen=True)
class Link:
    """One link of an operator's chain. `state` is ok, broken, waiting or unknown."""

    label: str
    state: str
    detail: str = ""
    evidence: tuple[str, ...] = ()
    children: tuple["Link", ...] = ()


def trace(chain: Chain) -> Link:
    copies = DuplicateInstalls(chain.snapshot)
    tracer = _Tracer(chain, copies)
    relations = [Link(f"required by {ref}", "ok") for ref in required_by(chain)]
    relations += [Link(f"second copy: {described(other)}", "unknown") for other in copies.of(chain)]
    state = "broken" if "broken" in tracer.marks.values() else "ok" if chain.is_installed else "waiting"
    evidence = warnings_of(chain.snapshot, chain.ref) + chain.log_lines
    return Link(
        str(chain.ref), state, str(chain.status.get("state") or ""), evidence, (*tracer.links(), *relations)
    )


class _Tracer:
    def __init__(self, chain: Chain, copies: DuplicateInstalls) -> None:
        self._chain, self._snapshot = chain, chain.snapshot
        self._causes = causes_of(chain, copies)
        self.marks = {
            kind: "broken" if each.severity is Severity.ERROR else "waiting" for kind, each in self._causes
        }

    def links(self) -> Iterator[Link]:
        chain, snapshot = self._chain, self._snapshot
        culprit = next(
            (each.ref for kind, each in self._causes if kind is LinkKind.CATALOG and each.ref), chain.ref
        )
        for ref in dict.fromkeys([chain.catalog_ref, *([culprit] if CATALOG.matches(culprit) else [])]):
            catalog = snapshot.get(ref)
            kind = LinkKind.CATALOG if culprit in (ref, chain.ref) else None
            yield self._link(
                kind,
                ref,
                catalog_state(catalog) or self._absence(ref, catalog),
                works=catalog_state(catalog) == "READY",
            )
        resolved = bool(chain.csv_names) and not chain.complaint("ResolutionFailed")
        offered = resolved or any(package.catalog == chain.catalog_ref for package in chain.packages)
        yield self._link(
            LinkKind.PACKAGE,
            f"package {chain.spec.get('name')}",
            f"channel {chain.spec.get('channel') or '(default)'}",
            works=offered,
        )
        yield self._link(
            LinkKind.RESOLUTION,
            "resolution",
            f"chose {chain.csv_names[0]}" if resolved else "nothing chosen",
            works=resolved,
        )
        if chain.unpack_complaint:
            yield self._link(
                LinkKind.UNPACK,
                f"unpack Job {join(map(name_of, chain.unpack_jobs))}".strip(),
                quoted(chain.unpack_complaint),
                works=chain.is_installed,
            )
        plan = chain.install_plan
        phase = dig(plan, "status", "phase")
        yield self._link(
            LinkKind.PLAN,
            Ref.of(plan) if plan else "InstallPlan",
            phase or "none",
            works=phase == "Complete" or chain.is_installed,
        )
        groups = [name_of(each) for each in snapshot.all(OPERATOR_GROUP, chain.ref.namespace)]
        yield self._link(
            LinkKind.GROUP, "OperatorGroup", join(groups) or "none found", works=len(groups) == 1
        )
        yield from (
            map(self._csv, chain.csvs)
            if chain.csvs
            else [self._link(LinkKind.CSV, CSV.name, "none found", works=False)]
        )

    def _csv(self, csv: Obj) -> Link:
        status = map_at(csv, "status")
        works = status.get("phase") == "Succeeded"
        detail = "Succeeded" if works else f"{status.get('phase') or 'not started'}, {quoted(status)}"
        children = tuple(
            self._deployment(ref, live) for ref, live in deployments_of(self._snapshot, csv).items()
        )
        return self._link(None if works else LinkKind.CSV, Ref.of(csv), detail, children, works=works)

    def _deployment(self, ref: Ref, deployment: Obj | None) -> Link:
        if deployment is None:
            return self._link(None, ref, self._absence(ref, None), works=False)
        rollout, pods = rollout_of(self._snapshot, deployment), []
        for pod in pods_of(self._snapshot, deployment):
            failure = failure_of(self._snapshot, pod)
            detail = failure.code if failure else str(dig(pod, "status", "phase"))
            pods.append(
                self._link(
                    LinkKind.PODS if failure else None, Ref.of(pod), detail, works=is_true(pod, "Ready")
                )
            )
        return self._link(
            LinkKind.PODS if rollout.failure and not pods else None,
            ref,
            rollout.detail,
            tuple(pods),
            works=rollout.done,
        )

    def _absence(self, ref: Ref, obj: Obj | None) -> str:
        if obj:
            return "no status"
        return "missing" if self._snapshot.lacks(ref) else "could not be read"

    def _link(
        self,
        kind: LinkKind | None,
        subject: Ref | str,
        detail: str,
        children: tuple[Link, ...] = (),
        *,
        works: bool,
    ) -> Link:
        state = (self.marks.get(kind) if kind else None) or ("ok" if works else "unknown")
        evidence = warnings_of(self._snapshot, subject) if isinstance(subject, Ref) else ()
        return Link(str(subject), state, detail, evidence, children)
