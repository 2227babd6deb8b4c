"""`readiness` over moves of OpenShift, whose objects are written here. No OpenShift takes part."""

import json
import shlex
from dataclasses import replace

import pytest

from kubectl_olm.olm.kinds import CATALOG
from kubectl_olm.olm.pins import pin_manifest
from tests.support import judge
from tests.support.bundles import bundle, catalog_text, series
from tests.support.cluster_upgrades import dump_flags, installed_from, openshift
from tests.support.dumps import kubectl_list, must_gather
from tests.support.operators import catalog, group, make
from tests.support.shared_namespaces import needing, skipping

DB = series("db", "1.0.0", "1.1.0", "1.2.0", "1.3.0", "1.4.0")
WEB = series("web", "1.0.0", "1.1.0")


def until(made, version):
    return replace(made, requires=(*made.requires, {"type": "olm.maxOpenShiftVersion", "value": version}))


def within(channel, *bundles):
    return [replace(each, channels=(channel,)) for each in bundles]


def cluster_of(*installed):
    return [
        catalog("main", "team"),
        group("team"),
        openshift(18),
        *(obj for each in installed for obj in installed_from(each)),
    ]


@pytest.fixture
def readiness(memory, tmp_path):
    def run(objects, *catalogs, words=("readiness", "-o=json"), expect=1):
        return memory.olm(*words, *dump_flags(tmp_path, objects, *catalogs), expect=expect)

    return run


def verdict(result, name="db"):
    return next(each for each in result.json["operators"] if each["name"] == name)


def steps(result, name="db"):
    return [tuple(each.values()) for each in verdict(result, name)["steps"]]


def errors(result, name="db"):
    return [each for each in verdict(result, name)["findings"] if each["severity"] == "error"]


def test_two_moves_with_a_limit_and_a_channel_that_goes(readiness):
    first, today = until(DB[0], "4.18"), [*DB[1:3], *WEB]
    later = [replace(DB[1]), replace(DB[2], channels=("stable", "v2")), *within("v2", DB[3]), *WEB]
    catalogs = [first, *today], later, [*within("v2", *DB[3:]), *WEB]
    result = readiness(objects := cluster_of(first, WEB[0]), *catalogs)
    assert steps(result) == [
        ("4.19", "stable", "1.1.0"),
        ("4.20", "v2", "1.2.0"),
        (None, "v2", "1.3.0"),
        (None, "v2", "1.4.0"),
    ]
    assert [(each["ready"], each["scheduled"]) for each in result.json["operators"]] == [
        (False, True),
        (True, True),
    ]
    assert [
        each["command"].removeprefix("kubectl olm operator upgrade ") for each in result.json["stages"]
    ] == [
        "team/db=1.1.0",
        "team/db=1.2.0@v2",
        "team/db=1.4.0 team/web=1.1.0",
    ]
    page = readiness(objects, *catalogs, words=("readiness", "-o=markdown")).out
    assert ("## Before the move to 4.20" in page, "upgrade team/db=1.2.0@v2\n" in page) == (True, True)


def test_a_version_that_needs_a_newer_kubernetes_is_gone_around(readiness, memory, tmp_path):
    young = DB[3].edited(lambda csv, _: csv["spec"].update(minKubeVersion="1.32.0"))
    today = [DB[0], DB[1], DB[2], skipping(young, "<1.3.0")]
    result = readiness(cluster_of(DB[0]), today, [young])
    assert steps(result) == [
        ("4.19", "stable", "1.1.0"),
        ("4.19", "stable", "1.2.0"),
        (None, "stable", "1.3.0"),
    ]
    *_, target = shlex.split(result.json["stages"][0]["command"])
    flags = [each for each in dump_flags(tmp_path, cluster_of(DB[0]), today) if "openshift=" not in each]
    planned = memory.report("operator", "plan", target, *flags, expect=None).json
    assert (target, [hop["to"] for hop in planned["hops"]]) == ("team/db=1.1.0,1.2.0", ["1.1.0", "1.2.0"])


@pytest.mark.parametrize(
    ("later", "code", "choice", "stops_others"),
    [
        ([], "wrong-package", "kubectl delete", True),
        (within("v2", *DB[1:]), "wrong-channel", "--channel=v2", True),
        (DB[3:], "no-upgrade-path", "install it anew", False),
    ],
)
def test_with_no_schedule_it_says_why_and_what_to_do(readiness, later, code, choice, stops_others):
    result = readiness(cluster_of(DB[0], WEB[0]), [*DB[:2], *WEB], [*later, *WEB])
    (why,) = (each for each in errors(result) if "fix" in each)
    assert (verdict(result)["scheduled"], why["code"], choice in why["fix"]) == (False, code, True)
    assert [each["code"] for each in errors(result, "web")] == ["resolution-failed"] * stops_others


