"""What the plugin believes of OLM's controllers. It must hold of the real ones and of their stand-ins."""

import time

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import annotations_of, dig, finalizers_of, is_true, labels_of, name_of
from kubectl_olm.olm.addon import olm_owner
from kubectl_olm.olm.kinds import CSV, PACKAGE, PACKAGES_API
from tests.support import judge
from tests.support.cluster import DEFAULT_CATALOG, SERVER, SERVER_CSV, eventually
from tests.support.custom_releases import container_of

pytestmark = pytest.mark.real_releases


def set_server_image(cluster, image):
    path = "/spec/install/spec/deployments/0/spec/template/spec/containers/0/image"
    cluster.api.patch(SERVER_CSV, [{"op": "replace", "path": path, "value": image}])


def phase(cluster):
    return dig(cluster.get(SERVER_CSV), "status", "phase")


@pytest.mark.parametrize(
    ("tag", "finalizers", "null_timestamp"),
    [("v0.25.0", [], True), ("v0.31.0", [judge.FINALIZER], True), ("v0.46.0", [judge.FINALIZER], False)],
)
def test_what_they_make_of_a_release(olm, tag, finalizers, null_timestamp):
    csv = olm.install(tag).get(SERVER_CSV)
    template = csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]
    assert csv["spec"]["version"] == tag.removeprefix("v")
    assert finalizers_of(csv) == finalizers
    assert ("creationTimestamp" in template["metadata"]) == null_timestamp
    assert annotations_of(csv)["olm.operatorGroup"] == "olm-operators"
    assert [owner["kind"] for owner in olm.get(SERVER)["metadata"]["ownerReferences"]] == [CSV.name]
    assert olm.get(kinds.SECRET.ref("packageserver-service-cert", "olm"))["type"] == "kubernetes.io/tls"

    delegator = kinds.CLUSTER_ROLE_BINDING.ref("packageserver-service-system:auth-delegator")
    reader = kinds.ROLE_BINDING.ref("packageserver-service-auth-reader", "kube-system")
    owners = [labels_of(olm.get(ref)).get("olm.owner") for ref in (PACKAGES_API, delegator, reader)]
    assert owners == ["packageserver", "packageserver", "packageserver" if tag == "v0.25.0" else None]
    assert olm_owner(olm.get(reader)) == SERVER_CSV
    eventually(lambda: len(list(olm.api.items(kinds.CLUSTER_ROLE, labels="olm.owner=global-operators"))) == 3)
    assert [each.name for each in olm.api.served(PACKAGE.api_version, "list")] == [PACKAGE.name]
    eventually(
        lambda: dig(olm.get(DEFAULT_CATALOG), "status", "connectionState", "lastObservedState") == "READY", 90
    )

    # Nothing of that is drift.
    assert {step["action"] for step in olm.report("plan", tag).json["steps"]} == {"convert-to-ssa"}
    assert olm.report("doctor").json == {"findings": []}


def test_a_csvs_annotations_go_to_its_pods_and_a_run_waits_for_that(olm):
    def is_copied():
        judge.assert_running(olm)
        return judge.LAST_APPLIED in annotations_of(olm.get(SERVER)["spec"]["template"])

    olm.install("v0.31.0").kubectl("apply", "-f", olm.source / "v0.31.0/olm.yaml")
    eventually(lambda: judge.LAST_APPLIED in annotations_of(olm.get(SERVER)["spec"]["template"]))
    olm.settle()

    olm.olm("upgrade", "v0.31.0", "--yes")
    assert not is_copied()
    olm.olm("rollback", "--yes")
    assert is_copied()


def test_an_unready_deployment_holds_up_its_csv_until_the_phase_is_reset(olm):
    good = container_of(olm.install("v0.31.0").get(SERVER))["image"]
    olm.behaviour.unpullable.add("example/missing")
    set_server_image(olm, "example/missing:1")
    eventually(lambda: container_of(olm.get(SERVER))["image"] != good and phase(olm) == "Installing")
    set_server_image(olm, good)
    time.sleep(4)
    assert (container_of(olm.get(SERVER))["image"], phase(olm)) == ("example/missing:1", "Installing")
    olm.api.patch(SERVER_CSV, {"status": {"phase": "Pending"}}, "status")
    olm.settle()
    assert container_of(olm.get(SERVER))["image"] == good


def test_the_packages_api_outlives_olm_and_the_finalizer_holds_the_csv(olm):
    olm.install("v0.31.0").kubectl("scale", "-n", "olm", "deployment/olm-operator", "--replicas=0")
    eventually(lambda: not list(olm.api.items(kinds.POD, "olm", "app=olm-operator")))
    olm.api.delete(SERVER_CSV)
    assert finalizers_of(olm.get(SERVER_CSV)) == [judge.FINALIZER]
    olm.api.patch(SERVER_CSV, {"metadata": {"finalizers": None}})
    eventually(lambda: olm.get(SERVER) is None)
    eventually(lambda: not is_true(olm.get(PACKAGES_API), "Available"))
    assert name_of(olm.get(PACKAGES_API)) == PACKAGES_API.name
