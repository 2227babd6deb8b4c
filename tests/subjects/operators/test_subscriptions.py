"""Subscriptions, their catalogs and their checkpoints, on a stand-in for OLM."""

import shlex
from dataclasses import replace

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.live.api import PAGE_SIZE
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import CATALOG, INSTALL_PLAN, OPERATOR_GROUP, SUBSCRIPTION
from tests.support.advice import commands_in, follow
from tests.support.bundles import bundle, catalog_text, series
from tests.support.cluster import CATALOG_OPERATOR
from tests.support.operators import Operator, make, namespace
from tests.support.proxy import Faults
from tests.support.subscription_stories import STORIES, VERSIONS, automatic, edit, listed
from tests.support.teams import simulated_teams

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("story", STORIES)
def test_in_memory(teams, tmp_path, story):
    assert len(list(story(teams, tmp_path))) == 1


@pytest.mark.parametrize("is_chosen_anew", [False, True])
def test_a_snapshot_tells_of_a_held_approval_as_its_cluster_does(teams, memory, tmp_path, is_chosen_anew):
    team, file = automatic(teams("etcd", *series("etcd", *VERSIONS))), str(tmp_path / "snapshot")
    team.run("upgrade", "--to=1.1.0")
    if is_chosen_anew:
        edit(automatic(team), spec={"installPlanApproval": "Manual"})
    memory.olm("snapshot", "--to", file, *team.flags)
    saved = memory.report("operator", "list", "-n=etcd", "--snapshot", file)
    assert saved.json == listed(team).json
    assert ("left-manual" in saved.codes("warning")) != is_chosen_anew


def offer(team, file, *bundles, catalog=None):
    file.write_text(catalog_text(bundles, inline=True))
    team.flags = (*(team.flags if catalog else ()), f"--read-catalog={catalog or team.name}={file}")


def test_only_a_command_that_works_is_suggested(teams, memory, tmp_path):
    first, second = series("etcd", "1.0.0", "1.1.0")
    team, island = teams("etcd", first, second), bundle("etcd", "2.0.0", channels=("alpha",))
    offer(team, tmp_path / "more.json", first, second, island)
    for goal in ("2.0.0", "0.9.0"):  # no edge leads there, and no checkpoint back
        assert not team.run("plan", f"--to={goal}", expect=1).finding("no-upgrade-path").get("fix")

    bridge = bundle("etcd", "1.5.0", replaces="1.0.0", channels=("beta",))
    head = bundle("etcd", "2.0.0", replaces="1.5.0", channels=("alpha", "beta"))
    offer(team, tmp_path / "more.json", first, second, bridge, head)
    refused = team.run("plan", "--to=2.0.0", expect=1).finding("no-upgrade-path")
    ((command, _),) = commands_in(refused["fix"])
    hops = memory.report(*shlex.split(command)[2:], *team.flags).json["hops"]
    assert [(hop["to"], hop["channel"]) for hop in hops] == [("1.5.0", "beta"), ("2.0.0", "beta")]


@pytest.mark.parametrize(
    "container",
    [
        {"args": ["--namespace", "market"]},
        {"args": ["-namespace=$(PLACE)"], "env": [{"name": "PLACE", "value": "market"}]},
        {"args": ["--namespace=olm"], "env": [{"name": "GLOBAL_CATALOG_NAMESPACE", "value": "market"}]},
    ],
    ids=["flag", "variable", "override"],
)
def test_the_global_catalogs_are_where_catalog_operator_looks(teams, memory, tmp_path, container):
    need = {"type": "olm.package.required", "value": {"packageName": "disk", "versionRange": ">=1.0.0"}}
    first, second, third = series("etcd", "1.0.0", "1.1.0", "1.2.0")
    team = teams("etcd", first, second, replace(third, requires=(need,)))
    deployment = memory.get(CATALOG_OPERATOR)
    deployment["spec"]["template"]["spec"]["containers"][0] |= container
    memory.api.replace(deployment)
    for name, place, package in (("shared", "market", "disk"), ("operatorhubio-catalog", "olm", "other")):
        memory.add(namespace(place), make(CATALOG, name, place, spec={"sourceType": "grpc"}))
        offer(team, tmp_path / f"{name}.json", bundle(package), catalog=name)
    assert team.run("plan").json["to"] == "1.2.0"

    exclusion = {"olm.operatorframework.io/exclude-global-namespace-resolution": "true"}
    memory.api.patch(team.ref(OPERATOR_GROUP, "group"), {"metadata": {"annotations": exclusion}})
    assert team.run("plan").json["to"] == "1.1.0"


@pytest.mark.parametrize(("place", "why"), [("olm", "there is no catalog"), ("default", "does not use")])
def test_a_catalog_that_olm_does_not_find_is_an_error(teams, memory, place, why):
    team = teams("etcd", *series("etcd", "1.0.0", "1.1.0"))
    memory.add(make(CATALOG, "etcd", "default", spec={"sourceType": "grpc"}))
    edit(team, spec={"sourceNamespace": place})
    for verb in ("plan", "upgrade"):
        assert why in team.run(verb, "--to=head", expect=1).finding("wrong-catalog")["message"]


