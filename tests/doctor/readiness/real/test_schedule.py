"""Schedules for seeded random pairs of catalogs, followed on OLM's real controllers."""

import shlex
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count, islice

import pytest

from kubectl_olm.kube.objects import dig, is_true, name_of
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, SUBSCRIPTION
from tests.support.bundles import catalog_text
from tests.support.cluster import DEFAULT_CATALOG, eventually
from tests.support.cluster_upgrades import Case
from tests.support.real_cluster import PATIENCE


def sample(first, size):
    """Cases with up to three steps before the move, with none, and with no way for either reason."""

    def some(how_many, steps, is_wanted=bool):
        cases = (Case.of(seed, first, moves=1) for seed in count())
        small = (each for each in cases if len(each.installed) < 3 and is_wanted(each))
        return islice((each for each in small if each.fewest_steps() in steps), how_many)

    return [
        *some(size * 2, (1, 2, 3)),
        *some(size, [0]),
        *some(size, [None], is_stranded),
        *some(size, [None], lambda case: case.installed.keys() - case.catalogs[1].keys()),
    ]


def is_stranded(case):
    """Its one operator keeps its channel, and no edge of the new catalog leads on from its version."""
    (name, n), *others = case.installed.items()
    offered = case.catalogs[1].get(name, {}).get("stable")
    return not others and offered and n not in offered and not case.hops(1, name, n, "stable")


def install(real, case, place):
    real.team(place)
    for name, n in case.installed.items():
        real.subscribe(name, place, channel="stable").running(name, f"1.{n}.0", place)
    for name in case.installed:
        real.subscribe(name, place, channel="stable", approval="Manual")


@pytest.mark.thorough  # also since it hangs now and then; see docs/testing.md
@pytest.mark.parametrize("size", [1, 4])
def test_the_schedule_leads_to_the_new_heads_and_the_stranded_get_nothing(real, tmp_path, size):
    real.install("v0.31.0").api.delete(DEFAULT_CATALOG)
    cases = {f"case{n}": each for n, each in enumerate(sample(real.api.kubernetes_version()[1] - 13, size))}
    old, new = ([made for each in cases.values() for made in each.bundles(at)] for at in (0, 1))
    real.catalog(*(case.bundle(name, n) for case in cases.values() for name, n in case.installed.items()))
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda place: install(real, cases[place], place), cases))
    real.catalog(*old)
    (file := tmp_path / "next.json").write_text(catalog_text(new, inline=True))
    target = next(iter(cases.values())).target
    report = real.report("readiness", f"--openshift={target}", f"--next-catalog=test={file}", expect=1).json
    verdicts = {each["name"]: each for each in report["operators"]}
    for case in cases.values():
        assert all(verdicts[name]["scheduled"] for name in case.installed) == (
            case.fewest_steps() is not None
        )

    def follow(stage):
        words = shlex.split(stage["command"])[2:]
        free = {place for place, case in cases.items() if case.fewest_steps() is not None}
        real.olm(
            *(each for each in words if "/" not in each or each.partition("/")[0] in free),
            "--yes",
            "--soak=0s",
        )

    follow(report["stages"][0])
    real.catalog(*new)
    follow(report["stages"][1])
    for place, case in cases.items():
        if case.fewest_steps() is not None:
            check_arrival(real, case, place)
            continue
        codes = {each["code"] for name in case.installed for each in verdicts[name]["findings"]}
        forget_old_plans(real, case, place)
        if is_stranded(case):
            assert "no-upgrade-path" in codes
            check_nothing_is_offered(real, *case.installed, place)
        else:
            assert "wrong-package" in codes
            eventually(partial(has_failed, real, next(iter(case.installed)), place), PATIENCE)


def has_failed(real, name, place):
    return is_true(real.subscription(name, place), "ResolutionFailed")


def check_arrival(real, case, place):
    """Each is at the head of its channel, or no hop from there resolves."""

    def caught_up(name):
        """OLM moves installedCSV a moment after the new CSV has replaced the old."""
        found = real.subscription(name, place)
        return real.get(CSV.ref(found["status"]["installedCSV"], place)) and found

    subscriptions = {name: eventually(partial(caught_up, name), 60) for name in case.installed}
    state = {
        name: (int(each["status"]["installedCSV"].split(".")[2]), each["spec"]["channel"])
        for name, each in subscriptions.items()
    }
    eventually(lambda: not any(has_failed(real, name, place) for name in state), PATIENCE)
    for name, (n, channel) in state.items():
        is_held = all(after[name][0] == n for after, _ in case.steps(1, state))
        assert n == case.catalogs[1][name][channel][-1] or is_held
        assert dig(real.get(CSV.ref(f"{name}.v1.{n}.0", place)), "status", "phase") == "Succeeded"


def forget_old_plans(real, case, place):
    """OLM does not look at the new catalog while each Subscription waits on a plan from the old one."""
    for plan in real.api.items(INSTALL_PLAN, place):
        real.api.delete(INSTALL_PLAN.ref(name_of(plan), place))
    for name, n in case.installed.items():
        status = {
            "currentCSV": f"{name}.v1.{n}.0",
            "installPlanRef": None,
            "installplan": None,
            "state": None,
        }
        real.api.patch(SUBSCRIPTION.ref(name, place), {"status": status}, "status")


def check_nothing_is_offered(real, name, place):
    def status():
        return real.subscription(name, place)["status"]

    eventually(lambda: status().get("state") == "AtLatestKnown", PATIENCE)
    with pytest.raises(AssertionError, match="never happened"):
        eventually(lambda: status()["currentCSV"] != status()["installedCSV"], 5)
