"""Checks that an operator may be changed now: its state, who manages it, and the operators around it."""

import re
from collections.abc import Iterator
from contextlib import suppress

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.catalog_reader import CatalogReader, read_graphs
from kubectl_olm.catalogs.graph import Graph
from kubectl_olm.catalogs.resolver import in_order_of_preference
from kubectl_olm.kube import kinds
from kubectl_olm.kube.errors import NotRecordedError
from kubectl_olm.kube.finding import Finding, describe, error, fix_options, kubectl, patch, warning
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import Obj, dig, list_at, name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.csvs import phase_of, version_of
from kubectl_olm.olm.kinds import OPERATOR_CONDITION
from kubectl_olm.olm.operators import OlmSnapshot, Operator
from kubectl_olm.olm.other_owners import is_under_operator_policy, subscription_owner
from kubectl_olm.olm.pins import is_pin
from kubectl_olm.olm.properties import BundleProperties, Gvk, Requirement, properties_of
from kubectl_olm.olm.subscriptions import command


def owner_findings(subscription: Obj, *, edits_it: bool = True) -> Iterator[Finding]:
    """Refuses to edit a Subscription that another tool manages. Most such tools allow a mere approval."""
    if (owner := subscription_owner(subscription)) and (edits_it or is_under_operator_policy(subscription)):
        tool, ref, mark = one_line(owner[0]), Ref.of(subscription), owner[1]
        message = f"{tool} manages {ref} (it has {mark}), and would undo or fight the change"
        yield error(
            Code.MANAGED_ELSEWHERE, message, ref, f"change it through {tool}; or --allow managed-elsewhere"
        )


def state_findings(operator: Operator) -> Iterator[Finding]:
    """What in the operator's state delays or stops an upgrade. OLM replaces only a Succeeded CSV."""
    doctor, ref, csv = command("doctor", operator.ref), operator.ref, operator.csv
    if operator.has_failed_plan or operator.has_lost_plan:
        fate = "has failed" if operator.has_failed_plan else "is gone"
        message = f"its InstallPlan {fate}; an upgrade replaces it"
        yield warning(Code.INSTALL_PLAN_STALE, message, ref)
    elif operator.has_old_catalog_plan:
        catalogs = join(each.path for each in operator.former_catalogs)
        message = f"its InstallPlan dates from before the move away from catalog {catalogs}"
        yield warning(Code.INSTALL_PLAN_STALE, one_line(f"{message}; an upgrade replaces it"), ref)
    elif operator.incoming_csv:
        message = f"OLM has not finished its hop to {version_of(operator.incoming_csv)}"
        yield error(Code.CSV_NOT_SUCCEEDED, message, ref, f"wait, or ask why: {doctor}")
    elif csv and phase_of(csv) != "Succeeded":
        yield error(
            Code.CSV_NOT_SUCCEEDED, f"{Ref.of(csv)} is {phase_of(csv) or 'new'}, not Succeeded", ref, doctor
        )
    elif not operator.is_known:
        yield error(Code.CANNOT_READ, f"the CSV or InstallPlan of {ref} is {NotRecordedError.REASON}", ref)
    elif not (csv or operator.pending):
        yield error(Code.NOT_INSTALLED_YET, "it has no CSV, and no InstallPlan awaits approval", ref, doctor)
    if failure := operator.failed_condition("ResolutionFailed"):
        yield unresolved(ref.namespace, quoted(failure))


def unresolved(namespace: str, why: str) -> Finding:
    """Equal for all its operators, so that it is shown once, though OLM writes it on each Subscription."""
    message = f"OLM cannot resolve the operators of namespace {namespace}: {why}"
    return warning(
        Code.RESOLUTION_FAILED, message, kinds.NAMESPACE.ref(namespace), f"kubectl olm doctor -n {namespace}"
    )


def upgradeable_findings(snapshot: Snapshot, csv: Obj) -> Iterator[Finding]:
    """Reports Upgradeable=False in the OperatorCondition. OLM sees that only after changing the CRDs."""
    ref = OPERATOR_CONDITION.ref(name_of(csv), namespace_of(csv))
    condition = snapshot.get(ref)
    overrides, reported = (
        [each for each in list_at(condition, *place) if dig(each, "type") == "Upgradeable"]
        for place in (("spec", "overrides"), ("status", "conditions"))
    )
    for each in (overrides or reported)[:1]:
        is_stale = not overrides and each.get("observedGeneration", 0) != dig(
            condition, "metadata", "generation"
        )
        if each.get("status") == "False" or is_stale:
            why = quoted(each) if each.get("status") == "False" else "its OperatorCondition is out of date"
            message = f"the running version forbids an upgrade: {why}"
            yield error(Code.UPGRADE_HELD, message, ref, f"wait until it lifts that; {describe(ref)}")


