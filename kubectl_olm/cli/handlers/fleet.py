"""`fleet`, and the Job of `render --job`: the two ways to upgrade many clusters."""

import json
import math
import os
import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from kubectl_olm.base.host import cache_folder
from kubectl_olm.base.text import count, some
from kubectl_olm.cli.handlers.fleet_member import connect
from kubectl_olm.cli.handlers.olm_release import release_request
from kubectl_olm.cli.output.console import err, out, show_findings, wants_all
from kubectl_olm.cli.output.fleets import FleetProgress, fleet_page, show_fleet, tally
from kubectl_olm.cli.session import Session, exit_code_of
from kubectl_olm.cli.terminal import TerminalReporter, TerminalUser, handling_signals, run_request_of
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.live.credentials import LOGINS, Credentials
from kubectl_olm.kube.live.kubeconfig import choose
from kubectl_olm.kube.objects import checksum
from kubectl_olm.subjects.olm_release.gitops.job import FAILED
from kubectl_olm.workflows.fleet import reading
from kubectl_olm.workflows.fleet.clusters import Fleet, Member, Task, matching_contexts
from kubectl_olm.workflows.fleet.processes import StopRequests
from kubectl_olm.workflows.fleet.report import ClusterState, Endpoint, Report, file_of
from kubectl_olm.workflows.fleet.upgrade import FleetUpgrade, plan_fleet, upgrade_fleet
from kubectl_olm.workflows.job import (
    has_arrived,
    is_worth_another_pod,
    termination_message,
    upgrade_from_a_job,
)
from kubectl_olm.workflows.run import Invocation, RunRequest, RunResult, without_raising

_FOR_ANY_CLUSTER = {
    *("kubeconfig", "source", "namespace", "as", "as-uid", "as-group", "request-timeout"),
    *("output", "verbose", "read-catalog", "registry-config", "pull"),
}
_TRY_AGAIN = 75  # EX_TEMPFAIL; the Job starts another pod
_TERMINATION_LOG = Path("/dev/termination-log")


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
    places = dict(each.split("=", 1) for each in session.flags.get("read-catalog", ()))
    return _read(session, partial(reading.operators, places, session.pull_settings()), given)


def _read(session: Session, task: Task, given: dict[str, Any]) -> int:
    reports = _fleet(session, given).read_all("Reading", task, given["timeout"] or math.inf)
    if session.is_text:
        show_fleet(out, reports, in_full=wants_all())
        _show_summary(session, reports, ["doctor"])
    show_findings(err, misspelt := reading.catalogs_of_no_cluster(reports))
    return _finish(session, reports, misspelt)


def plan(session: Session, version: str, *, exit_code: bool, **given: Any) -> int:
    fleet, request = _fleet(session, given), release_request(session, version, given)
    request.source.load(version)  # once, so that the children find it in the cache
    reports = plan_fleet(fleet, request, given["timeout"] or math.inf)
    has_work = any(each.state is ClusterState.PLANNED for each in reports)
    words = [
        "fleet",
        "upgrade",
        version,
        f"--contexts={','.join(given['patterns'])}",
        *request.options.words(),
    ]
    next_command = session.command(words) if has_work else None
    if session.is_text:
        show_fleet(out, reports, in_full=wants_all())
        _show_summary(session, reports, ["plan", version])
        if next_command:
            out.line(next_command, "Next:     ", "bold", wrap=False)
    elif session.form == "markdown":
        out.verbatim(str(fleet_page(reports, version, next_command)))
    return _finish(session, reports, []) or exit_code_of(None, has_work=exit_code and has_work)


def upgrade(session: Session, version: str, canary: int, soak: float, logs: Path | None, **given: Any) -> int:
    session.keys_on_error, console = {"clusters": []}, session.console
    session.source.load(version)
    logs = logs or cache_folder() / "fleet" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    logs.mkdir(parents=True, exist_ok=True)

    def show(reports: list[Report], queue: list[str]) -> None:
        console.line()
        show_fleet(console, reports, in_full=wants_all())
        if queue:
            order = f"{count(len(queue), 'cluster')} to {version}, {given['parallel']} at a time"
            order += f"; first {some(queue[:canary], 5)}, checked again after {soak:g}s" if canary else ""
            console.line()
            console.line(order, "Upgrade:  ", "bold")

    request = FleetUpgrade(
        release=release_request(session, version, given),
        run=run_request_of(given),
        canaries=canary,
        soak=soak,
        plans=logs,
        user=TerminalUser(yes=True),
        reporter=TerminalReporter(err),
    )
    result = upgrade_fleet(_fleet(session, given, logs), request, TerminalUser(yes=given["yes"]), show)
    if result.has_run:
        show(result.reports, [])
    show_findings(err, failures := [result.failure] if result.failure else [])
    _show_summary(session, result.reports, ["history"], logs)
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


def job(session: Session, version: str, uid: str, carried: Path | None, timeout: float, **given: Any) -> int:
    run, reporter = RunRequest(timeout=timeout or math.inf, reason=f"Job {uid}"), TerminalReporter(out)

    def upgrade_here() -> RunResult:
        request = release_request(session, version, given)
        request = replace(request, source=replace(request.source, carried=carried))
        return upgrade_from_a_job(Invocation(session.cluster, run, TerminalUser(yes=True), reporter), request)

    result = without_raising(upgrade_here, reporter)
    with suppress(OSError):  # outside a pod
        if _TERMINATION_LOG.exists():
            _TERMINATION_LOG.write_text(json.dumps(termination_message(result, version)))
    return 0 if has_arrived(result) else _TRY_AGAIN if is_worth_another_pod(result) else FAILED
