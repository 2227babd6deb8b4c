import json
from functools import partial

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, OPENSHIFT_NAMESPACE, SUBSCRIPTION
from kubectl_olm.olm.properties import PROPERTIES
from tests.support import judge
from tests.support.cluster import OLM_OPERATOR
from tests.support.custom_releases import copy_releases, edited, in_namespace
from tests.support.operators import Operator, frozen, make, namespace, package, pod_spec


def api_server_on(port):
    endpoints = {"addressType": "IPv4", "endpoints": [], "ports": [{"name": "https", "port": port}]}
    return make(kinds.ENDPOINT_SLICE, "kubernetes", "default", **endpoints)


def test_all_findings_come_at_once_each_with_a_fix_and_before_any_write(cluster):
    privileged = pod_spec("example/agent:1", hostNetwork=True)
    as_root = {"containers": [{"name": "main", "image": "example/catalog:1"}]}
    cluster.install("v0.20.0").add(
        make(kinds.POD, "agent", "operators", spec=privileged),
        make(kinds.POD, "well-behaved", "operators", spec=pod_spec("example/fine:1")),
        make(kinds.POD, "root-catalog", "olm", spec=as_root),
        make(kinds.NETWORK_POLICY, "mine", "operators", spec={"podSelector": {}}),
        Operator("etcd").install_plan("Installing"),
    )
    cluster.api.patch(OLM_OPERATOR, {"metadata": {"annotations": {"meta.helm.sh/release-name": "olm"}}})
    cluster.settle()
    with cluster.writing_nothing():
        refusal = cluster.report("upgrade", "v0.46.0", "--yes", expect=1)
    errors = [each for each in refusal.json["findings"] if each["severity"] == "error"]
    assert all(each["fix"] for each in errors)
    rejected = {ref["name"] for each in errors if each["code"] == "pod-security" for ref in each["affects"]}
    assert rejected == {"agent", "root-catalog"}
    codes = {"managed-elsewhere", "pod-security", "install-in-flight", "network-policy-voided"}
    assert {each["code"] for each in errors} == codes
    cluster.olm("upgrade", "v0.46.0", "--dry-run", *(f"--allow={code}" for code in codes))


@pytest.mark.real_releases
def test_facts_about_releases_come_with_a_better_version(cluster):
    cluster.add(api_server_on(443), make(kinds.NODE, "graviton", labels={"kubernetes.io/arch": "arm64"}))
    assert "v0.41.0" in cluster.report("plan", "v0.34.0", expect=1).finding("api-server-port")["fix"]
    assert "v0.38.0" in cluster.report("plan", "v0.36.0", expect=1).finding("kind-not-served")["fix"]
    assert "--opmImage" in cluster.report("plan", "v0.24.0").finding("no-arm-unpack")["fix"]
    assert cluster.report("plan", "v0.41.0").json["findings"] == []
    cluster.add(api_server_on(6443))
    assert cluster.report("plan", "v0.34.0").json["findings"] == []


def test_a_known_bad_release_is_refused(small, tmp_path):
    small.source = edited(small.source, "v0.28.0", tmp_path, lambda objects: None, as_tag="v0.29.0")
    assert "v0.30.0" in small.report("plan", "v0.29.0", expect=1).finding("known-bad-release")["fix"]


def test_a_downgrade_needs_allow_and_takes_the_finalizer_off(cluster):
    cluster.install("v0.46.0")
    assert cluster.report("upgrade", "v0.20.0", "--yes", expect=1).codes("error") == ["downgrade"]
    cluster.olm("upgrade", "v0.20.0", "--yes", "--allow=downgrade")
    judge.assert_fresh(cluster, "v0.20.0", after="v0.46.0")
    assert not any(each["finalizers"] for each in judge.state(cluster, "v0.20.0").values())


@pytest.mark.parametrize(
    ("label", "advice"),
    [("argocd.argoproj.io/instance", "Argo CD syncs"), ("kustomize.toolkit.fluxcd.io/name", "Flux syncs")],
)
def test_a_gitops_owner_is_pointed_to_render(small, label, advice):
    small.install("v0.28.0").api.patch(OLM_OPERATOR, {"metadata": {"labels": {label: "olm"}}})
    fix = small.report("plan", "v0.31.0", expect=1).finding("managed-elsewhere")["fix"]
    assert "kubectl olm render v0.31.0" in fix
    assert advice in fix
    assert "managed-elsewhere" in small.report("uninstall", "--yes", expect=1).codes("error")


