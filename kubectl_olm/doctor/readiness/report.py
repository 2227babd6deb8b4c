"""`readiness`: a verdict on OLM and on each operator, and a schedule. It only reads."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import zip_longest

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import some
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.catalog_reader import CatalogReader, read_graphs
from kubectl_olm.doctor.readiness import olm_v1
from kubectl_olm.doctor.readiness.kubernetes import (
    KubernetesUpgrade,
    Minor,
    dotted,
    kubernetes_findings,
    kubernetes_of,
    openshift_of,
)
from kubectl_olm.doctor.readiness.operator_version import OperatorVersion
from kubectl_olm.doctor.readiness.removed_apis import KNOWN_UNTIL
from kubectl_olm.doctor.readiness.schedule import UpgradeScheduler
from kubectl_olm.doctor.readiness.stages import NextCatalog, Stage, stages_of
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, apply_overrides, error, errors, info, warning
from kubectl_olm.kube.objects import Obj, grouped, name_of, namespace_of
from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.controllers import own_csv
from kubectl_olm.olm.health.installation import installation_of
from kubectl_olm.olm.health.status import read_olm
from kubectl_olm.olm.kinds import (
    CATALOG,
    CSV,
    INSTALL_PLAN,
    OPENSHIFT_NAMESPACE,
    OPERATOR_CONDITION,
    OPERATOR_GROUP,
    SUBSCRIPTION,
)
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.properties import BundleProperties
from kubectl_olm.olm.subscriptions import command, read_subscriptions
from kubectl_olm.olm.v1 import read_extensions
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.subjects.olm_release.target.goal import inventory_refs
from kubectl_olm.subjects.operators.listing import what_is_left_out
from kubectl_olm.subjects.operators.path import Destination, find_path
from kubectl_olm.subjects.operators.plan import bundle_of, prefetch_bundles


class AlreadyThereError(OlmError):
    """The cluster has the target version, or a later one."""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    name: str
    namespace: str
    version: str | None
    findings: tuple[Finding, ...]
    package: str | None = None
    first_fit: str | None = None  # the first version on its path that would be ready
    steps: tuple[Obj, ...] = ()  # each has `before`, `channel` and `to`
    has_schedule: bool | None = None  # None if that cannot be told
    is_held_by_a_neighbour: bool = False  # it would have one, but for that

    @property
    def is_unknown(self) -> bool:
        return any(each.code in (Code.MANIFESTS_UNKNOWN, Code.CANNOT_READ) for each in self.findings)

    @property
    def ready(self) -> bool | None:
        """As it stands, for the whole way to the target."""
        return False if errors(self.findings) else None if self.is_unknown else True

    def document(self) -> Obj:
        return {
            **{"name": self.name, "namespace": self.namespace, "version": self.version, "ready": self.ready},
            **{"firstFit": self.first_fit, "steps": list(self.steps), "scheduled": self.has_schedule},
            "findings": [each.document() for each in self.findings],
        }

    def allows(self, move: str | None) -> bool | None:
        """Whether the cluster can make that move now, the first of the schedule."""
        if self.has_schedule is False or any(each["before"] == move for each in self.steps):
            return False
        if self.has_schedule is None:
            return self.ready and None
        return None if self.is_unknown else True


@dataclass(frozen=True, kw_only=True)
class StagePlan:
    """What is to be done while the cluster is at one minor version."""

    at: str
    before: str | None  # the next; None after the last move
    new_catalogs: dict[str, str | None]  # that came with it, each with its source if that is known
    targets: list[str]  # for `operator upgrade`


@dataclass(frozen=True, kw_only=True)
class ReadinessRequest:
    """With no target and without `for_v1`, the target is the next minor version of Kubernetes."""

    namespace: str | None
    kubernetes: Minor | None = None
    openshift: Minor | None = None
    next_catalogs: tuple[NextCatalog, ...] = ()
    for_v1: bool = False


@dataclass(frozen=True, kw_only=True)
class Readiness:
    request: ReadinessRequest
    kubernetes: Minor | None
    olm: Verdict | None
    operators: list[Verdict]
    findings: list[Finding]
    scheduler: UpgradeScheduler | None  # None if only OLM v1 was asked about
    has_all: bool  # no operator can be missing from it

    @property
    def goal(self) -> str:
        openshift, minor = self.request.openshift, self.kubernetes
        cluster = f"OpenShift {dotted(openshift)}" if openshift else minor and f"Kubernetes {dotted(minor)}"
        return " and ".join(filter(None, (cluster, "OLM v1" * self.request.for_v1)))

    @cached_property
    def stages(self) -> list[StagePlan]:
        return list(_stage_plans(self.scheduler)) if self.scheduler else []

    @property
    def can_move(self) -> bool | None:
        """Now, to the next minor version, with a way on from there."""
        answers = {each.allows(self.stages[0].before) for each in self.verdicts} if self.stages else {None}
        return False if False in answers else None if None in answers or not self.has_all else True

    @property
    def blockers(self) -> list[Verdict]:
        """Those that keep the cluster from its next move, for a reason of their own."""
        stopped = (
            each for each in self.verdicts if self.stages and each.allows(self.stages[0].before) is False
        )
        return [each for each in stopped if not each.is_held_by_a_neighbour]

    @property
    def verdicts(self) -> list[Verdict]:
        return [*filter(None, [self.olm]), *self.operators]

    def document(self) -> Obj:
        return {
            "kubernetes": self.kubernetes and dotted(self.kubernetes),
            "openshift": self.request.openshift and dotted(self.request.openshift),
            "canMove": self.can_move,
            "olm": self.olm and self.olm.document(),
            "operators": [each.document() for each in self.operators],
            "findings": [
                each.document() for each in (*(self.olm.findings if self.olm else ()), *self.findings)
            ],
        }


def check_readiness(cluster: ClusterReader, catalogs: CatalogReader, request: ReadinessRequest) -> Readiness:
    namespace, for_v1 = request.namespace, request.for_v1
    reader, olm_reader = read_subscriptions(cluster, namespace), Reader(cluster, lenient=True)
    for kind in (INSTALL_PLAN, OPERATOR_GROUP, *([OPERATOR_CONDITION] * for_v1)):
        reader.items(kind, reader.namespace or "")
    reader.items(CSV, cached=True, record_failure=False)
    reader.items(CATALOG, record_failure=False)
    read_extensions(reader)
    read_olm(olm_reader, namespace)
    upgrade = _cluster_upgrade(cluster, request, is_openshift=olm_reader.namespace == OPENSHIFT_NAMESPACE)
    verdicts = _Checker(reader, catalogs, upgrade, for_v1=for_v1).verdicts()
    findings, scheduler = what_is_left_out(reader, namespace), None
    olm = olm_reader.answer(partial(_of_olm, upgrade)) if upgrade else None
    if upgrade:
        operators = OlmSnapshot.of(reader.snapshot()).operators(reader.namespace)
        used = {each.catalog_ref for each in operators}
        reader.get(*(used - reader.snapshot().objects.keys()), record_failure=False)
        stages = stages_of(
            upgrade, request.openshift, reader.snapshot(), used, catalogs, request.next_catalogs
        )
        (scheduler := UpgradeScheduler(reader, stages, operators)).schedule()
        verdicts, olm = (
            [_with_schedule(each, scheduler) for each in verdicts],
            olm and _with_schedule(olm, scheduler),
        )
        findings += _catalog_findings(stages, used)
        if not upgrade.present and request.openshift:
            message = "the cluster's version is unknown, so only the last move is planned"
            findings.append(warning(Code.UNKNOWN_VERSION, message))
        if upgrade.target > KNOWN_UNTIL:
            message = (
                f"beyond Kubernetes {dotted(KNOWN_UNTIL)}, only the removals announced by then are known"
            )
            findings.append(warning(Code.UNKNOWN_VERSION, message))
    return Readiness(
        request=request,
        kubernetes=upgrade.target if upgrade else None,
        olm=olm,
        operators=sorted(verdicts, key=lambda each: (each.namespace, each.name)),
        findings=findings + [olm_v1.MIGRATION_NOTE] * for_v1,
        scheduler=scheduler,
        has_all=reader.namespace is None and reader.snapshot().knows(SUBSCRIPTION),
    )


def _cluster_upgrade(
    cluster: ClusterReader, request: ReadinessRequest, *, is_openshift: bool
) -> KubernetesUpgrade | None:
    present, target = cluster.kubernetes_version(), request.kubernetes
    if request.openshift:
        target = kubernetes_of(request.openshift)
        if present and target <= present:
            like = "at" if is_openshift else f"at Kubernetes {dotted(present)}, that of"
            raise AlreadyThereError(
                f"this cluster is already {like} OpenShift {dotted(openshift_of(present))}",
                "name a later version, or leave --openshift out to check the next one",
            )
    elif not (target or request.for_v1):
        if not present:
            raise OlmError(
                "the cluster's version is unknown", "name the next with --kubernetes, such as 1.35"
            )
        target = (present[0], present[1] + 1)
    return target and KubernetesUpgrade(
        present=present, target=target, is_openshift=is_openshift or bool(request.openshift)
    )


def _with_schedule(verdict: Verdict, scheduler: UpgradeScheduler) -> Verdict:
    """Nothing can be scheduled for OLM itself, or for a CSV that has no Subscription."""
    schedule = scheduler.schedules.get(SUBSCRIPTION.ref(verdict.name, verdict.namespace))
    if not schedule:
        return replace(verdict, has_schedule=verdict.ready)
    moves = [*(each.name for each in scheduler.stages[1:]), None]
    # A switch is part of the hop that follows it.
    steps = (
        step
        for step, following in zip_longest(schedule.steps, schedule.steps[1:])
        if step.hop or not (following and following.hop and following.stage == step.stage)
    )
    findings = (replace(each, ref=each.ref or schedule.operator.ref) for each in schedule.findings)
    return replace(
        verdict,
        findings=apply_overrides([*verdict.findings, *findings]),
        steps=tuple(
            {"before": moves[each.stage], "channel": each.channel or None, "to": each.version}
            for each in steps
        ),
        package=schedule.operator.package_name,
        has_schedule=schedule.exists,
        is_held_by_a_neighbour=schedule.is_held_by_a_neighbour,
    )


def _stage_plans(scheduler: UpgradeScheduler) -> Iterator[StagePlan]:
    stages, channels = (
        scheduler.stages,
        {ref: each.operator.channel_name for ref, each in scheduler.schedules.items()},
    )
    used = {each.operator.catalog_ref for each in scheduler.schedules.values()}
    by_stage = grouped(
        (each for each in scheduler.steps if not each.is_dependency), lambda each: [each.stage]
    )
    for at, stage in enumerate(stages):
        targets = []
        for ref, steps in sorted(grouped(by_stage.get(at, ()), lambda each: [each.subscription]).items()):
            hops, channel = [each.hop for each in steps if each.hop], steps[-1].channel
            to = Destination.along(hops, steps[-1].version, channel)
            targets.append(f"{ref.path}={to.text(channels.get(ref, ''))}")
            channels[ref] = channel
        yield StagePlan(
            at=stage.name,
            before=stages[at + 1].name if stages[at + 1 :] else None,
            new_catalogs={ref.name: source for ref, source in stage.new_catalogs.items() if ref in used},
            targets=targets,
        )


def _catalog_findings(stages: list[Stage], used: set[Ref]) -> Iterator[Finding]:
    for stage, catalog in ((own, each) for own in stages for each in own.new_catalogs if each in used):
        for problem in stage.reader_of(catalog).failures:
            fix = f"give --next-catalog {stage.name}:{catalog.name}=SOURCE"
            # A dump that lacks the CatalogSource gives no reason to think that the catalog changes.
            yield (warning if catalog in stage.unseen else error)(
                Code.CANNOT_READ, f"for {stage.name}, {problem.message}", catalog, fix
            )
    if stages[-1].arrival.is_openshift and (
        same := sorted(each.name for each in used - stages[-1].readers.keys())
    ):
        message = f"these catalogs are taken to stay as they are: {some(same, 5)}"
        yield info(Code.LEFT_ALONE, message, None, "if you will replace one, give --next-catalog NAME=SOURCE")


def _of_olm(upgrade: KubernetesUpgrade, snapshot: Snapshot) -> Verdict | None:
    facts = known_facts()
    installation = installation_of(snapshot, facts)
    if not installation.namespace:
        return None
    version = installation.version
    is_known = version in facts.tags or upgrade.is_openshift  # the platform upgrades its own
    manifests = tuple(
        inventory_refs(facts, installation.namespace, version if version in facts.tags else None)
    )
    candidate = OperatorVersion(
        version=version or "",
        bundle=Bundle(own_csv(snapshot) or {}),
        properties=BundleProperties(),
        manifests=manifests,
    )
    findings = kubernetes_findings(candidate, upgrade)
    if not is_known:
        findings.append(
            warning(Code.MANIFESTS_UNKNOWN, "OLM's release is not a known one, nor are its manifests")
        )
    return Verdict(name="OLM", namespace=installation.namespace, version=version, findings=tuple(findings))


class _Checker:
    """Gives each operator its verdict."""

    def __init__(
        self, reader: Reader, catalogs: CatalogReader, upgrade: KubernetesUpgrade | None, *, for_v1: bool
    ) -> None:
        self._reader, self._catalogs, self._upgrade, self._for_v1 = reader, catalogs, upgrade, for_v1
        self._scope = CatalogScope(reader.cluster)

    def verdicts(self) -> list[Verdict]:
        subscribed, unsubscribed = self._reader.answer(self._as_installed)
        read_graphs(self._catalogs, (each for each, verdict in subscribed.items() if verdict.ready is False))
        return [*(self._with_first_fit(*pair) for pair in subscribed.items()), *unsubscribed]

    def _as_installed(self, read: Snapshot) -> tuple[dict[Operator, Verdict], list[Verdict]]:
        snapshot, namespace = OlmSnapshot.of(read), self._reader.namespace
        return (
            {each: self._of_operator(each) for each in snapshot.operators(namespace)},
            [self._of_csv(snapshot, csv, None) for csv in snapshot.unsubscribed_csvs(namespace)],
        )

    def _of_operator(self, operator: Operator) -> Verdict:
        if operator.csv:
            return self._of_csv(operator.snapshot, operator.csv, operator)
        unknown = warning(
            Code.MANIFESTS_UNKNOWN, "it has no CSV to judge", None, command("doctor", operator.ref)
        )
        return Verdict(
            name=operator.ref.name, namespace=operator.ref.namespace, version=None, findings=(unknown,)
        )

    def _of_csv(self, snapshot: OlmSnapshot, csv: Obj, operator: Operator | None) -> Verdict:
        candidate = _installed(snapshot, csv)
        findings = [*self._of_version(candidate)]
        findings += olm_v1.install_findings(snapshot, csv, operator) if self._for_v1 else ()
        return Verdict(
            name=operator.ref.name if operator else name_of(csv),
            namespace=namespace_of(csv),
            version=candidate.version,
            findings=apply_overrides(replace(each, ref=each.ref or Ref.of(csv)) for each in findings),
        )

    def _with_first_fit(self, operator: Operator, verdict: Verdict) -> Verdict:
        """Adds the first version on its upgrade path that would be ready, if its own version is not."""
        if not (operator.csv and errors(self._of_version(_installed(operator.snapshot, operator.csv)))):
            return verdict
        path = find_path(operator, self._catalogs, self._reader.cluster, Destination(), self._scope)
        fit, fix = None, None
        message = "no version on its path is fit" if path.is_complete else "the rest of its path is unknown"
        prefetch_bundles(self._catalogs, operator.namespace, path.hops)
        for hop in path.hops:
            bundle = bundle_of(self._reader, self._catalogs, operator.namespace, hop)
            if bundle is None:
                message = (
                    f"the manifests of {hop.version} cannot be read yet; it is the first that may be fit"
                )
                break
            candidate = OperatorVersion.offered(bundle, hop.entry.properties if hop.entry else None)
            if not errors(self._of_version(candidate)):
                fit, message = hop.version, f"{hop.version} is the first version on its path that is fit"
                fix = command("operator plan", operator.ref, f"--to={fit}")
                break
        note = info(Code.FIT_VERSION, message, Ref.of(operator.csv), fix)
        failed = [] if fit else self._catalogs.registry_findings()
        return replace(verdict, first_fit=fit, findings=(*verdict.findings, *failed, note))

    def _of_version(self, candidate: OperatorVersion) -> Iterator[Finding]:
        yield from kubernetes_findings(candidate, self._upgrade) if self._upgrade else ()
        yield from olm_v1.bundle_findings(candidate) if self._for_v1 else ()


def _installed(snapshot: OlmSnapshot, csv: Obj) -> OperatorVersion:
    return OperatorVersion.installed(csv, snapshot.in_namespace(namespace_of(csv)).steps_for(name_of(csv)))
