"""`doctor` on a real API server, with the states of tests/support/stuck_operators.py."""

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG
from tests.support.access import READ, grant, rule
from tests.support.cluster import eventually
from tests.support.operators import (
    Operator,
    complaint,
    event,
    group,
    namespace,
)
from tests.support.stuck_operators import (
    BYSTANDERS,
    CASES,
    ETCD,
    ETCD_PACKAGE,
    UNPACK_JOB,
    down_catalog,
    unresolvable,
)


@pytest.fixture
def healthy(small):
    small.install("v0.31.0").behaviour.packages.append(ETCD_PACKAGE)
    small.add(*BYSTANDERS)
    eventually(lambda: small.get(kinds.DEPLOYMENT.ref("vault", "team"))["status"].get("availableReplicas"))
    assert small.report("doctor").json == {"findings": []}
    return small


def test_it_reads_what_each_rule_needs_and_writes_nothing(healthy, subtests):
    """tests/unit/test_rules.py has every case. These are one of each kind of evidence."""
    for name in ("pod security", "probe", "orphan", "channel", "unpack before v0.25.0", "approval"):
        with subtests.test(name):
            try:
                healthy.add(*CASES[name].objects)
                with healthy.writing_nothing():
                    report = healthy.report("doctor", expect=int(CASES[name].severity == "error"))
                CASES[name].assert_explained_by(*report.json["findings"])
            finally:
                healthy.remove(*CASES[name].objects)
    assert healthy.report("doctor").json == {"findings": []}


def test_one_dead_catalog_behind_twenty_subscriptions_is_one_finding(healthy):
    said = "failed to populate resolver cache from source own/olm: failed to list bundles: connection refused"
    stuck = [
        Operator(f"op{number}", "team").subscription(unresolvable(said, "ErrorPreventedResolution"))
        for number in range(20)
    ]
    healthy.add(*down_catalog(waiting={"reason": "ErrImagePull"}), *stuck)
    (finding,) = healthy.report("doctor", expect=1).json["findings"]
    assert finding["object"] == CATALOG.ref("own", "olm").document()
    assert len(finding["affects"]) == 20


def test_the_tree_marks_the_broken_link_with_its_events_and_log(healthy):
    healthy.behaviour.crashing.add("example/etcd")
    healthy.behaviour.logs["olm-operator"] = (
        "level=error csv=etcd.v1.0.0 msg=unhappy\nlevel=error csv=other.v1"
    )
    healthy.add(ETCD.resolved(), ETCD.install_plan(), ETCD.csv("Installing"), ETCD.deployment())
    eventually(lambda: list(healthy.api.items(kinds.EVENT, "team", fields="reason=BackOff")))
    text = healthy.olm("doctor", "etcd", "-n", "team", expect=1).out
    broken = [line for line in text.splitlines() if "[BROKEN]" in line]
    assert len(broken) == 2
    assert "Subscription team/etcd" in broken[0]
    assert "Pod team/etcd-" in broken[1]
    assert "[ok] CatalogSource olm/operatorhubio-catalog" in text
    assert all(words in text for words in ("event: BackOff", "log: Error: unknown flag", "msg=unhappy"))
    assert "other.v1" not in text
    assert "team/etcd" in healthy.olm("doctor", "ectd", expect=1).err


def test_a_second_copy_is_named_with_who_required_it_and_from_where(healthy):
    features = [{"name": "nodefeatures.nfd.example", "kind": "NodeFeature", "version": "v1"}]
    owns, needs = ({"customresourcedefinitions": {relation: features}} for relation in ("owned", "required"))
    wanted, older, gpu = (
        Operator("nfd", "team", "0.6.0"),
        Operator("nfd", "gpu", "0.2.0", "fine"),
        Operator("gpu", "gpu"),
    )
    clash = {
        "reason": "InterOperatorGroupOwnerConflict",
        "message": "intersecting operatorgroups provide the same apis",
    }
    healthy.behaviour.logs["olm-operator"] = "level=warning csv=nfd.v0.6.0 msg=cannot install"
    healthy.add(
        *(namespace("gpu"), group("gpu"), gpu.installed()[0], gpu.csv(spec=needs)),
        older.resolved(
            installedCSV=older.csv_name, metadata={"annotations": {"olm.generated-by": gpu.plan_name}}
        ),
        *(older.csv(spec=owns), wanted.resolved(), wanted.csv("Failed", owns, **clash)),
        event(Ref.of(wanted.csv()), *clash.values()),
    )
    (finding,) = healthy.report("doctor", expect=1).json["findings"]
    assert finding["code"] == "second-copy"
    for words in (
        "nfd.v0.6.0",
        "nfd.v0.2.0",
        "catalog olm/fine",
        "required by ClusterServiceVersion gpu/gpu.v1.0.0",
    ):
        assert words in finding["message"]
    assert all(
        any(start in line for line in finding["evidence"]) for start in ("event: ", "olm-operator log: ")
    )
    assert "second copy: nfd.v0.2.0" in healthy.olm("doctor", "nfd", "-n", "team", expect=1).out
    assert (
        "required by ClusterServiceVersion gpu/gpu"
        in healthy.olm("doctor", "nfd", "-n", "gpu", expect=None).out
    )


def test_fix_deletes_the_failed_job_and_approves_nothing(healthy):
    waiting = Operator("manual", "team")
    healthy.add(*CASES["unpack"].objects, *waiting.awaiting_approval())
    with healthy.writing_nothing():
        assert f"prune             {UNPACK_JOB}" in healthy.olm("doctor", "--fix", expect=1).out
        healthy.olm("doctor", "--fix", "--dry-run", expect=1)
    healthy.olm("doctor", "--fix", "--yes", expect=None)
    assert healthy.get(UNPACK_JOB) is None
    assert healthy.get(Ref.of(waiting.install_plan()))["spec"]["approved"] is False
    assert healthy.states() == ["succeeded"]


def test_with_one_namespace_it_diagnoses_that_and_says_what_it_could_not_see(healthy):
    healthy.add(*CASES["two groups"].objects)
    kubeconfig = grant(healthy, rule(READ), namespace="team")
    report = healthy.report("doctor", "-n", "team", expect=1, KUBECONFIG=kubeconfig)
    assert report.codes("error") == ["too-many-operator-groups"]
    assert "catalogsources.operators.coreos.com" in report.finding("cannot-read")["message"]


def test_text_from_the_cluster_stays_text(healthy):
    healthy.add(ETCD.subscription(complaint("Odd", "Odd", "\x1b]0;title\x07\nerror: forged [red]x[/red]")))
    text = healthy.olm("doctor", expect=1).out
    assert r"\x1b]0;title\x07 error: forged [red]x[/red]" in text
