"""This plugin takes up what the released one has left. `make test-builds` installs that one."""

from contextlib import contextmanager
from functools import partial

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from tests.support import judge
from tests.support.cluster import SERVER, SERVER_CSV, eventually
from tests.support.environment import ROOT
from tests.support.operators import make

RELEASED = ROOT / "build/installs/released"
OLD, MIDDLE, NEW = "v0.20.0", "v0.25.0", "v0.31.0"


@pytest.fixture
def released(small, monkeypatch):
    """Within it, `kubectl olm` is the released plugin."""
    if not RELEASED.is_dir():
        pytest.skip("this clone lacks the released commit")
    usual = small.environment

    @contextmanager
    def using():
        with monkeypatch.context() as patch:
            patch.setattr(small, "environment", partial(usual, PYTHONPATH=RELEASED))
            assert "--all" not in small.olm("history", "--help").out
            yield

    return using


def test_its_finished_run_its_interrupted_run_and_its_saved_plan(small, released, tmp_path):
    # Stripping this annotation restarts packageserver. The released plugin hangs if that meets Pod Security.
    small.install(OLD, "apply")
    small.api.patch(SERVER_CSV, {"metadata": {"annotations": {judge.LAST_APPLIED: None}}})
    eventually(lambda: judge.LAST_APPLIED not in str(small.get(SERVER)["spec"]))
    small.settle()
    before = judge.state(small, OLD, NEW)
    with released():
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

    with released():
        small.olm("plan", NEW, "--out", tmp_path / "plan.yaml")
    small.olm("upgrade", "--plan", tmp_path / "plan.yaml", "--yes")
    judge.assert_fresh(small, NEW)

    # In a team, somebody still has the older plugin.
    with released():
        small.from_elsewhere("rollback", "--yes")
    judge.assert_restored(small, before, OLD, NEW)
    assert small.states() == ["rolled-back"] * 3


def test_its_interrupted_uninstall_is_guarded_too(small, released):
    with released():
        assert small.install(NEW).kill(("uninstall", "--yes"), "deployments/olm-operator #1")
    theirs = Ref.of(small.add(make(kinds.SECRET, "theirs", "operators")))

    assert small.report("resume", "--yes", expect=1).codes("error") == ["namespace-not-empty"]
    small.api.delete(theirs)
    assert "OLM is removed" in small.olm("resume", "--yes").out
