"""`packages`, on a cluster in memory."""

from kubectl_olm.olm.packages import CatalogPackage
from tests.support.dumps import Replayed
from tests.support.operators import package
from tests.support.snapshots import olm_with


def test_packages_finds_by_part_of_a_name_but_subscribes_only_to_a_whole_one():
    offered = [
        CatalogPackage.of(package(name, stable="1.0.0")) for name in ("cert-manager", "cert-utils", "etcd")
    ]
    cluster = Replayed(olm_with([], packages=tuple(offered)))
    found = cluster.report("packages", "CERT").json["items"]
    assert [each["name"] for each in found] == ["cert-manager", "cert-utils"]
    assert "did you mean cert-manager?" in cluster.olm("packages", "manager", "--subscription", expect=1).err
    assert (
        "did you mean cert-manager?"
        in cluster.olm("operator", "install", "cert-man", "-n=team", expect=1).err
    )
    assert "did you mean etcd?" in cluster.olm("packages", "etdc", expect=1).err
