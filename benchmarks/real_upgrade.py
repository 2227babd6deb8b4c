"""An upgrade of the real controllers. Each sample has a new cluster, since no way back is as fresh."""

from itertools import product

from benchmarks.measures import NEW, Bench, by_hand
from benchmarks.measuring import Row
from kubectl_olm.olm.catalogs import catalog_state
from tests.support.cluster import DEFAULT_CATALOG, eventually

_OLD = "v0.25.0"


def real_upgrade(new_cluster, builds, rounds):
    samples = {name: [] for name in (*builds, "kubectl")}
    for _, name in product(range(rounds), samples):
        with new_cluster() as cluster:
            bench = Bench(cluster.install(_OLD), builds, rounds)
            eventually(lambda: catalog_state(cluster.get(DEFAULT_CATALOG)) == "READY")
            bench.kubectl(["olm", "plan", NEW], ["get", "csv,catsrc", "-A"]).run()  # fills the caches of both
            samples[name].append(bench.plugin("olm", "upgrade", NEW, "--yes").get(name, by_hand(bench)).run())
    for build in builds:
        yield Row("`upgrade`, on the real controllers", build, samples[build], samples["kubectl"], 1.15)
