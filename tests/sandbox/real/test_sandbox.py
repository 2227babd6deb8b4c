"""What the other tests take for granted."""

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import dig, is_true, name_of
from tests.support.bundles import bundle
from tests.support.cluster import eventually


def test_an_operator_comes_by_either_route_and_a_controller_runs_as_its_pod_says(real):
    first, second = bundle("etcd"), bundle("etcd", "1.1.0", replaces="1.0.0")
    real.install("v0.31.0").catalog(first).subscribe("etcd", approval="Manual").approve("etcd").running(
        "etcd"
    )
    assert list(real.api.items(kinds.JOB)) == []
    real.catalog(first, second, inline=False).approve("etcd").running("etcd", "1.1.0")
    assert [is_true(job, "Complete") for job in real.api.items(kinds.JOB)] == [True]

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
