import pytest

from kubectl_olm.base.clock import timestamp
from kubectl_olm.kube import kinds
from kubectl_olm.olm.changes.conditions import stays_up
from tests.support.snapshots import snapshot_of

NOW = 1_000_000


@pytest.mark.parametrize(
    ("last_exit", "restarts", "seconds_up", "held"),
    [
        pytest.param(None, 0, 1, False, id="never restarted"),
        pytest.param({"exitCode": 0}, 1, 1, False, id="the one clean restart"),
        pytest.param({"exitCode": 0}, 5, 1, False, id="and more of them"),
        pytest.param({"exitCode": 0, "reason": "OOMKilled"}, 1, 1, True, id="out of memory"),
        pytest.param({"exitCode": 2}, 1, 29, True, id="a crash"),
        pytest.param({"exitCode": 2}, 1, 30, False, id="that has passed"),
        pytest.param({"exitCode": 2}, 50, 86400, False, id="many, long ago"),
    ],
)
def test_a_ready_pod_must_outlast_its_last_crash(last_exit, restarts, seconds_up, held):
    state = {
        "ready": True,
        "restartCount": restarts,
        "state": {"running": {"startedAt": timestamp(NOW - seconds_up)}},
        "lastState": {"terminated": last_exit},
    }
    contents = {
        kinds.DEPLOYMENT.ref("packageserver", "olm"): {},
        kinds.POD.ref("packageserver-1", "olm"): {"status": {"containerStatuses": [state]}},
    }
    objects = {
        ref: {"apiVersion": ref.api_version, "kind": ref.kind, "metadata": ref.document()} | content
        for ref, content in contents.items()
    }
    assert bool(stays_up(snapshot_of(objects.values(), now=NOW))) == held
