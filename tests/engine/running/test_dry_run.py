from tests.support import judge
from tests.support.access import READ, forbid, grant, rule
from tests.support.cluster import OLM_OPERATOR
from tests.support.custom_releases import container_of, copy_releases, edited

NEW_IMAGE = "object.spec.template.spec.containers[0].image.endsWith('v0.31.0')"
TRY_NEW_IMAGE = ("set", "image", "-n", "olm", "deployment/olm-operator", "olm-operator=olm:v0.31.0")


def test_it_says_what_it_could_not_check_and_why(small):
    small.install("v0.20.0", "apply")
    with small.writing_nothing():
        checks = small.report("upgrade", "v0.31.0", "--dry-run").json["checks"]
    unchecked = {each["id"]: each["detail"] for each in checks if each["passed"] is None}
    assert unchecked.keys() <= {"checkpoint", "apply:CatalogSource/olm/operatorhubio-catalog"}
    assert "does not exist yet" in unchecked["checkpoint"]


def test_an_install_can_be_rehearsed_on_an_empty_cluster(small):
    with small.writing_nothing():
        assert "Namespace olm does not exist yet" in small.olm("install", "v0.31.0", "--dry-run").out


def test_it_fails_where_admission_stops_the_real_run(small):
    before = judge.state(small.install("v0.25.0"), "v0.25.0")
    forbid(small, "deployments", NEW_IMAGE, TRY_NEW_IMAGE)
    with small.writing_nothing():
        assert "against the house rules" in small.olm("upgrade", "v0.31.0", "--dry-run", expect=1).out
    assert "against the house rules" in small.olm("upgrade", "v0.31.0", "--yes", expect=1).err
    small.settle()
    judge.assert_restored(small, before, "v0.25.0")


def test_it_fails_where_validation_would(small, tmp_path):
    def spoil(objects):
        container_of(objects[OLM_OPERATOR])["ports"][0]["containerPort"] = 99999

    small.source = copy_releases(edited(small.source, "v0.31.0", tmp_path, spoil), small.source, "v0.25.0")
    refusal = small.install("v0.25.0").report("upgrade", "v0.31.0", "--dry-run", expect=1)
    assert "containerPort" in refusal.finding("dry-run-refused")["message"]


def test_it_fails_where_rbac_would_and_names_every_permission(small):
    kubeconfig = grant(small.install("v0.25.0"), rule(READ))
    with small.writing_nothing():
        for flag in ("--dry-run", "--yes"):
            text = small.olm("upgrade", "v0.31.0", flag, expect=1, KUBECONFIG=kubeconfig).out
            assert "patch customresourcedefinitions.apiextensions.k8s.io" in text
            assert "patch deployments.apps (catalog-operator, olm-operator) in namespace olm" in text
            assert "secrets in namespace kubectl-olm" in text
