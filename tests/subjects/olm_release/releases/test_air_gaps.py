import pytest

from kubectl_olm.kube.ref import Ref
from tests.support.judge import documents, manifests
from tests.support.offline import olm

pytestmark = pytest.mark.slow


def test_releases_lists_known_problems_without_a_network():
    problems = {item["version"]: item["problems"] for item in olm("releases", "-o", "json").json["items"]}
    assert problems["v0.31.0"] == []
    assert [each["instead"] for each in problems["v0.36.0"]] == ["v0.41.0", "v0.38.0"]
    assert "never published" in olm("releases").out


def test_a_pulled_folder_is_a_source_and_is_verified_on_use(source, tmp_path):
    olm("pull", "0.25", "v0.31.0", "--source", source, "--to", tmp_path)
    at_hand = [
        item["version"]
        for item in olm("releases", "-ojson", "--source", tmp_path).json["items"]
        if item["atHand"]
    ]
    assert at_hand == ["v0.25.0", "v0.31.0"]
    assert olm("images", "v0.31.0", "--source", tmp_path).out
    with (tmp_path / "v0.31.0/olm.yaml").open("a") as file:
        file.write("# tampered\n")
    assert "does not match its checksum" in olm("images", "v0.31.0", "--source", tmp_path, expect=1).err


def test_pull_writes_nothing_unless_it_has_every_release(source, tmp_path):
    olm("pull", "v0.31.0", "v0.88.0", "--source", source, "--to", tmp_path, expect=1)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.real_releases
def test_images_include_those_in_flags_and_the_built_in_defaults(source):
    images = olm("images", "v0.31.0", "--source", source).out.split()
    names = [image.rpartition("/")[2].partition("@")[0].partition(":")[0] for image in images]
    assert sorted(names) == ["catalog", "configmap-operator-registry", "olm", "opm"]
    pairs = olm("images", "v0.31.0", "--source", source, "--image-mirror", "quay.io=m.example/q").out
    assert pairs.splitlines() == [f"{image} {image.replace('quay.io', 'm.example/q')}" for image in images]


@pytest.mark.parametrize("tag", [pytest.param("0.15.0", marks=pytest.mark.real_releases), "v0.20.0"])
def test_render_is_what_a_gitops_tool_can_own(source, tag):
    objects = documents(olm("render", tag, "--source", source).out)
    assert sorted(map(Ref.of, objects)) == sorted(manifests(source / tag))
    marks = {(obj["kind"], obj["metadata"]["name"]): obj["metadata"]["annotations"] for obj in objects}
    assert all("ServerSideApply=true" in each["argocd.argoproj.io/sync-options"] for each in marks.values())
    chain = [("Namespace", "olm"), ("Deployment", "olm-operator"), ("ClusterServiceVersion", "packageserver")]
    first, second, third = (int(marks[key]["argocd.argoproj.io/sync-wave"]) for key in chain)
    assert first < second < third
    csv = next(obj["spec"] for obj in objects if obj["kind"] == "ClusterServiceVersion")
    assert csv["version"] == tag.removeprefix("v")
    ports = csv["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]["containers"][0]["ports"]
    assert [port["protocol"] for port in ports] == ["TCP"]


def test_render_overwrites_only_its_own_files(samples, tmp_path):
    render = ("render", "v0.31.0", "--source", samples, "--to", tmp_path)
    olm(*render)
    (tmp_path / "kustomization.yaml").write_text("mine")
    olm(*render)
    assert (tmp_path / "kustomization.yaml").read_text() == "mine"
    (tmp_path / "olm.yaml").write_text("mine")
    assert "was not written by render" in olm(*render, expect=1).err
    assert (tmp_path / "olm.yaml").read_text() == "mine"
