"""What a run says at its end."""

from kubectl_olm.olm.kinds import CATALOG
from kubectl_olm.olm.packages import CatalogPackage, Channel
from kubectl_olm.subjects.operators import install
from tests.support.bundles import series
from tests.support.teams import simulated_teams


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
