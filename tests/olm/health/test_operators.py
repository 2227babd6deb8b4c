"""Every command gives the same answer on an operator's health, a catalog's health, and what NAME means."""

import json

import pytest

from kubectl_olm.kube.reader import Reader
from kubectl_olm.kube.ref import Ref
from kubectl_olm.subjects.operators.conditions import csv_runs
from tests.support.dumps import kubectl_list
from tests.support.memory.fields import merged
from tests.support.operators import Operator, catalog, group, namespace, rolled_out

PAY, NEXT = Operator("pay", "team"), Operator("pay", "team", "1.1.0")
SUBSCRIPTION, PLAN, CSV, DEPLOYMENT = PAY.installed()
READY = rolled_out(DEPLOYMENT)


def changed(obj, **patch):
    return merged(obj, patch)


def upgrading(**status):
    return NEXT.resolved(installedCSV=PAY.csv_name, **status)


STATES = {
    "running": (True, [SUBSCRIPTION, CSV, READY]),
    "scaled-to-0": (True, [SUBSCRIPTION, CSV, changed(DEPLOYMENT, spec={"replicas": 0})]),
    "deployment-unlabelled": (True, [SUBSCRIPTION, CSV, changed(READY, metadata={"labels": None})]),
    "awaits-approval": (
        True,
        [upgrading(state="UpgradePending"), NEXT.install_plan("RequiresApproval", False), CSV, READY],
    ),
    "csv-failed": (False, [SUBSCRIPTION, PAY.csv("Failed"), READY]),
    "pods-not-ready": (False, [SUBSCRIPTION, CSV, changed(READY, status={"availableReplicas": 0})]),
    "deployment-deleted": (False, [SUBSCRIPTION, CSV]),
    "deployment-of-another-csv": (
        False,
        [SUBSCRIPTION, CSV, changed(READY, metadata={"labels": {"olm.owner": "other.v1"}})],
    ),
    "new-csv-pending": (False, [upgrading(), CSV, READY, NEXT.csv("Pending", {"replaces": PAY.csv_name})]),
    "no-subscription": (True, [CSV, READY]),
    "no-subscription-nor-deployment": (False, [CSV]),
}


@pytest.fixture
def still(memory):
    """A healthy OLM, whose controllers leave every object as the test writes it."""
    memory.install("v0.31.0").add(namespace("team"), group("team"), catalog("operatorhubio-catalog"))
    memory.store.controllers = lambda: None
    return memory


def put(cluster, *objects):
    cluster.store.objects |= {Ref.of(obj): obj for obj in objects}


@pytest.mark.parametrize("state", STATES)
def test_the_commands_and_the_gate_agree_on_an_operator(still, state):
    healthy, objects = STATES[state]
    put(still, PLAN, *objects)
    newest = [Ref.of(each) for each in objects if each["kind"] == CSV["kind"]][-1]
    (row,) = still.report("operator", "list").json["items"]
    codes = {each["code"] for each in still.report("doctor", expect=None).json["findings"]}
    answers = {
        "operator list": row["healthy"],
        "status": not still.report("status").json["operators"]["unhealthy"],
        "doctor": codes <= {"approval-pending"},
        "gate": Reader(still.api).answer(lambda snapshot: csv_runs(snapshot, newest)) is None,
    }
    assert answers == dict.fromkeys(answers, healthy)
    assert ("approval" in row["holds"]) == ("approval-pending" in codes) == (state == "awaits-approval")


@pytest.mark.parametrize(
    ("healthy", "state", "reason"),
    [
        (True, "READY", None),
        (True, "IDLE", None),
        (True, "READY", "InvalidIntervalError"),
        (False, "READY", "RegistryServerError"),
        (False, "TRANSIENT_FAILURE", None),
        (False, None, None),
    ],
)
def test_the_commands_agree_on_a_catalog(still, healthy, state, reason):
    put(still, catalog("operatorhubio-catalog", state=state, reason=reason))
    (part,) = still.report("status").json["catalogs"]
    assert part["ready"] is healthy
    assert (still.report("doctor", expect=None).json["findings"] == []) is healthy


@pytest.mark.parametrize(
    ("words", "meant"),
    [
        (["billing"], "team/billing"),
        (["ledger"], "team/billing"),  # its package
        (["pay", "-n", "team"], "team/pay"),  # not team/wallet, whose package that is
        (["pay"], "ambiguous-package"),
        (["billing", "-n", "default"], "no-subscription"),
        (["nothing"], "no-subscription"),
    ],
)
def test_a_name_means_the_same_to_doctor_and_the_operator_commands(still, words, meant):
    put(
        still,
        Operator("billing", "team").subscription(spec={"name": "ledger"}),
        Operator("wallet", "team").subscription(spec={"name": "pay"}),
        *(Operator("pay", each).subscription() for each in ("team", "default")),
    )
    doctor, plan = (still.report(*verb, *words, expect=None) for verb in (["doctor"], ["operator", "plan"]))
    if "/" in meant:
        assert doctor.json["chain"]["label"] == f"Subscription {meant}"
        assert f"{plan.json['namespace']}/{plan.json['name']}" == meant
    else:
        assert doctor.codes("error") == plan.codes("error") == [meant]


def test_a_deployment_that_a_dump_leaves_out_does_not_count_against_an_operator(still, tmp_path):
    (dump := tmp_path / "dump.json").write_text(json.dumps(kubectl_list([SUBSCRIPTION, CSV])))
    (row,) = still.report("operator", "list", "--snapshot", str(dump)).json["items"]
    assert row["healthy"]
