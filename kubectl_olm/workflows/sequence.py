"""One thing after another, until one fails: an operator's hops, and a fleet's waves."""

import threading
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol, TypeVar

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.engine.proposal import Proposal
from kubectl_olm.kube.finding import Finding, Severity, error
from kubectl_olm.workflows.run import Invocation, RunResult, User, run_once

STOPPED = error(Code.INTERRUPTED, "stopped on request")


class _Result(Protocol):
    @property
    def has_succeeded(self) -> bool: ...


R = TypeVar("R", bound=_Result)


def in_sequence(stages: Iterable[Callable[[], R]]) -> tuple[list[R], Finding | None]:
    """Returns the result of each stage that ran, and the error or Ctrl-C that ended it, if one did.

    `stages` is read lazily, so each is planned against what the one before it has left, after its soak.
    """
    results: list[R] = []
    try:
        for stage in stages:
            results.append(stage())
            if not results[-1].has_succeeded:
                break
    except OlmError as problem:
        return results, Finding.of(problem)
    except KeyboardInterrupt:
        return results, STOPPED
    return results, None


@dataclass(frozen=True)
class _Agreed(User):
    user: User

    def may_stop(self, stop: threading.Event) -> AbstractContextManager[None]:
        return self.user.may_stop(stop)


class RunSequence:
    """Several runs on one cluster. Each is shown, and the user is asked again only about what is new."""

    def __init__(self, invocation: Invocation, shown: Iterable[Finding] | None) -> None:
        """`shown` are the findings that the user has seen; None if not even the cluster was named."""
        self._invocation, self._shown = invocation, None if shown is None else list(shown)
        self._has_asked = False
        self.results: list[RunResult] = []

    def run_all(self, proposers: Iterable[Callable[[], Proposal]]) -> None:
        results, stopped_by = in_sequence(partial(self._run, each) for each in proposers)
        self.results += results
        if stopped_by:
            self.add(stopped_by)

    def run_unasked(self, propose: Callable[[], Proposal]) -> None:
        self.results.append(self._run(propose, is_agreed=True))

    def add(self, finding: Finding) -> None:
        if finding not in (self._shown or ()):
            self._invocation.reporter.found(finding)
        self.results.append(RunResult(new_findings=(finding,)))

    def _run(self, propose: Callable[[], Proposal], *, is_agreed: bool = False) -> RunResult:
        invocation, proposal = self._invocation, propose()
        new = [each for each in proposal.plan.findings if each not in (self._shown or ())]
        if is_agreed or (self._has_asked and all(each.severity is Severity.INFO for each in new)):
            invocation = replace(invocation, user=_Agreed(invocation.user))
        result = run_once(invocation, proposal, propose, self._shown)
        self._shown, self._has_asked = [*(self._shown or ()), *new], True
        return result
