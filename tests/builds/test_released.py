"""This plugin takes up what the released ones have left. `make test-builds` installs those."""

from contextlib import contextmanager
from functools import partial

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from tests.support import judge
from tests.support.bundles import series
from tests.support.cluster import SERVER, SERVER_CSV, eventually
from tests.support.environment import ROOT
from tests.support.operator_commands import with_rbac
from tests.support.operators import make
from tests.support.subscription_stories import approval, automatic
from tests.support.teams import simulated_teams

OLD, MIDDLE, NEW = "v0.20.0", "v0.25.0", "v0.31.0"


@pytest.fixture
def released(small, monkeypatch):
    """Within it, `kubectl olm` is the plugin of that commit."""
    usual = small.environment

    @contextmanager
    def using(commit):
        if not (folder := ROOT / "build/installs" / commit).is_dir():
            pytest.skip(f"this clone lacks commit {commit}")
        with monkeypatch.context() as patch:
            patch.setattr(small, "environment", partial(usual, PYTHONPATH=folder))
            assert "--crds-only" not in small.olm("upgrade", "--help").out
            yield

    return using


def test_its_finished_run_its_interrupted_run_and_its_saved_plan(small, released, tmp_path):
    # Stripping this annotation restarts packageserver. The released plugin hangs if that meets Pod Security.
    small.install(OLD, "apply")
    small.api.patch(SERVER_CSV, {"metadata": {"annotations": {judge.LAST_APPLIED: None}}})
    eventually(lambda: judge.LAST_APPLIED not in str(small.get(SERVER)["spec"]))
    small.settle()
    before = judge.state(small, OLD, NEW)
    with released("1f20ad0"):
        small.olm("upgrade", MIDDLE, "--yes")
        assert small.kill(("upgrade", NEW, "--yes"), "deployments/olm-operator #1")
        listed = small.report("history").json["runs"]

    assert all(
        old.items() <= new.items()
        for old, new in zip(listed, small.report("history").json["runs"], strict=True)
    )
    small.from_elsewhere("resume", "--yes")
    judge.assert_fresh(small, NEW)
    for _ in listed:
        small.from_elsewhere("rollback", "--yes")
    judge.assert_restored(small, before, OLD, NEW)

    with released("1f20ad0"):
        small.olm("plan", NEW, "--out", tmp_path / "plan.yaml")
    small.olm("upgrade", "--plan", tmp_path / "plan.yaml", "--yes")
    judge.assert_fresh(small, NEW)

    # In a team, somebody still has the older plugin.
    with released("1f20ad0"):
        small.from_elsewhere("rollback", "--yes")
    judge.assert_restored(small, before, OLD, NEW)
    assert small.states() == ["rolled-back"] * 3


def test_its_interrupted_uninstall_is_guarded_too(small, released):
    with released("1f20ad0"):
        assert small.install(NEW).kill(("uninstall", "--yes"), "deployments/olm-operator #1")
    theirs = Ref.of(small.add(make(kinds.SECRET, "theirs", "operators")))

    assert small.report("resume", "--yes", expect=1).codes("error") == ["namespace-not-empty"]
    small.api.delete(theirs)
    assert "OLM is removed" in small.olm("resume", "--yes").out


def test_an_operators_finished_hop_interrupted_hop_and_removal(small, released, tmp_path):
    with simulated_teams(small, tmp_path) as teams:
        team = teams("etcd", *(each.edited(with_rbac) for each in series("etcd", "1.0.0", "1.1.0", "1.2.0")))

        def running():
            settings = small.get(team.ref(kinds.CONFIG_MAP, "etcd-settings"))
            return team.versions(), settings["data"]["version"]

        with released("353def9"):
            team.run("upgrade", "--to=1.1.0")
            waiting = Ref.of(team.waiting_plan())
            words = ("operator", "upgrade", "etcd", "--to=head", "--yes", "--soak=0s", *automatic(team).flags)
            assert small.kill(words, f"{waiting.name} #1")
        assert approval(team) == ("Manual", None), "only the earlier plugin keeps no record of the choice"

        small.from_elsewhere("resume", "--yes")
        assert (running(), approval(team)[0]) == (({"1.2.0": "Succeeded"}, "1.2.0"), "Automatic")
        for version in ("1.1.0", "1.0.0"):
            team.run("rollback")
            assert running() == ({version: "Succeeded"}, version)

        with released("353def9"):
            team.run("uninstall")
        team.run("rollback")
        assert running() == ({"1.0.0": "Succeeded"}, "1.0.0")


def test_olms_finished_and_interrupted_upgrades(small, released):
    before = judge.state(small.install("v0.20.0"), "v0.20.0", "v0.31.0")
    with released("353def9"):
        small.olm("upgrade", "v0.25.0", "--yes")
        assert small.kill(("upgrade", "v0.31.0", "--yes"), "deployments/olm-operator #1")
    small.from_elsewhere("resume", "--yes")
    judge.assert_fresh(small, "v0.31.0")
    for _ in range(2):
        small.from_elsewhere("rollback", "--yes")
    judge.assert_restored(small, before, "v0.20.0", "v0.31.0")
