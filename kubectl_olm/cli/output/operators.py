"""Operators and their routes as text."""

from itertools import pairwise

from kubectl_olm.base.text import count, join
from kubectl_olm.cli.output.console import Console
from kubectl_olm.cli.output.graphs import drawing
from kubectl_olm.cli.output.plans import show_changes, show_cluster, show_plan_findings
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.objects import Obj, name_of
from kubectl_olm.subjects.operators.listing import Row
from kubectl_olm.subjects.operators.route import Route

WAY_BACK = {True: "can be undone", False: "ONE-WAY", None: "checked when its turn comes"}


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


def route_headline(route: Route) -> str:
    operator, course = route.operator, route.course
    versions = " -> ".join(dict.fromkeys((operator.version or "(not installed)", route.to or "(unknown)")))
    hops = count(len(course.hops), "hop") + ("" if course.is_whole else " known")
    return f"{operator.ref.name} {versions} in namespace {operator.ref.namespace}, {hops}"


def show_route(console: Console, route: Route, cluster: Obj, *, diff: bool) -> None:
    operator, course = route.operator, route.course
    show_cluster(console, cluster)
    console.line(route_headline(route), "Operator: ", "bold")
    labels = [f"  {start or 'nothing'} -> {hop.version}" for start, hop, _ in route.legs]
    channel = operator.channel_name
    if labels:
        console.line()
    for label, (_, hop, checked) in zip(labels, route.legs, strict=True):
        switch = f"; switches to channel {hop.channel}" if hop.channel != channel else ""
        console.line(WAY_BACK[checked.is_reversible] + switch, label.ljust(max(map(len, labels)) + 3), "bold")
        channel = hop.channel
        for ref, changes in checked.changes:
            console.line(ref, "    ")
            show_changes(console, changes)
    if course.channel != channel:
        console.line(f"then it switches to channel {course.channel}", "  ")
    show_plan_findings(console, route.findings, diff=diff)


def route_graph(route: Route, form: str) -> str:
    """The channels on the way, with the path in bold. A skipRange is drawn only where the path takes it."""
    operator, course = route.operator, route.course
    channels = {operator.channel_name, course.channel}
    entries = [
        each
        for each in (course.graph.entries if course.graph else ())
        if each.channel in channels or "" in channels
    ]
    names = [*([name_of(operator.csv)] if operator.csv else []), *(hop.name for hop in course.hops)]
    labels = {each.name: [each.version] for each in entries} | {
        hop.name: [hop.version] for hop in course.hops
    }
    if operator.csv:
        labels[names[0]] = [str(operator.version), "installed"]
    edges = {
        (old, each.name): False for each in entries for old in (each.replaces, *each.skips) if old in labels
    }
    return drawing(labels, edges | dict.fromkeys(pairwise(names), True), form)
