"""The `fleet` commands."""

import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from kubectl_olm.base.host import cache_folder
from kubectl_olm.base.text import count, some
from kubectl_olm.cli.handlers.doctor import readiness_request
from kubectl_olm.cli.handlers.fleet_member import connect
from kubectl_olm.cli.handlers.olm_release import release_request
from kubectl_olm.cli.handlers.operator_files import sync_request, sync_words
from kubectl_olm.cli.output.console import err, out, show_findings, wants_all
from kubectl_olm.cli.output.fleets import FleetProgress, fleet_page, show_fleet, tally
from kubectl_olm.cli.session import Session, exit_code_of
from kubectl_olm.cli.terminal import TerminalReporter, TerminalUser, handling_signals, run_request_of
from kubectl_olm.doctor.readiness.kubernetes import dotted
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.live.credentials import LOGINS, Credentials
from kubectl_olm.kube.live.kubeconfig import choose
from kubectl_olm.kube.objects import checksum
from kubectl_olm.workflows.fleet import reading
from kubectl_olm.workflows.fleet.clusters import Fleet, Member, Task, matching_contexts
from kubectl_olm.workflows.fleet.operators import FleetSync, diff_fleet, sync_fleet
from kubectl_olm.workflows.fleet.processes import StopRequests
from kubectl_olm.workflows.fleet.report import ClusterState, Endpoint, Report, file_of
from kubectl_olm.workflows.fleet.upgrade import FleetUpgrade, plan_fleet, upgrade_fleet
from kubectl_olm.workflows.fleet.waves import FleetResult

_FOR_ANY_CLUSTER = {
    *("kubeconfig", "source", "namespace", "as", "as-uid", "as-group", "request-timeout"),
    *("output", "verbose", "read-catalog", "registry-config", "pull"),
}


class _Contexts:
    """Reaches a fleet's clusters through the kubeconfig."""

    def __init__(self, flags: dict[str, Any], logs: Path | None) -> None:
        self._flags, self._logs = flags, logs
        self._login_keys: dict[str, str] = {}
        LOGINS.are_unattended = not (os.isatty(0) or os.isatty(2))

    def log_in(self, context: str) -> Endpoint:
        connection = choose(self._flags | {"context": context}, may_be_in_cluster=False)
        credentials = Credentials(connection)
        self._login_keys[context] = credentials.login_key
        credentials.current()
        return Endpoint(checksum(connection.cluster), checksum(connection.user))

    def connector(self, context: str) -> Callable[[], Member]:
        """A child gets the login of its own context, and no other."""
        own = {key: LOGINS.outcomes[key] for key in LOGINS.outcomes.keys() & {self._login_keys[context]}}
        return partial(connect, self._flags, own, self._logs and file_of(self._logs, context), context)

    def may_stop(self, requests: StopRequests) -> AbstractContextManager[None]:
        def handle(number: int, frame: object) -> None:
            requests.count = requests.count + 1 if number == signal.SIGINT else max(requests.count, 1)

        return handling_signals(handle)


def _fleet(session: Session, given: dict[str, Any], logs: Path | None = None) -> Fleet:
    if foreign := sorted(session.flags.keys() - _FOR_ANY_CLUSTER):
        raise click.UsageError(f"--{foreign[0]} is about one cluster; a fleet takes --contexts")
    session.keys_on_error = {"clusters": []}
    patterns = (word.strip() for each in given["patterns"] for word in each.split(","))
    contexts = matching_contexts(session.context_names(), filter(None, patterns))
    progress = FleetProgress(partial(file_of, logs) if logs else None)
    return Fleet(contexts, _Contexts(session.flags, logs), given["parallel"], progress)


def status(session: Session, **given: Any) -> int:
    return _read(session, reading.status, given)


def doctor(session: Session, **given: Any) -> int:
    return _read(session, reading.doctor, given)


def operators(session: Session, **given: Any) -> int:
    context = click.get_current_context()
    if context.invoked_subcommand:
        if any(context.get_parameter_source(name) is ParameterSource.COMMANDLINE for name in given):
            raise click.UsageError(f"give the flags after '{context.invoked_subcommand}'")
        return 0
    if not given["patterns"]:
        raise click.UsageError("Missing option '--contexts'.")
    return _read(session, partial(reading.operators, _catalogs(session)), given)


def readiness(session: Session, **given: Any) -> int:
    request = readiness_request(session, given)
    look = [
        "readiness",
        *(f"--{key}={dotted(given[key])}" for key in ("kubernetes", "openshift") if given[key]),
    ]
    look += (
        f"--next-catalog={each.version + ':' if each.version else ''}{each.name}={each.source}"
        for each in request.next_catalogs
    )
    return _read(session, partial(reading.readiness, request, _catalogs(session)), given, *look)


def _catalogs(session: Session) -> reading.FleetCatalogs:
    return reading.FleetCatalogs(session.read_catalog_places, session.pull_settings())


def diff(session: Session, **given: Any) -> int:
    session.keys_on_error = {"clusters": []}
    request = sync_request(session, given)
    reports = diff_fleet(_fleet(session, given), request, _catalogs(session), given["timeout"] or math.inf)
    words = ["fleet", "operators", *sync_words(given)]
    look = ["operator", "diff", *sync_words(given)[1:]]
    return _finish_plan(session, reports, "Operators", words, look, given, exit_code=True)


