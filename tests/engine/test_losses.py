"""A loss is data. What was accepted does not depend on how we worded it."""

import json

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.finding import Finding
from kubectl_olm.kube.objects import checksum
from kubectl_olm.kube.ref import Ref
from tests.support.cluster import OLM_OPERATOR
from tests.support.custom_releases import container_of
from tests.support.operators import make

RECORDED = "POST /api/v1/namespaces/kubectl-olm/configmaps #1"
RECORD = kinds.CONFIG_MAP.ref("run-1", "kubectl-olm")
SECRET = make(kinds.SECRET, "mine", "operators", data={"key": "eA=="})
UNINSTALL = ("uninstall", "--yes", "--allow=namespace-not-empty")
CRD = kinds.CRD.ref("subscriptions.operators.coreos.com")


@pytest.fixture
def reword(monkeypatch):
    """From its call on, every finding and every object's name reads differently, as in a later release."""
    usual = Finding.__init__

    def reworded(self, *fields, **more):
        usual(self, *fields, **more)
        object.__setattr__(self, "message", self.message.upper())

    def start():
        monkeypatch.setattr(Finding, "__init__", reworded)
        monkeypatch.setattr(Ref, "__str__", lambda ref: f"the {ref.kind} called {ref.path}")

    return start


def test_an_accepted_deletion_stays_accepted(memory, reword):
    memory.install("v0.25.0").add(SECRET)
    assert memory.kill(UNINSTALL, RECORDED)
    reword()

    assert "SECRET CALLED OPERATORS/MINE" in memory.olm("resume", "--yes").out
    assert memory.get(Ref.of(SECRET)) is None


def test_an_accepted_overwrite_stays_accepted_but_not_for_another_value(memory, reword):
    def hotfix(image):
        spec = memory.get(OLM_OPERATOR)["spec"]
        spec["template"]["spec"]["containers"][0]["image"] = image
        memory.api.patch(OLM_OPERATOR, {"spec": spec})

    memory.install("v0.28.0").olm("upgrade", "v0.31.0", "--yes")
    hotfix("hotfix/shown")
    assert memory.kill(("rollback", "--yes", "--allow=edited-since"), "configmaps/run-1 #1")
    reword()

    hotfix("hotfix/later")
    assert memory.report("resume", "--yes", expect=1).codes("error") == ["edited-since"]
    hotfix("hotfix/shown")
    memory.olm("resume", "--yes")
    assert "0.28.0" in container_of(memory.get(OLM_OPERATOR))["image"]


def test_a_digest_of_an_earlier_release_is_asked_about_again(memory):
    memory.install("v0.25.0").add(SECRET)
    assert memory.kill(UNINSTALL, RECORDED)
    record = json.loads(memory.get(RECORD)["data"]["run.json"])
    record["acceptedLosses"] = [checksum("Secret operators/mine would be lost")[:16]]
    memory.api.patch(RECORD, {"data": {"run.json": json.dumps(record)}})

    refusal = memory.report("resume", "--yes", expect=1).finding("namespace-not-empty")

    assert "resume --allow namespace-not-empty" in refusal["fix"]
    assert memory.get(Ref.of(SECRET))
    memory.olm("resume", "--yes", "--allow=namespace-not-empty")
    assert memory.get(Ref.of(SECRET)) is None


@pytest.fixture
def saved(memory, tmp_path):
    """A plan that overwrites an edit, and a function that runs it as changed by the test."""
    file = tmp_path / "plan.json"
    memory.install("v0.28.0").api.patch(CRD, {"spec": {"names": {"shortNames": ["mine"]}}})
    memory.olm("plan", "v0.31.0", "--allow=edit-overwritten", "--out", str(file))
    plan = json.loads(file.read_text())

    def run(expect):
        file.write_text(json.dumps(plan))
        return memory.report("upgrade", "--plan", str(file), "--yes", expect=expect)

    return next(each for each in plan["findings"] if each["code"] == "edit-overwritten"), run


@pytest.mark.parametrize("is_of_an_earlier_release", [False, True])
def test_a_saved_plan_does_not_go_stale(saved, reword, is_of_an_earlier_release):
    finding, run = saved
    assert [each["field"] for each in finding["losses"]] == ["spec.names.shortNames"]
    if is_of_an_earlier_release:
        del finding["losses"]
    reword()
    run(expect=0)


@pytest.mark.parametrize("is_of_an_earlier_release", [False, True])
def test_a_saved_plan_is_stale_if_it_does_not_list_a_loss(saved, is_of_an_earlier_release):
    finding, run = saved
    finding["losses"][0]["field"] = "spec.another"
    if is_of_an_earlier_release:
        del finding["losses"]
        finding["object"]["name"] = "another"
    assert "spec.names.shortNames" in run(expect=1).finding("plan-stale")["message"]
