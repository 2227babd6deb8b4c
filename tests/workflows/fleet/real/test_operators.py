"""One set of files on three clusters, each with OLM's real controllers."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from kubectl_olm.kube.objects import dig, name_of
from kubectl_olm.olm.kinds import CSV
from tests.support.bundles import series
from tests.support.cluster import DEFAULT_CATALOG, eventually
from tests.support.fleets import entry_of, write_fleet
from tests.support.more_real_clusters import other_real_cluster
from tests.support.real_cluster import PATIENCE
from tests.support.shared_namespaces import needing
from tests.support.subscription_files import results, wanted, write_files

VERSIONS = ("1.0.0", "1.1.0", "1.2.0", "1.3.0")
FIVE = {"app": "1.0.0", "db": "1.1.0", "up": "1.0.0", "down": "1.1.0", "stays": "1.0.0"}
PLACES = {"app": "shop", "db": "shop", "up": "tools", "down": "tools", "stays": "tools"}


def prepare(cluster, versions):
    """By OLM alone. The catalog has the later versions only once these run."""
    bundles = [each for package in FIVE for each in series(package, *VERSIONS)]
    bundles = [needing(each, "db", ">=1.0.0") if each.package == "app" else each for each in bundles]
    cluster.install("v0.31.0").api.delete(DEFAULT_CATALOG)
    if versions:
        cluster.catalog(
            *(each for each in bundles if each.csv["spec"]["version"] == versions.get(each.package))
        )
    for package in sorted(versions, key="db".__ne__):
        cluster.team(PLACES[package]).subscribe(package, PLACES[package], channel="stable")
        cluster.running(package, versions[package], PLACES[package])
    for package in versions:
        cluster.subscribe(package, PLACES[package], approval="Manual", channel="stable")
    cluster.catalog(*bundles)
    eventually(lambda: all(FIVE.keys() <= cluster.packages() for _ in range(12)), PATIENCE)


def running(cluster):
    csvs = (each for each in cluster.api.items(CSV, labels="!olm.copiedFrom") if ".v" in name_of(each))
    return sorted((*name_of(each).split(".v"), dig(each, "status", "phase")) for each in csvs)


def healthy(versions):
    return sorted((package, version, "Succeeded") for package, version in versions.items())


def crash(cluster, images):
    cluster.behaviour.crashing = set(images)


@pytest.mark.thorough
def test_exported_to_an_empty_cluster_then_changed_then_synced_in_waves(real, tmp_path):
    with other_real_cluster(real) as b, other_real_cluster(real) as c, ThreadPoolExecutor() as threads:
        others = [threads.submit(b.call, prepare, {}), threads.submit(c.call, prepare, {"up": "1.1.0"})]
        prepare(real, FIVE)
        [each.result() for each in others]
        config = write_fleet(
            tmp_path / "config", {"a": entry_of(real.plane.kubeconfig), "b": b.entry(), "c": c.entry()}
        )

        def olm(*words, expect=0):
            return real.report(*words, expect=expect, KUBECONFIG=config)

        olm("operator", "export", "--context=a", f"--to={tmp_path / 'git'}")
        sync = ("operator", "sync", "--context=b", f"-f={tmp_path / 'git'}", "--yes", "--soak=0s")
        assert results(olm(*sync)) == dict.fromkeys(FIVE, "installed")
        assert b.call(running) == running(real) == healthy(FIVE)

        for package, version in (("up", "1.3.0"), ("down", "1.0.0")):
            file = tmp_path / f"git/tools/subscription-{package}.yaml"
            file.write_text(file.read_text().replace(FIVE[package], version))
        (tmp_path / "git/tools/subscription-stays.yaml").unlink()
        assert results(olm(*sync, expect=1)) == dict.fromkeys(("app", "db"), "unchanged") | {
            "up": "upgraded",
            "down": "refused",
        }
        assert b.call(running) == healthy(FIVE | {"up": "1.3.0"})

        def fleet(verb, *words, expect):
            clusters = olm("fleet", "operators", verb, files, "--contexts=*", *words, expect=expect).json[
                "clusters"
            ]
            return [each["state"] for each in clusters]

        files, go = (
            write_files(tmp_path / "fleet", wanted("up", "1.3.0", "tools", "olm/test")),
            ("--yes", "--hop-soak=0s"),
        )
        assert fleet("diff", expect=3) == ["planned", "up-to-date", "planned"]
        crash(real, ["example/up:1.2.0"])
        assert fleet("sync", *go, expect=1) == ["rolled-back", "up-to-date", "not-started"]
        assert fleet("sync", *go, expect=1) == ["refused", "up-to-date", "not-started"]
        assert (running(real), c.call(running)) == (healthy(FIVE | {"up": "1.1.0"}), healthy({"up": "1.1.0"}))
        crash(real, [])
        assert fleet("sync", *go, "--allow=rolled-back-before", expect=0) == [
            "upgraded",
            "up-to-date",
            "upgraded",
        ]
        assert (running(real), c.call(running)) == (healthy(FIVE | {"up": "1.3.0"}), healthy({"up": "1.3.0"}))
