from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.permissions import new_permissions
from kubectl_olm.kube import kinds
from tests.support.access import rule
from tests.support.bundles import bundle
from tests.support.operators import make


def granting(*others, **grants):
    spec = {key: [{"rules": rules}] for key, rules in grants.items()}
    return Bundle(
        bundle("pay").edited(lambda csv, _: csv["spec"]["install"]["spec"].update(spec)).csv, others
    )


def gained(old, new, watches_all=False):
    return [line for each in new_permissions(old, new, watches_all=watches_all) for line in each.evidence]


def test_the_riskiest_permissions_come_first():
    new = granting(
        permissions=[rule(["get"], ["pods", "secrets"], [""])],
        clusterPermissions=[rule(["get"], ["nodes"], [""]), rule(["*"], ["secrets"], [""])],
    )
    assert gained(granting(), new) == [
        "cluster-wide: * secrets",
        "cluster-wide: get nodes",
        "namespaced: get secrets",
        "namespaced: get pods",
    ]


def test_a_permission_that_a_wider_one_held_is_not_new():
    old = granting(clusterPermissions=[rule(["*"], ["pods"], [""]), rule(["get"], ["*"], ["apps"])])
    new = granting(
        permissions=[rule(["delete"], ["pods"], [""]), rule(["get", "patch"], ["deployments"], ["apps"])]
    )
    assert gained(old, new) == ["namespaced: patch deployments.apps"]
    assert gained(old, new, watches_all=True) == ["cluster-wide: patch deployments.apps"]


def test_a_shipped_binding_counts():
    binding = make(
        kinds.CLUSTER_ROLE_BINDING, "pay", roleRef={"kind": "ClusterRole", "name": "cluster-admin"}
    )
    assert gained(granting(), granting(binding)) == [
        "cluster-wide: all permissions of ClusterRole cluster-admin"
    ]
