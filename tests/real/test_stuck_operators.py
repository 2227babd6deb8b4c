"""Runs the cases of tests/real/stuck. They mostly wait, so those of a group share a cluster and the time."""

import inspect
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.real.stuck import choosing, installing, running
from tests.real.stuck.team import Doctor, Team


def cases_in(module):
    functions = inspect.getmembers(module, inspect.isfunction)
    return [case for name, case in functions if case.__module__ == module.__name__ and name[0] != "_"]


MODULES = (choosing, installing, running)
VARYING = [case for module in MODULES for case in cases_in(module) if hasattr(case, "on_every_release")]
GROUPS = {module.__name__.rpartition(".")[2]: ("v0.31.0", cases_in(module)) for module in MODULES}
GROUPS |= {release: (release, VARYING) for release in ("v0.25.0", "v0.46.0")}


@pytest.mark.parametrize("group", GROUPS)
def test_each_cause_is_one_finding_whose_advice_works(real, subtests, group):
    release, cases = GROUPS[group]
    doctor = Doctor(real.install(release))

    def play(case):
        team = Team(real, doctor, case.__name__.replace("_", "-"), release)
        case(team)
        team.is_well()
        if os.environ.get("RECORD"):
            team.record()

    bystander = Team(real, doctor, "bystander", release).offer().subscribe().running()
    with bystander.undisturbed(), ThreadPoolExecutor(len(cases)) as threads:
        chosen = [case for case in cases if re.search(os.environ.get("CASE", ""), case.__name__)]
        for case, outcome in [(case, threads.submit(play, case)) for case in chosen]:
            with subtests.test(case.__name__):
                outcome.result()
    bystander.is_well()
