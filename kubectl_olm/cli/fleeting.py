"""What every `fleet` command shares: its contexts, its children's commands, its signals and its ending."""

import io
import json
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import quote

import click

from kubectl_olm.base.cache import cache_folder
from kubectl_olm.cli.confirm import handling_signals
from kubectl_olm.cli.main import run
from kubectl_olm.cli.next_command import on_this_cluster
from kubectl_olm.cli.output.console import err
from kubectl_olm.cli.output.fleets import FleetProgress, tally
from kubectl_olm.cli.session import Session, exit_with
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.live.credentials import LOGINS, Credentials, Outcome
from kubectl_olm.kube.live.kubeconfig import choose
from kubectl_olm.kube.objects import Obj, checksum
from kubectl_olm.workflows.fleet.children import Halt
from kubectl_olm.workflows.fleet.contexts import matching
from kubectl_olm.workflows.fleet.report import ClusterState, Endpoint, Report
from kubectl_olm.workflows.fleet.tasks import Member
from kubectl_olm.workflows.fleet.waves import Access, Fleet

_PASSED_ON = ("kubeconfig", "source", "namespace", "as", "as-uid", "request-timeout")
_OURS = ("output", "verbose", "as-group", "read-catalog")


@contextmanager
def fleet_of(
    session: Session, patterns: tuple[str, ...], parallel: int, logs: Path | None = None
) -> Iterator[Fleet]:
    """Logs in to each context in turn."""
    if foreign := sorted(session.flags.keys() - {*_PASSED_ON, *_OURS}):
        raise click.UsageError(f"--{foreign[0]} is about one cluster; a fleet takes --contexts")
    words = (word.strip() for each in patterns for word in each.split(","))
    contexts = matching(session.context_names(), filter(None, words))
    LOGINS.are_unattended = not (os.isatty(0) or os.isatty(2))
    logins = _Logins(session.flags)
    with ExitStack() as stack:
        plans = logs or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kubectl-olm-fleet-")))
        access = Access(log_in=logins.log_in, entrance=partial(_entrance, logins, plans, logs))
        yield Fleet(contexts, access, parallel, FleetProgress(partial(log_of, logs) if logs else None))


def log_of(folder: Path, context: str, suffix: str = ".log") -> Path:
    return folder / f"{quote(context, safe='@')[-200:]}{suffix}"


class _Logins:
    def __init__(self, flags: dict[str, Any]) -> None:
        self.flags = flags
        self.keys: dict[str, str] = {}  # each context's, in LOGINS

    def log_in(self, context: str) -> Endpoint:
        connection = choose(self.flags | {"context": context}, may_be_in_cluster=False)
        credentials = Credentials(connection)
        self.keys[context] = credentials.login_key
        credentials.current()
        return Endpoint(checksum(connection.cluster), checksum(connection.user))


def _entrance(logins: _Logins, plans: Path, logs: Path | None, context: str) -> Callable[[], Member]:
    """A child gets the login of its own context, and no other."""
    own = {key: LOGINS.outcomes[key] for key in LOGINS.outcomes.keys() & {logins.keys[context]}}
    return partial(_enter, logins.flags, own, plans, logs, context)


def _enter(
    given: dict[str, Any], login: dict[str, Outcome], plans: Path, logs: Path | None, context: str
) -> Member:
    LOGINS.outcomes, LOGINS.are_unattended = login, True
    log = os.open(
        log_of(logs, context) if logs else os.devnull, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600
    )
    for descriptor in (1, 2):
        os.dup2(log, descriptor)
    flags = {name: given[name] for name in _PASSED_ON if name in given} | {"context": context}
    words = [f"--{name}={value}{'s' * (name == 'request-timeout')}" for name, value in flags.items()]
    words += (f"--as-group={each}" for each in given.get("as-group", ()))
    cluster = Session(given | {"context": context, "verbose": 0}).cluster
    return Member(context, cluster, partial(_document_of, words), log_of(plans, context, ".plan.yaml"))


def _document_of(flags: list[str], *words: str) -> Obj:
    err.line(" ".join(words), "$ kubectl olm ")
    with redirect_stdout(printed := io.StringIO()):
        run([*words, *flags, "--output=json"])
    if not printed.getvalue():  # only a Ctrl-C ends it with no document
        raise KeyboardInterrupt
    document: Obj = json.loads(printed.getvalue())
    if words[0] in ("plan", "status"):  # the others have told it all on stderr
        err.verbatim(printed.getvalue())
    return document


@contextmanager
def halting_on_signals(halt: Halt) -> Iterator[None]:
    def handle(number: int, frame: object) -> None:
        halt.times = halt.times + 1 if number == signal.SIGINT else max(halt.times, 1)

    with handling_signals(handle):
        yield


def new_log_folder(chosen: Path | None) -> Path:
    folder = chosen or cache_folder() / "fleet" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def show_ending(
    session: Session,
    reports: list[Report],
    look: list[str],
    next_command: str | None = None,
    logs: Path | None = None,
) -> None:
    """`look` is the command that tells more of one cluster."""
    console = session.console
    worst = min(reports, key=lambda each: list(ClusterState).index(each.state))
    console.line()
    console.line(tally(reports), "Fleet:    ", "green" if worst.state.is_good else "red")
    if logs:
        console.line(
            logs if worst.state.is_good else log_of(logs, worst.context), "Output:   ", "bold", wrap=False
        )
    elif not worst.state.is_good:
        console.line(on_this_cluster(session, look, context=worst.context), "Look:     ", "bold", wrap=False)
    if logs and any(
        each.state is ClusterState.NOT_STARTED or (each.run and not each.state.is_good) for each in reports
    ):
        console.line(
            "mend the cause, then run this again; it goes on where it stopped.", "Next:     ", "bold"
        )
    if next_command:
        console.line(next_command, "Next:     ", "bold", wrap=False)


def finish(
    session: Session, reports: list[Report], *failures: Finding, has_work: bool = False, **more: object
) -> NoReturn:
    findings = [each.document() for each in failures]
    session.emit({"clusters": [each.document() for each in reports], **more, "findings": findings})
    exit_with(failures or not all(each.state.is_good for each in reports), has_work=has_work)
