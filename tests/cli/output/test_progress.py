"""Progress is shown whole, and a command says Done when it is."""

import pytest

from kubectl_olm.cli.output import progress
from kubectl_olm.cli.output.console import Console
from kubectl_olm.olm.kinds import CATALOG
from kubectl_olm.olm.packages import CatalogPackage, Channel
from kubectl_olm.subjects.operators import install
from tests.support.bundles import series
from tests.support.teams import simulated_teams

STATE = " ".join(f"word{number}" for number in range(40))


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_long_wait_is_not_cut(monkeypatch, capsys, is_terminal):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", -1)
    monkeypatch.setattr(Console, "is_terminal", is_terminal)
    for name, value in {"FORCE_COLOR": "1", "TERM": "xterm", "COLUMNS": "80"}.items():
        monkeypatch.setenv(name, value)
    with progress.run_progress() as events:
        events.waiting("it", STATE)
    shown = capsys.readouterr().err
    assert [word for word in STATE.split() if word not in shown] == []


def test_an_install_says_done_once(memory, tmp_path, monkeypatch):
    channel = Channel("stable", "1.1.0", ("etcd.v1.1.0",), ("OwnNamespace",))
    offer = CatalogPackage("etcd", CATALOG.ref("team", "team"), "stable", (channel,))
    monkeypatch.setattr(install, "read_packages", lambda *_: (offer,))
    with simulated_teams(memory, tmp_path) as teams:
        team = teams("team", *series("etcd", "1.0.0", "1.1.0"))
        team.run("uninstall")
        words = ("etcd", "-n=team", "--version=1.0.0", "--yes", "--soak=0s", *team.flags)
        lines = memory.olm("operator", "install", *words).out.splitlines()
    assert [line.split()[0] for line in lines if line.startswith(("Done:", "Prepared:"))] == [
        "Prepared:",
        "Done:",
    ]
