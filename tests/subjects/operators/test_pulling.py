"""Plans and lists of images from a catalog that holds only image names, on a real API server."""

from dataclasses import replace

import pytest
import yaml

from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.sandbox.processes import free_ports
from tests.support.bundles import bundle, catalog_text
from tests.support.cluster import eventually
from tests.support.operator_commands import hops_of
from tests.support.operators import Operator, group, make, namespace
from tests.support.registries import mirror_set, mirror_set_crd, moved
from tests.support.shared_namespaces import needing

SIZE, COLOUR = {"size": {"type": "integer"}}, {"colour": {"type": "string"}}
VERSIONS = ("1.0.0", "1.1.0", "1.2.0", "1.3.0")


@pytest.fixture(scope="module")
def published(registry):
    """etcd drops a field at its third hop, and needs vault from its second."""
    etcd = [
        bundle("etcd", new, replaces=old, fields=SIZE if new == "1.3.0" else SIZE | COLOUR)
        for old, new in zip((None, *VERSIONS), VERSIONS, strict=False)
    ]
    etcd[2:] = (needing(each, "vault", ">=1.0.0") for each in etcd[2:])
    return [registry.publish(each) for each in (*etcd, bundle("vault"))]


@pytest.fixture
def team(small, published):
    small.install("v0.31.0")
    etcd, crd = Operator("etcd", "team"), published[0].others[0]
    subscription, install_plan, *_ = etcd.installed()
    small.add(namespace("team"), group("team", targets=["team"]), subscription, install_plan)
    small.add(crd, etcd.csv(spec=published[0].csv["spec"]), manager="catalog")
    small.api.learn(crd)
    eventually(lambda: small.api.served("example.com/v1"))
    small.add(make(defined_kind(crd), "mine", "team", spec={"colour": "red"}))
    return small


def reading(cluster, bundles, host=None):
    named = [replace(each, image=moved(each.image, host)) if host else each for each in bundles]
    (file := cluster.new_home() / "catalog.json").write_text(catalog_text(named, inline=False))
    return f"--read-catalog=operatorhubio-catalog={file}"


def checked(result):
    return [hop["checked"] for hop in result.json["hops"]]


def test_every_hop_is_checked_and_a_snapshot_shows_the_same(team, registry, published):
    with registry.behind() as front:
        source = reading(team, published, front.host)
        assert checked(team.report("operator", "plan", "etcd", source)) == [False] * 3
        team.olm("snapshot", f"--to={team.home}/bare.json", source, "--no-pull", KUBECTL_OLM_PULL=None)
        bare = ("operator", "plan", "etcd", f"--snapshot={team.home}/bare.json")
        assert checked(team.report(*bare, KUBECTL_OLM_PULL="true")) == [False] * 3
        assert front.requests == []

        with team.writing_nothing():
            live = team.report("operator", "plan", "etcd", source, expect=1, KUBECTL_OLM_PULL=None)
        assert checked(live) == [True] * 3
        assert live.finding("data-loss")["message"].startswith("etcd.v1.3.0: ")
        assert team.report(*bare, "--pull", expect=1, HOME=team.new_home()).codes("error") == ["data-loss"]
        team.olm("snapshot", f"--to={team.home}/whole.json", source, "--pull")
    whole = f"--snapshot={team.home}/whole.json"
    approver = team.report("operator", "plan", "etcd", whole, expect=1, HOME=team.new_home())
    assert (approver.json["hops"], approver.codes("error", "warning")) == (
        live.json["hops"],
        live.codes("error", "warning"),
    )
    author = team.report("operator", "check", published[2].image, published[3].image, whole, expect=1)
    assert author.finding("data-loss")["affects"] == live.finding("data-loss")["affects"]


def test_a_registry_that_is_down_costs_one_warning(team, published):
    source = reading(team, published, f"127.0.0.1:{free_ports(1)[0]}")
    plan = team.report("operator", "plan", "etcd", source, "--pull")
    assert hops_of(plan) == [(version, None) for version in VERSIONS[1:]]
    assert "Connection refused (and 3 more images)" in plan.finding("registry-failed")["message"]
    assert (
        "incomplete"
        in team.report("operator", "images", "etcd", source).finding("manifests-unknown")["message"]
    )


def test_images_and_what_the_mirror_lacks(team, registry, published):
    image = registry.push_catalog("catalogs/team:1", *published)
    source = f"--read-catalog=operatorhubio-catalog=docker://{image}"
    team.add(mirror_set_crd())
    eventually(lambda: team.api.served("config.openshift.io/v1"))
    team.add(mirror_set("docker.io/example", f"{registry.host}/lacking"))
    for name in ("etcd:1.0.0", "etcd:1.1.0", "etcd:1.2.0"):
        registry.push(f"lacking/{name}")

    listed = team.report("operator", "images", "etcd=1.2.0", source, "--pull", "--verify", expect=1)
    versions = [("etcd", each) for each in VERSIONS[:3]] + [("vault", "1.0.0")]
    assert [tuple(each.values()) for each in listed.json["images"]] == [
        row
        for (name, version), each in zip(versions, (*published[:3], published[4]), strict=True)
        for row in (
            (each.image, name, version, True),
            (f"example/{name}:{version}", name, version, name == "etcd"),
        )
    ]
    refused = team.report("operator", "upgrade", "etcd=1.2.0", source, "--pull", "--yes", expect=1)
    assert refused.finding("image-missing")["evidence"] == ["example/vault:1.0.0"]
    assert team.states() == []
    registry.push("lacking/vault:1.0.0")
    team.report("operator", "images", "etcd=1.2.0", source, "--pull", "--verify")
    team.report("operator", "plan", "etcd=1.2.0", source, "--pull")

    configuration = yaml.safe_load(team.olm("operator", "images", "--all", source, "-o=oc-mirror").out)
    channels = [{"name": "stable", "minVersion": "1.0.0"}]
    packages = [{"name": name, "channels": channels} for name in ("etcd", "vault")]
    assert configuration["mirror"] == {"operators": [{"catalog": image, "packages": packages}]}
