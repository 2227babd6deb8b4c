"""`operator plan` on a shared namespace that is written, not installed. real/ runs such plans."""

import json
import random
import shlex

import pytest

from kubectl_olm.catalogs.file_catalog import FileCatalog
from kubectl_olm.olm.pins import pin_manifest
from kubectl_olm.olm.properties import PROPERTIES
from kubectl_olm.olm.ranges import includes
from tests.support.advice import commands_in
from tests.support.bundles import bundle, catalog_text, series
from tests.support.operators import Operator, catalog, group, namespace
from tests.support.shared_namespaces import needing, skipping


@pytest.fixture
def planner(memory, tmp_path):
    def planner(bundles, *installed):
        """Each of `installed` runs at 1.0.0."""
        (file := tmp_path / "catalog.json").write_text(catalog_text(bundles, inline=False))
        memory.install("v0.31.0").add(namespace("team"), group("team"), catalog("main", "team"))
        for first in (each for each in bundles if each.name in [f"{name}.v1.0.0" for name in installed]):
            operator = Operator(first.package, "team", catalog="main")
            own = {"type": "olm.package", "value": {"packageName": first.package, "version": "1.0.0"}}
            csv = operator.csv()
            csv["metadata"]["annotations"] = {PROPERTIES: json.dumps({"properties": [own, *first.requires]})}
            status = dict.fromkeys(("currentCSV", "installedCSV"), first.name) | {"state": "AtLatestKnown"}
            spec = {"sourceNamespace": "team", "installPlanApproval": "Manual"}
            memory.add(csv, operator.subscription(spec=spec, **status))
        exclusion = {"olm.operatorframework.io/exclude-global-namespace-resolution": "true"}
        memory.add(group("team") | {"metadata": group("team")["metadata"] | {"annotations": exclusion}})
        flag = f"--read-catalog=main={file}"
        return lambda *words, **more: memory.report("operator", "plan", *words, flag, **more)

    return planner


def paths(result):
    plans = result.json.get("items", [result.json])
    return {each["name"]: [hop["to"] for hop in each["hops"]] for each in plans}


def test_any_version_with_an_edge_and_olms_own_path_by_default(planner):
    *first, last = series("db", "1.0.0", "1.0.1", "1.0.2", "1.1.0", "2.0.0")
    plan = planner([*first, skipping(last, "<2.0.0")], "db")
    assert paths(plan("db")) == {"db": ["2.0.0"]}
    assert paths(plan("db=patch")) == {"db": ["1.0.1", "1.0.2"]}
    assert paths(plan("db", "--to=minor")) == {"db": ["1.0.1", "1.0.2", "1.1.0"]}
    assert "jump over db.v1.0.1" in plan("db=v1.0.1").finding("pinned")["message"]
    refused = plan("db=1.5.0", expect=1).finding("no-upgrade-path")["message"]
    assert refused.endswith("no such version. It can go to 1.0.1, 1.0.2, 1.1.0, 2.0.0")


def test_a_skipped_version_is_out_of_reach(planner):
    first, second, third = (
        bundle("db", each, replaces=old)
        for each, old in (("1.0.0", None), ("1.1.0", "1.0.0"), ("1.2.0", "1.0.0"))
    )
    plan = planner(
        [first, second, third.edited(lambda csv, _: csv["spec"].update(skips=[second.name]))], "db"
    )
    assert "skips it" in plan("db=1.1.0", expect=1).finding("no-upgrade-path")["message"]


@pytest.mark.parametrize(
    "words",
    ["", "db --all", "db=", "=1.0.0", "db db=1.1.0", "db team/db", "--all --to=1.1.0", "db web --channel=x"],
)
def test_a_request_that_makes_no_sense_is_a_usage_error(planner, words):
    plan = planner([*series("db", "1.0.0", "1.1.0"), bundle("web")], "db", "web")
    assert plan(*words.split(), expect=2).out == ""


def tied():
    old, new = series("web", "1.0.0", "1.1.0")
    return [
        needing(old, "db", "<2.0.0"),
        needing(new, "db", ">=2.0.0"),
        *series("db", "1.0.0", "1.1.0", "2.0.0"),
    ]


