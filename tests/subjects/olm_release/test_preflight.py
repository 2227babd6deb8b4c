"""The checks before a run, on snapshots."""

import itertools

import pytest

from kubectl_olm.engine.model import Operation
from kubectl_olm.engine.planning.planner import Goal
from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.health.status import status_of
from kubectl_olm.olm.versions.release import known_facts
from kubectl_olm.sandbox.samples import sample_files
from kubectl_olm.subjects.olm_release.preflight import PreflightInput, preflight
from kubectl_olm.subjects.olm_release.subject import OLM_RELEASE
from tests.support.cluster import CATALOG_OPERATOR, OLM_OPERATOR
from tests.support.operators import LONG_AGO, Operator, make, pod_spec
from tests.support.snapshots import installed, olm_with

OLD = "v0.20.0"
AS_ROOT = {"containers": [{"name": "main", "image": "example/catalog:1"}]}
CASES = {
    "managed-elsewhere": [
        installed(OLM_OPERATOR, OLD, metadata={"labels": {"argocd.argoproj.io/instance": "olm"}})
    ],
    "pod-security": [make(kinds.POD, "root", "olm", spec=AS_ROOT)],
    "network-policy-voided": [make(kinds.NETWORK_POLICY, "mine", "operators", spec={"podSelector": {}})],
    "install-in-flight": [Operator("etcd").install_plan("Installing")],
    "being-deleted": [
        installed(kinds.NAMESPACE.ref("operators"), OLD, metadata={"deletionTimestamp": LONG_AGO})
    ],
    "operators-reinstalled": [Operator("etcd").csv()],
    "already-unhealthy": [installed(CATALOG_OPERATOR, OLD, status={"availableReplicas": 0})],
}


def codes(objects, old=OLD, new="v0.46.0", **more):
    snapshot, facts = olm_with(objects, old, **more), known_facts()
    contents = {Ref.of(obj): obj for obj in itertools.chain(*sample_files(new).values())}
    goal = Goal(
        subject=OLM_RELEASE,
        operation=Operation.UPGRADE,
        from_version=old,
        to_version=new,
        namespace="olm",
        contents=contents,
    )
    given = PreflightInput(
        snapshot=snapshot, status=status_of(snapshot, facts), goal=goal, tag=new, facts=facts
    )
    return [each.code for each in preflight(given)]


def test_a_plain_upgrade_passes():
    assert codes([make(kinds.POD, "well-behaved", "olm", spec=pod_spec("example/fine:1"))]) == []


@pytest.mark.parametrize("code", CASES)
def test_each_obstacle_is_one_finding(code):
    assert codes(CASES[code]) == [code]


@pytest.mark.parametrize(
    ("kubernetes", "new", "is_refused"),
    [
        ((1, 17), "v0.31.0", True),
        ((1, 18), "v0.22.0", True),
        ((1, 19), "v0.31.0", False),
        ((1, 17), "v0.21.2", False),
        ((1, 15), "v0.21.2", True),
    ],
)
def test_a_kubernetes_that_is_too_old_is_refused(kubernetes, new, is_refused):
    assert ("kubernetes-unsupported" in codes([], new=new, kubernetes=kubernetes)) == is_refused


def test_what_is_known_of_the_target():
    arm = make(kinds.NODE, "graviton", labels={"kubernetes.io/arch": "arm64"})
    assert codes([], "v0.31.0", "v0.25.0") == ["downgrade"]
    assert codes([], new="v0.29.0") == ["known-bad-release"]
    assert codes([arm], new="v0.24.0") == ["no-arm-unpack"]
    assert codes([], unserved={("networking.k8s.io/v1", "NetworkPolicy")}) == ["kind-not-served"]
