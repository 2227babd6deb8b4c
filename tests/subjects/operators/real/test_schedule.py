"""Operators that share a namespace: alone, together, pinned, and at versions that OLM would jump over."""

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import name_of
from kubectl_olm.olm.kinds import CATALOG, CSV, SUBSCRIPTION
from kubectl_olm.olm.pins import PIN_LABEL
from kubectl_olm.sandbox.real.programs import RELEASES
from tests.support.bundles import bundle, series
from tests.support.cluster import eventually
from tests.support.real_cluster import PATIENCE
from tests.support.shared_namespaces import SharedNamespace, needing, skipping
from tests.support.teams import run_stories


def ten(real):
    """In an AllNamespaces group. One moves three hops, and then those that have a patch release."""
    others = [f"ten{number}" for number in range(1, 10)]
    bundles = series("ten0", "1.0.0", "1.1.0", "1.2.0", "2.0.0")
    for number, package in enumerate(others, 1):
        bundles += series(package, "1.0.0", *["1.0.1"] * (number <= 2), "1.1.0")
    team = SharedNamespace(real, "ten", bundles, ["ten0", *others], targets=[], automatic=others[1:])
    team.olm_offers("ten0.v1.1.0", "ten1.v1.0.1", "ten2.v1.0.1", *(f"{each}.v1.1.0" for each in others[2:]))
    yield
    before, approvals = team.csvs_and_pods(*others), team.approvals()
    done = team.run("upgrade", "ten0", "--to=head")
    assert [hop["to"] for hop in done.json["hops"]] == ["1.1.0", "1.2.0", "2.0.0"]
    assert (team.csvs_and_pods(*others), team.pins()) == (before, [])

    done = team.run("upgrade", "--all", "--to=patch")
    results = {each["name"]: each["result"] for each in done.json["items"]}
    assert {name for name, result in results.items() if result != "unchanged"} == {"ten1", "ten2"}
    assert team.versions() == dict.fromkeys(others, "1.0.0") | {
        "ten0": "2.0.0",
        "ten1": "1.0.1",
        "ten2": "1.0.1",
    }
    assert team.csvs_and_pods(*others[2:]).items() <= before.items()
    assert (team.approvals(), team.pins()) == (approvals, [])
    eventually(lambda: not list(real.api.items(CSV, labels=f"{PIN_LABEL},olm.copiedFrom=ten")), PATIENCE)


def tied(real):
    """Two must move together, and bring a new dependency. One of them crashes."""
    front, back = series("front", "1.0.0", "1.1.0"), series("back", "1.0.0", "2.0.0")
    front = [
        needing(front[0], "back", "<2.0.0"),
        needing(needing(front[1], "back", ">=2.0.0"), "cache", ">0.0.0"),
    ]
    bundles = [*front, *back, bundle("cache"), *series("later", "1.0.0", "1.1.0")]
    team = SharedNamespace(real, "tied", bundles, ["back", "front", "later"])
    team.olm_offers("front.v1.1.0", "back.v2.0.0", "cache.v1.0.0", "later.v1.1.0")
    yield
    old = dict.fromkeys(("front", "back", "later"), "1.0.0")
    with real.writing_nothing():
        refusal = team.run("upgrade", "back=2.0.0", expect=1).finding("no-upgrade-path")
    assert "front.v1.0.0 needs package back <2.0.0" in refusal["message"]
    assert "back=2.0.0 -n tied front=1.1.0" in refusal["fix"]

    real.behaviour.crashing.add("example/back:2.0.0")
    failed = team.run("upgrade", "front=head", "back=head", expect=1)
    assert [each["result"] for each in failed.json["items"]] == ["rolled-back"] * 2
    assert (team.versions(), team.pins(), set(team.approvals())) == (old, [], set(old))
    assert real.get(kinds.CRD.ref("caches.example.com")) is None
    team.assert_sound()

    real.behaviour.crashing.remove("example/back:2.0.0")
    team.run("upgrade", "front", "--to=head", "--allow=other-operators")
    assert team.versions() == {"front": "1.1.0", "back": "2.0.0", "cache": "1.0.0", "later": "1.1.0"}
    team.run("rollback", "back")
    assert team.versions() == old
    team.assert_sound()


