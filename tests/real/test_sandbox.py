"""What the other tests take for granted."""

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import dig, is_true, name_of
from tests.support.bundles import bundle
from tests.support.cluster import eventually


@pytest.mark.parametrize("inline", [True, False], ids=["inline", "from images"])
def test_an_operator_installs_and_upgrades_by_either_route(real, inline):
    real.install("v0.31.0").catalog(bundle("etcd"), bundle("etcd", "1.1.0", replaces="1.0.0"), inline=inline)
    real.subscribe("etcd", starting="1.0.0", approval="Manual").approve("etcd").running("etcd")
    real.approve("etcd").running("etcd", "1.1.0")
    assert [is_true(job, "Complete") for job in real.api.items(kinds.JOB)] == ([] if inline else [True, True])


def test_a_controller_runs_under_its_own_account_and_is_restarted_when_it_exits(real):
    real.install("v0.31.0")
    assert "sync" in real.kubectl("logs", "-n", "olm", "deployment/catalog-operator")
    real.api.delete(kinds.CLUSTER_ROLE_BINDING.ref("olm-operator-binding-olm"))
    real.kubectl("delete", "pod", "-n", "olm", "-l", "app=olm-operator")
    (pod,) = eventually(
        lambda: [
            pod
            for pod in real.api.items(kinds.POD, "olm", "app=olm-operator")
            if any(each["restartCount"] for each in dig(pod, "status", "containerStatuses") or ())
        ],
        60,
    )
    log = real.kubectl("logs", "-n", "olm", name_of(pod), "--previous")
    assert "system:serviceaccount:olm:olm-operator-serviceaccount" in log
