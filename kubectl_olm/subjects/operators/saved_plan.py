"""The file of `operator plan --out`, which `operator upgrade --plan` runs as it is, or not at all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.engine.planning.document import (
    finding_document,
    other_cluster,
    read_plan,
    stale_finding,
    unlisted_losses,
    write_plan,
)
from kubectl_olm.engine.proposal import Proposal, cluster_of
from kubectl_olm.engine.running.execute import with_dependents
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, RefusedError
from kubectl_olm.kube.objects import Obj, dig, name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.reads import CLUSTER_IDENTITY
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.install_plans import planned_csvs
from kubectl_olm.olm.kinds import SUBSCRIPTION
from kubectl_olm.olm.operators import Operator
from kubectl_olm.subjects.operators.actions.install_plan import APPROVE
from kubectl_olm.subjects.operators.path import Destination
from kubectl_olm.subjects.operators.plan import OperatorPlan, findings_of, plans_document

SCHEMA_FILE = Path(__file__).with_name("operator-plan.schema.json")
_SPEC_KEYS = ("name", "channel", "source", "sourceNamespace", "installPlanApproval", "startingCSV")
_AGAIN = "kubectl olm operator plan NAME... --out FILE"


def save_plans(
    cluster: ClusterReader, plans: list[OperatorPlan], options: Options, path: Path, *, is_all: bool
) -> None:
    for plan in (each for each in plans if not each.path.is_complete):
        message = f"the plan is not saved, since not all hops of {plan.operator.ref.name} are known"
        fix = (
            f"give --read-catalog {plan.operator.catalog_ref.name}=PATH, or plan only its next hop with --to"
        )
        raise OlmError(message, fix, code=Code.PATH_UNKNOWN)
    items = [
        each.document() | {"subscription": _state_of(each.operator), "exact": each.is_exact} for each in plans
    ]
    is_one = len(items) == 1 and not is_all
    binding = {
        "findings": list(map(finding_document, findings_of(plans))),
        "options": options.document(),
        "all": is_all,
        "cluster": _identity_of(cluster),
    }
    write_plan((items[0] if is_one else plans_document(plans) | {"items": items}) | binding, path)


def _identity_of(cluster: ClusterReader) -> Obj:
    reader = Reader(cluster, lenient=True)
    return cluster_of(cluster, reader.snapshot(reader.get(CLUSTER_IDENTITY)))


def _state_of(operator: Operator) -> Obj:
    """`spec.config` may hold credentials, so the generation stands for it."""
    generation = dig(operator.subscription, "metadata", "generation") if operator.spec.get("config") else None
    return {
        **{key: operator.spec.get(key) or None for key in _SPEC_KEYS},
        "installedCSV": name_of(operator.csvs[0]) if operator.csvs else None,
        "configGeneration": generation,
    }


@dataclass(frozen=True)
class SavedOperatorPlan:
    path: Path
    document: Obj

    @classmethod
    def read(cls, path: Path) -> "SavedOperatorPlan":
        return cls(path, read_plan(path, ("OperatorPlan", "OperatorPlanList"), SCHEMA_FILE, _AGAIN))

    @property
    def is_of_one(self) -> bool:
        return bool(self.document["kind"] == "OperatorPlan")

    @property
    def is_of_all(self) -> bool:
        return bool(self.document["all"])

    @property
    def options(self) -> Options:
        return Options(allow=tuple(self.document["options"]["allow"]))

    @property
    def goals(self) -> dict[Ref, Destination]:
        """Exact versions, so that a newer head changes nothing."""
        return {
            ref: Destination(
                version=each["to"],
                channel=each["channel"],
                catalog=each["catalog"],
                stops=tuple((hop["to"], hop["channel"]) for hop in each["hops"] if each.get("exact")),
            )
            for ref, each in self._items.items()
        }

    @property
    def _items(self) -> dict[Ref, Obj]:
        items = [self.document] if self.is_of_one else self.document["items"]
        return {SUBSCRIPTION.ref(each["name"], each["namespace"]): each for each in items}

    def check_cluster(self, cluster: ClusterReader) -> None:
        """Raises unless it is the same cluster, and each Subscription is as it was."""
        self._refuse(other_cluster(self.document["cluster"], _identity_of(cluster)))
        reader = Reader(cluster, lenient=True)
        self._refuse(change for ref in self._items for change in self._subscription_changes(reader, ref))

    def check_plans(self, plans: list[OperatorPlan]) -> None:
        """Raises unless the plans made now for its `goals` have the same hops, and no more losses."""
        changes = [change for plan in plans for change in self._path_changes(plan)]
        self._refuse(changes or self._new_losses(findings_of(plans)))

    def vetted(self, cluster: ClusterReader, propose: Callable[[], Proposal]) -> Proposal:
        """Blocks a hop that installs or loses more than the file says. OLM plans each only in its turn."""
        proposal = propose()
        hops = [hop for item in self._items.values() for hop in item["hops"]]
        saved = {name for hop in hops for name in (hop["csv"], *hop["with"])}
        approved = (
            proposal.plan.before.get(step.ref) for step in proposal.plan.steps if step.action is APPROVE
        )
        changes = [
            f"OLM would install {name}" for plan in approved for name in planned_csvs(plan).keys() - saved
        ]
        checked = with_dependents(cluster, proposal) if Code.DATA_LOSS in self.options.allow else proposal
        changes += self._new_losses(checked.plan.findings)
        return proposal.with_findings([stale_finding(self.path, sorted(changes), _AGAIN)] if changes else [])

    def _subscription_changes(self, reader: Reader, ref: Ref) -> Iterator[str]:
        try:
            saved, now = self._items[ref]["subscription"], _state_of(Operator.read(reader, ref))
        except OlmError as problem:
            if problem.code is not Code.NO_SUBSCRIPTION:
                raise
            yield f"{ref} is gone"
            return
        changed = [key for key in now if saved[key] != now[key]]
        for key in (each for each in changed if each != "configGeneration"):
            yield f"the {key} of {ref} was {saved[key] or 'unset'} and is now {now[key] or 'unset'}"
        if changed == ["configGeneration"]:
            yield f"the spec of {ref} has been edited"

    def _path_changes(self, plan: OperatorPlan) -> Iterator[str]:
        ref = plan.operator.ref
        saved, now = (_described(each["hops"]) for each in (self._items[ref], plan.document()))
        if saved != now:
            why = "".join(f" ({each.message})" for each in plan.path.findings[:1] if not plan.hops)
            yield f"the hops of {ref} were {join(saved) or 'none'} and are now {join(now) or 'none'}{why}"

    def _new_losses(self, findings: Iterable[Finding]) -> list[str]:
        return list(unlisted_losses(self.document["findings"], list(map(finding_document, findings))))

    def _refuse(self, changes: Iterable[str]) -> None:
        if found := list(dict.fromkeys(changes)):
            raise RefusedError(stale_finding(self.path, found, _AGAIN))


def _described(hops: list[Obj]) -> list[str]:
    return [" with ".join((hop["csv"], *sorted(hop["with"]))) for hop in hops]
