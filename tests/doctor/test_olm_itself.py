import base64
from functools import partial

import pytest

from kubectl_olm.base.clock import timestamp
from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import is_deleting, owners_of, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import PACKAGES_API
from kubectl_olm.sandbox import pki
from kubectl_olm.sandbox.node import HANGS
from tests.support import judge
from tests.support.advice import follow
from tests.support.cluster import OLM_OPERATOR, SERVER_CSV, eventually, writes
from tests.support.operators import Operator, make, namespace

CERTIFICATE = kinds.SECRET.ref("packageserver-service-cert", "olm")


def only_finding(cluster, expect=1):
    (finding,) = cluster.report("doctor", expect=expect).json["findings"]
    return finding


@pytest.mark.parametrize("tag", ["v0.18.3", "v0.46.0"])
def test_a_healthy_olm_gives_no_finding_even_without_its_group_roles(cluster, tag):
    cluster.install(tag).kubectl("delete", "clusterroles", "-l", "olm.owner")
    assert cluster.report("doctor").json == {"findings": []}
    status = cluster.report("status").json
    assert (status["version"], status["namespace"], status["healthy"], status["findings"]) == (
        tag,
        "olm",
        True,
        [],
    )


def test_a_catalog_that_is_down_leaves_olm_healthy(small):
    small.behaviour.breaks_catalogs.add("v0.31.0")
    status = small.install("v0.31.0").report("status").json
    assert (status["healthy"], status["catalogs"][0]["ready"]) == (True, False)
    assert only_finding(small)["code"] == "catalog-down"


def test_an_image_out_of_step_with_its_manifest(small):
    small.install("v0.31.0").behaviour.crashing.add(":master")
    small.kubectl("set", "image", "-n", "olm", "deployment/olm-operator", "olm-operator=example/olm:master")
    eventually(lambda: list(small.api.items(kinds.EVENT, "olm", fields="reason=BackOff")))
    report = small.report("doctor", expect=1)
    assert report.codes("error") == ["image-out-of-step"]
    assert "unknown flag" in report.finding("image-out-of-step")["message"]


def test_a_refusal_by_packageserver_is_not_called_a_firewall(small):
    small.install("v0.31.0").break_packages_api(401)
    finding = only_finding(small)
    assert finding["code"] == "packages-api-refused"
    assert "firewall" not in str(finding)


def test_a_time_out_is_called_a_firewall(small):
    small.install("v0.31.0").break_packages_api(HANGS)
    finding = only_finding(small)
    assert "port 5443" in finding["message"]
    assert "no namespace can be deleted" in finding["message"]
    assert "firewall" in finding["fix"]


def test_a_flapping_csv(small):
    small.install("v0.31.0")
    now = timestamp(small.api.now())
    phases = [
        {"phase": phase, "reason": "Flap", "lastTransitionTime": now} for phase in ("Succeeded", "Failed") * 4
    ]
    small.api.patch(SERVER_CSV, {"status": {"conditions": phases}}, "status")
    assert only_finding(small, expect=0)["code"] == "flapping"


def test_fix_deletes_a_dead_apiservice_and_touches_no_namespace(small):
    small.install("v0.25.0").add(namespace("doomed"))
    small.api.delete(OLM_OPERATOR)
    eventually(lambda: not small.sandbox.cache.running("olm-operator"))
    small.api.delete(SERVER_CSV)
    small.kubectl("delete", "deployments", "--all", "-n", "olm")
    eventually(lambda: "False" in str(small.get(PACKAGES_API)["status"]))
    small.api.delete(doomed := kinds.NAMESPACE.ref("doomed"))
    eventually(lambda: "DiscoveryFailed" in str(small.get(doomed)["status"]))
    assert "Terminating: doomed" in small.report("doctor", expect=1).finding("dead-apiservice")["message"]
    with small.audited() as events:
        small.olm("doctor", "--fix", "--yes", expect=None)
    assert not [each for each in writes(events) if "doomed" in each["requestURI"]]
    assert small.get(PACKAGES_API) is None
    eventually(lambda: small.get(doomed) is None, 60)


def test_fix_cleans_up_for_a_stranded_finalizer_and_removes_only_that_one(small):
    etcd, other = Operator("etcd"), Operator("other")
    csv = etcd.csv()
    csv["metadata"]["finalizers"] = ["example.com/theirs", judge.FINALIZER]
    roles = [each.made_by_olm(kinds.CLUSTER_ROLE, each.name) for each in (etcd, other)]
    small.install("v0.25.0").add(csv, other.csv(), *roles, etcd.deployment(), other.deployment())
    eventually(lambda: small.report("status").json["operators"]["unhealthy"] == [])
    assert small.report("doctor").json == {"findings": []}
    small.api.delete(Ref.of(csv))
    assert only_finding(small)["code"] == "stranded-finalizer"
    small.olm("doctor", "--fix", "--yes")
    assert small.get(Ref.of(csv))["metadata"]["finalizers"] == ["example.com/theirs"]
    assert [bool(small.get(Ref.of(role))) for role in roles] == [False, True]


def test_fix_spares_the_data_of_a_csv_that_it_lets_go(small):
    csv = Operator("etcd").csv()
    csv["metadata"]["finalizers"] = [judge.FINALIZER]
    ref = Ref.of(live := small.install("v0.25.0").add(csv))
    owner = {"apiVersion": live["apiVersion"], "kind": ref.kind, "name": ref.name, "uid": uid_of(live)}
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    owned = partial(make, name="data", namespace=ref.namespace, metadata={"ownerReferences": [owner]})
    data = [Ref.of(small.add(each)) for each in (owned(kinds.SECRET), owned(kinds.VOLUME_CLAIM, spec=claim))]
    small.api.delete(ref)
    report = small.report("doctor", "--fix", "--yes")
    assert small.get(ref) is None
    assert [(is_deleting(each), owners_of(each)) for each in map(small.get, data) if each] == [
        (False, [])
    ] * 2
    assert all(str(each) in report.finding("kept")["message"] for each in data)


def test_fix_deletes_an_expired_certificate_and_a_rollback_brings_it_back(small):
    expired = base64.b64encode(pki.issue("old", days=-1).certificate_pem).decode()
    small.install("v0.31.0").api.patch(CERTIFICATE, {"data": {"tls.crt": expired}})
    assert "expired on" in only_finding(small)["message"]
    text = small.olm("doctor", "--fix", "--yes").text
    assert small.get(CERTIFICATE) is None
    text += small.olm("rollback", "--yes", "--diff").text
    assert small.get(CERTIFICATE)["data"]["tls.crt"] == expired
    assert small.get(CERTIFICATE)["data"]["tls.key"][:40] not in text


def test_leftovers_of_a_removal(small):
    small.add(Operator("packageserver", "olm").made_by_olm(kinds.CLUSTER_ROLE, "left"))
    finding = only_finding(small, expect=0)
    assert finding["code"] == "leftovers"
    follow(small, finding)
    assert only_finding(small)["code"] == "not-installed"
