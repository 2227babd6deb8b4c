"""An OLM whose images do not come from where the release says."""

import base64
import json
from contextlib import contextmanager

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.sandbox.kubectl_install import backdate_crds
from kubectl_olm.sandbox.node_server import serving
from tests.support import judge
from tests.support.cluster import CATALOG_OPERATOR, DEFAULT_CATALOG, OLM_OPERATOR, SERVER_CSV, eventually
from tests.support.custom_releases import container_of
from tests.support.interrupting import interrupt
from tests.support.operators import catalog, make

UPGRADE = ("upgrade", "v0.31.0", "--yes")
FLAT = "mirror.example.com/team/quay.io-operator-framework"


def _rewrite(target, body):
    review = json.loads(body)
    request = review.pop("request")
    image = container_of(request["object"])["image"].replace("registry.example/", "cache.example/")
    patch = [{"op": "replace", "path": "/spec/template/spec/containers/0/image", "value": image}]
    response = {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(patch).encode()).decode()}
    return 200, review | {"response": response | {"uid": request["uid"], "allowed": True}}


@contextmanager
def rewriting_images(cluster):
    with serving(("127.0.0.1", 0), cluster.plane.serving_files, _rewrite) as port:
        authority = base64.b64encode(cluster.plane.authority.certificate_pem).decode()
        rule = {"apiGroups": ["apps"], "apiVersions": ["v1"], "resources": ["deployments"]}
        hook = {
            "name": "images.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{port}", "caBundle": authority},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "rules": [rule | {"operations": ["CREATE", "UPDATE"]}],
        }
        added = cluster.add(make(kinds.MUTATING_WEBHOOK, "images", webhooks=[hook]))
        eventually(lambda: "cache.example" in str(cluster.api.patch(OLM_OPERATOR, {}, dry_run=True)))
        try:
            yield
        finally:
            cluster.remove(added)


@pytest.mark.parametrize("killed_after", [None, "deployments/olm-operator #1"], ids=["at one go", "resumed"])
def test_what_a_webhook_makes_of_our_own_write_is_no_edit(small, killed_after):
    with rewriting_images(small.install("v0.25.0")):
        if killed_after:
            interrupt(small, UPGRADE, killed_after)
            small.expire_lock()
        small.olm(*(("resume", "--yes") if killed_after else UPGRADE))
        assert container_of(small.get(OLM_OPERATOR))["image"] == "cache.example/sample/olm:v0.31.0"
        assert small.report("rollback", "--yes").codes("error", "warning", "info") == []
        assert container_of(small.get(OLM_OPERATOR))["image"] == "cache.example/sample/olm:v0.25.0"


def install_only_the_controllers(cluster, repository):
    cluster.kubectl("create", "-f", cluster.source / "v0.25.0/crds.yaml")
    backdate_crds(cluster.sandbox)
    text = (cluster.source / "v0.25.0/olm.yaml").read_text()
    objects = judge.documents(text.replace("quay.io/operator-framework/olm", repository))
    items = [obj for obj in objects if Ref.of(obj) not in (SERVER_CSV, DEFAULT_CATALOG)]
    cluster.kubectl(
        "create", "-f", "-", stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    )
    cluster.kubectl(
        "rollout", "status", "-n", "olm", "deployment/olm-operator", "deployment/catalog-operator"
    )


@pytest.mark.thorough
@pytest.mark.real_releases
def test_a_products_own_olm_stays_on_its_mirror_and_gains_no_part(cluster):
    install_only_the_controllers(cluster, f"{FLAT}-olm")
    assert cluster.report("plan", "v0.31.0").finding("stays-away")["object"]["name"] == DEFAULT_CATALOG.name
    cluster.add(catalog("product"))
    result = cluster.report(*UPGRADE)
    assert f"{FLAT}-opm@sha256:" in result.finding("mirror-images")["message"]
    assert "quay.io/operator-framework/o" not in json.dumps(cluster.get(CATALOG_OPERATOR)["spec"])
    assert [cluster.get(ref) for ref in (SERVER_CSV, DEFAULT_CATALOG)] == [None, None]
    assert cluster.report("status").json["version"] == "v0.31.0"
    cluster.olm("rollback", "--yes")


@pytest.mark.real_releases
def test_the_plan_stops_where_an_image_has_no_known_place_on_the_mirror(cluster):
    install_only_the_controllers(cluster, "mirror.example.com/lifecycle")
    assert (
        "quay.io/operator-framework/opm"
        in cluster.report("plan", "v0.31.0", expect=1).finding("off-mirror")["fix"]
    )
    cluster.olm("plan", "v0.31.0", "--image-mirror=quay.io/operator-framework/opm=mirror.example.com/opm")
