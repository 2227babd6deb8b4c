"""The cluster moves on between the moment a plan is shown and the moment it runs."""

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from tests.support.cluster import DEFAULT_CATALOG, OLM_OPERATOR
from tests.support.custom_releases import container_of
from tests.support.interrupting import Writes
from tests.support.operators import Operator, catalog, make
from tests.support.proxy import proxied


class _WhileLocking(Writes):
    def __init__(self, meddle):
        super().__init__()
        self._meddles = [meddle]

    def at(self, name, moment):
        if "/leases" in name and self._meddles:
            self._meddles.pop()()


def complaint(cluster, meddle, *words):
    states = cluster.states()
    with proxied(cluster, _WhileLocking(meddle)) as kubeconfig:
        report = cluster.report(*words, "--yes", expect=1, KUBECONFIG=kubeconfig)
    assert cluster.states() == states
    return report.finding("plan-stale")["message"]


def test_the_plan_is_checked_again_under_the_lock(small):
    def scale():
        small.api.patch(OLM_OPERATOR, {"spec": {"replicas": 2}})

    small.install("v0.28.0")
    assert "Deployment olm/olm-operator has changed" in complaint(small, scale, "upgrade", "v0.31.0")


def test_uninstall_loses_only_what_it_listed(small):
    words = ("uninstall", "--allow=operators-installed", "--allow=namespace-not-empty")
    small.install("v0.31.0").add(Operator("etcd").subscription(), make(kinds.SECRET, "listed", "olm"))
    late = [Operator("kafka").subscription(), make(kinds.SECRET, "late", "olm")]
    message = complaint(small, lambda: small.add(*late), *words)
    assert "Subscription operators/kafka" in message
    assert "Secret olm/late" in message
    assert "etcd" not in message
    assert all(small.get(Ref.of(obj)) for obj in late)


def test_rollback_overwrites_only_the_edits_that_it_listed(small):
    def hotfix(name):
        small.kubectl("set", "image", "-n", "olm", "deployment/olm-operator", f"olm-operator=hotfix/{name}")

    small.install("v0.28.0").olm("upgrade", "v0.31.0", "--yes")
    hotfix("listed")
    assert "hotfix/late" in complaint(small, lambda: hotfix("late"), "rollback", "--allow=edited-since")
    assert container_of(small.get(OLM_OPERATOR))["image"] == "hotfix/late"


def test_rollback_drops_no_data_unless_it_was_listed_and_allowed(cluster):
    def add(name):
        own = catalog(name)
        own["spec"]["grpcPodConfig"] = {"securityContextConfig": "restricted"}
        cluster.add(own)

    cluster.install("v0.20.0").olm("upgrade", "v0.31.0", "--yes")
    add("listed")
    refusal = cluster.report("rollback", "--yes", expect=1).finding("data-loss")["message"]
    assert "CatalogSource olm/listed loses spec.grpcPodConfig" in refusal
    assert DEFAULT_CATALOG.name not in refusal
    assert "CatalogSource olm/late" in complaint(
        cluster, lambda: add("late"), "rollback", "--allow=data-loss"
    )