def test_a_pin_or_a_neighbours_range_forbids_it(readiness):
    objects = cluster_of(DB[0])
    owner = objects[3] | {"metadata": objects[3]["metadata"] | {"uid": "1"}}
    pinned = readiness([*objects, pin_manifest(owner, "1.0.0", is_lasting=True)], DB, DB[2:])
    assert "operator unpin db" in errors(pinned)[-1]["fix"]
    web = needing(WEB[0], "db", "<1.1.0")
    held = readiness(cluster_of(DB[0], web), [*DB, web], [*DB[2:], web])
    assert "web.v1.0.0 needs package db <1.1.0" in errors(held)[-1]["message"]
    freed = readiness(cluster_of(DB[0], web), [*DB, web, WEB[1]], [*DB[2:], web, WEB[1]])
    assert (steps(freed)[0], steps(freed, "web")) == (
        ("4.19", "stable", "1.1.0"),
        [("4.19", "stable", "1.1.0")],
    )


def test_a_hop_that_would_be_refused_is_no_schedule(readiness):
    narrow = bundle("db", "1.1.0", replaces="1.0.0", modes=["OwnNamespace"])
    result = readiness(cluster_of(DB[0]), [DB[0], narrow], DB[2:])
    assert (verdict(result)["scheduled"], errors(result)[-1]["code"]) == (False, "unsupported-install-mode")


def test_a_deprecation_is_told(memory, tmp_path):
    flags = dump_flags(tmp_path, cluster_of(DB[0]), DB, DB)
    note = {"reference": {"schema": "olm.package"}, "message": "use another"}
    with (tmp_path / "1.json").open("a") as file:
        file.write(json.dumps({"schema": "olm.deprecations", "package": "db", "entries": [note]}))
    assert [each["code"] for each in verdict(memory.report("readiness", *flags))["findings"]] == [
        "deprecated"
    ]


@pytest.mark.parametrize(
    ("name", "notes", "said"),
    [
        ("redhat-operators", {}, "example.com/redhat-operator-index:v4.19 is pulled only with --pull"),
        (
            "mine",
            {"olm.catalogImageTemplate": "example.com/i:{kube_major_version}.{kube_minor_version}"},
            "i:1.32 is",
        ),
        (
            "mine",
            {"olm.catalogImageTemplate": "example.com/i:{kube_patch_version}"},
            "needs the patch version",
        ),
    ],
)
def test_a_next_catalog_that_is_not_read_makes_it_unknown(memory, tmp_path, name, notes, said):
    spec = {"sourceType": "grpc", "image": "example.com/redhat-operator-index:v4.18"}
    source = make(CATALOG, name, "openshift-marketplace", metadata={"annotations": notes}, spec=spec)
    own = installed_from(DB[0], source=name, sourceNamespace="openshift-marketplace")
    gathered = must_gather(tmp_path, [source, group("team"), openshift(18), *own])
    words = ("readiness", "--openshift=4.19", f"--snapshot={gathered}")
    result = memory.report(*words, expect=1)
    assert (verdict(result)["ready"], result.json["canMove"]) == (None, None)
    assert said in next(each for each in result.json["findings"] if each["severity"] == "error")["message"]
    assert (
        verdict(memory.report(*words, f"--next-catalog={name}={tmp_path / 'none'}", expect=1))["ready"]
        is None
    )
    (tmp_path / "next.json").write_text(catalog_text(DB, inline=True))
    assert verdict(memory.report(*words, f"--next-catalog={name}={tmp_path / 'next.json'}"))["ready"] is True


@pytest.mark.slow
def test_the_next_image_is_pulled_and_the_images_of_every_stage_are_listed(memory, registry, tmp_path):
    for minor, bundles in ((18, DB[:2]), (19, DB[2:4])):
        registry.push_catalog(f"redhat-operator-index:v4.{minor}", *map(registry.publish, bundles))
    images = [f"{registry.host}/redhat-operator-index:v4.{minor}" for minor in (18, 19)]
    source = make(
        CATALOG, "redhat-operators", "openshift-marketplace", spec={"sourceType": "grpc", "image": images[0]}
    )
    own = installed_from(DB[0], source="redhat-operators", sourceNamespace="openshift-marketplace")
    (dump := tmp_path / "dump.json").write_text(
        json.dumps(kubectl_list([source, group("team"), openshift(18), *own]))
    )
    flags = (
        "--openshift=4.19",
        f"--snapshot={dump}",
        "--pull",
        f"--read-catalog=redhat-operators=docker://{images[0]}",
    )
    assert [each[::2] for each in steps(memory.report("readiness", *flags, expect=1))] == [
        ("4.19", "1.1.0"),
        (None, "1.2.0"),
        (None, "1.3.0"),
    ]
    listed = memory.report("operator", "images", *flags).json["images"]
    assert {each["image"] for each in listed} >= {f"example/db:1.{minor}.0" for minor in range(4)}
    (configuration,) = judge.documents(memory.olm("operator", "images", *flags, "-o=oc-mirror").out)
    assert [each["catalog"] for each in configuration["mirror"]["operators"]] == images


@pytest.mark.parametrize(
    "words",
    [
        "--openshift=4.20 --kubernetes=1.35",
        "--openshift=3.11",
        "--next-catalog=main",
        "--next-catalog=4.25:main=x",
    ],
)
def test_wrong_flags(memory, tmp_path, words):
    memory.olm("readiness", *dump_flags(tmp_path, cluster_of(DB[0]), DB, DB), *words.split(), expect=2)
