"""`operator diff` and `sync` on simulated controllers. ../real/test_gitops.py installs and configures."""

from dataclasses import replace

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.olm.kinds import SUBSCRIPTION
from tests.support.bundles import catalog_text, series
from tests.support.subscription_files import results, wanted, write_files
from tests.support.teams import simulated_teams

pytestmark = pytest.mark.slow

VERSIONS = ("1.0.0", "1.1.0", "1.2.0", "1.3.0")
FLUX = {"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}}


class Repository:
    """Each operator has a namespace of its own name."""

    def __init__(self, cluster, teams, folder):
        self.cluster, self._teams, self.folder, self.flags = cluster, teams, folder, []

    def team(self, name):
        self.flags += (team := self._teams(name, *series(name, *VERSIONS))).flags
        return team

    def name(self, package, version, **more):
        self.files = write_files(self.folder / "git", wanted(package, version, package, **more))

    def diff(self, *words, expect):
        return self.cluster.report("operator", "diff", self.files, *self.flags, *words, expect=expect)

    def sync(self, *words, expect=0):
        words = ("operator", "sync", *self.flags, "--yes", "--soak=0s", *(words or [self.files]))
        return self.cluster.report(*words, expect=expect)


@pytest.fixture
def git(memory, tmp_path):
    with simulated_teams(memory, tmp_path) as teams:
        yield Repository(memory, teams, tmp_path)


def versions_of(cluster):
    return {ref: obj["metadata"]["resourceVersion"] for ref, obj in cluster.store.objects.items()}


def test_one_moves_one_is_refused_and_one_has_no_file(git):
    up, down, stays, _ = map(git.team, ("up", "down", "stays", "open"))
    down.run("upgrade", "--to=1.1.0")
    for package, version in (("up", "1.3.0"), ("down", "1.0.0"), ("open", None)):
        git.name(package, version)
    planned = git.diff(expect=1)
    assert [len(each["hops"]) for each in planned.json["items"]] == [3, 0]
    assert "operator rollback down -n down" in planned.finding("no-upgrade-path")["fix"]
    said = [each["message"] for each in planned.json["findings"] if each["code"] == "left-alone"]
    assert [each.rpartition(" ")[2] for each in said] == ["stays/stays", "open/open"]

    assert results(git.sync(expect=1)) == {"up": "upgraded", "down": "refused"}
    assert [list(each.versions()) for each in (up, down, stays)] == [["1.3.0"], ["1.1.0"], ["1.0.0"]]
    assert up.api.get(up.ref(SUBSCRIPTION))["spec"]["startingCSV"] == "up.v1.3.0"

    git.name("down", "1.1.0")
    before = versions_of(git.cluster)
    assert set(results(git.sync()).values()) == {"unchanged"}
    assert (git.diff(expect=0).codes("error", "warning"), versions_of(git.cluster)) == ([], before)


def test_a_version_that_was_rolled_back_is_tried_again_only_on_request(git):
    bad, good = map(git.team, ("bad", "good"))
    bad.failing.add("bad.v1.1.0")
    git.name("bad", "1.2.0"), git.name("good", "1.1.0")
    assert results(git.sync(expect=1)) == {"bad": "rolled-back", "good": "not-started"}
    again = git.sync(expect=1)
    assert (results(again), again.codes("error")) == (
        {"bad": "refused", "good": "upgraded"},
        ["rolled-back-before"],
    )

    bad.failing.clear()
    for moment, expected in (
        ("2999-01-01T00:00:00Z", 1),
        (again.finding("rolled-back-before")["fix"].split('"')[1], 3),
    ):
        manifest = wanted("bad", "1.2.0", "bad")
        manifest["metadata"]["annotations"] = {"kubectl-olm/retry-after": moment}
        write_files(git.folder / "git", manifest)
        git.diff(expect=expected)
    assert results(git.sync())["bad"] == "upgraded"
    good.run("rollback")
    assert git.sync(expect=1).codes("error") == ["rolled-back-before"]
    assert results(git.sync(git.files, "--allow=rolled-back-before"))["good"] == "upgraded"


def test_approve_only_leaves_the_subscription_alone_in_a_rollback_too(git):
    team = git.team("etcd")
    ref = team.ref(SUBSCRIPTION)

    def applied(**spec):
        live = team.api.patch(ref, FLUX | {"spec": spec})
        return live["spec"], live["metadata"].get("annotations")

    applied()
    git.name("etcd", "1.1.0", config={"nodeSelector": {"a": "b"}})
    assert git.diff(expect=3).codes("error", "warning") == []
    assert git.sync(expect=1).codes("error") == ["managed-elsewhere"]
    assert git.sync(git.files, "--approve-only", expect=1).codes("error") == ["not-applied"]

    before = applied(startingCSV="etcd.v1.1.0")
    assert (results(git.sync("--approve-only")), applied()) == ({"etcd": "upgraded"}, before)
    before = applied(channel="from-git")
    team.run("rollback")
    assert (list(team.versions()), applied()) == (["1.0.0"], before)


def test_approve_only_says_beforehand_what_a_rollback_could_not_do(git):
    team = git.team("etcd")
    git.name("etcd", "1.1.0", installPlanApproval="Automatic")
    team.api.patch(team.ref(SUBSCRIPTION), {"spec": {"installPlanApproval": "Automatic"}})
    refusal = git.sync(git.files, "--approve-only", expect=1).finding("not-applied")
    assert "would take it again after a rollback" in refusal["message"]

    git.name("etcd", "1.1.0")
    team.api.patch(team.ref(SUBSCRIPTION), {"spec": {"installPlanApproval": "Manual"}})
    team.api.patch(crd := kinds.CRD.ref("etcds.example.com"), FLUX)
    refused = git.sync(git.files, "--approve-only", "--allow=edit-overwritten", expect=1)
    assert (Ref.from_document(refused.finding("managed-elsewhere")["object"]), refused.json["runs"]) == (
        crd,
        [],
    )


def test_a_switch_that_a_tool_would_make_too_early_is_refused(git, tmp_path):
    team = git.team("etcd")
    *old, last = series("etcd", *VERSIONS)
    (tmp_path / "etcd.json").write_text(catalog_text([*old, replace(last, channels=("fast",))], inline=True))
    git.name("etcd", "1.3.0", channel="fast")
    git.diff(expect=3)
    team.api.patch(team.ref(SUBSCRIPTION), FLUX)
    assert git.diff(expect=1).finding("not-applied")["fix"].endswith("to etcd.v1.2.0")


def test_a_snapshot_gives_the_same_but_for_what_it_withholds(git, tmp_path):
    team = git.team("etcd")
    git.name("etcd", "1.2.0", config={"nodeSelector": {"a": "b"}})
    git.cluster.olm("snapshot", f"--to={tmp_path / 's'}", *git.flags)
    live, git.flags = git.diff(expect=3), [f"--snapshot={tmp_path / 's'}"]
    assert (git.diff(expect=3).json, len(live.json["items"][0]["changes"])) == (live.json, 1)
    page = git.cluster.olm("operator", "diff", git.files, *git.flags, "-o=markdown", expect=3).out
    assert ("| 1.1.0 | 1.2.0 |" in page, "nodeSelector" in page) == (True, True)

    config = {"env": [{"name": "DB", "value": "hunter22"}]}
    team.api.patch(team.ref(SUBSCRIPTION), {"spec": {"config": config}})
    git.cluster.olm("snapshot", f"--to={tmp_path / 's'}", *team.flags)
    git.name("etcd", "1.0.0", config=config)
    assert git.diff(expect=0).codes("warning") == ["cannot-read"]


@pytest.mark.parametrize(
    ("spec", "code"),
    [
        ({"startingCSV": "1.1.0"}, "wrong-starting-csv"),
        ({"startingCSV": "etcd.v0.9.0"}, "no-upgrade-path"),
        ({"channel": "gone"}, "wrong-channel"),
        ({"source": "gone"}, "wrong-catalog"),
        ({"name": "other"}, "wrong-package"),
    ],
)
def test_a_file_that_cannot_be_followed_changes_nothing(git, spec, code):
    git.team("etcd")
    git.files = write_files(git.folder / "git", wanted("etcd", "1.1.0", "etcd", **spec))
    before = versions_of(git.cluster)
    assert (git.sync(expect=1).codes("error")[0], versions_of(git.cluster)) == (code, before)


def test_an_unhealthy_operator_is_no_success(git):
    team = git.team("etcd")
    git.name("etcd", "1.0.0")
    team.failing.add("etcd.v1.0.0")
    git.cluster.settle()
    assert git.diff(expect=0).codes("warning") == git.sync(expect=1).codes("error") == ["already-unhealthy"]
