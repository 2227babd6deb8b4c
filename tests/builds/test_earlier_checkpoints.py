"""This plugin takes up the runs of the first one that changed operators. `make test-builds` installs that."""

from contextlib import contextmanager
from functools import partial

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from tests.support import judge
from tests.support.bundles import series
from tests.support.environment import ROOT
from tests.support.operating import with_rights
from tests.support.subscription_stories import approval, automatic
from tests.support.teams import stand_in_teams

EARLIER = ROOT / "build/installs/operators"


@pytest.fixture
def earlier(small, monkeypatch):
    """Within it, `kubectl olm` is the earlier plugin."""
    if not EARLIER.is_dir():
        pytest.skip("this clone lacks that commit")
    usual = small.environment

    @contextmanager
    def using():
        with monkeypatch.context() as patch:
            patch.setattr(small, "environment", partial(usual, PYTHONPATH=EARLIER))
            yield

    return using


def test_an_operators_finished_hop_interrupted_hop_and_removal(small, earlier, tmp_path):
    with stand_in_teams(small, tmp_path) as teams:
        team = teams(
            "etcd", *(each.edited(with_rights) for each in series("etcd", "1.0.0", "1.1.0", "1.2.0"))
        )

        def running():
            settings = small.get(team.ref(kinds.CONFIG_MAP, "etcd-settings"))
            return team.versions(), settings["data"]["version"]

        with earlier():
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

        with earlier():
            team.run("uninstall")
        team.run("rollback")
        assert running() == ({"1.0.0": "Succeeded"}, "1.0.0")


def test_olms_finished_and_interrupted_upgrades(small, earlier):
    before = judge.state(small.install("v0.20.0"), "v0.20.0", "v0.31.0")
    with earlier():
        small.olm("upgrade", "v0.25.0", "--yes")
        assert small.kill(("upgrade", "v0.31.0", "--yes"), "deployments/olm-operator #1")
    small.from_elsewhere("resume", "--yes")
    judge.assert_fresh(small, "v0.31.0")
    for _ in range(2):
        small.from_elsewhere("rollback", "--yes")
    judge.assert_restored(small, before, "v0.20.0", "v0.31.0")
