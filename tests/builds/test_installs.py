"""Run by `make test-builds`, which makes the installs. Each upgrades a sandbox from outside the checkout."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest

from tests.support import judge
from tests.support.cluster import finished, spawn
from tests.support.environment import ROOT

MANIFEST = ROOT / "krew-manifest.yaml"


def assert_does_the_main_job(cluster, path, folder):
    """By way of a login plugin and a saved plan, which load the parts that are imported late."""
    config = json.loads(cluster.plane.kubeconfig.read_text())
    version = "client.authentication.k8s.io/v1beta1"
    credential = {"apiVersion": version, "kind": "ExecCredential", "status": config["users"][0]["user"]}
    script = f"test -z \"$LD_LIBRARY_PATH\" && echo '{json.dumps(credential)}'"
    config["users"][0]["user"] = {
        "exec": {"apiVersion": version, "command": "/bin/sh", "args": ["-c", script]}
    }
    (folder / "config").write_text(json.dumps(config))
    environment = cluster.environment(PATH=path, KUBECONFIG=folder / "config")

    def kubectl(*words):
        return finished(spawn([cluster.plane.programs / "kubectl", *words], environment, cwd=folder)).out

    cluster.install("v0.20.0", "apply")
    kubectl("olm", "plan", "v0.31.0", "--out", "plan.yaml")
    kubectl("olm", "upgrade", "--plan", "plan.yaml", "--yes")
    judge.assert_fresh(cluster, "v0.31.0", after="v0.20.0")
    assert "No problems found" in kubectl("olm", "doctor")
    assert kubectl("__complete", "olm", "roll").split() == ["rollback", ":4"]


@pytest.mark.parametrize("install", ["wheel", "git"])
def test_an_install_by_pip_or_pipx(cluster, tmp_path, install):
    assert_does_the_main_job(cluster, ROOT / "build/installs" / install / "bin", tmp_path)


def test_an_install_by_krew_with_no_python_on_the_path(cluster, tmp_path):
    (archive,) = (ROOT / "dist").glob("kubectl-olm-*.tar.gz")
    with tarfile.open(archive) as tar:
        assert all(member.isfile() or member.isdir() for member in tar)
        assert {"LICENSE", "THIRD-PARTY-LICENSES"} <= {*tar.getnames()}
    root = tmp_path / "krew"
    environment = os.environ | {"KREW_ROOT": str(root), "KREW_NO_UPGRADE_CHECK": "1"}
    words = [ROOT / ".tools/krew", "install", f"--manifest={MANIFEST}", f"--archive={archive}"]
    subprocess.run(words, env=environment, check=True)
    (completer,) = root.glob("store/olm/*/kubectl_complete-olm")
    (root / "bin" / completer.name).symlink_to(completer)
    assert not shutil.which("python3", path=root / "bin")
    assert_does_the_main_job(cluster, root / "bin", tmp_path)
