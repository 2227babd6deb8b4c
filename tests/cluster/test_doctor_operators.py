"""No resolver runs in the sandbox. Each case sets the status that OLM's source sets in that state."""

from dataclasses import dataclass

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG
from tests.support.access import READ, grant, rule
from tests.support.cluster import eventually
from tests.support.operators import (
    Operator,
    catalog,
    complaint,
    event,
    group,
    make,
    namespace,
    package,
    pod,
    pod_spec,
)

ETCD = Operator("etcd", "team")
BACK_OFF = {"reason": "CrashLoopBackOff", "message": "back-off restarting failed container"}
OF_CATALOG = {"olm.catalogSource": "own"}
UNPACK_JOB = kinds.JOB.ref("5c1e7a", "olm")


def unresolvable(text, reason="ConstraintsNotSatisfiable"):
    return complaint("ResolutionFailed", reason, text)


def not_found(where, **spec):
    said = f"constraints not satisfiable: no operators found {where} referenced by subscription etcd"
    return [ETCD.subscription(unresolvable(f"{said}, subscription etcd exists"), spec=spec)]


def down_catalog(**pod_state):
    return [catalog("own", state="TRANSIENT_FAILURE"), pod("own-x", "olm", OF_CATALOG, **pod_state)]


def failed_unpack():
    template = {"spec": pod_spec("example/etcd-bundle:1", "extract", restartPolicy="Never")}
    over = [
        complaint(kind, "DeadlineExceeded", "Job was active too long") for kind in ("FailureTarget", "Failed")
    ]
    status = {"conditions": over, "startTime": "2020-01-01T00:00:00Z"}
    denied = {"reason": "ImagePullBackOff", "message": "pull access denied"}
    return [
        make(kinds.JOB, UNPACK_JOB.name, "olm", spec={"template": template}, status=status),
        pod("5c1e7a-x", "olm", {"job-name": UNPACK_JOB.name}, waiting=denied),
    ]


@dataclass(frozen=True)
class Case:
    objects: list
    code: str
    culprit: str
    words: tuple
    severity: str = "error"


_PSA = (
    'couldn\'t ensure registry server - pods "own-x" is forbidden: violates PodSecurity "restricted:latest"'
)
_DATA_LOSS = (
    'risk of data loss updating "etcds.example.com": new CRD removes version v1alpha1 that is listed'
    " as a stored version on the existing CRD"
)
_ORPHAN = "clusterserviceversion etcd.v0.9.0 exists and is not referenced by a subscription"
_LOOKUP = {
    "path": "example/etcd-bundle:1",
    "identifier": ETCD.csv_name,
    "replaces": "",
    "catalogSourceRef": {"name": ETCD.catalog, "namespace": "olm"},
    "conditions": [complaint("BundleLookupFailed", "DeadlineExceeded", "Job was active too long")],
}
_UNMET = {
    "group": "",
    "version": "v1",
    "kind": "ServiceAccount",
    "name": "etcd",
    "status": "NotPresent",
    "message": "no",
}
_PLAN_GONE = complaint("InstallPlanMissing", "ReferencedInstallPlanNotFound", "")
_OWN_ONLY = {"installModes": [{"type": "OwnNamespace", "supported": True}]}

