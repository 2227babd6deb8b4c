"""Run by `make test-builds`, which makes the installs. Each upgrades a sandbox from outside the checkout."""

import json
import os
import shutil
import subprocess
import tarfile

import pytest

from kubectl_olm.sandbox.processes import free_ports
from tests.support import judge
from tests.support.bundles import catalog_text, series
from tests.support.cluster import finished, spawn
from tests.support.environment import ROOT
from tests.support.operators import Operator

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
    environment = cluster.environment(
        PATH=path, KUBECONFIG=folder / "config", KUBEBUILDER_ASSETS=cluster.plane.programs
    )

    def kubectl(*words, expect=0):
        result = finished(
            spawn([cluster.plane.programs / "kubectl", *words], environment, cwd=folder), expect
        )
        return result.err if expect else result.out

    cluster.install("v0.20.0", "apply")
    kubectl("olm", "plan", "v0.31.0", "--out", "plan.yaml")
    kubectl("olm", "upgrade", "--plan", "plan.yaml", "--yes")
    judge.assert_fresh(cluster, "v0.31.0", after="v0.20.0")
    assert "No problems found" in kubectl("olm", "doctor")
    assert kubectl("__complete", "olm", "roll").split() == ["rollback", ":4"]

    # Under OLM's own field managers: what any other has written counts as a user's edit.
    *by_catalog_operator, deployment = Operator("pay").installed()
    cluster.add(*by_catalog_operator, manager="catalog")
    cluster.add(deployment, manager="olm")
    (folder / "catalog.json").write_text(catalog_text(series("pay", "1.0.0", "1.1.0"), inline=True))
    kubectl("olm", "snapshot", "--to=saved.gz", "--read-catalog=operatorhubio-catalog=catalog.json")
    assert "1.0.0 -> 1.1.0   can be undone" in kubectl(
        "olm", "operator", "plan", "pay", "--snapshot=saved.gz"
    )
    # Nothing listens there, but gRPC is loaded to find that out.
    silent = f"--read-catalog=operatorhubio-catalog=127.0.0.1:{free_ports(1)[0]}"
    assert "it does not answer" in kubectl("olm", "operator", "plan", "pay", silent, expect=1)
    assert "1 cluster: 1 up-to-date" in kubectl("olm", "fleet", "upgrade", "v0.31.0", "--contexts=*", "--yes")
    assert "pay" in kubectl("olm", "fleet", "operators", "--contexts=*", expect=None)
    assert kubectl("__complete", "olm", "operator", "plan", "p").split() == ["pay", ":4"]
    assert kubectl("__complete", "olm", "fleet", "status", "--contexts", "a,s").split() == ["a,sandbox", ":4"]
    return kubectl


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
    kubectl = assert_does_the_main_job(cluster, root / "bin", tmp_path)
    assert "both worked on the copy" in kubectl("olm", "rehearse", "v0.46.0")
