"""An OLM that Helm owns. kubectl stands in for Helm 4, with a server-side apply under its name."""

import json

from kubectl_olm.kube import kinds
from kubectl_olm.sandbox.kubectl_install import backdate_crds
from tests.support import judge
from tests.support.advice import commands_in, paste
from tests.support.cluster import CATALOG_OPERATOR, OLM_OPERATOR, SERVER_CSV

OLD, NEW = "v0.25.0", "v0.31.0"


def helm(cluster, tag, *, crds):
    """Applies the chart's `crds/` folder, or else its templates. The chart spells versions without a v."""
    objects = [
        json.loads(json.dumps(obj))
        for ref, obj in judge.manifests(cluster.source / tag).items()
        if kinds.CRD.matches(ref) == crds
    ]
    for obj in () if crds else objects:
        obj["metadata"].setdefault("annotations", {})["meta.helm.sh/release-name"] = "olm"
        if obj["kind"] == SERVER_CSV.kind:
            obj["spec"]["version"] = obj["metadata"]["labels"]["olm.version"] = tag.removeprefix("v")
    words = ("apply", "--server-side", "--field-manager=helm", "--force-conflicts", "--validate=false", "-f-")
    return cluster.plane.kubectl(
        *words, stdin=json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
    )


def installed_by_helm(cluster):
    assert helm(cluster, OLD, crds=True).returncode == 0
    backdate_crds(cluster.sandbox)
    assert helm(cluster, OLD, crds=False).returncode == 0
    cluster.settle()
    return cluster


def crd_specs(objects):
    return {ref: obj["spec"]["versions"] for ref, obj in objects.items() if kinds.CRD.matches(ref)}


def have_crds_of(cluster, tag):
    wanted = crd_specs(judge.manifests(cluster.source / tag))
    return crd_specs(judge.live_objects(cluster, wanted)) == wanted


def test_the_charts_spelling_of_the_version_is_no_conflict(small):
    installed_by_helm(small)
    assert small.report("plan", NEW, expect=1).codes("error") == ["managed-elsewhere"]
    small.olm("upgrade", NEW, "--yes", "--allow=managed-elsewhere")
    assert small.get(SERVER_CSV)["metadata"]["labels"]["olm.version"] == NEW


def test_after_the_advice_helm_can_upgrade_across_the_change_of_strategy(small):
    installed_by_helm(small)
    advice = small.report("plan", NEW, expect=1).finding("managed-elsewhere")["fix"]
    assert "--force-conflicts" in advice
    ((command, _),) = commands_in(advice)
    paste(small, f"{command} --yes")
    assert have_crds_of(small, NEW)
    assert (result := helm(small, NEW, crds=False)).returncode == 0, result.stderr
    small.settle()
    status = small.report("status")
    assert (status.json["version"], status.codes("error", "warning")) == (NEW, [])


def test_the_crds_that_helm_left_behind_are_upgraded_alone(small):
    installed_by_helm(small)
    assert "rollingUpdate" in helm(small, NEW, crds=False).stderr
    for ref in (OLM_OPERATOR, CATALOG_OPERATOR):
        small.api.patch(ref, {"spec": {"strategy": {"type": "Recreate", "rollingUpdate": None}}})
    assert helm(small, NEW, crds=False).returncode == 0
    small.settle()
    assert not have_crds_of(small, NEW)

    steps = small.report("plan", NEW).json["steps"]
    assert {step["action"] for step in steps} == {"replace-crd"}
    assert f"The CRDs are at {NEW}" in small.olm("upgrade", NEW, "--yes").text
    assert have_crds_of(small, NEW)
    assert "kubectl-olm" not in {each["manager"] for each in judge.managers(small.get(OLM_OPERATOR))}
    small.olm("plan", NEW, "--exit-code")
    small.olm("rollback", "--yes")
    assert have_crds_of(small, OLD)

    # A chart that has its CRDs among the templates does upgrade them.
    crd = next(iter(crd_specs(judge.manifests(small.source / NEW))))
    small.api.patch(crd, {"metadata": {"annotations": {"meta.helm.sh/release-name": "olm"}}})
    assert small.report("plan", NEW, "--crds-only", expect=1).codes("error") == ["managed-elsewhere"]
