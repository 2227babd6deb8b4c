"""The rendered Job's own command, run by the node with its ServiceAccount's token. No container runs."""

import json
import os
import signal
from pathlib import Path

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import condition, dig, is_true
from tests.support import judge
from tests.support.cluster import eventually, writes
from tests.support.real_cluster import IMAGE, PATIENCE, offer_plugin_image

OLD, NEW = "v0.25.0", "v0.31.0"


def apply_job(real):
    offer_plugin_image(real)
    manifests = real.olm("render", NEW, "--job", "--image", IMAGE, "--installed", OLD).out
    applied = real.plane.kubectl("apply", "--server-side", "-f", "-", stdin=manifests)
    assert (applied.returncode, applied.stderr) == (0, "")  # Pod Security would warn


def outcome(real):
    def ended():
        (job,) = real.api.items(kinds.JOB, "kubectl-olm")
        return (is_true(job, "Complete") or is_true(job, "Failed")) and job

    job = eventually(ended, PATIENCE * 2)
    pods = sorted(
        real.api.items(kinds.POD, "kubectl-olm"), key=lambda pod: pod["metadata"]["creationTimestamp"]
    )
    return job, [dig(pod["status"]["containerStatuses"][0], "state", "terminated") for pod in pods]


def process_of_the_job(real):
    """A child of the sandbox, and so of this test."""
    children = (path.read_text().split() for path in Path(f"/proc/{os.getpid()}/task").glob("*/children"))
    (pid,) = (
        pid for each in children for pid in each if b"--carried" in Path(f"/proc/{pid}/cmdline").read_bytes()
    )
    return int(pid)


def test_it_upgrades_though_its_first_pod_is_killed(real):
    real.install(OLD)
    with real.audited() as events:
        apply_job(real)
        record = kinds.CONFIG_MAP.ref("run-1", "kubectl-olm")
        eventually(lambda: "replace-crd" in str(real.get(record)) or is_over(real), PATIENCE)
        os.kill(process_of_the_job(real), signal.SIGKILL)
        job, ends = outcome(real)
    assert [each["exitCode"] for each in ends] == [137, 0], ends
    assert is_true(job, "Complete")
    assert json.loads(ends[1]["message"]) == {"state": "upgraded", "to": NEW, "run": "1", "findings": []}
    judge.assert_fresh(real, NEW, after=OLD)
    (run,) = real.report("history").json["runs"]
    assert [each["what"] for each in run["attempts"]] == ["run", "resume"]
    assert run["user"] == "system:serviceaccount:kubectl-olm:kubectl-olm-upgrade"
    assert [each["requestURI"] for each in events if dig(each, "responseStatus", "code") == 403] == []


def is_over(real):
    return any(dig(pod, "status", "phase") == "Failed" for pod in real.api.items(kinds.POD, "kubectl-olm"))


@pytest.mark.thorough
def test_after_a_rollback_it_fails_for_good(real):
    before = judge.state(real.install(OLD), OLD, NEW)
    real.behaviour.crashing.add(f"catalog-operator {NEW}")
    apply_job(real)
    job, (end,) = outcome(real)
    assert (condition(job, "Failed")["reason"], json.loads(end["message"])["state"]) == (
        "PodFailurePolicy",
        "rolled-back",
    )
    judge.assert_restored(real, before, OLD, NEW)
    real.behaviour.crashing.clear()
    with real.audited() as events:  # as the next pod would, where there is no podFailurePolicy
        again = real.olm("job", NEW, f"--uid={job['metadata']['uid']}", expect=1)
    assert ("is not tried again" in again.err, writes(events)) == (True, [])
