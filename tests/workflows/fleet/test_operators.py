"""`fleet operators diff` and `sync`, and `fleet readiness`, with simulated controllers."""

import re
from contextlib import ExitStack

from tests.support.bundles import catalog_text, series
from tests.support.cluster import eventually, finished, running_cluster
from tests.support.fleets import entry_of, write_fleet
from tests.support.subscription_files import wanted, write_files
from tests.support.teams import simulated_teams

BUNDLES = series("etcd", "1.0.0", "1.1.0", "1.2.0")


def test_two_clusters_at_different_versions(small, programs, samples, tmp_path):
    with ExitStack() as stack:
        clusters = {"a": small, "b": stack.enter_context(running_cluster(programs, samples))}
        a, b = (
            stack.enter_context(simulated_teams(each, tmp_path))("team", *BUNDLES)
            for each in clusters.values()
        )
        a.run("upgrade", "--to=1.1.0")
        config = write_fleet(
            tmp_path / "config", {name: entry_of(each.plane.kubeconfig) for name, each in clusters.items()}
        )
        files = write_files(tmp_path / "git", wanted("etcd", "1.2.0"))

        def fleet(*words, expect):
            return small.olm("fleet", *words, "--contexts=*", *a.flags, expect=expect, KUBECONFIG=config).out

        (next_catalog := tmp_path / "next.json").write_text(catalog_text(BUNDLES[2:], inline=True))
        table = fleet("readiness", f"--next-catalog=team={next_catalog}", expect=1)
        assert re.search(
            r"^1 +blocked .* b\n1 +ready .* a\n\n.*\netcd +1 +upgrade to 1.1.0 +b$", table, re.M
        ), table
        table = fleet("operators", "diff", files, expect=3)
        assert re.search(
            r"^team/etcd +1.2.0 +1.0.0 +2 hops +b\nteam/etcd +1.2.0 +1.1.0 +1 hop +a$", table, re.M
        ), table

        words = ("fleet", "operators", "sync", files, "--contexts=*", *a.flags, "--yes", "--hop-soak=0s")
        syncing = small.start(*words, "--soak=3s", "-o=json", KUBECONFIG=config)
        eventually(lambda: "Soaking" in syncing.stderr.readline())
        a.failing.add("etcd.v1.2.0")
        assert [each["state"] for each in finished(syncing, 1).json["clusters"]] == [
            "rolled-back",
            "not-started",
        ]
        assert (list(a.versions()), list(b.versions())) == (["1.1.0"], ["1.0.0"])

        a.failing.clear()
        assert "1 refused, 1 not-started" in small.olm(*words, expect=1, KUBECONFIG=config).out
        assert "2 upgraded" in small.olm(*words, "--allow=rolled-back-before", KUBECONFIG=config).out
        assert a.versions() == b.versions() == {"1.2.0": "Succeeded"}
