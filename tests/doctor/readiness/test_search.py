"""The schedule against a search by brute force."""

import os
from collections import Counter

import pytest

from tests.support.bundles import bundle
from tests.support.cluster_upgrades import Case


def replayed(case, verdicts):
    """Holds each operator's steps to the rules, and returns how many come before the last move."""
    state, cost = {name: (n, "stable") for name, n in case.installed.items()}, 0
    for stage in range(len(case.catalogs)):
        is_last = stage == len(case.catalogs) - 1
        before = None if is_last else f"4.{case.first + stage + 1}"
        for name, step in ((each["name"], step) for each in verdicts for step in each["steps"]):
            (n, channel), to = state[name], int(step["to"].split(".")[1])
            if step["before"] == before:
                assert step["channel"] in (channel, *case.switches(stage, name, n, channel))
                assert to == n or (
                    to in case.hops(stage, name, n, step["channel"]) and case.suits(stage, name, to)
                )
                state[name] = to, step["channel"]
                cost += 0 if is_last else (to != n) + (step["channel"] != channel)
        assert case.resolves(state) and (is_last or case.may_move(stage + 1, state))
    return cost


@pytest.mark.slow
def test_it_finds_a_schedule_whenever_there_is_one_and_none_is_shorter(memory, tmp_path):
    seen = Counter()
    for seed in range(int(os.environ.get("SEEDS", "60"))):
        case = Case.of(seed)
        verdicts = memory.report("readiness", *case.flags(tmp_path, bundle("filler")), expect=None).json[
            "operators"
        ]
        is_scheduled = {each["scheduled"] for each in verdicts}
        assert None not in is_scheduled, seed
        fewest = case.fewest_steps()
        assert (None if False in is_scheduled else replayed(case, verdicts)) == fewest, seed
        assert all(each["ready"] for each in verdicts) == (fewest == 0), seed
        seen[fewest is None, bool(fewest), len(verdicts) > 1] += 1
    assert len(seen) == 6, seen
