import os
import signal
import socket
from contextlib import closing
from pathlib import Path

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.sandbox.kubectl_install import backdate_crds
from tests.support import judge
from tests.support.access import forbid
from tests.support.cluster import OLM_OPERATOR, eventually
from tests.support.operators import Operator, crd, make, namespace


def rehearse(cluster, *words, expect=0, **variables):
    assets = cluster.plane.programs
    return cluster.report(
        "rehearse", "v0.31.0", *words, expect=expect, KUBEBUILDER_ASSETS=assets, **variables
    )


def outcome(result):
    return result.json["upgraded"], result.json["rolledBack"]


def test_the_copy_is_faithful_dials_nobody_and_can_be_kept(cluster, tmp_path):
    cluster.install("v0.20.0", "apply").kubectl("set", "env", "-n=olm", "deploy/olm-operator", "MINE=1")
    with closing(socket.create_server(("127.0.0.1", 0))) as listener:
        place = {"url": f"https://127.0.0.1:{listener.getsockname()[1]}/"}
        definition, pay = crd("Pay", "example.com"), Operator("pay", "team")
        owned = [{"name": "pays.example.com", "kind": "Pay", "version": "v1"}]
        definition["spec"]["conversion"] = {
            "strategy": "Webhook",
            "webhook": {"clientConfig": place, "conversionReviewVersions": ["v1"]},
        }
        cluster.add(
            namespace("team"), definition, pay.csv(spec={"customresourcedefinitions": {"owned": owned}})
        )
        backdate_crds(cluster.sandbox)
        cluster.add(make(defined_kind(definition), "mine", "team", spec={"size": 3}))
        cluster.settle()
        rules = [
            {"apiGroups": ["apps"], "apiVersions": ["*"], "resources": ["deployments"], "operations": ["*"]}
        ]
        hook = {"name": "a.example.com", "clientConfig": place, "rules": rules, "sideEffects": "None"}
        cluster.add(
            make(kinds.VALIDATING_WEBHOOK, "house", webhooks=[hook | {"admissionReviewVersions": ["v1"]}])
        )
        with cluster.writing_nothing():
            result = rehearse(cluster, "--keep")
        cluster.api.delete(kinds.VALIDATING_WEBHOOK.ref("house"))
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
    kubeconfig = Path(result.json["kubeconfig"])
    try:
        assert (outcome(result), result.codes("error", "warning")) == ((True, True), [])
        assert "house, pays.example.com" in " ".join(result.finding("not-rehearsed")["evidence"])
        there = f"--kubeconfig={kubeconfig}"
        assert [run["state"] for run in cluster.report("history", there).json["runs"]] == ["rolled-back"]
        assert cluster.kubectl("get", "pays", "-A", "-o=jsonpath={..size}", there) == "3"
        printed = cluster.kubectl(
            "get", "-n=olm", "deploy/olm-operator", "-o=yaml", "--show-managed-fields", there
        )
        (copy,), original = judge.documents(printed), cluster.get(OLM_OPERATOR)
        withheld = copy["metadata"]["annotations"][judge.LAST_APPLIED]
        original["metadata"]["annotations"][judge.LAST_APPLIED] = withheld
        assert (withheld[:3], judge.content(copy)) == ("***", judge.content(original))
        assert {each["manager"] for each in judge.managers(copy)} == {
            "kubectl-client-side-apply",
            "kubectl-set",
        }
    finally:
        os.kill(result.json["process"], signal.SIGTERM)
    eventually(lambda: not kubeconfig.exists())


@pytest.mark.thorough
def test_it_catches_a_rollback_that_admission_would_refuse_and_a_dry_run_misses(small, tmp_path):
    small.install("v0.28.0")
    image = "{}.spec.template.spec.containers[0].image.endsWith('v0.28.0')".format
    going_back = f"oldObject != null && {image('object')} && !{image('oldObject')}"
    going_back = f"has(object.metadata.labels.probe) || ({going_back})"
    forbid(small, "deployments", going_back, ("label", "-n=olm", "deploy/olm-operator", "probe=1"))
    small.olm("upgrade", "v0.31.0", "--dry-run")
    small.olm("snapshot", "--to", tmp_path / "s")
    result = rehearse(small, "--snapshot", tmp_path / "s", expect=1, KUBECONFIG=None)
    assert outcome(result) == (True, False)
    assert any(
        "in the rollback" in each["message"] and "house rules" in each["message"]
        for each in result.json["findings"]
    )


@pytest.mark.thorough
def test_it_catches_pods_that_a_quota_would_refuse(small):
    """The old controllers roll their pods, and need room for one more; a dry run makes none."""
    small.install("v0.20.0").add(
        make(kinds.RESOURCE_QUOTA, "tight", "olm", spec={"hard": {"count/replicasets.apps": "3"}})
    )
    result = small.report(
        "rehearse", "v0.25.0", "--timeout=5s", expect=1, KUBEBUILDER_ASSETS=small.plane.programs
    )
    assert (result.json["upgraded"], result.codes("error")[:1]) == (False, ["timed-out"])


def test_a_refused_plan_starts_no_sandbox(reading):
    result = reading.report("rehearse", "v0.20.0", expect=1)
    assert (outcome(result), "downgrade" in result.codes("error")) == ((False, False), True)
