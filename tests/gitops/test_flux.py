"""Run by `make test-gitops`, which builds kustomize, and a small program around Flux's library."""

import pytest

from kubectl_olm.kube.ref import Ref
from tests.support import judge
from tests.support.cluster import finished, spawn
from tests.support.environment import ROOT

TOOLS = ROOT / ".tools"


def built(cluster, tag, folder):
    cluster.olm("render", tag, "--to", folder / "olm")
    result = finished(spawn([TOOLS / "kustomize", "build", folder / "olm"], cluster.environment()))
    assert result.err == ""
    (folder / "built.yaml").write_text(result.out)
    return folder / "built.yaml"


def sync(cluster, manifests):
    """The objects that Flux found out of sync."""
    with manifests.open() as stdin:
        found = finished(spawn([TOOLS / "flux"], cluster.environment(), stdin=stdin)).out.split()
    cluster.settle()
    return found


@pytest.mark.parametrize(
    "tag", [pytest.param("0.15.0", marks=pytest.mark.real_releases), "v0.31.0", "v0.46.0"]
)
def test_a_first_sync_converges_and_a_second_changes_nothing(cluster, tmp_path, tag):
    manifests = built(cluster, tag, tmp_path)
    refs = sorted(map(Ref.of, judge.documents(manifests.read_text())))
    assert refs == sorted(judge.manifests(cluster.source / tag))

    def generations():
        return {ref: cluster.get(ref)["metadata"].get("generation") for ref in refs}

    assert len(sync(cluster, manifests)) == len(refs)
    assert cluster.report("status").json["version"] == tag
    before = generations()
    assert sync(cluster, manifests) == []
    assert generations() == before
    assert cluster.report("status").json["managedBy"] == "Flux"
