"""No GitOps tool runs here. kubectl plays one, applying server-side under that tool's manager name."""

import pytest

from kubectl_olm.kube.ref import Ref
from kubectl_olm.sandbox.by_hand import age_crds
from tests.support import judge
from tests.support.cluster import OLM_OPERATOR, SERVER_CSV

AS_ARGO = ("apply", "--server-side", "--field-manager=argocd-controller")


def first_sync(cluster, tag, folder):
    cluster.olm("render", tag, "--to", folder)
    cluster.kubectl(*AS_ARGO, "-f", folder / "crds.yaml")
    age_crds(cluster.sandbox)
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
