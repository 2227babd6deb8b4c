"""Subscriptions, their neighbours and their catalogs, on OLM's real controllers."""

from dataclasses import replace

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import dig
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import SUBSCRIPTION
from kubectl_olm.sandbox.real.programs import RELEASES
from tests.support.advice import follow
from tests.support.bundles import bundle, series
from tests.support.cluster import CATALOG_OPERATOR, eventually
from tests.support.operator_commands import assert_runs, operator
from tests.support.real_cluster import PATIENCE
from tests.support.subscription_stories import STORIES, edit
from tests.support.teams import real_teams, run_stories


def crowded(real):
    """A neighbour's channel leaves the catalog, just as that gains a hop."""
    first, second = series("crowded", "1.0.0", "1.1.0")
    place = {"source": "crowded", "sourceNamespace": "crowded", "channel": "stable", "approval": "Manual"}
    real.team("crowded").catalog(first, bundle("lodger"), name="crowded", namespace="crowded")
    for package in ("crowded", "lodger"):
        real.subscribe(package, "crowded", **place).approve(package, "crowded")
        real.running(package, namespace="crowded")
    real.catalog(first, second, bundle("lodger", channels=("fast",)), name="crowded", namespace="crowded")
    eventually(lambda: "in channel stable" in str(real.subscription("crowded", "crowded")), PATIENCE)
    yield
    blocked = operator(real, "plan", "crowded", expect=1).finding("resolution-failed")
    assert (blocked["object"]["name"], "has no channel stable" in blocked["message"]) == ("lodger", True)
    with real.writing_nothing():
        refused = operator(real, "upgrade", "crowded", "--to=head", expect=1)
    assert refused.codes("error") == ["resolution-failed"]
    follow(real, blocked)
    operator(real, "upgrade", "crowded", "--to=head")
    assert_runs(real, "crowded", "1.1.0", "crowded")


def moved(real):
    """Both catalogs have a 1.1.0, on different images. The first one's plan waits."""

    def patched(csv, _):
        pods = csv["spec"]["install"]["spec"]["deployments"][0]["spec"]["template"]["spec"]
        pods["containers"][0]["image"] = "example/patched:1.1.0"

    first, second = series("moved", "1.0.0", "1.1.0")
    team = real_teams(real)("moved", first, second)
    real.catalog(first, second.edited(patched), name="other", namespace="moved")
    waiting = Ref.of(team.waiting_plan())
    edit(team, spec={"source": "other"})
    yield
    assert team.run("plan").finding("install-plan-stale")["message"].count("moved/moved") == 1
    team.run("upgrade", "--to=1.1.0")
    assert "example/patched:1.1.0" in str(real.get(team.ref(kinds.DEPLOYMENT))["spec"])
    assert real.get(waiting) is None


def skipped(real):
    """No upgrade stops at 1.1.0, but a startingCSV may name it."""
    first, second = series("skipped", "1.0.0", "1.1.0")
    third = bundle("skipped", "1.2.0", replaces="1.0.0")
    third = third.edited(lambda csv, _: csv["spec"].update(skips=[second.name]))
    real.catalog(first, second, third, name="skipping")
    yield
    operator(real, "install", "skipped", "-n=skipped", "--version=1.1.0")
    assert_runs(real, "skipped", "1.1.0", "skipped")


def bridged(real):
    """Two channels have 2.0.0, and only the second has an edge from the installed version."""
    team = real_teams(real)(
        "bridged",
        *series("bridged", "1.0.0", "1.1.0"),
        bundle("bridged", "1.5.0", replaces="1.0.0", channels=("beta",)),
        bundle("bridged", "2.0.0", replaces="1.5.0", channels=("alpha", "beta")),
    )
    yield
    *_, to, channel = team.run("plan", "--to=2.0.0", expect=1).finding("no-upgrade-path")["fix"].split()
    team.run("upgrade", to, channel)
    assert_runs(real, "bridged", "2.0.0", "bridged")


@pytest.mark.parametrize(
    "release", [pytest.param(each, marks=[pytest.mark.thorough] * (each != "v0.31.0")) for each in RELEASES]
)
def test_a_plan_promises_only_what_olm_does(real, subtests, release):
    run_stories(subtests, (crowded, moved, skipped), real.install(release))


@pytest.mark.thorough
def test_approvals_owners_and_advice(real, subtests, tmp_path):
    run_stories(subtests, STORIES, real_teams(real.install("v0.31.0")), tmp_path)
    run_stories(subtests, [bridged], real)


@pytest.mark.thorough
def test_the_global_catalogs_may_be_elsewhere(real):
    real.install("v0.31.0").team("market")
    deployment = real.get(CATALOG_OPERATOR)
    arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
    arguments[arguments.index("--namespace") + 1] = "market"
    real.api.patch(CATALOG_OPERATOR, {"spec": deployment["spec"]})
    eventually(
        lambda: (
            ["market" in str(pod["spec"]) for pod in real.api.items(kinds.POD, "olm", "app=catalog-operator")]
            == [True]
        ),
        PATIENCE,
    )
    need = {"type": "olm.package.required", "value": {"packageName": "disk", "versionRange": ">=1.0.0"}}
    first, second, third = series("etcd", "1.0.0", "1.1.0", "1.2.0")
    real.catalog(bundle("disk"), name="shared", namespace="market").catalog(first, name="local")
    team = real_teams(real)("etcd", first, second, replace(third, requires=(need,)))
    assert team.run("upgrade", "--to=head").json["to"] == "1.2.0"
    assert real.phases()["disk.v1.0.0"] == "Succeeded"

    real.subscribe("etcd", "market", source="local")
    assert "does not use catalog olm/local" in operator(real, "plan", "etcd", "-n=market", expect=1).text
    ref = SUBSCRIPTION.ref("etcd", "market")
    eventually(lambda: "ResolutionFailed" in str(dig(real.get(ref), "status", "conditions")), PATIENCE)
