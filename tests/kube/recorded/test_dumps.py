"""A dump is read whole, and is known to be complete only as far as it shows that."""

import json
import shutil
import tracemalloc

import pytest

from kubectl_olm.base.errors import OlmError
from kubectl_olm.kube import kinds
from kubectl_olm.kube.errors import NotRecordedError
from kubectl_olm.kube.kinds import Kind
from kubectl_olm.kube.objects import name_of
from kubectl_olm.olm.kinds import CSV, INSTALL_PLAN, OLM_CONFIG, OPERATOR, SUBSCRIPTION
from kubectl_olm.olm.recordings import open_snapshot
from tests.support.dumps import as_yaml, kubectl_list, must_gather
from tests.support.offline import olm
from tests.support.operators import Operator, group, make

pytestmark = pytest.mark.slow

PAY, SHIP, TAX = (Operator(name, "team") for name in ("pay", "ship", "tax"))


def held(path, kind=SUBSCRIPTION):
    try:
        return "whole", [name_of(each) for each in open_snapshot(path).items(kind, labels="!olm.copiedFrom")]
    except NotRecordedError as partial:
        return sorted(partial.whole_in), list(map(name_of, partial.seen))


@pytest.mark.parametrize("written", [as_yaml, json.dumps])
def test_what_several_commands_have_appended_is_all_read(tmp_path, written):
    outputs = [kubectl_list([PAY.subscription()]), SHIP.subscription(), kubectl_list([TAX.subscription()])]
    (file := tmp_path / "dump").write_text("".join(map(written, [*outputs, kubectl_list([])])))
    assert held(file) == ([], ["pay", "ship", "tax"])


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("spec: {}\n", "line 5: the key 'spec' is repeated"),
        ("apiVersion: v1\nspec: {}\n", "line 5: the key 'apiVersion' is repeated"),
        ("apiVersion: v1\nitems:\n- kind: Pod\n", "is cut short"),
        ("apiVersion: v1\nitems:\n- kind: Pod\nkind: List\n", "lacks its apiVersion, kind or name: Pod"),
    ],
)
def test_what_is_no_output_of_its_own_is_refused(tmp_path, more, cause):
    first = "apiVersion: v1\nkind: Pod\nmetadata: {name: a}\nspec: {}\n"
    (file := tmp_path / "dump").write_text(first + more)
    with pytest.raises(OlmError, match=cause):
        open_snapshot(file)


@pytest.mark.parametrize(
    "name",
    [
        "namespaces/team/operators/ship.yaml",
        "namespaces/team/team.yaml",
        "namespaces/team/operators.coreos.com/subscriptions.yaml",
        "namespaces/other/operators.coreos.com/subscriptions/mine.yaml",
        "namespaces/team/operators.coreos.com/subscriptions/ship.yaml",
    ],
)
def test_every_file_of_a_folder_is_read_whatever_its_path(tmp_path, name):
    for path, operator in (("a.yaml", PAY), (name, SHIP), ("z/z.YML", TAX)):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(as_yaml(operator.subscription()))
    assert open_snapshot(tmp_path).get(SUBSCRIPTION.ref("ship", "team")) == SHIP.subscription()
    assert held(tmp_path) == ([], ["pay", "ship", "tax"])


def test_a_must_gathers_other_files_may_be_anything_but_broken_objects(tmp_path):
    root = must_gather(tmp_path, [PAY.subscription()])
    (root / "etcd_info.json").write_text('{"error: no leader')
    assert held(tmp_path) == ([], ["pay"])
    (root / "more.yaml").write_text("apiVersion: v1\nkind: [")
    with pytest.raises(OlmError, match=r"more\.yaml, line 3"):
        held(tmp_path)


def gathered_olm():
    own = [make(OLM_CONFIG, "cluster"), group("olm"), make(CSV, "packageserver", "olm")]
    return [*own, group("team"), PAY.resolved(installedCSV=PAY.csv_name)]


def test_a_must_gather_has_all_of_olms_objects(tmp_path):
    must_gather(tmp_path, gathered_olm())
    assert (held(tmp_path), held(tmp_path, INSTALL_PLAN)) == (("whole", ["pay"]), ("whole", []))
    assert held(tmp_path, CSV) == ("whole", ["packageserver"])
    assert open_snapshot(tmp_path).get(CSV.ref(PAY.csv_name, "team")) is None


def test_less_than_a_must_gather_is_whole_only_where_it_shows_that(tmp_path):
    assert held(must_gather(tmp_path / "named", gathered_olm()[1:])) == ([], ["pay"])
    in_one = [each for each in gathered_olm() if each["metadata"].get("namespace") != "olm"]
    assert held(must_gather(tmp_path / "one", in_one)) == (["team"], ["pay"])
    lost = {"components": {"refs": [SUBSCRIPTION.ref("ship", "team").document()]}}
    cut = must_gather(tmp_path / "cut", [*gathered_olm(), make(OPERATOR, "ship.team", status=lost)])
    assert held(cut) == (["olm"], ["pay"])


def test_the_version_of_kubernetes_is_read(tmp_path):
    def node(name, version, labels):
        return make(kinds.NODE, name, "", labels, status={"nodeInfo": {"kubeletVersion": version}})

    nodes = [node("a", "v1.31.4+1a2b", {"node-role.kubernetes.io/master": ""}), node("b", "v1.29.1", {})]
    must_gather(tmp_path, [*gathered_olm(), *nodes])
    assert open_snapshot(tmp_path).kubernetes_version() == (1, 31)
    versions = [{"name": "operator", "version": "4.19.3"}, {"name": "kube-apiserver", "version": "1.32.5"}]
    kind = Kind("config.openshift.io/v1", "ClusterOperator", "clusteroperators", namespaced=False)
    must_gather(tmp_path, [make(kind, "kube-apiserver", status={"versions": versions})])
    assert olm("readiness", "--snapshot", tmp_path, "-o=json", expect=None).json["kubernetes"] == "1.33"


@pytest.mark.parametrize("form", ["yaml", "json", "folder", "gztar"])
def test_copied_csvs_take_no_memory(tmp_path, form):
    def peak_with(copies):
        spec = {"description": " ".join(map(str, range(0, 10**8, 29989)))}
        copied = (
            Operator("pay", f"n{each}").csv(spec=spec, labels={"olm.copiedFrom": "team"})
            for each in range(copies)
        )
        objects, path = [PAY.csv(), *copied], tmp_path / str(copies)
        if form in ("yaml", "json"):
            path.write_text((as_yaml if form == "yaml" else json.dumps)(kubectl_list(objects)))
        else:
            must_gather(path, objects)
            path = path if form == "folder" else type(path)(shutil.make_archive(path, form, path))
        return min(peak_of(path), peak_of(path))  # one of Python's own tables may grow in either

    def peak_of(path):
        tracemalloc.start()
        try:
            assert held(path, CSV) == ([], [PAY.csv_name])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_with(60) < peak_with(20) + 2**19
