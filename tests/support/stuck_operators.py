"""States that the sandbox cannot bring about, written as OLM's and the kubelet's source set them."""

import hashlib
from dataclasses import dataclass

from kubectl_olm.kube import kinds
from tests.support.operators import (
    LONG_AGO,
    Operator,
    catalog,
    event,
    group,
    make,
    namespace,
    pod,
    pod_spec,
    true_condition,
)

ETCD = Operator("etcd", "team")
_BACK_OFF = {"reason": "CrashLoopBackOff", "message": "back-off restarting failed container"}
_BUNDLE = "example/etcd-bundle:1"
UNPACK_JOB = kinds.JOB.ref(hashlib.sha256(_BUNDLE.encode()).hexdigest()[:63], "olm")


def down_catalog(**pod_state):
    return [
        catalog("own", state="TRANSIENT_FAILURE"),
        pod("own-x", "olm", {"olm.catalogSource": "own"}, **pod_state),
    ]


def failed_unpack(owner_uid="any"):
    template = {"spec": pod_spec(_BUNDLE, "pull", restartPolicy="Never")}
    over = [
        true_condition(kind, "DeadlineExceeded", "Job was active too long")
        for kind in ("FailureTarget", "Failed")
    ]
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": UNPACK_JOB.name, "uid": owner_uid}
    fields = {"spec": {"template": template}, "status": {"conditions": over, "startTime": LONG_AGO}}
    denied = {"reason": "ImagePullBackOff", "message": "pull access denied"}
    return [
        make(kinds.JOB, UNPACK_JOB.name, "olm", metadata={"ownerReferences": [owner]}, **fields),
        pod("unpack-x", "olm", {"job-name": UNPACK_JOB.name}, waiting=denied),
    ]


@dataclass(frozen=True)
class Case:
    objects: list
    code: str
    culprit: str
    words: tuple

    def assert_explained_by(self, finding):
        assert (finding["code"], finding["object"]["name"], finding["severity"]) == (
            self.code,
            self.culprit,
            "error",
        )
        assert [word for word in self.words if word not in finding["message"] + finding["fix"]] == []


_LOOKUP = {
    "path": _BUNDLE,
    "identifier": ETCD.csv_name,
    "replaces": "",
    "catalogSourceRef": {"name": ETCD.catalog, "namespace": "olm"},
    "conditions": [true_condition("BundleLookupFailed", "DeadlineExceeded", "Job was active too long")],
}
CASES = {
    "probe": Case(
        [
            *down_catalog(waiting=_BACK_OFF, ended={"exitCode": 137, "reason": "Error"}, restarts=4),
            event(kinds.POD.ref("own-x", "olm"), "Unhealthy", "Startup probe failed: timeout"),
        ],
        *("probe-failed", "own", ("Startup probe failed",)),
    ),
    "memory": Case(
        down_catalog(waiting=_BACK_OFF, ended={"exitCode": 137, "reason": "OOMKilled"}, restarts=4),
        *("out-of-memory", "own", ("memory limit",)),
    ),
    "unpack before v0.25.0": Case(
        [ETCD.resolved(), ETCD.install_plan("Failed", bundleLookups=[_LOOKUP]), *failed_unpack()],
        *("unpack-failed", UNPACK_JOB.name, ("pull access denied", _BUNDLE)),
    ),
    "no rule": Case(
        [ETCD.subscription(true_condition("Unheard", "OfBefore", "the moon is in the wrong phase"))],
        *("subscription-condition", "etcd", ("no rule knows why", "the moon is in the wrong phase")),
    ),
}
# Every case's healthy twin: a catalog, its pod, a group and operators, all in working order.
BYSTANDERS = [
    *(namespace("team"), group("team"), catalog("fine"), pod("fine-x", "olm", {"olm.catalogSource": "fine"})),
    *Operator("vault", "team").installed(
        true_condition("InstallPlanMissing", "ReferencedInstallPlanNotFound", "")
    ),
    Operator("shared", "team").copied_csv(),
]
