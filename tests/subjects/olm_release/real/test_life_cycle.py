import base64
from contextlib import suppress

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import is_true
from kubectl_olm.olm.kinds import PACKAGES_API
from kubectl_olm.sandbox import pki
from tests.support import judge
from tests.support.bundles import bundle
from tests.support.cluster import SERVER, eventually
from tests.support.interrupting import interrupt
from tests.support.operators import namespace


@pytest.mark.parametrize("tag", ["v0.25.0", pytest.param("v0.46.0", marks=pytest.mark.thorough)])
def test_install_then_uninstall_leaves_nothing(real, tag):
    empty = judge.cluster_wide_objects(real)
    real.olm("install", tag, "--yes")
    judge.assert_fresh(real, tag)
    real.catalog(bundle("etcd", webhook=True)).subscribe("etcd").running("etcd")
    assert real.report("uninstall", "--yes", expect=1).codes("error") == ["operators-installed"]
    real.olm("uninstall", "--yes", "--allow=operators-installed")
    # The operator's CRD stays, and owns the roles that give access to its objects.
    real.kubectl("delete", "crd", "etcds.example.com")
    with suppress(AssertionError):  # the next line says what is left
        eventually(lambda: len(judge.cluster_wide_objects(real) - empty) == 1, 90)
    assert judge.cluster_wide_objects(real) - empty == {kinds.NAMESPACE.ref("kubectl-olm")}
    real.add(namespace("doomed"))
    real.kubectl("delete", "namespace", "doomed", "--timeout=60s")


# A write of each kind of step. The release that is left is then the next one's start.
_KILLS = {
    "strip-annotation": "serviceaccounts/olm-operator-serviceaccount #1",
    "convert-to-ssa": "deployments/olm-operator #2",
    "replace-crd": "customresourcedefinitions/clusterserviceversions.operators.coreos.com #2",
    "apply": "networkpolicies/default-deny-all-traffic #1",
    "roll-deployment of a controller": "deployments/olm-operator #4",
    "roll-deployment of the CSV": "clusterserviceversions/packageserver #3",
}


@pytest.mark.parametrize(
    "steps",
    [pytest.param(list(_KILLS)[:3], marks=pytest.mark.thorough), list(_KILLS)[3:]],
    ids=["early", "late"],
)
def test_a_killed_upgrade_rolls_back_or_resumes(real, steps):
    real.install("v0.25.0")
    real.kubectl("apply", "-f", real.source / "v0.25.0/olm.yaml")
    eventually(lambda: judge.LAST_APPLIED in str(real.get(SERVER)["spec"]))
    real.settle()
    before = judge.state(real, "v0.25.0", "v0.46.0")
    for step in steps:
        assert interrupt(real, ("upgrade", "v0.46.0", "--yes"), _KILLS[step]), step
        real.expire_lock()
        if step != steps[-1]:
            real.from_elsewhere("rollback", "--yes")
            judge.assert_restored(real, before, "v0.25.0", "v0.46.0")
    real.from_elsewhere("resume", "--yes")
    judge.assert_fresh(real, "v0.46.0", after="v0.25.0")


@pytest.mark.thorough
def test_a_rollback_that_is_killed_at_each_kind_of_its_steps_resumes(real):
    before = judge.state(real.install("v0.25.0"), "v0.25.0", "v0.46.0")
    real.olm("upgrade", "v0.46.0", "--yes")
    for words, write in [
        (
            ("rollback", "--yes"),
            "DELETE /apis/networking.k8s.io/v1/namespaces/olm/networkpolicies/olm-operator #1",
        ),
        (("resume", "--yes"), "deployments/olm-operator #1"),
        (("resume", "--yes"), "clusterserviceversions/packageserver #1"),  # its content, or its finalizer
        (("resume", "--yes"), "clusterserviceversions/packageserver #1"),
        (("resume", "--yes"), "clusterserviceversions/packageserver #1"),  # its field managers
    ]:
        interrupt(real, words, write)
        real.expire_lock()
    real.from_elsewhere("resume", "--yes")
    judge.assert_restored(real, before, "v0.25.0", "v0.46.0")
    assert real.states() == ["rolled-back"]


def test_a_wrong_certificate_is_seen_though_the_apiservice_reads_available(real):
    real.install("v0.31.0").kubectl("scale", "-n", "olm", "deployment/olm-operator", "--replicas=0")
    eventually(lambda: not list(real.api.items(kinds.POD, "olm", "app=olm-operator")))
    foreign = base64.b64encode(pki.issue("another authority").certificate_pem).decode()
    real.api.patch(PACKAGES_API, {"spec": {"caBundle": foreign}})
    eventually(lambda: "bad-certificate" in real.report("status", expect=1).codes("error"))
    assert is_true(real.get(PACKAGES_API), "Available")
    assert not real.report("status", expect=1).json["parts"][-1]["ready"]