def dependent_findings(csvs: list[Obj], old: Obj, new: Obj | None) -> Iterator[Finding]:
    """Names the operators that depend on what only `old` provides: a package in its namespace, or an API."""
    before, after = properties_of(old), properties_of(new) if new else BundleProperties()
    others = {
        Ref.of(each): properties_of(each) for each in csvs if Ref.of(each) != Ref.of(old) and not is_pin(each)
    }

    def is_lost(need: Requirement, namespace: str) -> bool:
        is_same_namespace = namespace == namespace_of(old)
        elsewhere = (properties for ref, properties in others.items() if ref.namespace == namespace)
        return (
            (is_same_namespace or isinstance(need, Gvk))
            and before.meets(need)
            and not any(each.meets(need) for each in (after, *elsewhere))
        )

    for ref, properties in others.items():
        if lost := sorted(str(need) for need in properties.requires if is_lost(need, ref.namespace)):
            message = one_line(f"{ref} depends on {join(lost)}, which would go")
            yield error(
                Code.OTHER_OPERATORS, message, ref, "remove that operator first, or --allow other-operators"
            )


def delayed_neighbour_findings(snapshot: Snapshot, ref: Ref) -> Iterator[Finding]:
    """Warns that the first Manual Subscription in a namespace makes all its InstallPlans need approval."""
    others = [each for each in OlmSnapshot.of(snapshot).operators(ref.namespace) if each.ref != ref]
    if others and all(each.is_automatic for each in others):
        names = join(each.ref.name for each in others)
        message = f"while {ref} is Manual, the upgrades of {names} wait for approval too"
        yield warning(Code.LEFT_MANUAL, message, ref)


def blocking_neighbour_findings(
    neighbours: list[Operator], group: Obj | None, catalogs: CatalogReader, scope: CatalogScope
) -> Iterator[Finding]:
    """Names the Subscriptions that OLM cannot resolve, since then it resolves none in their namespace.

    OLM's ResolutionFailed condition may be out of date, so it counts only if the catalog cannot be read.
    """
    graphs = read_graphs(catalogs, neighbours)
    for neighbour in neighbours:
        ref, key = neighbour.ref, (neighbour.catalog_ref, neighbour.package_name)
        why = scope.why_unusable(neighbour.catalog_ref, ref.namespace, group)
        why = why or (_why_unresolvable(graphs[key], neighbour) if key in graphs else _why_by_olm(neighbour))
        if why:
            message = f"OLM resolves nothing in namespace {ref.namespace} because of {ref}: {why}"
            fix = fix_options(
                _suggest_channel(graphs.get(key), neighbour)
                or f"to find what it can follow instead: {command('doctor', ref)}",
                f"or let that operator run on without updates: {kubectl('delete', ref)}",
            )
            yield error(Code.RESOLUTION_FAILED, one_line(message, 2000), ref, fix)


def _why_unresolvable(graph: Graph | None, neighbour: Operator) -> str | None:
    channel, package = neighbour.channel_name, neighbour.package_name
    if graph is None:
        return f"catalog {neighbour.catalog_ref.path} has no package {package}"
    if channel and channel not in graph.channels:
        return f"package {package} has no channel {channel}; it has {join(graph.channels)}"
    channels = [graph.entries_of(each) for each in ([channel] if channel else graph.channels)]
    if (starting := neighbour.spec.get("startingCSV")) and not neighbour.status.get("installedCSV"):
        is_offered = any(each.name == starting for entries in channels for each in entries)
        return None if is_offered else f"its channel has no {starting}, which is its startingCSV"
    try:
        for entries in channels:
            in_order_of_preference(entries)
    except OlmError as problem:
        return problem.message
    return None


def _why_by_olm(neighbour: Operator) -> str | None:
    """The part of ResolutionFailed that names it. Not "from catalog", which a restarting pod causes too."""
    said = str(neighbour.failed_condition("ResolutionFailed").get("message"))
    name = re.escape(neighbour.ref.name)
    blame = re.search(rf"no operators found (in|with) [^,]*? subscription {name}(?![\w.-])", said)
    return blame[0] if blame else None


def _suggest_channel(graph: Graph | None, neighbour: Operator) -> str | None:
    """The command that moves it to a valid channel, preferably one that has or replaces its CSV."""
    installed, present = neighbour.status.get("installedCSV"), neighbour.spec.get("channel")
    leads_on = {}
    for channel in graph.channels if graph and installed else ():
        with suppress(OlmError):
            entries = in_order_of_preference(graph.entries_of(channel)) if graph else ()
            leads_on[channel] = any(installed in (each.name, each.replaces, *each.skips) for each in entries)
    leads_on.pop(str(present), None)
    if not leads_on:
        return None
    best = max(leads_on, key=leads_on.__getitem__)
    return f"move it to channel {one_line(best)}: {patch(neighbour.ref, spec={'channel': best})}"
