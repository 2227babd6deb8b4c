"""Installed operators, their upgrade plans, and the packages that catalogs offer."""

from collections import Counter
from itertools import pairwise

from kubectl_olm.base.codes import Code
from kubectl_olm.base.text import count, join
from kubectl_olm.cli.output.console import Console
from kubectl_olm.cli.output.formats import Page, code, drawing
from kubectl_olm.cli.output.plans import (
    add_risks,
    add_rollback,
    cluster_name,
    page_state,
    show_changes,
    show_cluster,
    show_plan_findings,
)
from kubectl_olm.kube.finding import Finding, warning
from kubectl_olm.kube.objects import Obj, name_of
from kubectl_olm.olm.addon import deployment_specs
from kubectl_olm.olm.packages import CatalogPackage
from kubectl_olm.olm.subscriptions import command
from kubectl_olm.subjects.operators.listing import Row
from kubectl_olm.subjects.operators.plan import OperatorPlan

_REVERSIBILITY = {True: "can be undone", False: "ONE-WAY", None: "checked when its turn comes"}


def show_operators(console: Console, rows: list[Row], findings: list[Finding]) -> None:
    def cells(row: Row) -> tuple[object, ...]:
        versions = (each or "-" for each in (row.channel, row.installed, row.next, row.head))
        return row.namespace, row.name, *versions, "yes" if row.healthy else "NO", join(row.holds) or "-"

    if rows:
        console.table(
            [
                ("NAMESPACE", "NAME", "CHANNEL", "RUNS", "NEXT", "HEAD", "HEALTHY", "HELD BY"),
                *map(cells, rows),
            ]
        )
    else:
        console.line("No Subscription or CSV was found." if findings else "No operator is installed.")


def route_headline(route: OperatorPlan) -> str:
    operator, path = route.operator, route.path
    versions = " -> ".join(dict.fromkeys((operator.version or "(not installed)", route.to or "(unknown)")))
    hops = count(len(path.hops), "hop") + ("" if path.is_complete else " known")
    return f"{operator.ref.name} {versions} in namespace {operator.ref.namespace}, {hops}"


def show_route(console: Console, route: OperatorPlan, cluster: Obj, *, diff: bool) -> None:
    operator, path = route.operator, route.path
    show_cluster(console, cluster)
    console.line(route_headline(route), "Operator: ", "bold")
    labels = [f"  {start or 'nothing'} -> {hop.version}" for start, hop, _ in route.hops]
    channel = operator.channel_name
    if labels:
        console.line()
    for label, (_, hop, checked) in zip(labels, route.hops, strict=True):
        switch = f"; switches to channel {hop.channel}" if hop.channel != channel else ""
        console.line(
            _REVERSIBILITY[checked.is_reversible] + switch, label.ljust(max(map(len, labels)) + 3), "bold"
        )
        channel = hop.channel
        for ref, changes in checked.changes:
            console.line(ref, "    ")
            show_changes(console, changes)
    if path.channel != channel:
        console.line(f"then it switches to channel {path.channel}", "  ")
    show_plan_findings(console, route.findings, diff=diff)


def route_graph(route: OperatorPlan, form: str) -> str:
    """Draws the channels used, with the upgrade path in bold. A skipRange is drawn only if on the path."""
    operator, path = route.operator, route.path
    channels = {operator.channel_name, path.channel}
    entries = [
        each
        for each in (path.graph.entries if path.graph else ())
        if each.channel in channels or "" in channels
    ]
    names = [*([name_of(operator.csv)] if operator.csv else []), *(hop.name for hop in path.hops)]
    labels = {each.name: [each.version] for each in entries} | {hop.name: [hop.version] for hop in path.hops}
    if operator.csv:
        labels[names[0]] = [str(operator.version), "installed"]
    edges = {
        (old, each.name): False for each in entries for old in (each.replaces, *each.skips) if old in labels
    }
    return drawing(labels, edges | dict.fromkeys(pairwise(names), True), form)


def route_page(route: OperatorPlan, cluster: Obj, next_command: str | None) -> Page:
    page, csv = Page(route_headline(route)), route.operator.csv
    page.facts(
        {"Cluster": cluster_name(cluster), "State": page_state(route.findings, has_work=route.has_work)}
    )
    if route.hops:
        page.section("What changes")
        hops = (
            (start or "nothing", hop.version, hop.channel or "-", _REVERSIBILITY[checked.is_reversible])
            for start, hop, checked in route.hops
        )
        page.table(("From", "To", "Channel", "Rollback"), hops)
        changed = ((hop, *pair) for _, hop, checked in route.hops for pair in checked.changes)
        page.bullets(
            f"{code(hop.version)} {code(ref)} {code(each)}"
            for hop, ref, changes in changed
            for each in changes
        )
        page.section("What restarts")
        names = deployment_specs(csv) if csv else ()
        page.bullets((f"The pods of {code(name)}, at each hop" for name in names), "Nothing runs yet.")
        page.paragraph("What a new version does to the things that it manages is up to that version.")
    unchecked = [hop.version for _, hop, checked in route.hops if checked.is_reversible is None]
    message = f"the manifests of {join(unchecked)} cannot be read yet; each is checked when its turn comes"
    add_risks(page, [*route.findings, *[warning(Code.MANIFESTS_UNKNOWN, message)] * bool(unchecked)])
    if route.hops:
        add_rollback(page, route.findings, command("operator rollback", route.operator.ref))
    if next_command:
        page.section("Next")
        page.command(next_command)
    return page


def overlapping(packages: list[CatalogPackage]) -> set[str]:
    return {name for name, number in Counter(package.name for package in packages).items() if number > 1}


def show_packages(console: Console, packages: list[CatalogPackage], shared: set[str]) -> None:
    def row(package: CatalogPackage) -> tuple[object, ...]:
        channels = (
            f"{each.name}{' (default)' if each.name == package.default_channel else ''} {each.version}"
            for each in package.channels
        )
        priority = "?" if package.priority is None else package.priority
        return (
            package.name + (" *" if package.name in shared else ""),
            package.catalog.path,
            priority,
            ", ".join(channels),
        )

    if not packages:
        console.line("No catalog offers any package.")
        return
    console.table([("PACKAGE", "CATALOG", "PRIORITY", "CHANNELS"), *map(row, packages)])
    if any(package.name in shared for package in packages):
        console.line()
        console.line(
            "Offered by several catalogs. A Subscription gets the catalog"
            " that it names; a dependency comes from"
            " its dependent's catalog, else from the one with the highest priority.",
            "* ",
        )
