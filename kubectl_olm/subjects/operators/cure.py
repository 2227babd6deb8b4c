"""An upgrade as the cure of a broken version, with --allow csv-not-succeeded.

Either the one CSV is broken, or OLM is stuck in a hop: the old CSV is Replacing, and the new one broken.
The path then starts at the broken one, and the old one stays until the cure has succeeded.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import join
from kubectl_olm.engine.model import Step
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding, error, fix_options
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.csvs import phase_of, version_of
from kubectl_olm.olm.health.broken import broken_csv, is_hidden
from kubectl_olm.olm.operators import OlmSnapshot, Operator, OperatorNamespace
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.actions.replacement import FINISH_REPLACING, HIDE, MARK_REPLACING
from kubectl_olm.subjects.operators.baseline import OperatorBaseline
from kubectl_olm.subjects.operators.checks.preconditions import state_findings


@dataclass(frozen=True)
class BrokenOperators:
    """Those of one namespace that an upgrade could cure."""

    by_subscription: Mapping[Ref, Operator] = field(default_factory=dict)

    @classmethod
    def among(cls, reader: Reader, operators: Iterable[Operator]) -> "BrokenOperators":
        suspects = [each for each in operators if each.csvs and phase_of(each.csvs[0]) != "Succeeded"]
        for namespace in {each.ref.namespace for each in suspects}:
            for kind in (kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.POD):
                reader.items(kind, namespace, record_failure=False)

        def find(snapshot: Snapshot) -> BrokenOperators:
            now = [OlmSnapshot.of(snapshot).operator(each.subscription) for each in suspects]
            return cls({each.ref: each for each in now if broken_csv(each)})

        return reader.answer(find) if suspects else cls()

    def __contains__(self, subscription: Ref) -> bool:
        return subscription in self.by_subscription

    def replaced(self, subscription: Ref) -> list[Ref]:
        """The Replacing CSVs of the hop in which OLM is stuck, oldest first."""
        operator = self.by_subscription.get(subscription)
        return list(map(Ref.of, operator.csvs[:0:-1])) if operator else []

    @property
    def all_replaced(self) -> list[Ref]:
        return [csv for ref in self.by_subscription for csv in self.replaced(ref)]

    def as_resolved(self, namespace: OperatorNamespace) -> OperatorNamespace:
        """Without those CSVs, as the resolver will see it."""
        if not (replaced := self.all_replaced):
            return namespace
        objects = {ref: obj for ref, obj in namespace.snapshot.objects.items() if ref not in replaced}
        return OlmSnapshot.of(replace(namespace.snapshot, objects=objects)).in_namespace(namespace.name)

    @property
    def to_hide(self) -> list[Ref]:
        """Those that the resolver still sees."""
        older = (csv for each in self.by_subscription.values() for csv in each.csvs[1:])
        return [Ref.of(csv) for csv in older if not is_hidden(csv)]

    def findings(self, operator: Operator, to: str | None, options: Options, *flags: str) -> list[Finding]:
        """Those of its state. `to` is None if there is no hop, and then nothing can be allowed."""
        if operator.ref not in self:
            return list(state_findings(operator))
        operator = self.by_subscription[operator.ref]
        ref, (broken, *older) = operator.ref, operator.csvs
        message = f"{Ref.of(broken)} is broken"
        if older:
            message += f", so OLM is stuck in its hop from {join(map(version_of, older))}"
        allow = dict.fromkeys(f"--allow={code}" for code in (*options.allow, Code.CSV_NOT_SUCCEEDED))
        cure = command("operator upgrade", ref, f"--to={to}", *flags, *allow)
        fix = fix_options(f"to see why: {command('doctor', ref)}", to and f"if {to} is the cure: {cure}")
        finding = error(Code.CSV_NOT_SUCCEEDED, message, ref, fix)
        return [
            finding.allowed() if to and Code.CSV_NOT_SUCCEEDED in options.allow else finding,
            *(each for each in state_findings(operator) if each.code is not Code.CSV_NOT_SUCCEEDED),
        ]

    def noted_in(self, baseline: OperatorBaseline, subscription: Ref) -> OperatorBaseline:
        replaced = tuple(each.name for each in self.replaced(subscription))
        return replace(baseline, was_broken=subscription in self, replaced_csvs=replaced)

    def marking_steps(self, subscription: Ref, new_csv: str, install_plan: str) -> list[Step]:
        operator = self.by_subscription.get(subscription)
        return [MARK_REPLACING.step(Ref.of(operator.csvs[0]), new_csv, install_plan)] if operator else []

    def finishing_stages(self) -> Iterator[list[Step]]:
        """Oldest first, so that each has a successor until it goes."""
        for operator in (each for each in self.by_subscription.values() if each.csvs[1:]):
            for csv in reversed(operator.csvs):
                yield [Step(FINISH_REPLACING, Ref.of(csv), f"OLM must delete {name_of(csv)} now")]


def hiding_steps(csvs: Collection[Ref]) -> list[Step]:
    return [Step(HIDE, each, "OLM's resolver must overlook it, to plan the next hop") for each in csvs]