CASES = {
    "pod security": Case(
        [catalog("own", state=None, reason="RegistryServerError", message=_PSA)],
        *("catalog-pod-security", "own", ("level restricted", "grpcPodConfig.securityContextConfig")),
    ),
    "probe": Case(
        [
            *down_catalog(waiting=BACK_OFF, ended={"exitCode": 137, "reason": "Error"}, restarts=4),
            event(kinds.POD.ref("own-x", "olm"), "Unhealthy", "Startup probe failed: timeout"),
        ],
        *("probe-failed", "own", ("Startup probe failed",)),
    ),
    "memory": Case(
        down_catalog(waiting=BACK_OFF, ended={"exitCode": 137, "reason": "OOMKilled"}, restarts=4),
        *("out-of-memory", "own", ("memory limit",)),
    ),
    "pull": Case(down_catalog(waiting={"reason": "ErrImagePull"}), "image-pull", "own", ("example/image:1",)),
    "orphan": Case(
        [
            ETCD.subscription(unresolvable(f"constraints not satisfiable: {_ORPHAN}")),
            Operator("etcd", "team", "0.9.0").csv(),
            Operator("global", "team").copied_csv(),
        ],
        *("orphaned-csv", "etcd.v0.9.0", ("kubectl delete",)),
    ),
    "catalog": Case(
        not_found("from catalog typo in namespace olm", source="typo"),
        *("wrong-catalog", "etcd", ("spec.source ", "olm/operatorhubio-catalog")),
    ),
    "package": Case(
        not_found("in package ectd in the catalog", name="ectd"),
        *("wrong-package", "etcd", ("spec.name", "These exist: etcd")),
    ),
    "channel": Case(
        not_found("in channel beta of package etcd in the catalog", channel="beta"),
        *("wrong-channel", "etcd", ("spec.channel", "These exist: alpha, stable")),
    ),
    "starting CSV": Case(
        not_found(
            "with name etcd.v7 in channel stable of package etcd in the catalog", startingCSV="etcd.v7"
        ),
        *("wrong-starting-csv", "etcd", ("spec.startingCSV", "etcd.v1.0.0")),
    ),
    "no group": Case(
        [namespace("bare"), Operator("etcd", "bare").subscription()],
        *("no-operator-group", "bare", ("0 OperatorGroups",)),
    ),
    "two groups": Case(
        [ETCD.subscription(), group("team", "second")], "too-many-operator-groups", "team", ("group, second",)
    ),
    "unpack": Case(
        [
            ETCD.subscription(complaint("BundleUnpackFailed", "BackoffLimitExceeded", "failed")),
            *failed_unpack(),
        ],
        *("unpack-failed", UNPACK_JOB.name, ("pull access denied", "--fix")),
    ),
    "unpack before v0.25.0": Case(
        [ETCD.resolved(), ETCD.install_plan("Failed", bundleLookups=[_LOOKUP]), *failed_unpack()],
        *("unpack-failed", UNPACK_JOB.name, ("pull access denied",)),
    ),
    "stored version": Case(
        [ETCD.resolved(complaint("InstallPlanFailed", "InstallComponentFailed", _DATA_LOSS))],
        *("crd-stored-version", "etcds.example.com", ("version v1alpha1", "the CRD itself must stay")),
    ),
    "plan gone": Case([ETCD.resolved(_PLAN_GONE)], "install-plan-missing", "etcd", ("create it again",)),
    "CSV gone": Case([ETCD.resolved(installedCSV=ETCD.csv_name)], "csv-missing", "etcd", (ETCD.csv_name,)),
    "approval": Case(ETCD.awaiting_approval(), "approval-pending", ETCD.plan_name, ("approved",), "warning"),
    "install mode": Case(
        [ETCD.resolved(), ETCD.csv("Failed", _OWN_ONLY, reason="UnsupportedOperatorGroup")],
        *("unsupported-install-mode", "group", ("AllNamespaces", "OwnNamespace")),
    ),
    "requirements": Case(
        [ETCD.resolved(), ETCD.csv("Pending", reason="RequirementsNotMet", requirementStatus=[_UNMET])],
        *("requirements-not-met", ETCD.csv_name, ("ServiceAccount etcd",)),
    ),
    "no rule": Case(
        [ETCD.subscription(complaint("Unheard", "OfBefore", "the moon is in the wrong phase"))],
        *("subscription-condition", "etcd", ("the moon is in the wrong phase",)),
    ),
}


@pytest.fixture
def healthy(small):
    """Every case's healthy twin: a catalog, its pod, a group and operators, all in working order."""
    small.install("v0.31.0").behaviour.packages.append(package("etcd", stable="1.0.0", alpha="2.0.0"))
    small.add(
        namespace("team"), group("team"), catalog("fine"), pod("fine-x", "olm", {"olm.catalogSource": "fine"})
    )
    small.add(*Operator("vault", "team").installed(_PLAN_GONE), Operator("shared", "team").copied_csv())
    eventually(lambda: small.get(kinds.DEPLOYMENT.ref("vault", "team"))["status"].get("availableReplicas"))
    assert small.report("doctor").json == {"findings": []}
    return small


def test_each_cause_is_one_finding_that_goes_with_it(healthy, subtests):
    for name, case in CASES.items():
        with subtests.test(name):
            try:
                healthy.add(*case.objects)
                with healthy.writing_nothing():
                    (finding,) = healthy.report("doctor", expect=int(case.severity == "error")).json[
                        "findings"
                    ]
                found = (finding["code"], finding["object"]["name"], finding["severity"])
                assert found == (case.code, case.culprit, case.severity)
                assert [word for word in case.words if word not in finding["message"] + finding["fix"]] == []
            finally:
                healthy.remove(*case.objects)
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
