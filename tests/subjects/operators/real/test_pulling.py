"""Catalogs that hold only image names, with their bundles in a real registry."""

import pytest

from tests.support.bundles import bundle
from tests.support.cluster import eventually
from tests.support.operator_commands import add_resource, assert_runs, hops_of, operator
from tests.support.registries import mirror_set, mirror_set_crd

HAWTIO = "hawtio-operator"


def test_hawtios_whole_path_is_checked_before_the_first_approval(real, own_registry, source):
    versions = ("0.4.0", "0.5.0", "1.0.0", "1.0.1", "1.1.0", "1.1.1", "1.2.0")
    folder = source.parent / "operators/bundles" / HAWTIO
    bundles = (own_registry.publish(real.published(HAWTIO, each), folder / each) for each in versions)
    real.install("v0.31.0").catalog(*bundles, inline=False)
    operator(real, "install", HAWTIO, "-n=team", "--channel=alpha", "--version=0.4.0")
    add_resource(real, "hawtios.hawt.io", type="Namespace", replicas=2)
    real.pending_plan(HAWTIO, "team")
    path = (HAWTIO, "--to=1.2.0", "--channel=stable-v1")

    with real.writing_nothing():
        blind = operator(real, "plan", *path, "--no-pull")
        refused = operator(real, "upgrade", *path, "--pull", expect=1)
    assert hops_of(blind) == [("0.5.0", True), ("1.0.0", None), ("1.2.0", None)]
    assert hops_of(refused) == [("0.5.0", True), ("1.0.0", False), ("1.2.0", True)]
    assert all(hop["checked"] for hop in refused.json["hops"])
    assert refused.codes("error") == ["one-way"]


@pytest.mark.thorough
def test_a_loss_at_the_third_hop_refuses_the_first_and_a_missing_image_its_own(real, own_registry):
    fields, versions = {"size": {"type": "integer"}}, ("1.0.0", "1.1.0", "1.2.0", "1.3.0")
    bundles = [
        own_registry.publish(
            bundle(
                "etcd",
                new,
                replaces=old,
                fields=fields | ({} if new == "1.3.0" else {"old": {"type": "string"}}),
            )
        )
        for old, new in zip((None, *versions), versions, strict=False)
    ]
    real.install("v0.31.0").catalog(*bundles, inline=False)
    operator(real, "install", "etcd", "-n=team", "--version=1.0.0")
    add_resource(real, "etcds.example.com", old="mine")
    real.pending_plan("etcd", "team")
    with real.writing_nothing():
        refused = operator(real, "upgrade", "etcd=1.3.0", "--pull", expect=1)
    assert refused.finding("data-loss")["message"].startswith("etcd.v1.3.0: ")

    # With its bundle gone from the registry, only the second hop's own InstallPlan names its image.
    real.add(mirror_set_crd())
    eventually(lambda: real.api.served("config.openshift.io/v1"))
    real.add(mirror_set("docker.io/example", f"{own_registry.host}/mirror"))
    own_registry.push("mirror/etcd:1.1.0")
    digest = bundles[2].image.partition("@")[2]
    assert own_registry.request("DELETE", f"/v2/bundles/etcd/manifests/{digest}").status == 202
    real.home = real.new_home()
    stopped = operator(real, "upgrade", "etcd=1.2.0", "--pull", expect=1)
    assert stopped.finding("image-missing")["evidence"] == ["example/etcd:1.2.0"]
    assert "registry-failed" in stopped.codes("warning")
    assert not real.pending_plan("etcd", "team")["spec"]["approved"]
    assert real.phases()["etcd.v1.1.0"] == "Succeeded"
    operator(real, "upgrade", "etcd=1.2.0", "--pull", "--allow=image-missing")
    assert_runs(real, "etcd", "1.2.0")