def sync(session: Session, canary: int, soak: float, logs: Path | None, **given: Any) -> int:
    session.keys_on_error = {"clusters": []}
    request = FleetSync(
        request=sync_request(session, given),
        catalogs=_catalogs(session),
        run=run_request_of(given),
        canaries=canary,
        soak=soak,
        user=TerminalUser(yes=True),
        reporter=TerminalReporter(err),
    )

    def show(reports: list[Report], canaries: list[Report]) -> None:
        waiting = sum(each.state is ClusterState.PLANNED for each in reports)
        _show_order(
            session,
            reports,
            count(waiting, "cluster") * bool(waiting),
            [each.context for each in canaries],
            soak,
            given,
        )

    fleet = _fleet(session, given, logs := _log_folder(logs))
    return _finish_waves(
        session, sync_fleet(fleet, request, TerminalUser(yes=given["yes"]), show), ["history", "--all"], logs
    )


def _read(session: Session, task: Task, given: dict[str, Any], *look: str) -> int:
    reports = _fleet(session, given).read_all("Reading", task, given["timeout"] or math.inf)
    if session.is_text:
        show_fleet(out, reports, in_full=wants_all())
        _show_summary(session, reports, list(look or ["doctor"]))
    show_findings(err, misspelt := reading.catalogs_of_no_cluster(reports))
    return _finish(session, reports, misspelt)


def plan(session: Session, version: str, *, exit_code: bool, **given: Any) -> int:
    fleet, request = _fleet(session, given), release_request(session, version, given)
    request.source.load(version)  # once, so that the children find it in the cache
    reports = plan_fleet(fleet, request, given["timeout"] or math.inf)
    words = ["fleet", "upgrade", version, *request.options.words()]
    return _finish_plan(
        session, reports, f"OLM {version}", words, ["plan", version], given, exit_code=exit_code
    )


def _finish_plan(
    session: Session,
    reports: list[Report],
    title: str,
    words: list[str],
    look: list[str],
    given: dict[str, Any],
    *,
    exit_code: bool,
) -> int:
    """`words` are the command that would carry it out."""
    has_work = any(each.state is ClusterState.PLANNED for each in reports)
    next_command = (
        session.command([*words, f"--contexts={','.join(given['patterns'])}"]) if has_work else None
    )
    if session.is_text:
        show_fleet(out, reports, in_full=wants_all())
        _show_summary(session, reports, look)
        if next_command:
            out.line(next_command, "Next:     ", "bold", wrap=False)
    elif session.form == "markdown":
        out.verbatim(str(fleet_page(reports, title, next_command)))
    show_findings(err, misspelt := reading.catalogs_of_no_cluster(reports))
    return _finish(session, reports, misspelt) or exit_code_of(None, has_work=exit_code and has_work)


def upgrade(session: Session, version: str, canary: int, soak: float, logs: Path | None, **given: Any) -> int:
    session.keys_on_error = {"clusters": []}
    session.source.load(version)

    def show(reports: list[Report], queue: list[str]) -> None:
        _show_order(
            session,
            reports,
            f"{count(len(queue), 'cluster')} to {version}" * bool(queue),
            queue[:canary],
            soak,
            given,
        )

    request = FleetUpgrade(
        release=release_request(session, version, given),
        run=run_request_of(given),
        canaries=canary,
        soak=soak,
        plans=(logs := _log_folder(logs)),
        user=TerminalUser(yes=True),
        reporter=TerminalReporter(err),
    )
    result = upgrade_fleet(_fleet(session, given, logs), request, TerminalUser(yes=given["yes"]), show)
    return _finish_waves(session, result, ["history"], logs)


def _log_folder(given: Path | None) -> Path:
    logs = given or cache_folder() / "fleet" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    logs.mkdir(parents=True, exist_ok=True)
    return logs


def _show_order(
    session: Session,
    reports: list[Report],
    what: str,
    canaries: list[str],
    soak: float,
    given: dict[str, Any],
) -> None:
    console = session.console
    console.line()
    show_fleet(console, reports, in_full=wants_all())
    if what:
        first = f"; first {some(canaries, 5)}, checked again after {soak:g}s" if canaries else ""
        console.line()
        console.line(f"{what}, {given['parallel']} at a time{first}", "Upgrade:  ", "bold")


def _finish_waves(session: Session, result: FleetResult, look: list[str], logs: Path) -> int:
    if result.has_run:
        session.console.line()
        show_fleet(session.console, result.reports, in_full=wants_all())
    show_findings(err, failures := [result.failure] if result.failure else [])
    _show_summary(session, result.reports, look, logs)
    return _finish(session, result.reports, failures, logs=str(logs))


def _show_summary(session: Session, reports: list[Report], look: list[str], logs: Path | None = None) -> None:
    """`look` is the command that tells more of one cluster."""
    console = session.console
    worst = min(reports, key=lambda each: list(ClusterState).index(each.state))
    console.line()
    console.line(tally(reports), "Fleet:    ", "green" if worst.state.is_good else "red")
    if logs:
        console.line(
            logs if worst.state.is_good else file_of(logs, worst.context), "Output:   ", "bold", wrap=False
        )
        if any(
            each.state is ClusterState.NOT_STARTED or (each.run and not each.state.is_good)
            for each in reports
        ):
            console.line(
                "fix the cause, then run this again; it goes on where it stopped.", "Next:     ", "bold"
            )
    elif not worst.state.is_good:
        console.line(session.command(look, context=worst.context), "Look:     ", "bold", wrap=False)


def _finish(session: Session, reports: list[Report], failures: list[Finding], **more: object) -> int:
    clusters, findings = [each.document() for each in reports], [each.document() for each in failures]
    has_failed = failures or not all(each.state.is_good for each in reports)
    return session.finish({"clusters": clusters, **more, "findings": findings}, has_failed)
