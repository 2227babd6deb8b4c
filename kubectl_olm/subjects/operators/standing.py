"""Finds an operator, and says where it stands."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import cached_property

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join
from kubectl_olm.catalogs.bundles import Planned, planned_csvs, version_of
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import Obj, dig, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.chain import Chain, Examination
from kubectl_olm.olm.csvs import phase_of
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.subjects.operators.chosen_approval import is_automatic


def read_subscriptions(cluster: ClusterReader, namespace: str | None) -> Reader:
    """One who may not list everywhere gets the context's namespace."""
    reader = Reader(cluster, namespace, lenient=True)
    everywhere = reader.items(SUBSCRIPTION, namespace or "", record_failure=bool(namespace))
    reader.items(CSV, namespace or "", record_failure=bool(namespace), cached=not namespace)
    if not reader.snapshot([everywhere]).was_refused(SUBSCRIPTION, namespace or ""):
        return reader
    if namespace:
        reader.snapshot().strict().all(SUBSCRIPTION, namespace)  # raises
    return read_subscriptions(cluster, cluster.address.namespace)


def find_subscription(cluster: ClusterReader, name: str, namespace: str | None) -> Ref:
    """By its own name, else by its package's."""
    reader = Reader(cluster, lenient=True)
    if not namespace and reader.snapshot([reader.items(SUBSCRIPTION)]).was_refused(SUBSCRIPTION):
        namespace = cluster.address.namespace
    every = reader.answer(lambda snapshot: _unless_refused(snapshot, SUBSCRIPTION, namespace or ""))
    named = [each for each in every if name_of(each) == name]
    taken = set(map(namespace_of, named))
    named += [each for each in every if dig(each, "spec", "name") == name and namespace_of(each) not in taken]
    if len(named) > 1:
        message = f"there are several operators {name}: {join(Ref.of(each).path for each in named)}"
        raise OlmError(message, "choose one by its Subscription's name, with -n", code=Code.AMBIGUOUS_PACKAGE)
    if not named:
        reader.snapshot().strict().all(SUBSCRIPTION, namespace)  # raises if it may be there all the same
        near = get_close_matches(name, sorted(set(map(name_of, every))))
        raise OlmError(
            f"there is no operator {name} in {f'namespace {namespace}' if namespace else 'any namespace'}",
            f"did you mean {join(near)}?" if near else "kubectl olm operator list",
            code=Code.NO_SUBSCRIPTION,
        )
    return Ref.of(named[0])


def _unless_refused(snapshot: Snapshot, kind: Kind, namespace: str) -> list[Obj]:
    """What a dump holds of them must do."""
    is_refused = snapshot.was_refused(kind, namespace)
    return (snapshot.strict() if is_refused else snapshot.lenient()).all(kind, namespace or None)


@dataclass(frozen=True)
class Operator(Chain):
    """A Subscription with its CSVs, and with the InstallPlans that matter."""

    @classmethod
    def read(cls, reader: Reader, ref: Ref) -> "Operator":
        """The Subscriptions come first: OLM writes them last, so nothing else is older than they say."""
        reader.items(SUBSCRIPTION, ref.namespace).result()
        for kind in (CSV, OPERATOR_GROUP):
            reader.items(kind, ref.namespace)
        for kind in (SUBSCRIPTION, CSV):
            _unless_refused(reader.snapshot(), kind, ref.namespace)
        if (subscription := reader.snapshot().get(ref)) is None:
            raise OlmError(f"{ref} is gone", code=Code.NO_SUBSCRIPTION)
        return reader.answer(lambda snapshot: cls.all_within([subscription], snapshot))[0]

    @classmethod
    def all_within(cls, subscriptions: Iterable[Obj], snapshot: Snapshot) -> list["Operator"]:
        examination = Examination.of(snapshot)
        operators = [cls(examination, each) for each in subscriptions]
        for operator in operators:
            operator.unfinished_plan  # noqa: B018 - it asks for its reads now
        return operators

    @property
    def channel_name(self) -> str:
        """Empty if it names none."""
        return str(self.spec.get("channel") or "")

    @property
    def is_automatic(self) -> bool:
        return is_automatic(self.subscription)

    @property
    def csv(self) -> Obj | None:
        """The one that runs: until a newer one has succeeded, the oldest."""
        return next((each for each in self.csvs if phase_of(each) == "Succeeded"), None) or next(
            reversed(self.csvs), None
        )

    @property
    def version(self) -> str | None:
        return version_of(self.csv) if self.csv else None

    @property
    def arriving(self) -> Obj | None:
        """A newer CSV that has not taken over."""
        return self.csvs[0] if self.csvs and self.csvs[0] is not self.csv else None

    @property
    def group(self) -> Obj | None:
        groups = self.snapshot.all(OPERATOR_GROUP, self.ref.namespace)
        return groups[0] if len(groups) == 1 else None

    @cached_property
    def unfinished_plan(self) -> Obj | None:
        """That of the CSV which OLM has chosen next."""
        return None if self.is_installed else self.install_plan

    @property
    def has_failed_plan(self) -> bool:
        return phase_of(self.unfinished_plan) == "Failed"

    @property
    def pending(self) -> Planned | None:
        """The CSV that an approval would bring."""
        is_offered = self._awaits_approval and not self.has_foreign_plan
        return planned_csvs(self.unfinished_plan).get(self.status["currentCSV"]) if is_offered else None

    @property
    def _awaits_approval(self) -> bool:
        plan = self.unfinished_plan
        return phase_of(plan) == "RequiresApproval" and not dig(plan, "spec", "approved") and self.awaits_csv

    @cached_property
    def has_foreign_plan(self) -> bool:
        """OLM leaves a plan waiting when a Subscription in it is pointed at another catalog."""
        return self._awaits_approval and bool(self.former_catalogs(self.unfinished_plan))

    @property
    def needs_new_plan(self) -> bool:
        """OLM makes no other while the Subscription refers to this one."""
        return self.has_failed_plan or self.has_lost_plan or self.has_foreign_plan

    @property
    def has_lost_plan(self) -> bool:
        """OLM waits for it for ever."""
        is_named = bool(self.status.get("installPlanRef")) and self.status.get("state") == "UpgradePending"
        name = str(dig(self.status, "installPlanRef", "name"))
        return (
            is_named and self.awaits_csv and self.snapshot.lacks(INSTALL_PLAN.ref(name, self.ref.namespace))
        )

    @property
    def is_known(self) -> bool:
        """A dump may lack the CSV that its Subscription names, or the InstallPlan of the first one."""
        if self.csvs:
            return True
        if self.status.get("installedCSV"):
            return self.snapshot.knows(CSV, self.ref.namespace)
        name = dig(self.status, "installPlanRef", "name")
        return not (name and self.snapshot.why_unknown(INSTALL_PLAN.ref(name, self.ref.namespace)))

    @property
    def other_csvs(self) -> list[Obj]:
        return [
            each for each in self.snapshot.all(CSV, self.ref.namespace) if name_of(each) not in self.csv_names
        ]


def command(verb: str, subscription: Ref, *more: str) -> str:
    return shlex.join(
        ["kubectl", "olm", *verb.split(), subscription.name, "-n", subscription.namespace, *more]
    )
