"""The course of every command that changes a cluster: show, then rehearse or ask, then run and report."""

import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass, fields
from types import FrameType
from typing import Any

import click

from kubectl_olm.cli.session import Session, finish
from kubectl_olm.execution.control import Control
from kubectl_olm.model.errors import OlmError
from kubectl_olm.model.finding import Finding, error, errors
from kubectl_olm.model.objects import Obj
from kubectl_olm.model.plan import Operation, Options, Plan
from kubectl_olm.model.run import WAYS_ON, Check, Outcome, State
from kubectl_olm.model.text import count
from kubectl_olm.output.console import err
from kubectl_olm.output.findings import show_finding
from kubectl_olm.output.history import run_document
from kubectl_olm.output.plans import show_checks, show_plan
from kubectl_olm.output.progress import run_progress

_SHOW_CURSOR = "\x1b[?25h"


@dataclass(frozen=True)
class Manner:
    dry_run: bool
    yes: bool
    timeout: float
    no_rollback: bool


@dataclass(frozen=True)
class Change:
    plan: Plan
    document: Obj
    rehearse: Callable[[], list[Check]]
    carry_out: Callable[[Control], Outcome]


def split_flags(given: dict[str, Any]) -> tuple[Manner, Options]:
    ours = {field.name for field in fields(Manner)}
    manner = Manner(**{key: given[key] for key in ours})
    return manner, Options(**{key: given[key] for key in given.keys() - ours})


def conclude(session: Session, result: Obj) -> None:
    session.emit(result)
    finish(has_failed(result))


def conduct(session: Session, change: Change, manner: Manner, diff: bool = False) -> Obj:
    """Returns the plan's document with the result added. It has an error finding unless all went well."""
    plan, console = change.plan, session.console
    show_plan(console, plan, change.document["cluster"], diff)
    if plan.blocked:
        console.line()
        console.line(
            f"{count(len(errors(plan.findings)), 'error')} above. Nothing was changed.", "Refused:  ", "red"
        )
        return change.document
    if manner.dry_run:
        checks = change.rehearse()
        show_checks(console, checks)
        refusals = [
            error("dry-run-refused", f"{each.subject}: {each.detail}", each.ref)
            for each in checks
            if each.passed is False
        ]
        return with_result(change.document, refusals, checks=[each.document() for each in checks])
    console.line()
    try:
        _confirm(manner)
        outcome = _run(change, manner)
    except OlmError as problem:
        show_finding(err, problem.as_finding())
        return with_result(change.document, [problem.as_finding()])
    for finding in outcome.findings:
        if finding not in (*plan.findings, *outcome.alerted):
            show_finding(err, finding)
    unfinished = "Stopped:  " if outcome.run.state is State.INTERRUPTED else "Failed:   "
    label, colour = ("Done:     ", "green") if outcome.succeeded else (unfinished, "red")
    console.line(_verdict(plan, outcome), label, colour)
    return with_result(
        change.document,
        [each for each in outcome.findings if each not in plan.findings],
        run=run_document(outcome.run),
    )


def with_result(document: Obj, findings: list[Finding], **keys: Any) -> Obj:
    return document | keys | {"findings": [*(each.document() for each in findings), *document["findings"]]}


def has_failed(document: Obj) -> bool:
    return any(finding["severity"] == "error" for finding in document["findings"])


def _confirm(manner: Manner) -> None:
    if manner.yes:
        return
    if not sys.stdin.isatty():
        raise OlmError(
            "nothing was changed: there is no terminal to ask on",
            "add --yes to go ahead",
            code="not-confirmed",
        )
    if not click.confirm("Go ahead?", err=True):
        raise OlmError("nothing was changed", code="not-confirmed")


def _run(change: Change, manner: Manner) -> Outcome:
    with run_progress() as progress:
        control = Control(manner.timeout or float("inf"), progress, not manner.no_rollback)

        def stop(number: int, frame: FrameType | None) -> None:
            # Only a raw write is safe here: the interrupted code may hold the stream's lock.
            if control.stop.is_set() and number == signal.SIGINT:
                os.write(2, f"{_SHOW_CURSOR if os.isatty(2) else ''}\nStopped at once. {WAYS_ON}.\n".encode())
                os._exit(1)
            control.stop.set()

        under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
        numbers = (signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP]))
        earlier = {number: signal.signal(number, stop) for number in numbers}
        try:
            return change.carry_out(control)
        finally:
            for number, handler in earlier.items():
                signal.signal(number, handler)


def _verdict(plan: Plan, outcome: Outcome) -> str:
    run = outcome.run
    if run.state is State.ROLLED_BACK:
        if not outcome.changed:
            return f"{run} stopped before its first step. Nothing was changed."
        partly = any(each.code in ("skipped", "not-pruned") for each in outcome.findings)
        back = (
            f"OLM is at {run.source} again"
            if run.source and run.operation != Operation.FIX
            else "its changes are undone"
        )
        return f"{run} was rolled back{', except as noted above' if partly else ''}; {back}."
    if not outcome.succeeded:
        return f"{run} is {run.state} after {len(run.steps)} of {run.total_steps} steps."
    done = {Operation.UNINSTALL: "OLM is removed.", Operation.FIX: "the repairs are made."}
    return done.get(
        plan.operation, f"OLM {plan.target} is running and healthy. 'kubectl olm rollback' undoes this."
    )
