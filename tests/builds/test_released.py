"""Compatibility with the released plugins, which `make test-builds` installs.

This one must read all that they have stored, and keep their commands, flags and JSON keys.
"""

import re
import sys
from contextlib import contextmanager
from functools import partial

import pytest

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from tests.support import judge
from tests.support.bundles import series
from tests.support.cluster import SERVER, SERVER_CSV, eventually, finished, spawn
from tests.support.environment import ROOT
from tests.support.operator_commands import with_rbac
from tests.support.operators import make
from tests.support.subscription_stories import approval, automatic
from tests.support.teams import simulated_teams

OLD, MIDDLE, NEW, NEWEST = "v0.20.0", "v0.25.0", "v0.31.0", "v0.46.0"
# JSON paths whose values may change: sentences, and how much a snapshot holds.
_MAY_DIFFER = re.compile(r"\.(message|fix|evidence|reason|detail|bytes|objects)\b")
# Prints each command, each of its flags, and each value of a flag that has a fixed set of them.
_LIST_USAGES = """
import click, json
from kubectl_olm.cli import main

def usages(command, path):
    yield path
    for option in (each for each in command.params if isinstance(each, click.Option)):
        values = [""] if option.is_flag else getattr(option.type, "choices", ["VALUE"])
        for flag in option.opts + option.secondary_opts:
            yield from (f"{path} {flag} {value}" for value in values)
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from usages(command.get_command(context, name), f"{path} {name}")

print(json.dumps({"file": main.__file__, "usages": list(usages(main.root, "olm"))}))
"""


def install_of(commit):
    if not (folder := ROOT / "build/installs" / commit).is_dir():
        pytest.skip(f"this clone lacks commit {commit}")
    return folder


@pytest.fixture
def released(small, monkeypatch):
    """Within it, `kubectl olm` is the plugin of that commit."""
    usual = small.environment

    @contextmanager
    def using(commit):
        with monkeypatch.context() as patch:
            patch.setattr(small, "environment", partial(usual, PYTHONPATH=install_of(commit)))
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


@pytest.mark.parametrize("commit", ["1f20ad0", "353def9"])
def test_an_interrupted_upgrade_is_rolled_back_without_a_resume(small, released, commit):
    before = judge.state(small.install(MIDDLE), MIDDLE, NEW)
    with released(commit):
        assert small.kill(("upgrade", NEW, "--yes"), "deployments/olm-operator #1")
    small.from_elsewhere("rollback", "--yes")
    judge.assert_restored(small, before, MIDDLE, NEW)
    assert small.states() == ["rolled-back"]


def test_an_operators_interrupted_hop_is_rolled_back_and_its_interrupted_rollback_resumed(
    small, released, tmp_path
):
    with simulated_teams(small, tmp_path) as teams:
        team = teams("etcd", *series("etcd", "1.0.0", "1.1.0"))
        with released("353def9"):
            words = ("operator", "upgrade", "etcd", "--to=head", "--yes", "--soak=0s", *team.flags)
            assert small.kill(words, f"{Ref.of(team.waiting_plan()).name} #1")
        team.eventually(lambda: team.versions() == {"1.1.0": "Succeeded"})
        team.run("rollback")
        assert team.versions() == {"1.0.0": "Succeeded"}

        team.waiting_plan()
        with released("353def9"):
            team.run("upgrade", "--to=head")
            assert small.kill(("operator", "rollback", "etcd", "--yes"), "etcd.v1.1.0 #1")
        small.from_elsewhere("resume", "--yes")
        assert team.versions() == {"1.0.0": "Succeeded"}
        assert [run["state"] for run in small.report("history", "--all").json["runs"]] == ["rolled-back"] * 2


def leaves(value, path=""):
    """Yields (path, value) for all that is neither a list nor a map. A list's items share one path."""
    if isinstance(value, dict):
        for key, each in value.items():
            yield from leaves(each, f"{path}.{key}")
    elif isinstance(value, list):
        for each in value:
            yield from leaves(each, f"{path}[]")
    else:
        yield path, value


def assert_same_answers(small, released, commands):
    """Each command has the exit code, JSON keys and values that it had in 353def9."""
    with released("353def9"):
        earlier = [small.report(*words, expect=None) for words in commands]
    lost = {}
    for words, old in zip(commands, earlier, strict=True):
        assert '"code": "failed"' not in old.out, old.out
        new = small.report(*words, expect=old.code)
        facts = [
            {(path, None if _MAY_DIFFER.search(path) else value) for path, value in leaves(each.json)}
            for each in (old, new)
        ]
        lost[words] = facts[0] - facts[1]
    assert not any(lost.values()), "\n".join(f"{words}: {gone}" for words, gone in lost.items() if gone)


def test_its_json_its_snapshot_and_its_saved_plan(small, released, tmp_path):
    snapshot, plan = tmp_path / "snapshot.json.gz", tmp_path / "plan.yaml"
    with simulated_teams(small, tmp_path) as teams:
        team = teams("etcd", *series("etcd", "1.0.0", "1.1.0", "1.2.0"))
        with released("353def9"):
            upgraded = team.run("upgrade", "--to=1.1.0")
            team.waiting_plan()
            small.olm("snapshot", "--to", snapshot, *team.flags)
            small.olm("plan", NEWEST, "--snapshot", snapshot, "--out", plan)

        about_olm = [("status",), ("doctor",), ("history", "--all"), ("plan", NEWEST)]
        about_operators = [("operator", "list"), ("operator", "plan", "etcd"), ("readiness", "--olm-v1")]
        live = [
            *about_olm,
            *((*words, *team.flags) for words in about_operators),
            ("upgrade", NEWEST, "--dry-run"),
            ("snapshot", "--to", tmp_path / "again.json.gz", *team.flags),
            ("fleet", "operators", "--contexts=*", *team.flags),
            ("images", NEWEST),
        ]
        offline = [(*words, "--snapshot", snapshot) for words in about_olm + about_operators]
        assert_same_answers(small, released, live + offline)

        assert (
            dict(leaves(upgraded.json)).keys() - dict(leaves(team.run("upgrade", "--to=head").json)).keys()
            == set()
        )
        small.olm("upgrade", "--plan", plan, "--yes")
        judge.assert_fresh(small, NEWEST)


@pytest.mark.parametrize("commit", ["1f20ad0", "353def9"])
def test_every_command_and_flag_is_still_there(commit):
    folder, words = install_of(commit), [sys.executable, "-P", "-c", _LIST_USAGES]
    old, new = (finished(spawn(words, {"PYTHONPATH": str(each)})).json for each in (folder, ROOT))
    assert old["file"].startswith(str(folder))
    assert "olm upgrade --dry-run " in old["usages"]
    assert set(old["usages"]) - set(new["usages"]) == set()
