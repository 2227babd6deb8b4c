import pytest

from kubectl_olm.kube import kinds
from tests.support import judge
from tests.support.access import forbid, stop_forbidding
from tests.support.cluster import writes
from tests.support.operators import Operator

UPGRADE = ("upgrade", "v0.31.0", "--yes")


@pytest.fixture
def before(small):
    return judge.state(small.install("v0.25.0"), "v0.25.0", "v0.31.0")


def assert_rolled_back(cluster, before):
    judge.assert_restored(cluster, before, "v0.25.0", "v0.31.0")
    assert cluster.states() == ["rolled-back"]


def test_an_image_that_cannot_be_pulled_stops_the_run_before_any_change(small, before):
    small.behaviour.unpullable.add("v0.31.0")
    with small.audited() as events:
        result = small.olm(*UPGRADE, expect=1)
    assert "cannot pull image registry.example/sample/olm:v0.31.0" in result.err
    assert "Nothing was changed" in result.out
    outside = {
        each["objectRef"]["resource"] for each in writes(events) if "/kubectl-olm/" not in each["requestURI"]
    }
    assert outside == {"namespaces", "pods"}
    assert_rolled_back(small, before)


@pytest.mark.parametrize(
    ("fault", "code", "evidence"),
    [
        ("unpullable", "image-pull", "event: Failed: failed to pull image"),
        ("crashing", "image-out-of-step", "log: Error: unknown flag"),
        ("misconfigured", "container-config", "event: Failed: image has non-numeric user"),
    ],
)
def test_a_pod_that_cannot_start_is_named_and_rolled_back(small, before, fault, code, evidence):
    getattr(small.behaviour, fault).add("v0.31.0")
    finding = small.report(*UPGRADE, "--no-image-check", "--timeout=1h", expect=1).finding(code)
    assert finding["object"]["kind"] == "Pod"
    assert any(line.startswith(evidence) for line in finding["evidence"])
    assert_rolled_back(small, before)


@pytest.mark.parametrize(
    ("fault", "missed"), [("breaks_catalogs", "operatorhubio-catalog"), ("breaks_operators", "etcd.v1.0.0")]
)
def test_what_worked_before_must_come_back(small, before, fault, missed):
    small.add(Operator("etcd").csv())
    getattr(small.behaviour, fault).add("v0.31.0")
    result = small.report(*UPGRADE, "--timeout=4s", expect=1)
    assert result.finding("not-back")["object"]["name"] == missed
    assert_rolled_back(small, before)


def test_no_rollback_leaves_the_run_for_resume(small, before):
    small.behaviour.crashing.add("v0.31.0")
    assert "kubectl olm resume" in small.olm(*UPGRADE, "--no-rollback", expect=1).err
    assert small.states() == ["failed"]
    small.behaviour.crashing.clear()
    small.from_elsewhere("resume", "--yes")
    judge.assert_fresh(small, "v0.31.0")


def test_a_failed_rollback_says_where_things_stand(small, before):
    probe = ("set", "image", "-n", "olm", "deployment/olm-operator", "olm-operator=other:v0.25.0")
    new, old = (f"{side}.spec.template.spec.containers[0].image" for side in ("object", "oldObject"))
    forbid(small, "deployments", f"{new}.endsWith('v0.25.0') && {new} != {old}", probe)
    small.behaviour.crashing.add("v0.31.0")
    assert "kubectl olm rollback" in small.report(*UPGRADE, expect=1).finding("rollback-failed")["fix"]
    assert small.states() == ["failed"]
    stop_forbidding(small, probe)
    small.from_elsewhere("rollback", "--yes")
    assert_rolled_back(small, before)


def test_without_a_checkpoint_nothing_changes(small, before):
    forbid(small, "secrets", "true", ("create", "secret", "generic", "probe"))
    assert small.report(*UPGRADE, expect=1).codes("error") == ["no-checkpoint"]
    judge.assert_restored(small, before, "v0.25.0", "v0.31.0")


def test_an_unhealthy_olm_does_not_block_its_cure(small):
    small.install("v0.25.0").behaviour.crashing.add("v0.25.0")
    small.kubectl("delete", "pods", "--all", "-n", "olm")
    assert "already-unhealthy" in small.report(*UPGRADE).codes("warning")
    judge.assert_fresh(small, "v0.31.0")
    assert len(list(small.api.items(kinds.POD, "olm"))) == 4
