"""A fleet's progress and results. To fit a screen, identical clusters share a row, and so do findings."""

import os
import re
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from kubectl_olm.base.text import count, join, some
from kubectl_olm.cli.output.console import Console, err, escaped, show_finding
from kubectl_olm.cli.output.formats import Page
from kubectl_olm.cli.output.operators import cells_of
from kubectl_olm.kube.finding import Finding, Severity
from kubectl_olm.kube.objects import grouped
from kubectl_olm.workflows.fleet.clusters import FleetEvents
from kubectl_olm.workflows.fleet.report import ClusterState, Drift, Report

_NAMES_SHOWN, _VARIANTS_SHOWN = 3, 2
# URLs, pod names and counts: what differs between clusters that have the same problem.
_PER_CLUSTER = re.compile(r"\S+://\S+|\S*-[a-z0-9]{5}\b|\b[0-9]+\b(?!\.)")
_MOST_ROWS = 12
_TAIL_BYTES = 400


def _names(contexts: list[str], *, in_full: bool) -> str:
    return join(contexts) if in_full else some(contexts, _NAMES_SHOWN)


def cluster_rows(reports: list[Report], *, in_full: bool) -> list[tuple[object, ...]]:
    alike: dict[tuple[ClusterState, str], list[Report]] = {}
    for each in sorted(reports, key=lambda each: (list(ClusterState).index(each.state), each.version or "")):
        alike.setdefault((each.state, each.version or "-"), []).append(each)
    has_plans = any(each.state is ClusterState.PLANNED and each.steps for each in reports)
    has_olm = all(each.drift is None for each in reports)

    def steps(group: list[Report]) -> str:
        numbers = sorted({each.steps for each in group if each.steps and each.state is ClusterState.PLANNED})
        return " to ".join(map(str, dict.fromkeys(numbers[:1] + numbers[-1:]))) or "-"

    rows = [
        (
            len(group),
            *key[: 1 + has_olm],
            *[steps(group)] * has_plans,
            _names([each.context for each in group], in_full=in_full),
        )
        for key, group in alike.items()
    ]
    return [("CLUSTERS", "STATE", *["OLM"] * has_olm, *["STEPS"] * has_plans, "CONTEXTS"), *rows]


def grouped_findings(reports: list[Report], *, in_full: bool) -> Iterator[Finding]:
    """Yields each finding once, with the clusters that have it.

    A suggested command is left out: it would run on the current context, not on these.
    """
    groups: dict[tuple[int, str], dict[str, list[tuple[str, Finding]]]] = {}
    for report in reports:
        for each in report.findings:
            variants = groups.setdefault((list(Severity).index(each.severity), each.code), {})
            key = each.message if in_full else _PER_CLUSTER.sub("", each.message)
            variants.setdefault(key, []).append((report.context, each))
    for _, variants in sorted(groups.items()):
        ranked = sorted(variants.values(), key=len, reverse=True)
        shown = len(ranked) if in_full else _VARIANTS_SHOWN
        for index, group in enumerate(ranked[:shown], 1):
            first, contexts = group[0][1], list(dict.fromkeys(context for context, _ in group))
            lines = [f"on {_names(contexts, in_full=in_full)}"]
            if index == shown and (
                others := sorted({context for each in ranked[shown:] for context, _ in each})
            ):
                lines.append(f"others of this kind on {some(others, _NAMES_SHOWN)} (-v has all)")
            yield replace(
                first, fix=None if "kubectl " in (first.fix or "") else first.fix, evidence=tuple(lines)
            )


def show_fleet(console: Console, reports: list[Report], *, in_full: bool) -> None:
    console.table(cluster_rows(reports, in_full=in_full))
    if any(each.operators for each in reports):
        console.line()
        console.table(_operator_rows(reports, in_full=in_full))
    if any(each.drift for each in reports):
        console.line()
        console.table(_drift_rows(reports, in_full=in_full))
    if any(each.blockers for each in reports):
        console.line()
        console.table(_blocker_rows(reports, in_full=in_full))
    findings = list(grouped_findings(reports, in_full=in_full))
    quiet = [] if in_full else [each for each in findings if each.severity is Severity.INFO]
    if findings:
        console.line()
    for finding in (each for each in findings if each not in quiet):
        show_finding(console, finding)
    if quiet:
        console.line(f"{join(dict.fromkeys(each.code for each in quiet))} (-v shows them)", "info: ", "cyan")


def _operator_rows(reports: list[Report], *, in_full: bool) -> list[tuple[object, ...]]:
    alike: dict[tuple[str, ...], list[str]] = {}
    for report in reports:
        for each in report.operators or ():
            cells = cells_of(each)
            key = (
                each.package or each.name,
                *(cells[name] for name in ("CHANNEL", "RUNS", "NEXT", "HEALTHY")),
            )
            alike.setdefault(key, []).append(report.context)
    rows = [
        (*key, len(alike[key]), _names(list(dict.fromkeys(alike[key])), in_full=in_full))
        for key in sorted(alike)
    ]
    return [("OPERATOR", "CHANNEL", "RUNS", "NEXT", "HEALTHY", "COPIES", "CONTEXTS"), *rows]


