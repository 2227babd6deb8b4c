"""An upgrade of the real controllers. Each sample gets a new cluster, since a rolled-back one differs."""

from dataclasses import replace
from itertools import product

from benchmarks.measures import NEW, Bench, kubectl_upgrade
from benchmarks.measuring import Row
from kubectl_olm.olm.catalogs import catalog_state
from tests.support.cluster import DEFAULT_CATALOG, eventually

_OLD = "v0.25.0"


def _until_reconnected(bench):
    """`kubectl wait` takes the old catalog-operator's READY, after which the catalog is down for a while."""
    side, before = kubectl_upgrade(bench), bench.cluster.get(DEFAULT_CATALOG)["status"]["connectionState"]
    *commands, (kubectl, *_) = side.commands
    look = f"{kubectl} get -n=olm catsrc/{DEFAULT_CATALOG.name} -o=jsonpath={{.status.connectionState}}"
    loop = f"until {look} | grep READY | grep -v {before['lastConnect']}; do sleep 0.1; done"
    return replace(side, commands=[*commands, ["/bin/sh", "-ec", loop]])


def real_upgrade(new_cluster, builds, rounds):
    samples = {name: [] for name in (*builds, "kubectl")}
    for _, name in product(range(rounds), samples):
        with new_cluster() as cluster:
            bench = Bench(cluster.install(_OLD), builds, rounds)
            eventually(lambda: catalog_state(cluster.get(DEFAULT_CATALOG)) == "READY")
            bench.kubectl(["olm", "plan", NEW], ["get", "csv,catsrc", "-A"]).run()  # fills the caches of both
            sides = bench.plugin("olm", "upgrade", NEW, "--yes") | {"kubectl": _until_reconnected(bench)}
            samples[name].append(sides[name].run())
    for build in builds:
        yield Row("`upgrade`, on the real controllers", build, samples[build], samples["kubectl"], 1.15)
