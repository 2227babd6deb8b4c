"""A snapshot or a dump is a stranger's file."""

import gzip
import io
import json
import os
import shutil
import tarfile
import zipfile

import pytest

from kubectl_olm.kube import kinds
from tests.support.dumps import as_yaml, kubectl_list, must_gather
from tests.support.environment import ROOT
from tests.support.offline import olm
from tests.support.operators import Operator, catalog, group, pod
from tests.support.snapshots import olm_with

pytestmark = pytest.mark.slow

KEPT = ROOT / "tests/formats/snapshot-1.json.gz"
STUCK = Operator("pay", "team")
CRASH = {"waiting": {"reason": "CrashLoopBackOff"}, "ended": {"exitCode": 1}, "restarts": 5}


def objects():
    deployment = STUCK.deployment() | {"status": {"replicas": 1, "updatedReplicas": 1}}
    others = [group("team"), STUCK.resolved(installedCSV=STUCK.csv_name), STUCK.csv("Installing"), deployment]
    return list(
        olm_with(
            [*others, pod("pay-1", "team", {"name": "pay"}, **CRASH), catalog(STUCK.catalog)]
        ).objects.values()
    )


def report(*words, file, expect=1):
    return olm(*words, "--snapshot", file, "-o", "json", expect=expect)


@pytest.fixture
def gathered(tmp_path):
    root = must_gather(
        tmp_path / "in", objects(), {(kinds.POD.ref("pay-1", "team"), "main"): "no \x1b[2Jdatabase\n"}
    )
    (root / "timestamp").write_text("2030-01-02 03:04:05.6 +0100 CET m=+0.1\n")
    return tmp_path / "in"


@pytest.mark.parametrize("form", [None, "tar", "gztar", "xztar", "zip"])
def test_a_must_gather_is_read_in_place(gathered, tmp_path, form):
    file = shutil.make_archive(tmp_path / "gathered", form, gathered) if form else gathered
    before = set(tmp_path.rglob("*"))
    told = olm("doctor", "--snapshot", file, expect=1).out
    assert "a dump at 2030-01-02T02:04:05Z" in told
    assert ("[crash-loop]" in told, "database" in told) == (True, False)
    asked = olm("doctor", "--snapshot", file, "--show-values", expect=1).out
    assert ("no \\x1b[2Jdatabase" in asked, "\x1b" in asked) == (True, False)
    assert set(tmp_path.rglob("*")) == before


def test_what_a_must_gather_lacks_is_unknown_unless_its_list_is_whole(gathered):
    assert report("status", file=gathered, expect=0).json["version"] == "v0.31.0"
    assert [
        each["installed"] for each in report("operator", "list", file=gathered, expect=0).json["items"]
    ] == ["1.0.0"]
    (lists,) = gathered.rglob("namespaces/olm/apps/deployments.yaml")
    lists.write_text(as_yaml({"apiVersion": "apps/v1", "kind": "DeploymentList", "items": None}))
    assert "half-installed" in report("status", file=gathered).codes("error")
    lists.unlink()
    assert report("status", file=gathered).codes("error") == []


@pytest.mark.parametrize("status", [{"installedCSV": STUCK.csv_name}, {"state": "UpgradePending"}])
def test_a_lone_subscription_does_not_show_that_nothing_is_installed(tmp_path, status):
    (file := tmp_path / "dump").write_text(as_yaml(STUCK.resolved(**status)))
    assert {*report("operator", "list", file=file, expect=None).codes("warning")} == {"cannot-read"}


@pytest.mark.parametrize(
    "saved",
    [
        lambda objects: as_yaml(kubectl_list(objects)).replace("\n", "\r\n").encode("utf-8-sig"),
        lambda objects: "# mine\n---\n---\n".join(["", *map(as_yaml, objects)]).encode(),
        lambda objects: json.dumps(kubectl_list(objects), indent=2).encode("utf-16"),
        lambda objects: "\r\n".join(map(json.dumps, objects)).encode("utf-8-sig"),
        lambda objects: gzip.compress(as_yaml(kubectl_list(objects)).encode()),
    ],
)
def test_kubectls_output_as_people_save_it(tmp_path, saved):
    (clean := tmp_path / "clean.json").write_text(json.dumps(kubectl_list(objects())))
    (file := tmp_path / "dump").write_bytes(saved(objects()))
    assert report("doctor", file=file).json == report("doctor", file=clean).json
    assert report("doctor", file=file).codes("error") == ["crash-loop"]


