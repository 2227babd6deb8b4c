"""What a hop, its rollback and a removal must not lose, on OLM's real controllers."""

import os

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import annotations_of, dig
from kubectl_olm.kube.ref import Ref
from kubectl_olm.sandbox.real.programs import RELEASES
from tests.support.bundles import series
from tests.support.cluster import eventually
from tests.support.loss_stories import (
    STORIES,
    RandomStory,
    converting_through,
    edits_named,
    resource_kind,
    two_versions,
    unconverted,
    unsupported,
)
from tests.support.operators import make
from tests.support.real_cluster import PATIENCE
from tests.support.teams import real_teams, run_stories


def unlisted(teams):
    """Objects are stored in two versions, and the webhook that converts them is down."""
    team = teams("unlisted", *series("unlisted", "1.0.0", "1.1.0"))
    yield
    mine = team.own(resource_kind("unlisted"), "mine", team.csv("1.0.0"), spec={})
    crd = team.api.get(ref := kinds.CRD.ref("unlisteds.example.com"))
    converting_through("gone", "unlisted")(None, [crd])
    team.api.patch(
        ref,
        {"spec": {"versions": [each | {"storage": not each["storage"]} for each in crd["spec"]["versions"]]}},
    )
    eventually(lambda: "v2" in team.api.get(ref)["status"]["storedVersions"])
    team.own(resource_kind("unlisted"), "newer", spec={})
    team.api.patch(ref, {"spec": {"conversion": crd["spec"]["conversion"]}})
    try:
        eventually(
            lambda: (
                team.cluster.plane.kubectl(
                    "get", "unlisteds.v1.example.com", "-A", "--request-timeout=3s"
                ).returncode
            )
        )
        refused = team.run("uninstall", expect=1)
        assert "could not list unlisteds.example.com" in refused.finding("data-loss")["message"]
    finally:
        team.api.patch(ref, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})
    eventually(lambda: not team.cluster.plane.kubectl("get", "unlisteds.v1.example.com", "-A").returncode)
    team.run("uninstall")
    assert team.survivors(mine) == [mine]


def test_nothing_is_lost_unasked(real, subtests):
    chosen = [*(each for each in STORIES if each is not unconverted), unlisted]
    run_stories(subtests, chosen, real_teams(real.install("v0.31.0")))


@pytest.mark.thorough
@pytest.mark.parametrize("release", RELEASES)
def test_nothing_is_lost_on_any_release(real, subtests, release):
    chosen = [unconverted] if release == "v0.31.0" else [each for each in STORIES if each is not unsupported]
    run_stories(subtests, chosen, real_teams(real.install(release)))


@pytest.mark.thorough
@pytest.mark.parametrize(("release", "is_newer"), [("v0.31.0", False), ("v0.46.0", True)])
def test_only_a_newer_olm_installs_a_network_policy_and_keeps_annotations(real, release, is_newer):
    policy = make(kinds.NETWORK_POLICY, "closed", spec={"podSelector": {}})
    teams = real_teams(real.install(release))
    netted, noted = (
        teams("netted", *two_versions("netted", new=[policy])),
        teams("noted", *two_versions("noted")),
    )
    account = noted.ref(kinds.SERVICE_ACCOUNT)
    real.api.patch(account, {"metadata": {"annotations": {"example.com/role": "mine"}}})
    assert (account not in edits_named(noted.run("plan", expect=None))) == is_newer
    assert ("unsupported-kind" not in netted.run("plan", expect=None).codes("error")) == is_newer
    for team, phase in ((noted, "Complete"), (netted, "Complete" if is_newer else "Failed")):
        plan = Ref.of(real.api.patch(Ref.of(team.waiting_plan()), {"spec": {"approved": True}}))
        eventually(lambda plan=plan, phase=phase: dig(real.get(plan), "status", "phase") == phase, PATIENCE)
    assert ("example.com/role" in annotations_of(real.get(account))) == is_newer


@pytest.mark.thorough
def test_whatever_is_gone_was_named_and_accepted(real):
    teams = real_teams(real.install("v0.31.0"))
    played = [RandomStory(teams, seed).run() for seed in range(int(os.environ.get("STORIES", "12")))]
    assert sum(each.lost for each in played) and sum(each.spared for each in played)
