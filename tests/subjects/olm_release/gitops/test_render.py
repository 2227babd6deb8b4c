"""No GitOps tool runs here. kubectl plays one, applying server-side under that tool's manager name."""

import os
import re

import pytest

from kubectl_olm.kube.reads import CLUSTER_IDENTITY
from kubectl_olm.kube.ref import Ref
from kubectl_olm.sandbox.kubectl_install import backdate_crds
from tests.support import judge
from tests.support.cluster import DEFAULT_CATALOG, OLM_OPERATOR, SERVER_CSV, eventually, finished, spawn

AS_ARGO = ("apply", "--server-side", "--field-manager=argocd-controller")


def first_sync(cluster, tag, folder):
    cluster.olm("render", tag, "--to", folder)
    cluster.kubectl(*AS_ARGO, "-f", folder / "crds.yaml")
    backdate_crds(cluster.sandbox)
    cluster.kubectl(*AS_ARGO, "-k", folder)
    cluster.settle()


@pytest.mark.parametrize("tag", [pytest.param("0.15.0", marks=pytest.mark.real_releases), "v0.46.0"])
def test_a_second_apply_has_no_conflict_and_changes_nothing(cluster, tmp_path, tag):
    first_sync(cluster, tag, tmp_path)
    generation = cluster.get(SERVER_CSV)["metadata"]["generation"]
    cluster.kubectl(*AS_ARGO, "-k", tmp_path)
    assert cluster.get(SERVER_CSV)["metadata"]["generation"] == generation
    built = judge.documents(cluster.kubectl("kustomize", tmp_path))
    assert sorted(map(Ref.of, built)) == sorted(judge.manifests(cluster.source / tag))
    assert cluster.report("status").json["managedBy"] == "Argo CD"


def test_the_documented_way_across_the_strategy_change(small, tmp_path):
    first_sync(small, "v0.25.0", tmp_path)
    small.olm("render", "v0.31.0", "--to", tmp_path)
    assert (
        "rollingUpdate: Forbidden" in small.plane.kubectl(*AS_ARGO, "--dry-run=server", "-k", tmp_path).stderr
    )
    patch = '{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}'
    small.kubectl("patch", "-n", "olm", "deployment", "olm-operator", "catalog-operator", "-p", patch)
    for target in (("-f", tmp_path / "crds.yaml"), ("-k", tmp_path)):
        small.kubectl(*AS_ARGO, "--force-conflicts", *target)
    small.settle()
    assert small.get(OLM_OPERATOR)["spec"]["strategy"] == {"type": "Recreate"}
    assert small.report("status").json["version"] == "v0.31.0"


def customise(cluster):
    cluster.kubectl(
        "set", "env", "-n=olm", "deploy/catalog-operator", "HTTPS_PROXY=http://proxy.example:3128"
    )
    cluster.kubectl("label", "namespace/olm", "example.com/team=platform")
    tolerate = {"op": "add", "value": [{"key": "infra", "operator": "Exists"}]}
    pod = "/spec/install/spec/deployments/0/spec/template/spec"
    cluster.api.patch(SERVER_CSV, [tolerate | {"path": f"{pod}/tolerations"}])
    cluster.api.patch(
        OLM_OPERATOR, [{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "--debug"}]
    )
    cluster.api.delete(DEFAULT_CATALOG)
    cluster.settle()


def contents(cluster, *tags):
    """Without the marks that render adds, and who owns what."""
    found = judge.state(cluster, *tags)
    for obj in found.values():
        del obj["owners"]
        obj["annotations"] = {
            k: v for k, v in obj["annotations"].items() if "argoproj" not in k and "fluxcd" not in k
        }
    return found


