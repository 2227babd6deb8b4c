"""An operator's upgrade, rollback and removal, on a stand-in for OLM. real/ has the same stories."""

import os

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.objects import annotations_of, owners_of
from kubectl_olm.kube.ref import Ref
from kubectl_olm.sandbox.simulated_operators import owner_reference
from tests.support.loss_stories import (
    IN_MEMORY,
    STORIES,
    RandomStory,
    edits_named,
    resource_kind,
    two_versions,
)
from tests.support.memory.cluster import MemoryCluster
from tests.support.proxy import Faults
from tests.support.teams import simulated_teams

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("story", IN_MEMORY)
def test_in_memory(teams, story):
    assert len(list(story(teams))) == 1


@pytest.mark.parametrize("story", STORIES)
def test_on_an_api_server(small, tmp_path, story):
    with simulated_teams(small, tmp_path) as teams:
        assert len(list(story(teams))) == 1


def test_whatever_is_gone_was_named_and_accepted(samples, tmp_path):
    played = []
    for seed in range(int(os.environ.get("STORIES", "6"))):
        with simulated_teams(MemoryCluster(samples), tmp_path) as teams:
            played.append(RandomStory(teams, seed).run())
    assert sum(each.lost for each in played) and sum(each.spared for each in played)


class Unlistable(Faults):
    def before(self, request):
        return 500 if request.method == "GET" and request.target.endswith("/etcds") else None


@pytest.mark.parametrize("words", [("upgrade", "--to=1.1.0"), ("rollback",), ("uninstall",)], ids=str)
def test_a_list_that_failed_is_not_taken_for_an_empty_one(teams, words):
    team, version = teams("etcd", *two_versions("etcd")), "1.1.0" if words == ("rollback",) else "1.0.0"
    if words == ("rollback",):
        team.run("upgrade", "--to=1.1.0")
    mine = team.own(resource_kind("etcd"), "mine", team.csv(version))
    refused = team.run(*words, expect=1, faults=Unlistable())
    assert "could not list etcds.example.com" in refused.finding("data-loss")["message"]
    assert (team.survivors(mine), team.versions()) == ([mine], {version: "Succeeded"})
    team.run(*words, "--allow=data-loss", faults=Unlistable())
    assert team.survivors(mine) == []


class Meanwhile(Faults):
    """Somebody acts just before the first request of that method whose path holds these words."""

    def __init__(self, method, words, act):
        self._method, self._words, self._act = method, words, act

    def before(self, request):
        if request.is_write and request.method == self._method and self._words in request.target:
            act, self._act = self._act, lambda: None
            act()


def test_data_that_gets_its_owner_after_the_question_is_spared(teams):
    team, made = teams("etcd", *two_versions("etcd")), []
    late = Meanwhile(
        "POST",
        "kubectl-olm/configmaps",
        lambda: made.append(team.own(kinds.SECRET, "late", team.csv("1.0.0"))),
    )
    team.run("upgrade", "--to=1.1.0", faults=late)
    assert len(team.survivors(*made)) == 1


def test_an_edit_after_the_question_stops_the_approval(teams):
    team = teams("etcd", *two_versions("etcd"))
    settings = team.ref(kinds.CONFIG_MAP, "etcd-settings")
    team.api.patch(settings, {"data": {"shown": "a"}})
    late = Meanwhile(
        "POST", "kubectl-olm/configmaps", lambda: team.api.patch(settings, {"data": {"late": "b"}})
    )
    failed = team.run("upgrade", "--to=1.1.0", "--allow=edit-overwritten", expect=1, faults=late)
    assert "edit-overwritten" in failed.codes("error")
    assert (team.api.get(settings)["data"]["late"], team.versions()) == ("b", {"1.0.0": "Succeeded"})


def test_a_failed_hop_is_rolled_back_with_its_data_unless_somebody_is_repairing_it(teams, memory):
    team = teams("etcd", *two_versions("etcd"))
    disk, deployment = team.own(kinds.VOLUME_CLAIM, "disk", team.csv("1.0.0")), team.ref(kinds.DEPLOYMENT)
    memory.behaviour.crashing.add("example/etcd:1.1.0")
    assert team.run("upgrade", "--to=1.1.0", expect=1).json["run"]["state"] == "rolled-back"
    assert (team.survivors(disk), team.versions()) == ([disk], {"1.0.0": "Succeeded"})

    class Repair(Faults):
        def after(self, request):
            if "1.1.0" in team.versions():
                team.api.patch(deployment, {"metadata": {"labels": {"tried": "this"}}})

    failed = team.run("upgrade", "--to=1.1.0", expect=1, faults=Repair())
    assert (failed.json["run"]["state"], edits_named(failed)) == (
        "failed",
        {deployment: ["metadata.labels.tried"]},
    )
    team.run("rollback", "--allow=edit-overwritten")
    assert team.versions() == {"1.0.0": "Succeeded"}


def test_an_operator_that_takes_its_data_back_does_not_lose_it(teams):
    team = teams("etcd", *two_versions("etcd"))
    disk = team.own(kinds.VOLUME_CLAIM, "disk", team.csv("1.0.0"))

    def reconcile():
        owners = [*owners_of(team.api.get(Ref.of(disk))), owner_reference(team.api.get(team.csv("1.0.0")))]
        team.api.patch(Ref.of(disk), {"metadata": {"ownerReferences": owners}})

    team.run("upgrade", "--to=1.1.0", faults=Meanwhile("PATCH", "installplans", reconcile))
    assert team.survivors(disk) == [disk]


def test_data_outlives_a_deployment_that_olm_takes_back_during_a_rollback(teams):
    team = teams("etcd", *two_versions("etcd"))
    team.run("upgrade", "--to=1.1.0")
    deployment = team.api.get(team.ref(kinds.DEPLOYMENT))
    disk = team.own(kinds.VOLUME_CLAIM, "disk", Ref.of(deployment))

    def reinstall():
        team.api.patch(Ref.of(deployment), {"metadata": {"ownerReferences": owners_of(deployment)}})

    team.run("rollback", faults=Meanwhile("DELETE", "clusterserviceversions", reinstall))
    assert team.survivors(deployment, disk) == [disk]


@pytest.mark.parametrize("recovery", [("resume",), ("operator", "rollback", "etcd")], ids=str)
def test_after_a_kill_what_was_spared_is_left_a_plain_orphan(teams, memory, recovery):
    team = teams("etcd", *two_versions("etcd"))
    disk = team.own(kinds.VOLUME_CLAIM, "disk", team.csv("1.0.0"))
    assert memory.kill(("operator", "upgrade", "etcd", "--to=1.1.0", "--yes", *team.flags), "disk #1")
    memory.olm(*recovery, "--yes")
    now = team.api.get(Ref.of(disk))
    assert (owners_of(now), annotations_of(now)) == ([], {})
