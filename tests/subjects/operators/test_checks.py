import pytest

from kubectl_olm.catalogs.bundle_checks import content_findings, kubernetes_findings
from kubectl_olm.catalogs.bundles import Bundle
from kubectl_olm.catalogs.permissions import new_permissions
from kubectl_olm.cli.main import run
from kubectl_olm.kube import kinds
from kubectl_olm.subjects.operators.checks.preconditions import dependent_findings
from tests.support.access import rule
from tests.support.bundles import bundle
from tests.support.operators import make


def made(edit=lambda spec: None, *others, version="1.0.0"):
    published = bundle("pay", version).edited(lambda csv, _: edit(csv["spec"]))
    return Bundle(published.csv, (*published.others, *others))


def granting(**grants):
    def edit(spec):
        spec["install"]["spec"] |= {key: [{"rules": rules}] for key, rules in grants.items()}

    return made(edit)


def gained(old, new, watches_all=False):
    return [line for each in new_permissions(old, new, watches_all=watches_all) for line in each.evidence]


def test_the_gravest_rights_come_first():
    new = granting(
        permissions=[rule(["get"], ["pods", "secrets"], [""])],
        clusterPermissions=[rule(["get"], ["nodes"], [""]), rule(["*"], ["secrets"], [""])],
    )
    assert gained(made(), new) == [
        "cluster-wide: * secrets",
        "cluster-wide: get nodes",
        "namespaced: get secrets",
        "namespaced: get pods",
    ]


def test_a_right_that_a_wider_one_held_is_not_new():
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
    assert gained(made(), made(lambda spec: None, binding)) == [
        "cluster-wide: all rights of ClusterRole cluster-admin"
    ]


def test_a_changed_selector_is_an_error_and_a_new_image_is_news():
    def relabel(spec):
        spec["install"]["spec"]["deployments"][0]["spec"]["selector"] = {"matchLabels": {"app": "pay"}}

    assert list(content_findings(made(), made())) == []
    found = {each.code: each for each in content_findings(made(), made(relabel, version="2.0.0"))}
    assert found["selector-changed"].severity == "error"
    assert found["new-images"].evidence == ("example/pay:2.0.0",)


@pytest.mark.parametrize(
    ("settings", "codes"),
    [
        ({"minKubeVersion": "1.34.0"}, []),
        ({"minKubeVersion": "1.35.0"}, ["requirements-not-met"]),
        ({"minKubeVersion": "1.20"}, ["requirements-not-met"]),
        (
            {"nativeAPIs": [{"group": "route.openshift.io", "version": "v1", "kind": "Route"}]},
            ["kind-not-served"],
        ),
    ],
)
def test_what_the_cluster_must_have(settings, codes):
    found = kubernetes_findings(
        made(lambda spec: spec.update(settings)), (1, 34), lambda ref: ref.kind != "Route"
    )
    assert [each.code for each in found] == codes


def test_an_api_is_missed_only_where_nobody_else_gives_it():
    def placed(csv, namespace):
        return csv | {"metadata": csv["metadata"] | {"namespace": namespace}}

    needs = {"required": made().csv["spec"]["customresourcedefinitions"]["owned"]}
    user = placed(made(lambda spec: spec.update(customresourcedefinitions=needs), version="9.0.0").csv, "b")
    provider = placed(made().csv, "a")
    assert [each.ref.namespace for each in dependent_findings([user, provider], provider, None)] == ["b"]
    assert list(dependent_findings([user, provider], provider, made(version="2.0.0").csv)) == []
    assert list(dependent_findings([user, provider, placed(provider, "b")], provider, None)) == []


@pytest.mark.parametrize("verb", ["plan", "upgrade", "rollback", "install", "uninstall"])
def test_an_operators_name_in_a_command_about_olm_points_to_the_right_one(capsys, verb):
    assert run([verb, "pay"]) == 2
    assert f"kubectl olm operator {verb} pay" in capsys.readouterr().err
