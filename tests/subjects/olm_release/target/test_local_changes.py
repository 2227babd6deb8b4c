import json

import pytest

from kubectl_olm.kube import kinds
from tests.support import judge
from tests.support.cluster import CATALOG_OPERATOR, DEFAULT_CATALOG, OLM_OPERATOR, SERVER_CSV
from tests.support.custom_releases import container_of, copy_releases, edited, in_namespace, on_mirror, pod_of

PROXY = {"name": "HTTPS_PROXY", "value": "http://admin:hunter2@proxy.example:3128"}
SCHEDULING = {
    "tolerations": [{"key": "infra", "operator": "Exists"}],
    "imagePullSecrets": [{"name": "pull"}],
}


def customise(objects):
    for ref in (OLM_OPERATOR, SERVER_CSV):
        pod_of(objects[ref]).update(SCHEDULING)
        pod_of(objects[ref]).setdefault("nodeSelector", {})["pool"] = "infra"
    container = container_of(objects[CATALOG_OPERATOR])
    container["args"].append("--debug")
    container.setdefault("env", []).append(PROXY)
    container["resources"]["limits"] = {"memory": "1Gi"}
    objects[OLM_OPERATOR]["metadata"]["labels"]["team"] = "platform"
    objects[DEFAULT_CATALOG]["spec"]["priority"] = -5


def settings(objects):
    """What `customise` touches, in a form that compares across the order of flags and variables."""
    container = container_of(objects[CATALOG_OPERATOR])
    pods = [pod_of(objects[ref]) for ref in (OLM_OPERATOR, SERVER_CSV)]
    return [
        [pod.get(key) for pod in pods for key in (*SCHEDULING, "nodeSelector")],
        [sorted(container["args"]), container["env"], container["resources"], container["image"]],
        [objects[OLM_OPERATOR]["metadata"]["labels"], objects[DEFAULT_CATALOG]["spec"]["priority"]],
    ]


@pytest.mark.parametrize(("when", "fixture"), [("before the install", "small"), ("later", "cluster")])
def test_local_changes_survive_two_upgrades(request, tmp_path, when, fixture):
    cluster = request.getfixturevalue(fixture)
    refs = (OLM_OPERATOR, CATALOG_OPERATOR, SERVER_CSV, DEFAULT_CATALOG)
    for tag in ("v0.25.0", "v0.31.0", "v0.46.0"):
        edited(cluster.source, tag, tmp_path / "custom", customise)
    cluster.install("v0.25.0", source=None if when == "later" else tmp_path / "custom")
    if when == "later":
        with cluster.sandbox.pause:
            live = judge.live_objects(cluster, refs)
            customise(live)
            for obj in live.values():
                kept = {"metadata": {"labels": obj["metadata"].get("labels")}, "spec": obj["spec"]}
                where = (obj["kind"], obj["metadata"]["name"], "-n", "olm")
                cluster.kubectl("patch", *where, "--type=merge", "-p", json.dumps(kept))
        cluster.settle()

    shown = cluster.olm("plan", "v0.31.0", "--diff", "--out", tmp_path / "plan.yaml", "-v").text
    for word in ("tolerations", "pool = infra", "--debug", "HTTPS_PROXY", "memory = 1Gi", "team", "priority"):
        assert word in shown
    for tag in ("v0.31.0", "v0.46.0"):
        shown += cluster.report("upgrade", tag, "--yes").text
        wanted = judge.manifests(tmp_path / "custom" / tag)
        assert settings(judge.live_objects(cluster, refs)) == settings(wanted)
    records = json.dumps(list(cluster.api.items(kinds.CONFIG_MAP, "kubectl-olm")))
    assert "hunter2" not in shown + (tmp_path / "plan.yaml").read_text() + records
    cluster.olm("plan", "v0.46.0", "--exit-code")
    cluster.olm("upgrade", "v0.46.0", "--yes", "--reset")
    assert "HTTPS_PROXY" not in json.dumps(cluster.get(CATALOG_OPERATOR)["spec"])


@pytest.mark.thorough
def test_images_stay_on_their_mirror_and_the_plan_lists_them(cluster, tmp_path):
    for tag in ("v0.25.0", "v0.31.0"):
        edited(cluster.source, tag, tmp_path, lambda objects: on_mirror(objects, "mirror.example/quay"))
    cluster.install("v0.25.0", source=tmp_path)
    needed = cluster.report("upgrade", "v0.31.0", "--yes").finding("mirror-images")["message"]
    assert container_of(judge.manifests(tmp_path / "v0.31.0")[OLM_OPERATOR])["image"] in needed
    cluster.source = tmp_path
    judge.assert_fresh(cluster, "v0.31.0")


def test_image_mirror_sets_the_mirror_outright(small, tmp_path):
    small.install("v0.25.0").olm("upgrade", "v0.31.0", "--yes", "--image-mirror=registry.example=own.example")
    small.source = edited(
        small.source, "v0.31.0", tmp_path, lambda objects: on_mirror(objects, "own.example")
    )
    judge.assert_fresh(small, "v0.31.0")


@pytest.mark.parametrize(("choice", "memory"), [("keep", "500Mi"), ("release", "160Mi")])
def test_a_conflict_shows_three_values_and_needs_a_choice(small, tmp_path, choice, memory):
    def more_memory(objects):
        container_of(objects[OLM_OPERATOR])["resources"]["requests"]["memory"] = "160Mi"

    small.source = copy_releases(
        edited(small.source, "v0.31.0", tmp_path, more_memory), small.source, "v0.28.0"
    )
    small.install("v0.28.0").kubectl(
        "set", "resources", "-n=olm", "deploy/olm-operator", "--requests=memory=500Mi"
    )
    message = small.report("upgrade", "v0.31.0", "--yes", expect=1).finding("conflict")["message"]
    assert "v0.28.0 has 80Mi, the cluster has 500Mi, v0.31.0 has 160Mi" in message
    small.olm("upgrade", "v0.31.0", "--yes", "--on-conflict", choice)
    assert container_of(small.get(OLM_OPERATOR))["resources"]["requests"]["memory"] == memory


