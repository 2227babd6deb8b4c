"""The other Subscriptions of a namespace. While OLM cannot resolve one of them, it resolves none."""

import re
from collections.abc import Iterator
from contextlib import suppress

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.base.text import join, one_line
from kubectl_olm.catalogs.catalog_reader import CatalogReader, read_graphs
from kubectl_olm.catalogs.graph import Graph
from kubectl_olm.catalogs.resolver import in_order_of_preference
from kubectl_olm.kube.finding import Finding, error, fix_options, kubectl, patch
from kubectl_olm.kube.objects import Obj
from kubectl_olm.olm.catalogs import CatalogScope
from kubectl_olm.olm.operators import Operator
from kubectl_olm.olm.subscriptions import command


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
