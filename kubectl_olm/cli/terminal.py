"""The user and the reporter of a workflow, on a terminal."""

import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, fields, replace
from types import FrameType
from typing import Any

import click

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.cli.output.console import Console, err, show_finding
from kubectl_olm.cli.output.plans import show_checks, show_plan, show_refusal
from kubectl_olm.cli.output.progress import run_progress
from kubectl_olm.cli.session import Session
from kubectl_olm.engine.history.run import State
from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.engine.running.dry_run import Check
from kubectl_olm.engine.running.runner import Events, Outcome
from kubectl_olm.engine.settings import Options
from kubectl_olm.kube.finding import Finding
from kubectl_olm.workflows.run import Invocation, Reporter, RunRequest, User

_SHOW_CURSOR = "\x1b[?25h"


def options_of(given: dict[str, Any]) -> Options:
    return Options(**{each.name: given[each.name] for each in fields(Options) if each.name in given})


def run_request_of(given: dict[str, Any]) -> RunRequest:
    return RunRequest(
        dry_run=given["dry_run"],
        timeout=given["timeout"] or math.inf,
        roll_back=not given["no_rollback"],
        reason=given["reason"],
    )


def invocation_of(session: Session, given: dict[str, Any]) -> Invocation:
    """`given` has the values of `flags.changing`."""
    reporter = TerminalReporter(session.console, diff=given.get("diff", False))
    return Invocation(session.cluster, run_request_of(given), TerminalUser(yes=given["yes"]), reporter)


@dataclass(frozen=True, kw_only=True)
class TerminalUser(User):
    yes: bool

    def confirm(self) -> None:
        if self.yes:
            return
        if not sys.stdin.isatty():
            message = "nothing was changed: there is no terminal to ask on"
            raise OlmError(message, "add --yes to go ahead", code=Code.NOT_CONFIRMED)
        try:
            if not click.confirm("Go ahead?", err=True):
                raise OlmError("nothing was changed", code=Code.NOT_CONFIRMED)
        except click.Abort:
            raise KeyboardInterrupt from None

    def may_stop(self, stop: threading.Event) -> AbstractContextManager[None]:
        def handle(number: int, frame: FrameType | None) -> None:
            # Only a raw write is safe here: the interrupted code may hold the stream's lock.
            if stop.is_set() and number == signal.SIGINT:
                words = "Stopped at once. 'kubectl olm resume' finishes what was under way."
                os.write(2, f"{_SHOW_CURSOR if os.isatty(2) else ''}\n{words}\n".encode())
                os._exit(1)
            stop.set()

        return handling_signals(handle)


@contextmanager
def handling_signals(handle: Callable[[int, FrameType | None], None]) -> Iterator[None]:
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    numbers = (signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP]))
    earlier = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


@dataclass(frozen=True)
class TerminalReporter(Reporter):
    console: Console
    diff: bool = False

    def planned(self, proposal: Proposal, shown: Collection[Finding] | None) -> None:
        console, plan = self.console, proposal.plan
        if shown is not None:
            console.line()
        if run := proposal.run:
            console.line(f"{run}, started {run.started} by {run.user}, {run.state}", "Run:      ", "bold")
        unseen = replace(plan, findings=tuple(each for each in plan.findings if each not in (shown or ())))
        show_plan(console, unseen, proposal.cluster if shown is None else None, diff=self.diff)

    def refused(self, findings: Iterable[Finding], *, is_first: bool) -> None:
        show_refusal(self.console, findings, "Nothing was changed" if is_first else "This run was not begun")

    def nothing_to_do(self, summary: str, *, is_healthy: bool) -> None:
        self.console.line()
        self.console.line(summary, *(("Nothing to do: ", "green") if is_healthy else ("Failed:   ", "red")))

    def dry_run_ended(self, checks: list[Check]) -> None:
        show_checks(self.console, checks)

    def ready(self) -> None:
        self.console.line()

    def progress(self) -> AbstractContextManager[Events]:
        return run_progress()

    def found(self, finding: Finding) -> None:
        show_finding(err, finding)

    def run_ended(self, outcome: Outcome) -> None:
        unfinished = "Stopped:  " if outcome.run.state is State.INTERRUPTED else "Failed:   "
        is_preparation = outcome.run.operation == Operation.PREPARE and outcome.run.state is State.SUCCEEDED
        done = ("Prepared: ", "bold") if is_preparation else ("Done:     ", "green")
        label = done if outcome.succeeded else (unfinished, "red")
        self.console.line(outcome.verdict, *label)

    def stopped_short(self, cause: Finding) -> None:
        self.console.line(f"it stopped short: {cause.message}", "Failed:   ", "red")