def test_a_field_that_another_controller_manages_stays_with_it(small):
    small.install("v0.25.0")
    scaled = {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "olm-operator"},
        "spec": {"replicas": 2},
    }
    flags = ("--server-side", "--force-conflicts", "--field-manager=autoscaler", "-n=olm")
    small.kubectl("apply", *flags, "-f", "-", stdin=json.dumps(scaled))
    small.olm("upgrade", "v0.31.0", "--yes")
    live = small.get(OLM_OPERATOR)
    assert live["spec"]["replicas"] == 2
    owners = [
        each["manager"] for each in judge.managers(live) if "f:replicas" in each["fieldsV1"].get("f:spec", {})
    ]
    assert owners == ["autoscaler"]


@pytest.mark.real_releases
def test_without_the_installed_release_a_built_in_value_is_not_replaced_unasked(cluster, tmp_path):
    def more_memory(objects):
        container_of(objects[OLM_OPERATOR])["resources"]["requests"]["memory"] = "500Mi"

    cluster.install("v0.25.0", source=edited(cluster.source, "v0.25.0", tmp_path / "own", more_memory))
    cluster.kubectl("set", "env", "-n=olm", "deploy/olm-operator", "MINE=1")
    cluster.settle()
    cluster.source = copy_releases(tmp_path / "only-new", cluster.source, "v0.31.0")
    with cluster.writing_nothing():
        refusal = cluster.report("upgrade", "v0.31.0", "--yes", expect=1)
    assert refusal.codes("error") == ["edit-overwritten"]
    assert all(value in refusal.finding("edit-overwritten")["message"] for value in ("500Mi", "160Mi"))
    assert "500Mi -> 160Mi" in cluster.olm("plan", "v0.31.0", "--diff", "--allow=edit-overwritten").out

    cluster.olm("upgrade", "v0.31.0", "--yes", "--on-conflict=keep")
    live = cluster.get(OLM_OPERATOR)
    assert live["spec"]["strategy"] == {"type": "Recreate"}
    assert container_of(live)["resources"]["requests"]["memory"] == "500Mi"
    assert {"name": "MINE", "value": "1"} in container_of(live)["env"]
    assert (
        container_of(live)["image"]
        == container_of(judge.manifests(cluster.source / "v0.31.0")[OLM_OPERATOR])["image"]
    )


@pytest.mark.real_releases
def test_without_the_installed_release_a_renumbered_port_is_not_kept_twice(cluster, tmp_path):
    only_new = copy_releases(tmp_path, cluster.source, "v0.46.0")
    cluster.install("v0.18.3").olm("upgrade", "v0.46.0", "--dry-run", KUBECTL_OLM_SOURCE=only_new)


def test_keeping_your_own_image_is_warned_of(small):
    small.install("v0.28.0").kubectl(
        "set", "image", "-n=olm", "deploy/olm-operator", "olm-operator=own/fork:7"
    )
    assert small.report("plan", "v0.31.0", expect=1).codes("error") == ["conflict"]
    assert (
        "own/fork:7"
        in small.report("plan", "v0.31.0", "--on-conflict=keep").finding("custom-image")["message"]
    )


def test_a_chart_install_of_no_known_version_can_be_taken_over(small, tmp_path):
    def as_the_chart_has_it(objects):
        in_namespace(objects, "operator-lifecycle-manager")
        objects[SERVER_CSV]["spec"]["version"] = objects[SERVER_CSV]["metadata"]["labels"]["olm.version"] = (
            "0.0.0-dev"
        )
        for obj in objects.values():
            obj["metadata"]["annotations"] = {"meta.helm.sh/release-name": "olm"}

    small.install("master", source=edited(small.source, "v0.28.0", tmp_path, as_the_chart_has_it, "master"))
    assert "already installed" in small.olm("install", "v0.31.0", "--yes", expect=1).err
    text = small.olm("upgrade", "v0.31.0", "--yes", "--allow=managed-elsewhere").out
    assert "OLM (unknown version) -> v0.31.0" in text
    assert text.count("release-name = olm") == 1
    assert small.report("status").json["version"] == "v0.31.0"


def test_an_edit_that_cannot_be_carried_over_is_accepted_first(either, tmp_path):
    without_catalog = edited(either.source, "v0.31.0", tmp_path, lambda objects: objects.pop(DEFAULT_CATALOG))
    either.source = copy_releases(without_catalog, either.source, "v0.28.0")
    crd = kinds.CRD.ref("subscriptions.operators.coreos.com")
    either.install("v0.28.0").api.patch(crd, {"spec": {"names": {"shortNames": ["mine"]}}})
    either.api.patch(DEFAULT_CATALOG, {"spec": {"priority": 7}})
    refusal = either.report("upgrade", "v0.31.0", "--yes", expect=1)
    assert refusal.codes("error") == ["edit-overwritten"] * 2
    assert all(place in refusal.out for place in ("spec.names.shortNames", "spec.priority"))
    either.olm("upgrade", "v0.31.0", "--yes", f"--skip=crd/{crd.name}", "--allow=edit-overwritten")
    assert either.get(crd)["spec"]["names"]["shortNames"] == ["mine"]
    assert either.get(DEFAULT_CATALOG) is None
