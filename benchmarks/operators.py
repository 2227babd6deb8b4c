"""The operator commands, on OLM's real controllers and a real `opm serve`."""

import json
from itertools import cycle, pairwise, product

from benchmarks.big_cluster import add_crds
from benchmarks.measuring import Row, Sample
from kubectl_olm.kube import kinds
from kubectl_olm.kube.crds import defined_kind
from kubectl_olm.kube.objects import name_of
from kubectl_olm.kube.reader import workers
from kubectl_olm.olm.kinds import CSV
from kubectl_olm.sandbox.simulated_operators import owner_reference
from tests.support.bundles import catalog_text, series
from tests.support.cluster import eventually
from tests.support.operator_commands import with_rbac
from tests.support.operators import make
from tests.support.real_cluster import PATIENCE

PACKAGES, VERSIONS = 250, 20
CRDS, OBJECTS = 500, 5000
_DESCRIPTION = "What the operator does, at the length that real ones say it. " * 100


def big_catalog(prefix="filler", first=0):
    """As public catalogs are: bundles by image, each with a long description and a few APIs."""
    for package in (f"{prefix}-{number}" for number in range(PACKAGES)):
        names = [f"{package}.v1.{minor}.0" for minor in range(first - 1, first + VERSIONS)]
        entries = [{"name": name, "replaces": old} for old, name in pairwise(names)]
        yield {"schema": "olm.package", "name": package, "defaultChannel": "stable"}
        yield {"schema": "olm.channel", "package": package, "name": "stable", "entries": entries}
        for minor, name in enumerate(names[1:], first):
            properties = [
                {"type": "olm.package", "value": {"packageName": package, "version": f"1.{minor}.0"}},
                {"type": "olm.csv.metadata", "value": {"displayName": package, "description": _DESCRIPTION}},
                *(
                    {
                        "type": "olm.gvk",
                        "value": {"group": f"{package}.example", "kind": kind, "version": "v1"},
                    }
                    for kind in "ABCDE"
                ),
            ]
            yield {
                "schema": "olm.bundle",
                "package": package,
                "name": name,
                "image": f"example/{name}",
                "properties": properties,
            }


def _subscribed(bench, bundles, filler=()):
    cluster, package = bench.cluster, bundles[0].package
    text = "\n".join([catalog_text(bundles, inline=True), *map(json.dumps, filler)])
    cluster.catalog(text=text).team(package).subscribe(package, package, starting="1.0.0", approval="Manual")
    cluster.approve(package, package).running(package, namespace=package)
    cluster.pending_plan(package, package)


def operator_plan(bench):
    _subscribed(bench, series("pay", "1.0.0", "1.1.0", "1.2.0", "1.3.0"), big_catalog())
    eventually(lambda: len(bench.cluster.packages()) > PACKAGES, PATIENCE)
    ours, theirs = (
        bench.plugin("olm", "operator", "plan", "pay"),
        bench.kubectl(["get", "packagemanifests", "-o=json"]),
    )
    for row in bench.compare("`operator plan`", ours, theirs, 1.3):
        yield row
        yield Row.against_a_limit("`operator plan` memory", row.build, row.ours, 150, "megabytes")


def _hops(bench, package, neighbour=()):
    """Each side takes the next hop of one long channel. The first round only fills caches.

    A `neighbour` has a hop too. The plugin pins it; by hand, a lasting pin keeps it out of the InstallPlan.
    """
    cluster, where = bench.cluster, f"-n={package}"
    versions = [f"1.{minor}.0" for minor in range((bench.rounds + 1) * (len(bench.builds) + 1) + 2)]
    _subscribed(bench, [*(each.edited(with_rbac) for each in series(package, *versions)), *neighbour])
    if neighbour:
        cluster.subscribe(other := neighbour[0].package, package, starting="1.0.0", approval="Manual")
        cluster.pending_plan(other, package)
        cluster.olm("operator", "upgrade", f"{other}=1.0.0", where, "--yes", "--soak=0s")
    yield
    hops, samples = pairwise(versions), {name: [] for name in (*bench.builds, "kubectl")}
    for _, name in product(range(bench.rounds + 1), samples):
        old, new = next(hops)
        if neighbour:
            cluster.olm("operator", "pin" if name == "kubectl" else "unpin", other, where, "--yes")
            cluster.pending_plan(package if name == "kubectl" else other, package)
        plan = name_of(cluster.pending_plan(package, package))
        with_kubectl = bench.kubectl(
            ["patch", where, f"installplan/{plan}", "--type=merge", '-p={"spec":{"approved":true}}'],
            ["wait", where, f"csv/{package}.v{new}", "--for=create"],
            ["wait", where, f"csv/{package}.v{new}", "--for=jsonpath={.status.phase}=Succeeded"],
            ["wait", where, f"csv/{package}.v{old}", "--for=delete"],
        )
        ours = bench.plugin("olm", "operator", "upgrade", package, f"--to={new}", "--yes", "--soak=0s")
        samples[name].append(ours.get(name, with_kubectl).run())
        if neighbour:
            assert not cluster.get(CSV.ref(f"{other}.v1.1.0", package)), f"{name} has moved the neighbour"
    yield {name: taken[1:] for name, taken in samples.items()}


def pinned_hop(bench):
    _, samples = _hops(bench, "cart", series("lodger", "1.0.0", "1.1.0"))
    yield from (Row("a pinned hop", build, samples[build], samples["kubectl"], 1.5) for build in bench.builds)


def hop(bench):
    _, samples = _hops(bench, "shop")
    yield from (Row("a hop", build, samples[build], samples["kubectl"], 1.3) for build in bench.builds)


def crowded_hop(bench):
    """All that the plugin adds to OLM's own time, where it has the most to list."""
    next(hops := _hops(bench, "crowd"))
    api, crds = bench.cluster.api, add_crds(bench.cluster, CRDS)
    for crd in crds:
        api.learn(crd)
    owners = [owner_reference(api.create(make(kinds.CONFIG_MAP, "owner", "crowd")))]
    used = cycle([kinds.SECRET, kinds.CONFIG_MAP] * 25 + list(map(defined_kind, crds[:50])))
    objects = (
        make(kind, f"object-{number}", "crowd", metadata={"ownerReferences": owners})
        for number, kind in zip(range(OBJECTS), used, strict=False)
    )
    list(workers.map(api.create, objects))
    samples = next(hops)
    for build in bench.builds:
        pairs = zip(samples[build], samples["kubectl"], strict=True)
        added = [Sample(ours.seconds - theirs.seconds, 0) for ours, theirs in pairs]
        yield Row.against_a_limit("added to a crowded hop", build, added, 3)


OPERATOR_MEASURES = {each.__name__: each for each in (hop, pinned_hop, operator_plan, crowded_hop)}
