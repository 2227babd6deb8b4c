"""A crash loop is not one state: its pod is ready at times, and Kubernetes is slow to try it again."""

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import dig
from kubectl_olm.olm.kinds import INSTALL_PLAN
from tests.support import judge
from tests.support.cluster import SERVER_CSV, eventually, finished

UPGRADE = ("upgrade", "v0.31.0", "--yes", "--timeout=1m")


def waiting_for(run, text):
    assert any("waiting for" in line and text in line for line in run.stderr), finished(run, None).text


def crash_loop(cluster, version):
    cluster.behaviour.crashing.add(version)
    eventually(lambda: "CrashLoopBackOff" in cluster.olm("status", expect=None).text)


@pytest.mark.parametrize(
    ("fault", "wait"),
    [
        pytest.param("between_crashes", "crashed", id="ready between two crashes"),
        pytest.param("breaks_catalogs", "catalogs and operators", id="dies while the catalogs are awaited"),
    ],
)
def test_a_pod_that_was_ready_and_then_crashes_is_named_and_rolled_back(small, fault, wait):
    small.install("v0.25.0")
    getattr(small.behaviour, fault).add("v0.31.0")
    run = small.start(*UPGRADE)
    waiting_for(run, wait)
    small.behaviour.crashing.add("v0.31.0")
    assert "log: Error: unknown flag" in finished(run, 1).err
    assert small.states() == ["rolled-back"]


def test_an_olm_operator_that_dies_before_it_has_rolled_packageserver_is_named(small):
    small.install("v0.25.0").behaviour.stale_seconds = 3600
    run = small.start(*UPGRADE, "-o", "json")
    eventually(lambda: "0.31.0" in dig(small.get(SERVER_CSV), "spec", "version"))
    small.behaviour.crashing.add("v0.31.0")
    assert finished(run, 1).finding("image-out-of-step")["object"]["name"].startswith("olm-operator")
    assert small.states() == ["rolled-back"]


def test_a_repair_outwaits_the_back_off_of_the_pods_that_it_cures(small):
    small.install("v0.31.0").api.delete(kinds.CRD.ref(INSTALL_PLAN.resource))
    crash_loop(small, "v0.31.0")
    run = small.start(*UPGRADE)
    waiting_for(run, "OLM")
    small.behaviour.crashing.clear()
    finished(run)
    judge.assert_fresh(small, "v0.31.0")


def test_so_does_a_resume_after_the_cause_was_mended(small):
    small.install("v0.25.0").behaviour.crashing.add("v0.31.0")
    small.olm(*UPGRADE, "--no-rollback", expect=1)
    run = small.start("resume", "--yes")
    waiting_for(run, "Deployment")
    small.behaviour.crashing.clear()
    finished(run)
    judge.assert_fresh(small, "v0.31.0")


def test_so_does_a_rollback(small):
    small.install("v0.31.0").olm(*UPGRADE)
    crash_loop(small, "v0.31.0")
    run = small.start("rollback", "--yes")
    waiting_for(run, "OLM")
    small.behaviour.crashing.clear()
    finished(run)
    assert small.states() == ["rolled-back"]
