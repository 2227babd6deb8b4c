"""`doctor` on a real API server, with written states. real/stuck has those that OLM brings about."""

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import owners_of, uid_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, SUBSCRIPTION
from tests.support.access import READ, grant, rule
from tests.support.cluster import eventually, finished
from tests.support.operators import (
    Operator,
    group,
    make,
    true_condition,
)
from tests.support.stuck_operators import BYSTANDERS, CASES, ETCD, UNPACK_JOB, down_catalog, failed_unpack


@pytest.fixture
def healthy(small):
    small.install("v0.31.0").add(*BYSTANDERS)
    eventually(lambda: small.get(kinds.DEPLOYMENT.ref("vault", "team"))["status"].get("availableReplicas"))
    assert small.report("doctor").json == {"findings": []}
    return small


def test_it_reads_pods_and_events_and_writes_nothing(healthy):
    healthy.add(*CASES["probe"].objects)
    with healthy.writing_nothing():
        CASES["probe"].assert_explained_by(*healthy.report("doctor", expect=1).json["findings"])


def test_one_dead_catalog_behind_twenty_subscriptions_is_one_finding(healthy):
    said = "failed to populate resolver cache from source own/olm: failed to list bundles: connection refused"
    stuck = [
        Operator(f"op{number}", "team").subscription(
            true_condition("ResolutionFailed", "ErrorPreventedResolution", said)
        )
        for number in range(20)
    ]
    healthy.add(*down_catalog(waiting={"reason": "ErrImagePull"}), *stuck)
    (finding,) = healthy.report("doctor", expect=1).json["findings"]
    assert finding["object"] == CATALOG.ref("own", "olm").document()
    assert len(finding["affects"]) == 20


def test_the_tree_marks_the_broken_link_with_its_events_and_log(healthy):
    healthy.behaviour.crashing.add("example/etcd")
    healthy.behaviour.logs["olm-operator"] = (
        "level=error csv=etcd.v1.0.0 msg=connection refused\nlevel=error csv=other.v1 msg=i/o timeout"
    )
    healthy.add(ETCD.resolved(), ETCD.install_plan(), ETCD.csv("Installing"), ETCD.deployment())
    eventually(lambda: list(healthy.api.items(kinds.EVENT, "team", fields="reason=BackOff")))
    text = healthy.olm("doctor", "etcd", "-n", "team", expect=1).out
    broken = [line for line in text.splitlines() if "[BROKEN]" in line]
    assert len(broken) == 2
    assert "Subscription team/etcd" in broken[0]
    assert "Pod team/etcd-" in broken[1]
    assert "[ok] CatalogSource olm/operatorhubio-catalog" in text
    assert all(
        words in text for words in ("event: BackOff", "log: Error: unknown flag", "connection refused")
    )
    assert "other.v1" not in text
    assert text.index("fix: ") < text.index("[BROKEN]")
    assert "Operators: 1 of 2 healthy; 'kubectl olm doctor' says why" in healthy.olm("status").out
    assert healthy.report("status").json["operators"]["unhealthy"] == [
        SUBSCRIPTION.ref("etcd", "team").document()
    ]
    assert "team/etcd" in healthy.olm("doctor", "ectd", expect=1).err


def test_fix_deletes_the_failed_job_and_approves_nothing(healthy):
    waiting = Operator("manual", "team")
    owner = healthy.add(make(kinds.CONFIG_MAP, UNPACK_JOB.name, "olm"))
    failed = ETCD.subscription(true_condition("BundleUnpackFailed", "BundleUnpackFailed", "failed"))
    healthy.add(failed, *failed_unpack(uid_of(owner)), *waiting.awaiting_approval())
    with healthy.writing_nothing():
        assert f"prune             {UNPACK_JOB}" in healthy.olm("doctor", "--fix", expect=1).out
        healthy.olm("doctor", "--fix", "--dry-run", expect=1)
    healthy.olm("doctor", "--fix", "--yes")
    assert healthy.get(UNPACK_JOB) is None
    assert healthy.get(Ref.of(waiting.install_plan()))["spec"]["approved"] is False
    assert healthy.states() == ["succeeded"]


def test_with_one_namespace_it_diagnoses_that_and_says_what_it_could_not_see(healthy):
    healthy.add(ETCD.subscription(), group("team", "second"))
    kubeconfig = grant(healthy, rule(READ), namespace="team")
    report = healthy.report("doctor", "-n", "team", expect=1, KUBECONFIG=kubeconfig)
    assert report.codes("error") == ["too-many-operator-groups"]
    assert "catalogsources.operators.coreos.com" in report.finding("cannot-read")["message"]


def test_text_from_the_cluster_stays_text(healthy):
    healthy.add(
        ETCD.subscription(true_condition("Odd", "Odd", "\x1b]0;title\x07\nerror: forged [red]x[/red]"))
    )
    text = healthy.olm("doctor", expect=1).out
    assert r"\x1b]0;title\x07 error: forged [red]x[/red]" in text


def test_fix_has_an_orphan_adopted_though_olm_overwrites_that_and_spares_its_data(healthy):
    said = f"clusterserviceversion {ETCD.csv_name} exists and is not referenced by a subscription"
    lost = ETCD.subscription(true_condition("ResolutionFailed", "ConstraintsNotSatisfiable", said))
    ref, csv = Ref.of(lost), healthy.add(lost, ETCD.deployment(), ETCD.csv())
    owner = {"apiVersion": csv["apiVersion"], "kind": csv["kind"], "name": ETCD.csv_name, "uid": uid_of(csv)}
    secret = Ref.of(healthy.add(make(kinds.SECRET, "data", "team", metadata={"ownerReferences": [owner]})))
    fixing = healthy.start("doctor", "--fix", "--yes")
    for status in ({"currentCSV": None, "installedCSV": None}, {"state": "AtLatestKnown", "conditions": []}):
        eventually(lambda: healthy.get(ref)["status"].get("currentCSV") == ETCD.csv_name, 180)
        assert fixing.poll() is None
        healthy.api.patch(ref, {"status": status}, "status")
    assert str(secret) in finished(fixing, 0).text
    assert healthy.get(ref)["status"]["installedCSV"] == ETCD.csv_name
    assert owners_of(healthy.get(secret)) == []  # an Automatic upgrade may follow at once
