"""What is slow gets the timeout. Only what has clearly failed ends a run early."""

import time

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import dig
from tests.support import judge
from tests.support.bundles import bundle
from tests.support.cluster import eventually, finished

OLD, NEW = "v0.25.0", "v0.31.0"
UPGRADE = ("upgrade", NEW, "--yes")


def with_an_operator(cluster):
    cluster.install(OLD).catalog(bundle("etcd", webhook=True)).subscribe("etcd").running("etcd")
    return cluster


@pytest.mark.thorough
def test_a_slow_catalog_and_a_slow_operator_are_waited_for(real):
    with_an_operator(real).behaviour.slow |= {"example/catalog": 150, "example/etcd": 90}
    old_pods = {pod["metadata"]["uid"] for pod in real.api.items(kinds.POD)}
    progress = finished(real.start(*UPGRADE, "--timeout=8m"), seconds=600).err
    assert "operators/etcd.v1.0.0" in progress
    assert "olm/test" in progress
    assert not old_pods & {pod["metadata"]["uid"] for pod in real.api.items(kinds.POD)}
    assert set(real.phases().values()) == {"Succeeded"}
    judge.assert_fresh(real, NEW)


@pytest.mark.thorough
def test_clean_exits_and_a_pod_that_waits_for_a_node_are_waited_for(real):
    """olm-operator exits again and again until catalog-operator has labelled the CRDs."""
    with_an_operator(real).behaviour.slow[f"catalog-operator {NEW}"] = 45
    real.behaviour.unschedulable.add(f"packageserver {NEW}")
    run = real.start(*UPGRADE)
    assert any("cannot be scheduled" in line for line in run.stderr)
    time.sleep(60)
    real.behaviour.unschedulable.clear()

    finished(run)

    (pod,) = real.api.items(kinds.POD, "olm", "app=olm-operator")
    assert dig(pod, "status", "containerStatuses")[0]["restartCount"] >= 3
    judge.assert_fresh(real, NEW)


def test_an_operator_that_crashes_under_the_new_olm_rolls_it_back(real):
    before = judge.state(with_an_operator(real), OLD, NEW)
    first = real.get(kinds.DEPLOYMENT.ref("etcd", "operators"))["metadata"]["generation"]
    real.behaviour.slow["example/etcd"] = 5  # its new pod is not ready before it crashes
    run = real.start(*UPGRADE, "--timeout=1h", "-o", "json")
    eventually(
        lambda: real.get(kinds.DEPLOYMENT.ref("etcd", "operators"))["metadata"]["generation"] > first, 120
    )
    real.behaviour.crashing.add("example/etcd")
    assert any("Rolling back" in line for line in run.stderr)
    real.behaviour.crashing.clear()
    finding = finished(run, 1).finding("not-back")
    assert finding["object"]["name"] == "etcd.v1.0.0"
    assert "Pod operators/etcd-" in finding["evidence"][0]
    judge.assert_restored(real, before, OLD, NEW)
    assert set(real.phases().values()) == {"Succeeded"}
