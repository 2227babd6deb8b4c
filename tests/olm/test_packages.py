import pytest
import yaml

from tests.support.operators import catalog, package


@pytest.fixture
def offered(small):
    small.install("v0.31.0").add(catalog("own", priority=10))
    small.behaviour.packages += [
        package("nfd", "own", stable="0.2.0"),
        package("etcd", stable="1.0.0", alpha="2.0.0"),
        package("nfd", stable="0.6.0"),
    ]
    return small


def test_every_catalogs_offer_is_listed_in_a_fixed_order(offered):
    listing = offered.report("packages")
    keys = ("name", "catalog", "catalogNamespace", "defaultChannel", "version", "catalogPriority", "overlap")
    assert [tuple(item[key] for key in keys) for item in listing.json["items"]] == [
        ("etcd", "operatorhubio-catalog", "olm", "stable", "1.0.0", 0, False),
        ("nfd", "operatorhubio-catalog", "olm", "stable", "0.6.0", 0, True),
        ("nfd", "own", "olm", "stable", "0.2.0", 10, True),
    ]
    offered.behaviour.packages.reverse()
    assert offered.report("packages").out == listing.out
    assert offered.olm("packages", "nfd").out.count("nfd *") == 2
    assert "did you mean etcd" in offered.olm("packages", "ectd", expect=1).err


def test_a_subscription_is_printed_only_for_one_catalog(offered):
    assert "--catalog" in offered.olm("packages", "nfd", "--subscription", expect=1).err
    text = offered.olm("packages", "nfd", "--subscription", "--catalog", "own").out
    pinned = {"name": "nfd", "channel": "stable", "source": "own", "sourceNamespace": "olm"}
    assert yaml.safe_load(text)["spec"] == pinned
    offered.kubectl("create", "-f", "-", stdin=text)


def test_part_of_a_name_finds_a_package_but_does_not_subscribe_to_it(offered):
    assert [each["name"] for each in offered.report("packages", "D").json["items"]] == ["etcd", "nfd", "nfd"]
    for words in (("packages", "tc", "--subscription"), ("operator", "install", "tc", "-n=team")):
        assert "did you mean etcd?" in offered.olm(*words, expect=1).err


def test_without_olm_it_says_so(small):
    result = small.report("packages", expect=1)
    assert result.json["items"] == []
    assert "OLM is not installed" in result.err
