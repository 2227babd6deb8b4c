import json

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.subjects.olm_release.releases.source import Source
from kubectl_olm.workflows.rehearsal.vetting import vetted
from tests.support.operators import make

FOREIGN = {
    "command": ["/bin/THEIRS"],
    "args": ["THEIRS"],
    "env": [{"name": "THEIRS", "value": "THEIRS"}],
    "readinessProbe": {"exec": {"command": ["THEIRS"]}},
    "volumeMounts": [{"name": "THEIRS", "mountPath": "/THEIRS"}],
}


@pytest.mark.parametrize(
    ("app", "name", "command"),
    [("olm-operator", "olm-operator", ["/bin/olm"]), ("x", "registry-server", None), (None, "check", None)],
)
def test_nothing_that_a_copys_pod_asks_for_is_run(samples, app, name, command):
    container = {"name": name, "image": "quay.io/THEIRS/olm:v0.31.0", **FOREIGN}
    volumes = [{"name": "THEIRS", "configMap": {"name": "a", "items": [{"key": "a", "path": "THEIRS"}]}}]
    spec = {
        "containers": [container],
        "initContainers": [container],
        "volumes": volumes,
        "serviceAccountName": "a",
    }
    pod = vetted(
        {"v0.31.0": Source(str(samples)).load("v0.31.0")},
        make(kinds.POD, "a", "olm", {"app": app}, spec=spec),
    )
    assert "THEIRS" not in json.dumps(pod)
    assert [each.get("command") for each in pod["spec"]["containers"]] == [command]