def _drift_rows(reports: list[Report], *, in_full: bool) -> list[tuple[object, ...]]:
    """Each operator against the clusters, of which those that agree share a row."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for report in reports:
        for each in report.drift or ():
            key = each.ref.path, each.item["to"] or "?", each.runs or "-", each.ending or _in_a_word(each)
            alike.setdefault(key, []).append(report.context)
    rows = [(*key, _names(alike[key], in_full=in_full)) for key in sorted(alike)]
    return [("OPERATOR", "FILE", "RUNS", "DRIFT", "CONTEXTS"), *rows]


def _blocker_rows(reports: list[Report], *, in_full: bool) -> list[tuple[object, ...]]:
    """The operator that blocks the most clusters is first."""
    blocked = grouped(reports, lambda each: [name for name, _ in each.blockers])
    rows = [
        (
            name,
            len(own),
            some(sorted({need for each in own for key, need in each.blockers if key == name}), 1),
            _names([each.context for each in own], in_full=in_full),
        )
        for name, own in sorted(blocked.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    ]
    return [("OPERATOR", "BLOCKS", "NEEDS", "CONTEXTS"), *rows]


def _in_a_word(drift: Drift) -> str:
    if drift.is_refused or not drift.has_work:
        return "refused" if drift.is_refused else "none"
    hops = count(len(drift.item["hops"]), "hop") if drift.runs else "install"
    return hops if drift.item["hops"] else "spec"


def tally(reports: list[Report]) -> str:
    numbers = Counter(each.state for each in reports)
    states = join(f"{numbers[state]} {state}" for state in ClusterState if numbers[state])
    return f"{count(len(reports), 'cluster')}: {states}"


def fleet_page(reports: list[Report], title: str, next_command: str | None) -> Page:
    page, (header, *rows) = Page(f"{title} on {tally(reports)}"), cluster_rows(reports, in_full=True)
    page.table([str(name).capitalize() for name in header], rows)
    restarts = "OLM's own pods, and any operator that a finding below names"
    if any(each.drift for each in reports):
        header, *rows = _drift_rows(reports, in_full=True)
        page.table([str(name).capitalize() for name in header], rows)
        restarts = "the pods of each operator that changes"
    page.section("What restarts")
    page.paragraph(f"On each planned cluster: {restarts}.")
    page.section("Risks and notes")
    page.findings(grouped_findings(reports, in_full=True), "None found.")
    page.section("Rollback")
    page.paragraph(
        "Each cluster has its own checkpoint. One that fails rolls itself back, and no other is started."
    )
    if next_command:
        page.section("Next")
        page.command(next_command)
    return page


class FleetProgress(FleetEvents):
    """Progress on stderr: a table that is redrawn on a terminal, and plain lines otherwise."""

    def __init__(self, log_of: Callable[[str], Path] | None) -> None:
        """`log_of` gives a context's log file. Commands without logs are short, and print no plain lines."""
        self._log_of, self._title, self._total, self._started = log_of, "", 0, 0.0
        self._ended: Counter[str] = Counter()
        self._drawn = 0

    def phase(self, text: str, clusters: int) -> None:
        self.clear()
        self._title, self._total, self._ended, self._started = text, clusters, Counter(), time.monotonic()
        if self._log_of:
            err.line("", f"{text}: {count(clusters, 'cluster')}" if clusters else text, "bold")

    def running(self, contexts: list[str], *, is_stopping: bool) -> None:
        if not err.is_terminal:
            return
        tally = join(f"{number} {state}" for state, number in sorted(self._ended.items()))
        done = f"{self._ended.total()}/{self._total}, " if self._total else ""
        rows = [f"  {done}{time.monotonic() - self._started:.0f}s  {tally}"]
        width = max(map(len, contexts), default=0)
        rows += (f"  {name:<{width}}  {self._last_line(name)}" for name in contexts[:_MOST_ROWS])
        rows += ["Stopping each at a safe point. A second Ctrl-C stops them at once."] * is_stopping
        self.clear()
        err.verbatim("".join(f"{escaped(row)[: (err.width or 80) - 3]}\n" for row in rows))
        self._drawn = len(rows)

    def ended(self, report: Report) -> None:
        self.clear()
        self._ended[report.state] += 1
        if self._log_of and report.run and report.state is not ClusterState.PLANNED:
            label = f"  [{self._ended.total()}/{self._total}] "
            err.line(f"{report.context}: {report.summary}", label)

    def clear(self) -> None:
        err.verbatim(f"\x1b[{self._drawn}F\x1b[J" if self._drawn else "")
        self._drawn = 0

    def _last_line(self, context: str) -> str:
        if not (self._log_of and (path := self._log_of(context)).exists()):
            return ""
        with path.open("rb") as log:
            log.seek(max(0, log.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return "".join(log.read().decode(errors="replace").splitlines()[-1:]).strip()