def test_a_neighbour_that_cannot_be_resolved_stops_all_but_the_plan_that_waits(teams, memory, tmp_path):
    team = teams("etcd", *(bundles := series("etcd", *VERSIONS)))
    offer(team, tmp_path / "more.json", *bundles, bundle("lodger", channels=("fast",)))
    lodger = Operator("lodger", "etcd", catalog="etcd")
    spec, status = {"sourceNamespace": "etcd"}, dict.fromkeys(("currentCSV", "installedCSV"), lodger.csv_name)
    memory.add(lodger.subscription(spec=spec, **status))
    blocked = team.run("plan", expect=1).finding("resolution-failed")
    assert (blocked["object"]["name"], "move it to channel fast" in blocked["fix"]) == ("lodger", True)
    assert team.run("plan", "--to=1.1.0").finding("resolution-failed")["severity"] == "warning"


def test_a_plan_from_a_former_catalog_is_replaced(teams, memory, tmp_path):
    team = teams("etcd", *(bundles := series("etcd", "1.0.0", "1.1.0")))
    memory.add(make(CATALOG, "other", "etcd", spec={"sourceType": "grpc"}))
    offer(team, tmp_path / "other.json", *bundles, catalog="other")
    edit(team, spec={"source": "other"})
    assert "install-plan-stale" in team.run("upgrade", "--to=1.1.0").codes("warning")
    plans = [each for each in memory.api.items(INSTALL_PLAN, "etcd") if "etcd.v1.1.0" in str(each["spec"])]
    assert [(each["status"]["catalogSources"], each["spec"]["approved"]) for each in plans] == [
        (["other"], True)
    ]


def interrupt(team):
    words = ("operator", "upgrade", team.package, "--to=1.1.0", "--yes", "--soak=0s", *team.flags)
    assert team.cluster.kill(words, f"{Ref.of(team.waiting_plan()).name} #1")


def damage(cluster, run):
    cluster.api.patch(kinds.SECRET.ref(f"change-{run}-0", "kubectl-olm"), {"data": {"part": "AAAA"}})


def test_a_damaged_checkpoint_stops_only_its_own_run(small, tmp_path):
    with simulated_teams(small, tmp_path) as teams:
        sound, broken = (teams(name, *series(name, "1.0.0", "1.1.0")) for name in ("sound", "broken"))
        interrupt(sound)
        interrupt(broken)
        damage(small, 2)
        resumed = small.report("resume", "--yes")
        assert (resumed.json["run"]["id"], resumed.codes("warning")) == ("1", ["checkpoint-damaged"])

        refused = small.report("resume", "--yes", expect=1).finding("checkpoint-damaged")
        assert "doctor broken -n broken" in refused["fix"]
        assert "upgrade" not in refused["fix"]
        follow(small, refused)
        assert small.report("history", "--all").json["runs"][0]["state"] == "succeeded"
        broken.run("uninstall", "--dry-run")


def test_a_damaged_preparation_does_not_stop_the_next_upgrade(teams, memory):
    team = teams("etcd", *series("etcd", "1.0.0", "1.1.0"))
    memory.api.delete(Ref.of(team.waiting_plan()))
    words = ("operator", "upgrade", "etcd", "--to=1.1.0", "--yes", "--soak=0s", *team.flags)
    assert memory.kill(words, "leases/lock (last) #1")
    assert [run["operation"] for run in memory.report("history", "--all").json["runs"]] == ["prepare"]
    damage(memory, 1)
    team.run("upgrade", "--to=1.1.0")
    team.run("rollback")
    assert team.versions() == {"1.0.0": "Succeeded"}


def test_a_resume_approves_no_plan_from_a_former_catalog(teams, memory):
    team = teams("etcd", *series("etcd", "1.0.0", "1.1.0"))
    words = ("operator", "upgrade", "etcd", "--to=1.1.0", "--yes", "--soak=0s", *team.flags)
    assert memory.kill(words, "kubectl-olm/configmaps #1")
    memory.api.patch(team.ref(SUBSCRIPTION), {"spec": {"source": "other"}})
    assert memory.report("resume", "--yes", expect=1).codes("error") == ["install-plan-stale"]
    assert team.versions() == {"1.0.0": "Succeeded"}


class SlowWrites(Faults):
    """A page's token expires with the first write after it, and the first token in any case."""

    def __init__(self):
        self.expiries, self._has_written = 0, False

    def before(self, request):
        if "/etcds" not in request.path:
            return None
        if "continue=" in request.target and (self._has_written or not self.expiries):
            self.expiries += 1
            return 410 if self.expiries < 3 else 403  # ends what would be a loop
        self._has_written = request.method == "PATCH"
        return None


def test_a_migration_ends_though_tokens_expire(small, tmp_path):
    def storing(*names):
        def edit_crd(csv, others):
            template = others[0]["spec"]["versions"][0]
            others[0]["spec"]["versions"] = [
                template | {"name": name, "storage": name == names[-1]} for name in names
            ]

        return edit_crd

    first, second, third = series("etcd", "1.0.0", "1.1.0", "1.2.0")
    with simulated_teams(small, tmp_path) as teams:
        team = teams("etcd", first, second.edited(storing("v1", "v2")), third.edited(storing("v2")))
        kind = kinds.Kind("example.com/v1", "Etcd", "etcds")
        made = [team.own(kind, f"mine-{number}", spec={}) for number in range(PAGE_SIZE + 1)]
        team.run("upgrade", "--to=1.2.0", "--allow=one-way", faults=(faults := SlowWrites()))
    rewritten = small.api.items(replace(kind, api_version="example.com/v2"))
    versions = [{each["metadata"]["resourceVersion"] for each in side} for side in (made, rewritten)]
    assert (len(versions[1] - versions[0]), faults.expiries) == (len(made), 1)
