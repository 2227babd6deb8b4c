from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CSV, PACKAGES_API
from tests.support import judge
from tests.support.cluster import SERVER_CSV, writes
from tests.support.operators import Operator, make

_RUN_TIME = (kinds.API_SERVICE, kinds.CLUSTER_ROLE, kinds.CLUSTER_ROLE_BINDING, kinds.ROLE_BINDING)


def assert_nothing_left(cluster, tag):
    assert judge.state(cluster, tag) == {}
    assert [Ref.of(obj) for kind in _RUN_TIME for obj in cluster.api.items(kind, labels="olm.owner")] == []
    assert not list(cluster.api.items(kinds.ROLE_BINDING, labels="olm.managed"))


def test_nothing_stays_behind_and_a_rollback_brings_olm_back(cluster):
    before = judge.state(cluster.install("v0.46.0"), "v0.46.0")
    with cluster.writing_nothing():
        assert "a rollback restores OLM's own objects, but not" in cluster.olm("uninstall", "--dry-run").out
    with cluster.audited() as events:
        cluster.olm("uninstall", "--yes")
    assert_nothing_left(cluster, "v0.46.0")
    deleted = [each["objectRef"]["name"] for each in writes(events) if each["verb"] == "delete"]
    order = ["packageserver", "olm-operator", PACKAGES_API.name, CSV.resource, "olm"]
    # A Deployment and a NetworkPolicy share a name, and the Deployment goes first.
    assert [name for name in dict.fromkeys(deleted) if name in order] == order
    assert "OLM is not installed" in cluster.olm("uninstall", "--yes").out
    cluster.from_elsewhere("rollback", "--yes")
    judge.assert_restored(cluster, before, "v0.46.0")


def test_it_lists_what_would_be_lost_and_refuses(small):
    small.install("v0.31.0").add(*Operator("etcd").installed(), make(kinds.SECRET, "mine", "olm"))
    with small.writing_nothing():
        refusal = small.report("uninstall", "--yes", expect=1)
    installed = refusal.finding("operators-installed")
    assert installed["message"].endswith("would stop: operators/etcd.v1.0.0")
    assert "would be lost: Subscription operators/etcd" in installed["evidence"]
    assert [ref["name"] for ref in refusal.finding("namespace-not-empty")["affects"]] == ["mine"]
    small.olm("uninstall", "--yes", "--allow=operators-installed", "--skip=Namespace/olm")
    assert small.get(kinds.SECRET.ref("mine", "olm"))
    assert list(judge.state(small, "v0.31.0")) == ["Namespace olm"]


def test_it_works_on_a_half_install_with_no_release_files(small):
    small.install("v0.25.0").api.delete(SERVER_CSV)
    small.kubectl("delete", "deployments", "--all", "-n", "olm")
    small.from_elsewhere("uninstall", "--yes")
    assert_nothing_left(small, "v0.25.0")


def test_without_olm_a_namespace_called_operators_is_left_alone(small):
    small.add(make(kinds.NAMESPACE, "operators"))
    with small.writing_nothing():
        assert small.report("uninstall", "--yes").json["steps"] == []
