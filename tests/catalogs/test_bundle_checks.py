import pytest

from kubectl_olm.catalogs.bundle_checks import content_findings, kubernetes_findings
from kubectl_olm.catalogs.bundles import Bundle
from tests.support.bundles import bundle


def made(edit=lambda spec: None, version="1.0.0"):
    published = bundle("pay", version).edited(lambda csv, _: edit(csv["spec"]))
    return Bundle(published.csv, published.others)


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