def test_openshift_is_read_but_never_changed(small, tmp_path):
    def as_openshift(objects):
        in_namespace(objects, OPENSHIFT_NAMESPACE)

    small.install("0.19.0", source=edited(small.source, "v0.25.0", tmp_path, as_openshift, as_tag="0.19.0"))
    small.behaviour.packages.append(package("etcd", stable="1.0.0"))
    with small.writing_nothing():
        assert "managed by OpenShift" in small.from_elsewhere("status").out
        assert "No problems found" in small.from_elsewhere("doctor").out
        assert "etcd" in small.from_elsewhere("packages").out
        changes = [
            ("upgrade", "v0.31.0", "--allow=managed-elsewhere"),
            ("install", "v0.31.0"),
            ("uninstall",),
        ]
        for words in (*changes, ("rollback",), ("doctor", "--fix")):
            assert "[openshift]" in small.from_elsewhere(*words, "--yes", expect=1).err


def narrowed(cluster, folder, edit):
    def edit_catalog_crd(objects):
        edit(objects[kinds.CRD.ref(CATALOG.resource)]["spec"])

    newer = edited(cluster.source, "v0.31.0", folder, edit_catalog_crd)
    return {"KUBECTL_OLM_SOURCE": copy_releases(newer, cluster.source, "v0.28.0")}


def fields_of(crd_spec):
    return crd_spec["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]


def test_crd_changes_are_judged_by_the_objects_that_exist(small, tmp_path):
    def tighten(spec):
        del fields_of(spec)["publisher"]
        fields_of(spec)["priority"]["minimum"] = 0

    source = narrowed(small.install("v0.28.0"), tmp_path / "tight", tighten)
    finding = small.report("plan", "v0.31.0", **source).finding("crd-narrowed")
    assert (finding["severity"], finding["evidence"]) == ("info", ["spec.priority", "spec.publisher"])
    assert "| spec.priority, spec.publisher" in small.olm("plan", "v0.31.0", **source).out

    # More than a page, with the two that are hurt at its far end.
    specs = {f"fine-{number}": {} for number in range(510)} | {
        "y": {"publisher": "me"},
        "z": {"priority": -1},
    }
    made = [frozen(CATALOG, name, "default", spec=spec) for name, spec in specs.items()]
    list(workers.map(small.api.create, made))
    loss = small.report("plan", "v0.31.0", expect=1, **source).finding("data-loss")
    assert list(map(Ref.from_document, loss["affects"])) == list(map(Ref.of, made[-2:]))
    assert "default/y loses spec.publisher" in loss["message"]
    assert "default/z turns invalid at spec.priority (minimum: 0)" in loss["message"]

    small.olm("plan", "v0.31.0", "--allow=data-loss", "--out", tmp_path / "plan.json", **source)
    small.add(frozen(CATALOG, "late", "default", spec={"publisher": "me"}))
    stale = small.report("upgrade", "--plan", tmp_path / "plan.json", "--yes", expect=1, **source)
    assert stale.finding("plan-stale")["message"].endswith("date: CatalogSource default/late is now at risk")


def test_a_changed_scope_and_a_dropped_stored_version_are_errors(small, tmp_path):
    small.install("v0.28.0")
    edits = {
        "crd-scope": lambda spec: spec.update(scope="Cluster"),
        "stored-version-dropped": lambda spec: spec["versions"][0].update(name="v2"),
    }
    for code, edit in edits.items():
        assert code in small.report(
            "plan", "v0.31.0", expect=1, **narrowed(small, tmp_path / code, edit)
        ).codes("error")


def test_operators_on_openshift_are_not_refused(small, tmp_path):
    as_openshift = partial(in_namespace, namespace=OPENSHIFT_NAMESPACE)
    small.install("0.19.0", source=edited(small.source, "v0.25.0", tmp_path, as_openshift, as_tag="0.19.0"))
    small.add(namespace("team"), *Operator("etcd", "team").installed())
    assert [row["installed"] for row in small.report("operator", "list").json["items"]] == ["1.0.0"]
    assert small.report("operator", "plan", "etcd", expect=1).codes("error") == ["wrong-catalog"]
    small.api.patch(SUBSCRIPTION.ref("etcd", "team"), {"spec": {"sourceNamespace": OPENSHIFT_NAMESPACE}})
    assert small.report("operator", "plan", "etcd").json["hops"] == []
    assert small.report("operator", "uninstall", "etcd", "--dry-run").json["checks"]


def test_a_removal_that_would_leave_an_orphaned_csv_running_is_refused(small):
    etcd = Operator("etcd", "team")
    noted = json.dumps({"properties": [{"type": "olm.package", "value": {"packageName": "etcd"}}]})
    csv = etcd.csv()
    csv["metadata"]["annotations"] = {PROPERTIES: noted}
    small.install("v0.25.0").add(namespace("team"), etcd.subscription(), csv)
    assert small.report("operator", "uninstall", "etcd", "--yes", expect=1).codes("error") == ["orphaned-csv"]
