"""Runs the cases of stuck/. They mostly wait, so they share a cluster, and several run at once."""

import inspect
import os
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.doctor.real.stuck import choosing, installing, running
from tests.doctor.real.stuck.team import Doctor, Team

AT_ONCE = 10  # many more starve OLM of its two cores
CASES = [
    case
    for module in (installing, running, choosing)
    for name, case in inspect.getmembers(module, inspect.isfunction)
    if case.__module__ == module.__name__ and name[0] != "_" and re.search(os.environ.get("CASE", ""), name)
]
ON_EVERY_RELEASE = [case for case in CASES if hasattr(case, "on_every_release")]
SHARES = [
    pytest.param("v0.31.0", CASES[::6], id="v0.31.0-a-sixth"),
    pytest.param(
        "v0.31.0",
        [each for each in CASES if each not in CASES[::6]],
        id="v0.31.0-the-rest",
        marks=pytest.mark.thorough,
    ),
    *(
        pytest.param(tag, ON_EVERY_RELEASE, id=tag, marks=pytest.mark.thorough)
        for tag in ("v0.25.0", "v0.46.0")
    ),
]


@pytest.mark.parametrize(("release", "chosen"), SHARES)
def test_each_cause_is_one_finding_whose_advice_works(real, subtests, release, chosen):
    doctor = Doctor(real.install(release))

    def play(case):
        with closing(Team(real, doctor, case.__name__.replace("_", "-"), release)) as team:
            case(team)
            team.is_well()
            if os.environ.get("RECORD"):
                team.record()

    bystander = Team(real, doctor, "bystander", release).offer().subscribe().running()
    with bystander.undisturbed(), ThreadPoolExecutor(AT_ONCE) as threads:
        for case, outcome in [(case, threads.submit(play, case)) for case in chosen]:
            with subtests.test(case.__name__):
                outcome.result()
    bystander.is_well()
