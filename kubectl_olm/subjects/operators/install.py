"""Proposes the first run of an install: a namespace, an OperatorGroup and a Manual Subscription.

The second run approves OLM's InstallPlan, like any hop.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import count, join, one_line
from kubectl_olm.catalogs.bundle_checks import mode_findings
from kubectl_olm.catalogs.catalog_reader import CatalogReader, CatalogUnreadableError
from kubectl_olm.catalogs.resolution import Subscribed
from kubectl_olm.engine.history.lock import MANAGED_BY_LABELS
from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube import kinds
from kubectl_olm.kube.cluster import ClusterReader
from kubectl_olm.kube.finding import Finding, error
from kubectl_olm.kube.objects import Obj, dig, map_at, name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.approval import as_manual, chose_automatic
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.groups import install_modes, modes_needed_by, targets_of
from kubectl_olm.olm.kinds import CSV, OPERATOR_GROUP, SUBSCRIPTION
from kubectl_olm.olm.operators import OlmSnapshot
from kubectl_olm.olm.packages import CatalogPackage, matching, read_packages, the_only
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.olm.v1 import read_extensions, run_by_v1
from kubectl_olm.subjects.operators.actions.pins import temporary_pin_steps
from kubectl_olm.subjects.operators.baseline import OperatorBaseline
from kubectl_olm.subjects.operators.checks.assessment import labelled
from kubectl_olm.subjects.operators.checks.preconditions import (
    blocking_neighbour_findings,
    delayed_neighbour_findings,
)
from kubectl_olm.subjects.operators.path import Destination
from kubectl_olm.subjects.operators.schedule import pins_for_install
from kubectl_olm.subjects.operators.subject import new_goal, propose, reader_for_proposal

_WATCHES = {"own": "OwnNamespace", "all": "AllNamespaces"}


@dataclass(frozen=True, kw_only=True)
class ChosenBundle:
    package: CatalogPackage
    channel: str
    csv: str
    version: str | None  # None if only OLM can tell
    modes: tuple[str, ...]  # its install modes; empty if only its InstallPlan will tell
    head_modes: tuple[str, ...]
    is_head: bool


def choose_bundle(
    cluster: ClusterReader,
    catalogs: CatalogReader,
    name: str,
    namespace: str,
    catalog: str | None,
    to: Destination,
) -> ChosenBundle:
    """Finds the version to install: the one that is asked for, or else the channel's head."""
    offers = read_packages(cluster, namespace, "", name) or read_packages(cluster, namespace, "")
    package = the_only(matching(list(offers), name, catalog))
    channels = {each.name: each for each in package.channels}
    if (channel := channels.get(to.channel or package.default_channel)) is None:
        raise OlmError(
            f"package {name} has no channel {to.channel}; it has {join(channels)}", code=Code.WRONG_CHANNEL
        )
    head = ChosenBundle(
        package=package,
        channel=channel.name,
        csv=channel.csvs[0],
        version=channel.version,
        modes=channel.modes,
        head_modes=channel.modes,
        is_head=True,
    )
    if to.version in (None, channel.version):
        return head
    try:
        graph = catalogs.graphs(package.catalog, [name])[name]
    except CatalogUnreadableError:
        graph = None
    # A startingCSV may name any entry of the channel, even one that no upgrade would stop at.
    offered = graph.entries_of(channel.name) if graph else ()
    entries = {each.version: each for each in offered if not each.properties.is_barred}
    csvs = {version: each.name for version, each in entries.items()} or channel.versions
    if to.version not in csvs:
        message = f"channel {channel.name} has no version {to.version} that OLM installs; it has {join(csvs)}"
        raise OlmError(one_line(message, 2000), code=Code.WRONG_STARTING_CSV)
    modes: tuple[str, ...] = ()
    with suppress(CatalogUnreadableError):
        for obj in catalogs.manifests(package.catalog, entries[to.version]) if entries else ():
            modes += install_modes(map_at(obj, "spec"))
    return replace(head, csv=csvs[to.version], version=to.version, modes=modes, is_head=False)


@dataclass(frozen=True, kw_only=True)
class NewSubscription:
    manifest: Obj
    choice: ChosenBundle
    watch: str | None = None
    others: Mapping[Ref, Obj] = field(
        default_factory=dict
    )  # its namespace and OperatorGroup, if they are missing

    @classmethod
    def to(
        cls, choice: ChosenBundle, namespace: str, watch: str | None, *, is_automatic: bool
    ) -> "NewSubscription":
        manifest = choice.package.subscription(namespace)
        manifest["spec"] |= {
            "channel": choice.channel,
            "startingCSV": choice.csv,
            "installPlanApproval": "Automatic" if is_automatic else "Manual",
        }
        return cls(manifest=manifest, choice=choice, watch=watch)