def test_a_dump_of_one_kind_says_nothing_of_the_others(tmp_path, samples):
    (file := tmp_path / "dump.yaml").write_text(
        as_yaml(kubectl_list([STUCK.resolved(installedCSV=STUCK.csv_name)]))
    )
    assert report("status", file=file).json["installed"] is None
    assert report("doctor", file=file, expect=0).codes("error", "warning") == ["cannot-read"]
    for words in (("packages",), ("operator", "plan", "pay"), ("operator", "plan", "other")):
        assert report(*words, file=file).codes("error") == ["cannot-read"], words
    assert "cannot-read" in report("plan", "v0.31.0", "--source", samples, file=file).codes("error")
    assert [
        each["ready"] for each in report("readiness", "--olm-v1", file=file, expect=0).json["operators"]
    ] == [None]


def test_format_1_opens_whole(samples):
    assert report("status", file=KEPT, expect=0).json["version"] == "v0.28.0"
    assert report("plan", "v0.31.0", "--source", samples, file=KEPT, expect=0).json["steps"]
    hops = report("operator", "plan", "pay", file=KEPT, expect=0).json["hops"]
    assert [(each["to"], each["reversible"]) for each in hops] == [("1.1.0", True), ("1.2.0", True)]


def edited(**changes):
    return json.dumps(json.loads(gzip.decompress(KEPT.read_bytes())) | changes).encode()


def tar_claiming(name, size, kind=tarfile.REGTYPE):
    header = tarfile.TarInfo(name)
    header.size, header.type = size, kind
    return gzip.compress(header.tobuf(tarfile.GNU_FORMAT) + bytes(4096))


def zipped(name, data):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, data)
    return packed.getvalue()


BAD = {
    "holds no Kubernetes object": [
        lambda: b"",
        lambda: b"a: b",
        lambda: zipped("inner.tar.gz", KEPT.read_bytes()),
    ],
    "damaged or cut short": [
        lambda: KEPT.read_bytes()[:-99],
        lambda: zipped("a.yaml", "a: b")[:-9],
        lambda: tar_claiming("namespaces/a/core/pods.yaml", 2**30),
    ],
    "not UTF-8": [lambda: b"\x89PNG\r\n"],
    "not valid JSON": [lambda: edited()[:-9]],
    "has format 2": [lambda: edited(format=2)],
    "damaged snapshot": [lambda: edited(objects=[{}]), lambda: edited(taken=1e99), lambda: edited(reads=7)],
    "no API server would return": [
        lambda: json.dumps(STUCK.subscription() | {"status": {"conditions": [7]}}).encode()
    ],
    "nested deeper": [lambda: b'{"a":' * 101 + b"1" + b"}" * 101, lambda: b"- " * 5000 + b"1"],
    "than the limit": [
        lambda: gzip.compress(b" " * 2**20) * 513,
        lambda: tar_claiming("unread.bin", 2**36),
        lambda: tar_claiming("name", 2**32, tarfile.GNUTYPE_LONGNAME),
    ],
}


@pytest.mark.parametrize(("cause", "content"), [(cause, each) for cause in BAD for each in BAD[cause]])
def test_a_bad_one_gets_its_cause(tmp_path, cause, content):
    (file := tmp_path / "file").write_bytes(content())
    (finding,) = report("doctor", file=file).json["findings"]
    assert cause in finding["message"]


def test_a_link_in_a_folder_is_not_followed(tmp_path):
    (tmp_path / "private.yaml").write_text(as_yaml(STUCK.subscription()))
    (tmp_path / "dump").mkdir()
    (tmp_path / "dump/link.yaml").symlink_to(tmp_path / "private.yaml")
    assert "holds no Kubernetes object" in olm("doctor", "--snapshot", tmp_path / "dump", expect=1).err


@pytest.mark.parametrize(
    "words",
    [
        *("upgrade v0.31.0 --yes", "install v0.31.0", "uninstall", "resume", "rollback", "doctor --fix"),
        *(
            "operator upgrade pay",
            "operator rollback pay",
            "operator install pay -n a",
            "operator uninstall pay",
        ),
        *(
            "status --wait",
            "snapshot --to again",
            "render v0.31.0 --from-cluster",
            "fleet status --contexts a",
        ),
    ],
)
def test_a_command_that_needs_a_cluster_refuses_it(words):
    assert "--snapshot" in olm("--snapshot", KEPT, *words.split(), expect=2).err


def test_a_dump_may_come_through_a_pipe():
    reading, writing = os.pipe()
    with os.fdopen(writing, "w") as pipe:
        json.dump(STUCK.csv(), pipe)
    with os.fdopen(reading) as pipe:
        listed = olm("operator", "list", "--snapshot=/dev/stdin", "-o=json", settings={"stdin": pipe})
    assert [(each["installed"], each["holds"]) for each in listed.json["items"]] == [("1.0.0", [])]