def jumped(real):
    """OLM would go from 1.0.0 straight to 1.3.0. Then a failure stops the next operator from beginning."""
    *first, last = series("jumped", "1.0.0", "1.1.0", "1.2.0", "1.3.0")
    bundles = [*first, skipping(last, "<1.3.0"), *series("next", "1.0.0", "1.1.0")]
    team = SharedNamespace(real, "jumped", bundles, ["jumped", "next"])
    team.olm_offers("jumped.v1.3.0", "next.v1.1.0")
    yield
    assert [hop["to"] for hop in team.run("plan", "jumped").json["hops"]] == ["1.3.0"]
    team.run("upgrade", "jumped=1.2.0")
    assert (team.versions(), team.pins()) == ({"jumped": "1.2.0", "next": "1.0.0"}, [])
    team.olm_offers("jumped.v1.3.0", "next.v1.1.0")
    team.run("rollback", "jumped")
    assert team.versions()["jumped"] == "1.1.0"

    real.behaviour.unpullable.add("example/jumped:1.3.0")
    failed = team.run("upgrade", "--all", "--to=head", expect=1)
    assert [(each["installed"], each["result"]) for each in failed.json["items"]] == [
        ("1.1.0", "rolled-back"),
        ("1.0.0", "not-started"),
    ]
    assert team.pins() == []


def pinned(real):
    """A lasting pin holds against OLM itself, and goes with its Subscription, whoever deletes that."""
    bundles = [*series("held", "1.0.0", "1.1.0"), *series("free", "1.0.0", "1.1.0")]
    team = SharedNamespace(real, "pinned", bundles[::2], ["held", "free"], automatic=["held", "free"])
    yield
    team.run("pin", "held")
    real.catalog(*bundles, name="pinned", namespace="pinned").running("free", "1.1.0", "pinned")
    eventually(lambda: team.versions() == {"held": "1.0.0", "free": "1.1.0"}, PATIENCE)
    assert team.run("upgrade", "held=1.1.0", expect=1).codes("error") == ["pinned"]
    assert team.run("upgrade", "--all", "--to=head").json["runs"] == []

    team.run("uninstall", "held")
    assert (team.versions(), team.pins()) == ({"free": "1.1.0"}, [])
    team.run("rollback", "held")
    assert (team.versions()["held"], team.pins()) == ("1.0.0", ["kubectl-olm-pin.held"])
    team.run("unpin", "held")
    real.running("held", "1.1.0", "pinned")

    team.run("pin", "free")
    real.kubectl("delete", "subscriptions.operators.coreos.com/free", "csv/free.v1.1.0", "-n=pinned")
    eventually(lambda: team.pins() == [], PATIENCE)
    team.run("pin", "held")  # which waits until OLM has resolved the namespace again
    assert team.versions() == {"held": "1.1.0"}
    assert list(map(name_of, real.api.items(SUBSCRIPTION, "pinned"))) == ["held"]


def mirrored(real):
    """The catalog is replaced by one of another name, and a third operator is installed beside the two."""
    bundles = [
        *series("left", "1.0.0", "1.1.0", "1.2.0"),
        *series("right", "1.0.0", "1.1.0"),
        bundle("third"),
    ]
    team = SharedNamespace(real, "mirrored", bundles, ["left", "right"])
    real.catalog(*bundles, name="mirror", namespace="mirrored")
    yield

    def sources():
        return [each["spec"]["source"] for each in real.api.items(SUBSCRIPTION, "mirrored")]

    team.run("upgrade", "left=1.1.0", "--catalog=mirror")
    assert sources() == ["mirror", "mirrored"]
    team.run("rollback", "left")
    assert (sources(), team.versions()["left"]) == (["mirrored"] * 2, "1.0.0")

    real.api.delete(CATALOG.ref("mirrored", "mirrored"))
    team.run("upgrade", "left=1.1.0", "right=1.0.0", "--catalog=mirror")
    assert sources() == ["mirror"] * 2
    eventually(
        lambda: all(
            real.kubectl("get", "packagemanifests", "-n=mirrored").count("third") == 1 for _ in range(8)
        ),
        PATIENCE,
    )
    real.olm("operator", "install", "third", "-n=mirrored", "--catalog=mirror", "--yes", "--soak=0s")
    assert (team.versions(), team.pins()) == ({"left": "1.1.0", "right": "1.0.0", "third": "1.0.0"}, [])


_GROUPS = {"few": (tied, jumped), "more": (pinned, mirrored), "ten": (ten,)}
_CASES = [
    pytest.param(group, release, marks=[pytest.mark.thorough] * ((group, release) != ("few", "v0.46.0")))
    for group in _GROUPS
    for release in RELEASES
]


@pytest.mark.parametrize(("group", "release"), _CASES)
def test_stories(real, subtests, group, release):
    run_stories(subtests, _GROUPS[group], real.install(release))