def propose_subscription(
    cluster: ClusterReader, catalogs: CatalogReader, wanted: NewSubscription, options: Options
) -> Proposal:
    ref, choice, watch = Ref.of(wanted.manifest), wanted.choice, wanted.watch
    reader, namespace = reader_for_proposal(cluster, ref.namespace), kinds.NAMESPACE.ref(ref.namespace)
    reader.get(namespace)
    read_extensions(reader)
    for kind in (SUBSCRIPTION, OPERATOR_GROUP):
        reader.items(kind)
    reader.items(CSV, ref.namespace)
    snapshot = reader.snapshot().strict()
    goal = new_goal(ref, Operation.PREPARE, None, None)
    for each in snapshot.all(SUBSCRIPTION, ref.namespace):
        if ref.name == name_of(each) or choice.package.name == dig(each, "spec", "name"):
            fix = f"to change its version: {command('operator plan', Ref.of(each))}"
            raise OlmError(f"{Ref.of(each)} exists already", fix, code=Code.ALREADY_INSTALLED)
    if snapshot.lacks(namespace):
        goal.contents[namespace] = wanted.others.get(namespace) or namespace.bare_object()
    live_groups = snapshot.all(OPERATOR_GROUP, ref.namespace)
    groups = live_groups or [obj for key, obj in wanted.others.items() if OPERATOR_GROUP.matches(key)]
    group = groups[0] if groups else _new_group(ref, choice, watch)
    if not live_groups:
        goal.contents[Ref.of(group)] = group
        goal.why_missing[Ref.of(group)] = (
            f"its operators watch {'all namespaces' if targets_of(group) == [''] else 'this namespace only'}"
        )
    created = tuple(goal.contents)
    goal.contents[ref] = as_manual(wanted.manifest)
    goal.why_missing[ref] = (
        f"{choice.csv} of channel {choice.channel} in catalog {choice.package.catalog.path}"
    )
    goal.findings = [
        *_group_findings(snapshot, groups, group, choice, watch),
        *delayed_neighbour_findings(snapshot, ref),
        *run_by_v1(snapshot, choice.package.name),
    ]
    scope = CatalogScope(cluster)
    if why := scope.why_unusable(choice.package.catalog, ref.namespace, group):
        goal.findings.append(error(Code.WRONG_CATALOG, one_line(why), ref))
    neighbours = OlmSnapshot.of(snapshot).in_namespace(ref.namespace)
    goal.findings += blocking_neighbour_findings(neighbours.operators, group, catalogs, scope)
    if Code.OTHER_OPERATORS not in options.allow:
        new = Subscribed(
            ref=ref,
            package=choice.package.name,
            catalog=choice.package.catalog,
            channel=choice.channel,
            csv=None,
            starting_csv=choice.csv,
        )
        pins = pins_for_install(neighbours, new, catalogs, scope)
        goal.steps += temporary_pin_steps(neighbours, pins)
    baseline = OperatorBaseline(
        subscription=None, created=created, was_automatic=chose_automatic(wanted.manifest)
    )
    return propose(reader, goal, baseline, options)


def _new_group(ref: Ref, choice: ChosenBundle, watch: str | None) -> Obj:
    """The narrowest OperatorGroup that suits this version and, if possible, the channel's head."""
    modes = {*choice.modes} & {*choice.head_modes} or {*(choice.modes or choice.head_modes)}
    is_own = watch == "own" or (watch is None and "OwnNamespace" in modes)
    metadata = {"name": ref.name, "namespace": ref.namespace, "labels": MANAGED_BY_LABELS}
    spec = {"spec": {"targetNamespaces": [ref.namespace]}} if is_own else {}
    return {
        "apiVersion": OPERATOR_GROUP.api_version,
        "kind": OPERATOR_GROUP.name,
        "metadata": metadata,
        **spec,
    }


def _group_findings(
    snapshot: Snapshot, groups: list[Obj], group: Obj, choice: ChosenBundle, watch: str | None
) -> Iterator[Finding]:
    """Checks that the OperatorGroup suits the operator, and overlaps no other install of it."""
    ref, needed = Ref.of(group), modes_needed_by(group)
    if len(groups) > 1:
        message = (
            f"namespace {ref.namespace} has {count(len(groups), 'OperatorGroup')}, and OLM needs exactly one"
        )
        yield error(Code.TOO_MANY_OPERATOR_GROUPS, message, ref, "kubectl olm doctor")
    elif watch and needed != {_WATCHES[watch]}:
        yield error(Code.CONFLICT, f"{ref} selects {join(sorted(needed))}, against --watch {watch}", ref)
    if choice.modes:
        yield from labelled(mode_findings(choice.modes, group), choice.csv)
    ours = set(targets_of(group))
    for other in snapshot.all(SUBSCRIPTION):
        theirs = {
            name for each in snapshot.all(OPERATOR_GROUP, namespace_of(other)) for name in targets_of(each)
        }
        if dig(other, "spec", "name") == choice.package.name and ("" in ours | theirs or ours & theirs):
            message = f"{Ref.of(other)} watches the same namespaces, and OLM would fail one of the two"
            yield error(Code.SECOND_COPY, message, Ref.of(other))
