"""An upgrade as the cure of a broken version, on a stand-in for OLM."""

from contextlib import contextmanager

import pytest

from kubectl_olm.base.clock import timestamp
from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.health.broken import is_hidden
from kubectl_olm.olm.kinds import CSV
from tests.support.advice import commands_in
from tests.support.bundles import series
from tests.support.interrupting import Writes
from tests.support.memory.cluster import MemoryCluster
from tests.support.teams import simulated_teams

pytestmark = pytest.mark.slow

CURE = "--allow=csv-not-succeeded"
BUNDLES = series("etcd", "1.0.0", "1.1.0", "1.2.0")


@pytest.fixture
def team(memory, tmp_path):
    with simulated_teams(memory, tmp_path) as make_team:
        yield make_team("etcd", *BUNDLES)


def broken(team):
    team.failing.add("etcd.v1.0.0")
    team.cluster.settle()
    return "1.1.0"


def stuck(team):
    team.failing.add("etcd.v1.1.0")
    team.api.patch(Ref.of(team.waiting_plan()), {"spec": {"approved": True}})
    team.cluster.settle()
    assert team.versions() == {"1.0.0": "Replacing", "1.1.0": "Failed"}
    return "1.2.0"


def hidden(team):
    return list(filter(is_hidden, team.api.items(CSV, team.name)))


@pytest.mark.parametrize("shape", [broken, stuck])
def test_it_is_refused_with_the_command_that_works(team, shape):
    cure, before = shape(team), team.versions()
    fix = team.run("upgrade", f"--to={cure}", expect=1).finding("csv-not-succeeded")["fix"]
    assert commands_in(fix)[-1][0] == f"kubectl olm operator upgrade etcd -n etcd --to={cure} {CURE}"
    assert team.run("pin", CURE, expect=1).codes("error") == ["csv-not-succeeded"]
    assert team.versions() == before
    team.run("upgrade", f"--to={cure}", CURE)
    assert team.versions() == {cure: "Succeeded"}


def test_doctor_advises_it(team):
    broken(team)
    assert CURE in team.cluster.report("doctor", "-n=etcd", expect=None).out


@pytest.mark.parametrize("shape", [broken, stuck])
def test_a_cure_that_fails_is_rolled_back_and_not_called_healthy(team, shape):
    cure, before = shape(team), team.versions()
    team.failing.add(f"etcd.v{cure}")
    words = ("operator", "upgrade", f"etcd={cure}", CURE, "--yes", *team.flags)
    failed = team.cluster.olm(*words, expect=1)
    said = " ".join((failed.out + failed.err).split())
    assert "was rolled back; etcd 1.0.0 is not healthy" in said
    assert (team.versions(), hidden(team)) == (before, [])


@pytest.mark.parametrize(
    "status",
    [
        {"phase": "Installing", "reason": "InstallWaiting"},
        {"phase": "Pending", "reason": "RequirementsNotMet"},
        {"phase": "Failed", "reason": "UnsupportedOperatorGroup"},
    ],
    ids=lambda status: status["reason"],
)
def test_the_flag_lets_no_hop_through_that_is_under_way_or_incurable(team, status):
    stuck(team)
    team.cluster.store.controllers = lambda: None
    now = {"lastTransitionTime": timestamp(team.api.now())}
    team.api.patch(team.csv("1.1.0"), {"status": status | now}, "status")
    refused = team.run("upgrade", "--to=head", CURE, expect=1)
    assert (refused.codes("error"), refused.json["runs"]) == (["csv-not-succeeded"], [])


@pytest.mark.parametrize("shape", [broken, stuck])
def test_killed_at_any_write_it_can_be_finished(memory, tmp_path, shape):
    @contextmanager
    def afresh():
        with simulated_teams(MemoryCluster(memory.source), tmp_path) as make_team:
            cure = shape(team := make_team("etcd", *BUNDLES))
            claim = team.own(kinds.VOLUME_CLAIM, "data", team.csv("1.0.0"))
            yield (
                team.cluster,
                ("operator", "upgrade", f"etcd={cure}", CURE, "--yes", "--soak=0s", *team.flags),
            )
            assert (team.versions(), team.survivors(claim)) == ({cure: "Succeeded"}, [claim])

    with afresh() as (cluster, words):
        cluster.olm(*words, faults=(writes := Writes()))
    own = [each for each in writes.names if "/namespaces/etcd/" in each]
    assert len(own) > 2
    for write in own:
        with afresh() as (cluster, words):
            assert cluster.kill(words, write)
            cluster.olm("resume", "--yes")
            cluster.olm(*words)