@pytest.mark.parametrize(
    ("old", "new", "installed_by"),
    [
        pytest.param("v0.18.3", "v0.31.0", "apply", marks=pytest.mark.real_releases),
        ("v0.25.0", "v0.46.0", "Argo CD"),
    ],
)
def test_a_render_from_the_cluster_ends_where_an_upgrade_does(cluster, tmp_path, old, new, installed_by):
    customise(cluster.install(old))
    cluster.olm("upgrade", new, "--yes")
    upgraded = contents(cluster, old, new)
    cluster.wipe()
    first_sync(cluster, old, tmp_path / "old") if installed_by == "Argo CD" else cluster.install(
        old, installed_by
    )
    customise(cluster)
    with cluster.writing_nothing():
        said = cluster.olm("render", new, "--from-cluster", "--to", folder := tmp_path / "new").out
    assert "--debug" not in (folder / "olm.yaml").read_text()
    assert "wrong-version" in cluster.report("status", "--for", new, expect=1).codes("error")
    waiting = cluster.start("status", "--wait", "--for", new)
    (by_hand,) = re.findall("fix: (sh .*)", said)
    tools = f"{cluster.plane.programs}{os.pathsep}{os.defpath}"
    finished(spawn(by_hand.split(), cluster.environment(PATH=tools)))
    cluster.kubectl(*AS_ARGO, "--force-conflicts", "-f", folder / "crds.yaml")
    backdate_crds(cluster.sandbox)
    eventually(lambda: not cluster.plane.kubectl(*AS_ARGO, "--force-conflicts", "-k", folder).returncode, 30)
    assert f"OLM:      {new}" in finished(waiting).out
    cluster.settle()
    assert judge.differences(upgraded, contents(cluster, old, new)) == []


def test_a_credential_is_not_rendered_and_a_script_knows_its_cluster(small, tmp_path):
    small.install("v0.25.0").olm("render", "v0.31.0", "--from-cluster", "--to", tmp_path / "a")
    script = tmp_path / "a/before-sync.sh"
    script.write_text(script.read_text().replace(small.get(CLUSTER_IDENTITY)["metadata"]["uid"], "another"))
    with small.writing_nothing():
        tools = small.environment(PATH=f"{small.plane.programs}{os.pathsep}{os.defpath}")
        assert "another cluster" in finished(spawn(["sh", script], tools), 1).err
    small.kubectl("set", "env", "-n=olm", "deploy/olm-operator", "HTTPS_PROXY=http://me:hunter2@proxy:3128")
    refused = small.olm("render", "v0.31.0", "--from-cluster", "--to", tmp_path / "b", expect=1)
    assert ("[value-withheld]" in refused.out, "env[HTTPS_PROXY]" in refused.out) == (True, True)
    component = tmp_path / "b/local-changes/kustomization.yaml"
    assert "hunter2" not in refused.text + component.read_text()
    assert "fill-in-the-withheld-values" in small.plane.kubectl("kustomize", tmp_path / "b").stderr
    assert small.olm("render", "v0.31.0", "--from-cluster", expect=1).out == ""
    asked = small.olm("render", "v0.31.0", "--from-cluster", "--to", tmp_path / "b", "--show-values")
    assert "[credential-in-change]" in asked.out
    assert "http://me:hunter2@proxy:3128" in small.kubectl("kustomize", tmp_path / "b")
    assert component.stat().st_mode & 0o077 == 0


def test_pruning_spares_what_holds_the_operators(reading):
    for obj in judge.documents(reading.olm("render", "v0.31.0").out):
        marks = obj["metadata"]["annotations"]
        is_spared = "Prune=false,Delete=false" in marks["argocd.argoproj.io/sync-options"]
        assert is_spared == (obj["kind"] in ("CustomResourceDefinition", "Namespace"))
        assert is_spared == (marks.get("kustomize.toolkit.fluxcd.io/prune") == "disabled")


def test_a_wait_ends_at_its_timeout(reading):
    result = reading.report("status", "--wait", "--for=v0.31.0", "--timeout=1s", expect=1)
    assert result.codes("error") == ["wrong-version", "timed-out"]
