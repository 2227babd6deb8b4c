"""Whether an operator is in a state to be changed."""

import re
from collections.abc import Iterator
from contextlib import suppress

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.catalog_reader import CatalogReader, read_graphs
from kubectl_olm.catalogs.graph import Graph
from kubectl_olm.catalogs.resolver import in_order_of_preference
from kubectl_olm.kube.errors import NotRecordedError
from kubectl_olm.kube.finding import Finding, describe, error, fix_options, kubectl, patch, warning
from kubectl_olm.kube.health.evidence import quoted
from kubectl_olm.kube.objects import Obj, dig, list_at, name_of, namespace_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.kube.snapshot import Snapshot
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.csvs import phase_of, version_of
from kubectl_olm.olm.kinds import OPERATOR_CONDITION
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.other_owners import is_under_operator_policy, subscription_owner
from kubectl_olm.olm.properties import BundleProperties, Gvk, Requirement, properties_of
from kubectl_olm.olm.subscriptions import command


def owner_findings(subscription: Obj, *, edits_it: bool = True) -> Iterator[Finding]:
    """Most owners have no say in a change that leaves the Subscription as it is, such as an approval."""
    if (owner := subscription_owner(subscription)) and (edits_it or is_under_operator_policy(subscription)):
        tool, ref, mark = one_line(owner[0]), Ref.of(subscription), owner[1]
        message = f"{tool} manages {ref} (it has {mark}), and would undo or fight the change"
        yield error(
            Code.MANAGED_ELSEWHERE, message, ref, f"change it through {tool}; or --allow managed-elsewhere"
        )


def state_findings(operator: Operator) -> Iterator[Finding]:
    """OLM replaces only a CSV that has succeeded."""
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
    if operator.failed_condition("ResolutionFailed"):
        message = (
            f"OLM could not resolve its namespace: {quoted(operator.failed_condition('ResolutionFailed'))}"
        )
        yield warning(Code.RESOLUTION_FAILED, message, ref, doctor)


def upgradeable_findings(snapshot: Snapshot, csv: Obj) -> Iterator[Finding]:
    """The running version may forbid its upgrade. OLM sees that only after it has changed the CRDs."""
    ref = OPERATOR_CONDITION.ref(name_of(csv), namespace_of(csv))
    held = snapshot.get(ref)
    overrides, said = (
        [each for each in list_at(held, *place) if dig(each, "type") == "Upgradeable"]
        for place in (("spec", "overrides"), ("status", "conditions"))
    )
    for each in (overrides or said)[:1]:
        is_stale = not overrides and each.get("observedGeneration", 0) != dig(held, "metadata", "generation")
        if each.get("status") == "False" or is_stale:
            why = quoted(each) if each.get("status") == "False" else "its OperatorCondition is out of date"
            message = f"the running version forbids an upgrade: {why}"
            yield error(Code.UPGRADE_HELD, message, ref, f"wait until it lifts that; {describe(ref)}")


def dependent_findings(csvs: list[Obj], old: Obj, new: Obj | None) -> Iterator[Finding]:
    """Operators that need what only `old` gives. A package is needed within a namespace, an API anywhere."""
    before, after = properties_of(old), properties_of(new) if new else BundleProperties()
    others = {Ref.of(each): properties_of(each) for each in csvs if Ref.of(each) != Ref.of(old)}

    def is_lost(need: Requirement, namespace: str) -> bool:
        is_near = namespace == namespace_of(old)
        elsewhere = (properties for ref, properties in others.items() if ref.namespace == namespace)
        return (
            (is_near or isinstance(need, Gvk))
            and before.meets(need)
            and not any(each.meets(need) for each in (after, *elsewhere))
        )

    for ref, properties in others.items():
        if lost := sorted(str(need) for need in properties.requires if is_lost(need, ref.namespace)):
            message = one_line(f"{ref} depends on {join(lost)}, which would go")
            yield error(
                Code.OTHER_OPERATORS, message, ref, "remove that operator first, or --allow other-operators"
            )


def blockers_among(
    neighbours: list[Operator], group: Obj | None, catalogs: CatalogReader, scope: CatalogScope
) -> Iterator[Finding]:
    """OLM's own word may be out of date, so it counts only where the neighbour's catalog cannot be read."""
    graphs = read_graphs(catalogs, neighbours)
    for neighbour in neighbours:
        ref, key = neighbour.ref, (neighbour.catalog_ref, neighbour.package_name)
        why = scope.why_unusable(neighbour.catalog_ref, ref.namespace, group)
        why = why or (_flaw_in(graphs[key], neighbour) if key in graphs else _blame_by_olm(neighbour))
        if why:
            message = f"OLM resolves nothing in namespace {ref.namespace} because of {ref}: {why}"
            fix = fix_options(
                _to_another_channel(graphs.get(key), neighbour)
                or f"to find what it can follow instead: {command('doctor', ref)}",
                f"or let that operator run on without updates: {kubectl('delete', ref)}",
            )
            yield error(Code.RESOLUTION_FAILED, one_line(message, 2000), ref, fix)


def _flaw_in(graph: Graph | None, neighbour: Operator) -> str | None:
    channel, package = neighbour.spec.get("channel"), neighbour.package_name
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


def _blame_by_olm(neighbour: Operator) -> str | None:
    """Not "from catalog": OLM says that too while a catalog's pod restarts."""
    said = str(neighbour.failed_condition("ResolutionFailed").get("message"))
    name = re.escape(neighbour.ref.name)
    blame = re.search(rf"no operators found (in|with) [^,]*? subscription {name}(?![\w.-])", said)
    return blame[0] if blame else None


def _to_another_channel(graph: Graph | None, neighbour: Operator) -> str | None:
    """One that OLM can resolve; by choice one that has the installed CSV, or replaces it."""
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
