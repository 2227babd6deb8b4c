"""Each case sets the status that OLM's source sets in that state. No resolver has run."""

from dataclasses import dataclass

from kubectl_olm.kube import kinds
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

    def assert_explained_by(self, finding):
        found = (finding["code"], finding["object"]["name"], finding["severity"])
        assert found == (self.code, self.culprit, self.severity)
        assert [word for word in self.words if word not in finding["message"] + finding["fix"]] == []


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


ETCD_PACKAGE = package("etcd", stable="1.0.0", alpha="2.0.0")
# Every case's healthy twin: a catalog, its pod, a group and operators, all in working order.
BYSTANDERS = [
    *(namespace("team"), group("team"), catalog("fine"), pod("fine-x", "olm", {"olm.catalogSource": "fine"})),
    *(*Operator("vault", "team").installed(_PLAN_GONE), Operator("shared", "team").copied_csv()),
]
