"""One operator's chain as a tree, with the broken link marked."""

from collections.abc import Iterator

from kubectl_olm.diagnosis.catalog_rules import catalog_state
from kubectl_olm.diagnosis.chain import Chain
from kubectl_olm.diagnosis.copies import Copies, described, required_by
from kubectl_olm.diagnosis.csv_rules import deployments_of
from kubectl_olm.diagnosis.doctor import Stage, causes_of
from kubectl_olm.diagnosis.evidence import quoted, warnings_of
from kubectl_olm.diagnosis.pods import trouble_of
from kubectl_olm.diagnosis.rollout import pods_of, rollout_of
from kubectl_olm.model import kinds
from kubectl_olm.model.finding import Severity
from kubectl_olm.model.objects import Obj, dig, is_true, mapped, name_of
from kubectl_olm.model.ref import Ref
from kubectl_olm.model.status import Link
from kubectl_olm.model.text import join


def trace(chain: Chain) -> Link:
    copies = Copies(chain.snapshot)
    tracer = _Tracer(chain, copies)
    relations = [Link(f"required by {ref}", "ok") for ref in required_by(chain)]
    relations += [Link(f"second copy: {described(other)}", "unknown") for other in copies.of(chain)]
    state = "broken" if "broken" in tracer.marks.values() else "ok" if chain.is_installed else "waiting"
    evidence = warnings_of(chain.snapshot, chain.ref) + chain.log_lines
    return Link(
        str(chain.ref), state, str(chain.status.get("state") or ""), evidence, (*tracer.links(), *relations)
    )


class _Tracer:
    def __init__(self, chain: Chain, copies: Copies) -> None:
        self._chain, self._snapshot = chain, chain.snapshot
        self._causes = causes_of(chain, copies)
        self.marks = {
            stage: "broken" if each.severity is Severity.ERROR else "waiting" for stage, each in self._causes
        }

    def links(self) -> Iterator[Link]:
        chain, snapshot = self._chain, self._snapshot
        culprit = next(
            (each.ref for stage, each in self._causes if stage is Stage.CATALOG and each.ref), chain.ref
        )
        for ref in dict.fromkeys([chain.catalog_ref, *([culprit] if kinds.CATALOG.matches(culprit) else [])]):
            catalog = snapshot.get(ref)
            stage = Stage.CATALOG if culprit in (ref, chain.ref) else None
            yield self._link(
                stage,
                ref,
                catalog_state(catalog) == "READY",
                catalog_state(catalog) or self._absence(kinds.CATALOG, ref, catalog),
            )
        resolved = bool(chain.csv_names) and not chain.complaint("ResolutionFailed")
        offered = resolved or any(offer.catalog == chain.catalog_ref for offer in chain.offers)
        yield self._link(
            Stage.PACKAGE,
            f"package {chain.spec.get('name')}",
            offered,
            f"channel {chain.spec.get('channel') or '(default)'}",
        )
        yield self._link(
            Stage.RESOLUTION,
            "resolution",
            resolved,
            f"chose {chain.csv_names[0]}" if resolved else "nothing chosen",
        )
        if chain.unpack_complaint:
            yield self._link(
                Stage.UNPACK,
                f"unpack Job {join(map(name_of, chain.unpack_jobs))}".strip(),
                chain.is_installed,
                quoted(chain.unpack_complaint),
            )
        plan = chain.install_plan
        phase = dig(plan, "status", "phase")
        yield self._link(
            Stage.PLAN,
            Ref.of(plan) if plan else "InstallPlan",
            phase == "Complete" or chain.is_installed,
            phase or "none",
        )
        groups = [name_of(each) for each in snapshot.all(kinds.OPERATOR_GROUP, chain.ref.namespace)]
        yield self._link(Stage.GROUP, "OperatorGroup", len(groups) == 1, join(groups) or "none found")
        yield from (
            map(self._csv, chain.csvs)
            if chain.csvs
            else [self._link(Stage.CSV, kinds.CSV.name, False, "none found")]
        )

    def _csv(self, csv: Obj) -> Link:
        status = mapped(csv, "status")
        works = status.get("phase") == "Succeeded"
        detail = "Succeeded" if works else f"{status.get('phase') or 'not started'}, {quoted(status)}"
        children = tuple(
            self._deployment(ref, live) for ref, live in deployments_of(self._snapshot, csv).items()
        )
        return self._link(None if works else Stage.CSV, Ref.of(csv), works, detail, children)

    def _deployment(self, ref: Ref, deployment: Obj | None) -> Link:
        if deployment is None:
            return self._link(None, ref, False, self._absence(kinds.DEPLOYMENT, ref, None))
        rollout, pods = rollout_of(self._snapshot, deployment), []
        for pod in pods_of(self._snapshot, deployment):
            trouble = trouble_of(self._snapshot, pod)
            detail = trouble.code if trouble else str(dig(pod, "status", "phase"))
            pods.append(
                self._link(Stage.PODS if trouble else None, Ref.of(pod), is_true(pod, "Ready"), detail)
            )
        return self._link(
            Stage.PODS if rollout.trouble and not pods else None,
            ref,
            rollout.done,
            rollout.detail,
            tuple(pods),
        )

    def _absence(self, kind: kinds.Kind, ref: Ref, obj: Obj | None) -> str:
        if obj:
            return "no status"
        return "missing" if self._snapshot.lacks(kind, ref.name, ref.namespace) else "could not be read"

    def _link(
        self,
        stage: Stage | None,
        subject: Ref | str,
        works: bool,
        detail: str,
        children: tuple[Link, ...] = (),
    ) -> Link:
        state = (self.marks.get(stage) if stage else None) or ("ok" if works else "unknown")
        evidence = warnings_of(self._snapshot, subject) if isinstance(subject, Ref) else ()
        return Link(str(subject), state, detail, evidence, children)
