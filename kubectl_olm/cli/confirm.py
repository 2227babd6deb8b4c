"""The course of every command that changes a cluster: show, dry-run or ask, run, report."""

import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from types import FrameType
from typing import Any

import click

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.cli.output.console import err, show_finding
from kubectl_olm.cli.output.history import run_document
from kubectl_olm.cli.output.plans import show_checks, show_plan, show_refusal
from kubectl_olm.cli.output.progress import run_progress
from kubectl_olm.cli.session import Session, exit_with
from kubectl_olm.engine.history.run import State
from kubectl_olm.engine.proposal import Proposal, Proposer
from kubectl_olm.engine.running.dry_run import dry_run
from kubectl_olm.engine.running.execute import execute, with_dependents, with_permissions
from kubectl_olm.engine.settings import Options, RunSettings
from kubectl_olm.kube.finding import Finding, error
from kubectl_olm.kube.objects import Obj

_SHOW_CURSOR = "\x1b[?25h"


@dataclass(frozen=True, kw_only=True)
class RunFlags:
    dry_run: bool
    yes: bool
    timeout: float  # 0 is no limit
    no_rollback: bool
    reason: str | None = None
    diff: bool = False

    @property
    def limit(self) -> float:
        return self.timeout or math.inf

    def words(self) -> tuple[str, ...]:
        """For a command that is run on our behalf, once the admin has agreed."""
        switches = {"--yes": True, "--dry-run": self.dry_run, "--no-rollback": self.no_rollback}
        values = [
            f"--timeout={math.ceil(self.timeout)}",
            *([f"--reason={self.reason}"] if self.reason else []),
        ]
        return *(name for name, is_on in switches.items() if is_on), *values


def split_flags(given: dict[str, Any]) -> tuple[RunFlags, Options]:
    ours = given.keys() & {field.name for field in fields(RunFlags)}
    return RunFlags(**{key: given[key] for key in ours}), Options(
        **{key: given[key] for key in given.keys() - ours}
    )


def emit_and_exit(session: Session, result: Obj) -> None:
    session.emit(result)
    exit_with(has_failed(result))


def confirm_and_run(
    session: Session,
    first: Proposal,
    propose: Proposer,
    flags: RunFlags,
    seen: Collection[Finding] | None = None,
) -> Obj:
    """Returns the plan's document with the result added. It has an error finding unless all went well.

    `seen` is for one of several runs: the cluster and these findings are on the screen already.
    """
    console = session.console
    shown = with_dependents(session.cluster, with_permissions(session.cluster, first))
    plan, document = shown.plan, shown.document()
    if run := shown.run:
        console.line(f"{run}, started {run.started} by {run.user}, {run.state}", "Run:      ", "bold")
    unseen = replace(plan, findings=tuple(each for each in plan.findings if each not in (seen or ())))
    show_plan(console, unseen, shown.cluster if seen is None else None, diff=flags.diff)
    if plan.blocked:
        show_refusal(
            console, plan.findings, "Nothing was changed" if seen is None else "This run was not begun"
        )
        return document
    if shown.is_idle:
        words, ills = plan.subject.nothing_to_do(plan)
        console.line()
        console.line(words, *(("Failed:   ", "red") if ills else ("Nothing to do: ", "green")))
        return with_result(document, ills)
    if flags.dry_run:
        checks = dry_run(session.cluster, shown)
        show_checks(console, checks)
        refusals = [
            error(Code.DRY_RUN_REFUSED, f"{each.id}: {each.detail}", each.ref)
            for each in checks
            if each.passed is False
        ]
        return with_result(document, refusals, checks=[each.document() for each in checks])
    console.line()
    try:
        ask(flags)
        settings = RunSettings(timeout=flags.limit, roll_back=not flags.no_rollback, reason=flags.reason)
        with run_progress() as progress, _stopping_on_signals(settings.stop):
            outcome = execute(session.cluster, shown, propose, settings, progress)
    except OlmError as problem:
        show_finding(err, Finding.of(problem))
        return with_result(document, [Finding.of(problem)])
    news = [each for each in outcome.findings if each not in plan.findings]
    for finding in news:
        if finding not in outcome.alerted:
            show_finding(err, finding)
    unfinished = "Stopped:  " if outcome.run.state is State.INTERRUPTED else "Failed:   "
    console.line(outcome.verdict, *(("Done:     ", "green") if outcome.succeeded else (unfinished, "red")))
    return with_result(document, news, run=run_document(outcome.run))


def with_result(document: Obj, findings: list[Finding], **keys: Any) -> Obj:
    return document | keys | {"findings": [*(each.document() for each in findings), *document["findings"]]}


def has_failed(document: Obj) -> bool:
    return any(finding["severity"] == "error" for finding in document["findings"])


def ask(flags: RunFlags) -> None:
    if flags.yes or flags.dry_run:
        return
    if not sys.stdin.isatty():
        raise OlmError(
            "nothing was changed: there is no terminal to ask on",
            "add --yes to go ahead",
            code=Code.NOT_CONFIRMED,
        )
    if not click.confirm("Go ahead?", err=True):
        raise OlmError("nothing was changed", code=Code.NOT_CONFIRMED)


@contextmanager
def _stopping_on_signals(stop: threading.Event) -> Iterator[None]:
    def handle(number: int, frame: FrameType | None) -> None:
        # Only a raw write is safe here: the interrupted code may hold the stream's lock.
        if stop.is_set() and number == signal.SIGINT:
            words = "Stopped at once. 'kubectl olm resume' finishes what was under way."
            os.write(2, f"{_SHOW_CURSOR if os.isatty(2) else ''}\n{words}\n".encode())
            os._exit(1)
        stop.set()

    with handling_signals(handle):
        yield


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