def test_it_says_who_holds_whom_back_and_what_would_work(planner):
    plan = planner(tied(), "db", "web")
    alone = plan("db")
    assert paths(alone) == {"db": ["1.1.0"]}
    assert "web.v1.0.0 needs package db <2.0.0" in alone.finding("no-upgrade-path")["message"]
    ((command, _),) = commands_in(plan("db=2.0.0", expect=1).finding("no-upgrade-path")["fix"])
    together = plan(*shlex.split(command)[4:])
    assert paths(together) == {"db": ["1.1.0", "2.0.0"], "web": ["1.1.0"]}
    assert [hop["with"] for hop in together.json["items"][0]["hops"]] == [[], ["web.v1.1.0"]]
    along = plan("db", "--allow=other-operators")
    assert (paths(along), along.codes("warning")) == ({"db": ["1.1.0", "2.0.0"]}, ["other-operators"])


def test_a_dependency_goes_first_where_that_spares_a_joint_hop(planner):
    old, new = series("app", "1.0.0", "1.1.0")
    plan = planner([old, needing(new, "db", ">=1.1.0"), *series("db", "1.0.0", "1.1.0")], "app", "db")
    items = plan("--all").json["items"]
    assert [(each["name"], each["hops"][0]["with"]) for each in items] == [("db", []), ("app", [])]


def test_a_lasting_pin_is_skipped_by_all_and_refuses_a_name(planner, memory):
    plan = planner([*series("db", "1.0.0", "1.1.0"), *series("web", "1.0.0", "1.1.0")], "db", "web")
    subscription = next(
        each
        for each in memory.store.objects.values()
        if each["kind"] == "Subscription" and each["metadata"]["name"] == "db"
    )
    memory.add(pin_manifest(subscription, "1.0.0", is_lasting=True))
    assert paths(plan("--all")) == {"web": ["1.1.0"], "db": []}
    assert plan("db", expect=1).finding("pinned")["fix"] == "kubectl olm operator unpin db -n team"


def test_the_catalog_is_read_once_for_all(planner, monkeypatch):
    names, passes, graphs = [f"op{number}" for number in range(20)], [], FileCatalog.graphs
    plan = planner([each for name in names for each in series(name, "1.0.0", "1.1.0")], *names)
    monkeypatch.setattr(FileCatalog, "graphs", lambda *words: (passes.append(1), graphs(*words))[1])
    assert (paths(plan("--all")), len(passes)) == ({name: ["1.1.0"] for name in names}, 1)


@pytest.mark.parametrize("seed", [*range(4), 5, 36, 40, 44, 53])
def test_every_state_on_the_way_meets_every_range_and_only_edges_are_taken(planner, seed):
    chance, versions, bundles = random.Random(seed), ("1.0.0", "1.1.0", "1.2.0", "2.0.0"), {}
    names = ["a", "b", "c", "d"]
    for name in names:
        for index, each in enumerate(series(name, *versions)):
            if chance.random() < 0.5:
                low = chance.choice(versions[: index + 1])
                wanted = chance.choice([f">={low}", f"<={chance.choice(versions[index:])}", versions[index]])
                each = needing(each, chance.choice([other for other in names if other != name]), wanted)
            bundles[each.name] = (
                skipping(each, f"<{versions[index]}") if index > 1 and chance.random() < 0.3 else each
            )
    asked = chance.sample(names, chance.randint(2, 4))
    items = planner(list(bundles.values()), *names)(*asked).json["items"]
    hops, state = [hop for each in items for hop in each["hops"]], dict.fromkeys(names, "1.0.0")

    def is_sound(state):
        needs = (need["value"] for name in names for need in bundles[f"{name}.v{state[name]}"].requires)
        return all(includes(need["versionRange"], state[need["packageName"]]) for need in needs)

    for turn in sorted({hop["turn"] for hop in hops}):
        for new in (bundles[hop["csv"]] for hop in hops if hop["turn"] == turn):
            has_range = "annotations" in new.csv["metadata"]
            assert has_range or new.csv["spec"]["replaces"] == f"{new.package}.v{state[new.package]}"
            state[new.package] = new.csv["spec"]["version"]
        assert is_sound(state)
    assert {name for name in names if state[name] != "1.0.0"} <= set(asked)
    for name in (
        each for each in asked if state[each] != versions[-1]
    ):  # none stops where it could go on alone
        assert not is_sound(state | {name: versions[versions.index(state[name]) + 1]})
