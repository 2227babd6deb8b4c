"""The doctor's rules, on states that are written. test_recordings.py has those that were brought about."""

from dataclasses import replace

import pytest

from kubectl_olm.base.clock import timestamp
from kubectl_olm.doctor.diagnosis import diagnose
from kubectl_olm.engine.history.run import Run, State
from kubectl_olm.olm.kinds import PACKAGES_API
from kubectl_olm.olm.versions.release import known_facts
from tests.support.cluster import SERVER_CSV
from tests.support.operators import Operator, catalog, group, namespace, rolled_out, true_condition
from tests.support.proxy import Faults
from tests.support.snapshots import installed, olm_with
from tests.support.stuck_operators import BYSTANDERS, CASES, ETCD, UNPACK_JOB, failed_unpack

NOW = 2_000_000_000
VAULT = Operator("vault", "team")  # among the bystanders


def findings(*objects):
    snapshot = olm_with([*BYSTANDERS, rolled_out(VAULT.deployment()), *objects], now=NOW)
    return [each.document() for each in diagnose(snapshot, known_facts())]


def test_nothing_is_found_where_all_is_well():
    assert findings() == []


@pytest.mark.parametrize("name", CASES)
def test_each_cause_is_one_finding(name):
    CASES[name].assert_explained_by(*findings(*CASES[name].objects))


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("context deadline exceeded", "packages-api-unreachable"),
        ("bad status from https://10.0.0.1: 401", "packages-api-refused"),
        ("x509: certificate signed by unknown authority", "bad-certificate"),
        ("something new", "packages-api-down"),
    ],
)
def test_why_the_packages_api_is_down(message, code):
    down = {"conditions": [{"type": "Available", "status": "False", "message": message}]}
    assert [each["code"] for each in findings(installed(PACKAGES_API, status=down))] == [code]


def test_a_job_that_only_looks_like_an_unpack_job_is_not_blamed():
    job, _ = failed_unpack()
    renamed = job | {"metadata": job["metadata"] | {"name": "backup"}}
    unowned = job | {"metadata": {"name": UNPACK_JOB.name, "namespace": "olm"}}
    failed = ETCD.subscription(true_condition("BundleUnpackFailed", "BundleUnpackFailed", "failed"))
    assert [each["code"] for each in findings(failed, job)] == ["unpack-failed"]
    assert [each["code"] for each in findings(failed, renamed, unowned)] == ["unpack-waiting"]


def test_flapping_is_not_counted_during_our_own_runs():
    history = [
        {"phase": phase, "lastTransitionTime": timestamp(NOW - 600)} for phase in ("Succeeded", "Failed") * 4
    ]
    snapshot = olm_with([installed(SERVER_CSV, status={"conditions": history})], now=NOW)
    record = {"id": "1", "subject": "olm", "operation": "upgrade", "from_version": None, "to_version": None}
    record |= {"state": State.SUCCEEDED, "user": "", "holder": "", "total_steps": 1, "parts": 1}

    def codes(started, ended):
        run = Run(**record, started=timestamp(NOW - started), ended=timestamp(NOW - ended))
        return [each.code for each in diagnose(replace(snapshot, runs=(run,)), known_facts())]

    assert (codes(700, 590), codes(900, 800)) == ([], ["flapping"])


def test_a_healthy_operator_costs_no_request_of_its_own(memory):
    class Counting(Faults):
        def before(self, request):
            requests.append(request)

    def cost(numbers):
        for number in numbers:
            memory.add(*Operator(f"op{number}", "team").installed())
        requests.clear()
        memory.report("doctor", expect=None, faults=Counting())
        return [each for each in requests if "installplans/" in str(vars(each))]

    requests = []
    memory.install("v0.31.0").add(namespace("team"), group("team"), catalog("operatorhubio-catalog"))
    assert cost(range(5)) == []
    assert requests
