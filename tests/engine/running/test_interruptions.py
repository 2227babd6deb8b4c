import random
import signal
import threading

import pytest

from kubectl_olm.kube import kinds
from tests.exhaustive import chaos, other_runs
from tests.support import judge
from tests.support.cluster import LOCK, OLM_OPERATOR, eventually, finished, running_cluster, writes
from tests.support.custom_releases import pod_of
from tests.support.interrupting import Writes, interrupt
from tests.support.proxy import Faults, proxied

UPGRADE = ("upgrade", "v0.31.0", "--yes")
MIDWAY = "deployments/olm-operator #2"


def test_a_seeded_sample_of_kills_ends_old_or_new(small):
    steps = [name for name in chaos.writes_of_an_upgrade(small) if "/kubectl-olm/" not in name]
    first_checkpoint = "POST /api/v1/namespaces/kubectl-olm/configmaps #1"
    kills, choose = chaos.kills(steps), random.Random(3).choice
    cases = [
        *(choose([each for each in kills if each.recovery == way]) for way in ("resume", "rollback")),
        chaos.Kill(first_checkpoint, "before", "resume"),
    ]
    assert {case(small) for case in cases} == {chaos.UPGRADED, chaos.AS_BEFORE}


@pytest.mark.thorough
def test_one_request_in_five_may_fail(small):
    assert chaos.BadNetwork(seed=1)(small) == chaos.AS_BEFORE


@pytest.mark.thorough
def test_the_api_server_may_restart(programs, samples):
    with running_cluster(programs, samples) as own:
        assert chaos.Restart(chaos.RESTART_AT[0])(own) == chaos.UPGRADED


@pytest.mark.thorough
def test_resume_waits_out_a_dead_lock_by_itself(small):
    interrupt(small.install("v0.25.0"), UPGRADE, MIDWAY)
    assert "waiting for the lock" in small.from_elsewhere("resume", "--yes").err
    judge.assert_fresh(small, "v0.31.0")
    assert "Nothing to resume" in small.olm("resume", "--yes").out


def test_an_unfinished_run_blocks_the_next_unless_allowed(small):
    interrupt(small.install("v0.25.0"), UPGRADE, MIDWAY)
    small.expire_lock()
    assert small.report("status", expect=None).json["unfinishedRun"]["state"] == "interrupted"
    fix = small.report(*UPGRADE, expect=1).finding("unfinished-run")["fix"]
    assert "kubectl olm resume" in fix
    assert "kubectl olm rollback" in fix
    small.olm(*UPGRADE, "--allow", "unfinished-run")
    judge.assert_fresh(small, "v0.31.0")
    assert small.report("status").json["unfinishedRun"] is None


def test_resume_finishes_an_interrupted_rollback(small):
    before = judge.state(small.install("v0.20.0", "apply"), "v0.20.0")
    small.olm(*UPGRADE)
    assert interrupt(small, ("rollback", "--yes"), "deployments/olm-operator #1")
    small.expire_lock()
    small.from_elsewhere("resume", "--yes")
    judge.assert_restored(small, before, "v0.20.0")
    assert small.states() == ["rolled-back"]


def test_resume_keeps_an_edit_made_in_the_meantime(small):
    interrupt(small.install("v0.25.0"), UPGRADE, "deployments/olm-operator #1")
    small.expire_lock()
    small.api.patch(OLM_OPERATOR, {"spec": {"template": {"spec": {"nodeSelector": {"pool": "infra"}}}}})
    small.olm("resume", "--yes")
    assert pod_of(small.get(OLM_OPERATOR))["nodeSelector"] == {"pool": "infra"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_at_a_safe_point_and_names_both_ways_on(small, number):
    result = interrupt(small.install("v0.25.0"), UPGRADE, MIDWAY, number=number)
    assert result.code == 1
    assert "'kubectl olm resume' finishes it; 'kubectl olm rollback' undoes it" in result.err
    assert small.states() == ["interrupted"]
    assert not small.get(LOCK)["spec"].get("holderIdentity")


def test_a_live_holder_retakes_its_lock_and_a_second_run_is_refused_naming_it(small):
    small.install("v0.25.0").behaviour.stale_seconds = 600
    first = small.start(*UPGRADE)
    try:
        eventually(lambda: small.get(kinds.CONFIG_MAP.ref("run-1", "kubectl-olm")))
        small.api.delete(LOCK)
        eventually(lambda: small.get(LOCK))
        for words in (UPGRADE, ("resume", "--yes")):
            assert f"(pid {first.pid}, " in small.olm(*words, expect=1).text
    finally:
        small.behaviour.stale_seconds = 0
        finished(first)
    judge.assert_fresh(small, "v0.31.0")


class _Held(Writes):
    """Holds one reply back until the run has tried to renew its lock and read who has it."""

    def __init__(self):
        super().__init__()
        self.reached, self.stolen, self.noticed = (threading.Event() for _ in range(3))

    def after(self, request):
        if self.stolen.is_set() and request.method == "GET" and request.path.endswith("/lock"):
            threading.Timer(0.5, self.noticed.set).start()
        super().after(request)

    def at(self, name, moment):
        if name.endswith(MIDWAY) and moment == "after":
            self.reached.set()
            self.noticed.wait(30)


def test_a_run_that_loses_its_lock_stops_writing(small):
    with proxied(small.install("v0.25.0"), held := _Held()) as kubeconfig:
        run = small.start(*UPGRADE, KUBECONFIG=kubeconfig)
        assert held.reached.wait(60)
        small.api.patch(LOCK, {"spec": {"holderIdentity": "a colleague"}})
        held.stolen.set()
        assert held.noticed.wait(30)
        with small.audited() as events:
            assert "lost its lock to a colleague" in finished(run, 1).err
    assert writes(events) == []
    assert small.get(LOCK)["spec"]["holderIdentity"] == "a colleague"


class _NoWatches(Faults):
    def before(self, request):
        return 410 if "watch=" in request.target else None


def test_a_run_needs_no_working_watch(small):
    with proxied(small.install("v0.28.0"), _NoWatches()) as kubeconfig:
        small.olm(*UPGRADE, KUBECONFIG=kubeconfig)
    judge.assert_fresh(small, "v0.31.0")


@pytest.mark.parametrize(
    ("command", "write"),
    [("install", "clusterserviceversions/packageserver #1"), ("uninstall", "deployments/olm-operator #1")],
)
def test_a_killed_install_or_uninstall_rolls_back_around_an_outsiders_object(small, command, write):
    assert other_runs.Kill(command, write, "rollback")(small) == chaos.AS_BEFORE
