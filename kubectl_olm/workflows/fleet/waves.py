"""Changing a fleet that has been planned: ask once, change the canaries, soak, then the rest."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

from kubectl_olm.base.codes import Code
from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube.finding import Finding, info
from kubectl_olm.workflows.fleet.clusters import NOT_STARTED, Fleet, Member, Task, Wave
from kubectl_olm.workflows.fleet.report import ClusterState, Report
from kubectl_olm.workflows.run import User
from kubectl_olm.workflows.sequence import STOPPED, in_sequence

PLAN_SECONDS = 120
LOOKS_AFTER_THE_SOAK, PAUSE = 4, 3.0  # a pod that restarts just then is no reason to roll back


@dataclass(frozen=True, kw_only=True)
class Rollout:
    """`change` and `check` run in a child process, and are given that cluster's last report."""

    choose_canaries: Callable[[list[Report]], list[Report]]
    change: Callable[[Report, Member], Report]
    check: Callable[[Report, Member], Report]  # of a canary, after the soak
    soak: float
    dry_run: bool


@dataclass(frozen=True)
class FleetResult:
    reports: list[Report]
    failure: Finding | None = None  # of the command, not of one cluster
    has_run: bool = False


def roll_out(
    fleet: Fleet, planned: list[Report], queue: list[str], rollout: Rollout, user: User
) -> FleetResult:
    """`queue` has the contexts to change, in order."""
    if not queue:
        return FleetResult(planned, STOPPED if fleet.was_stopped else None)
    reports = {each.context: each for each in planned}
    if rollout.dry_run:
        tasks = {name: partial(rollout.change, reports[name]) for name in queue}
        waves, failure = in_sequence([partial(fleet.run_wave, "Dry run", tasks, despite_failures=True)])
    else:
        try:
            user.confirm()
        except OlmError as problem:
            return FleetResult(planned, Finding.of(problem))
        waves, failure = in_sequence(_waves(fleet, rollout, [reports[name] for name in queue]))
        why = not_started([name for wave in waves for name in wave.failed])
        reports |= {n: replace(reports[n], state=ClusterState.NOT_STARTED, findings=(why,)) for n in queue}
    reports |= {each.context: each for wave in waves for each in wave.reports}
    return FleetResult(list(reports.values()), STOPPED if fleet.was_stopped else failure, has_run=True)


def _waves(fleet: Fleet, rollout: Rollout, queue: list[Report]) -> Iterator[Callable[[], Wave]]:
    def changing(reports: list[Report]) -> dict[str, Task]:
        return {each.context: partial(rollout.change, each) for each in reports}

    def change_canaries() -> Wave:
        wave = fleet.run_wave("Upgrading the canaries", changing(canaries))
        checks.update({each.context: partial(rollout.check, each) for each in wave.reports})
        return wave

    # One with the identity of an earlier one may be a clone, or that cluster by another address.
    earliest = {each.identity: each for each in reversed(queue)}
    twins = [each for each in queue if each.identity and earliest[each.identity] is not each]
    queue = [*(each for each in queue if each not in twins), *twins]
    canaries, checks = rollout.choose_canaries(queue), dict[str, Task]()
    rest = [each for each in queue if each not in canaries]
    yield change_canaries
    if canaries and (rest or rollout.soak):
        fleet.soak(rollout.soak)
        yield partial(fleet.run_wave, "Checking the canaries again", checks, despite_failures=True)
    yield partial(fleet.run_wave, "Upgrading", changing([each for each in rest if each not in twins]))
    yield partial(fleet.run_wave, "Upgrading", changing([each for each in rest if each in twins]))


def not_started(failed: list[str]) -> Finding:
    return info(Code.NOT_STARTED, f"it was not begun, since {failed[0]} failed") if failed else NOT_STARTED
