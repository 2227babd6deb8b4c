"""olm-operator does not replace a packageserver that is not ready, whatever its CSV comes to say."""

import time

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import condition
from tests.support import judge
from tests.support.cluster import SERVER, SERVER_CSV, eventually, finished
from tests.support.custom_releases import with_packageserver

pytestmark = pytest.mark.real_releases
OLD, NEW = "v0.25.0", "v0.31.0"
UPGRADE = ("upgrade", NEW, "--yes", "--timeout=3m")


def crashes(spec):
    """The real one dies of the flag, and the played one of its image's name."""
    container = spec["template"]["spec"]["containers"][0]
    container["command"].append("--no-such-flag")
    container["image"] = container["image"].replace("quay.io", "crashing.example")
    spec["progressDeadlineSeconds"] = 5


def cannot_be_pulled(spec):
    spec["template"]["spec"]["containers"][0]["image"] = "missing.example/olm:v0.31.0"


@pytest.fixture
def olm(olm, request):
    olm.behaviour.unpullable.add("missing.example")
    olm.behaviour.crashing |= set() if request.config.option.real else {"crashing.example"}
    return olm


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (crashes, "image-out-of-step"),
        pytest.param(cannot_be_pulled, "image-pull", marks=pytest.mark.thorough),
    ],
)
def test_a_new_one_that_fails_is_rolled_back_at_once(olm, tmp_path, fault, code):
    before = judge.state(olm.install(OLD), OLD, NEW)
    broken = with_packageserver(olm.source, NEW, tmp_path, fault)
    run = olm.start(*UPGRADE, "--no-image-check", "-o", "json", KUBECTL_OLM_SOURCE=broken)
    assert any("Pod olm/packageserver-" in line for line in run.stderr)
    noticed = time.monotonic()
    result = finished(run, 1)
    # No measure of speed: left to olm-operator, this would take five minutes, or for ever.
    assert time.monotonic() - noticed < 90
    assert result.codes("error") == [code]
    judge.assert_restored(olm, before, OLD, NEW)
    assert olm.states() == ["rolled-back"]


@pytest.mark.thorough
def test_one_that_is_past_its_deadline_is_named_and_cured(olm, tmp_path):
    good = olm.install(NEW).get(SERVER_CSV)["spec"]

    def get_stuck():
        spec = olm.get(SERVER_CSV)["spec"]
        crashes(spec["install"]["spec"]["deployments"][0]["spec"])
        olm.api.patch(SERVER_CSV, {"spec": spec})
        eventually(lambda: condition(olm.get(SERVER), "Progressing").get("status") == "False", 60)
        olm.api.patch(SERVER_CSV, {"spec": good})

    get_stuck()
    for command in ("status", "doctor"):
        finding = olm.report(command, expect=1).finding("packageserver-stuck")
        assert "Pod olm/packageserver-" in finding["message"]
        assert "unknown flag" in str(finding["evidence"])
    olm.olm("doctor", "--fix", "--yes")
    judge.assert_running(olm)
    get_stuck()
    olm.olm(*UPGRADE)
    judge.assert_running(olm)
    assert len(list(olm.api.items(kinds.POD, "olm", "app=packageserver"))) == 2


@pytest.mark.thorough
def test_one_that_a_failed_run_left_past_its_deadline_is_cured_by_a_rollback(olm, tmp_path):
    broken = with_packageserver(olm.install(OLD).source, NEW, tmp_path, crashes)
    olm.olm(*UPGRADE, "--no-image-check", "--no-rollback", KUBECTL_OLM_SOURCE=broken, expect=1)
    eventually(lambda: condition(olm.get(SERVER), "Progressing").get("status") == "False", 60)

    olm.olm("rollback", "--yes")

    judge.assert_running(olm)
    assert olm.report("status").json["version"] == OLD
