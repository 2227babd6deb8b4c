"""Pulling from a real registry, beside skopeo and opm."""

import json
import shutil
import time
from dataclasses import replace
from itertools import count

from benchmarks.measuring import Row, Side, in_turn
from benchmarks.operators import big_catalog
from kubectl_olm.sandbox.real.programs import OPM
from tests.support.bundles import catalog_text, series
from tests.support.operator_commands import with_rbac
from tests.support.registries import CATALOG_LABELS, moved, running_registry

HOPS, SECONDS_AWAY, CATALOG_BYTES = 10, 0.05, 120 * 2**20


def _distant(request, reply):
    time.sleep(SECONDS_AWAY)
    return reply


def _install(cluster, bundles):
    package = bundles[0].package
    cluster.catalog(*bundles, inline=False).team(package)
    cluster.subscribe(package, package, starting="1.0.0", approval="Manual")
    cluster.approve(package, package).running(package, namespace=package)
    cluster.pending_plan(package, package)


def _empty_cache(bench):
    shutil.rmtree(bench.cluster.plane.folder / ".cache/kubectl-olm/images", ignore_errors=True)


def pulled_hops(bench):
    """The first hop is in its InstallPlan, so the path has one more than are pulled."""
    with running_registry() as registry, registry.behind(_distant) as front:
        versions = series("far", *(f"1.{minor}.0" for minor in range(HOPS + 2)))
        pushed = (registry.publish(each.edited(with_rbac)) for each in versions)
        bundles = [replace(each, image=moved(each.image, front.host)) for each in pushed]
        _install(bench.cluster, bundles)
        skopeo = [shutil.which("skopeo"), "copy", "--insecure-policy", "--src-tls-verify=false"]
        copies = [[*skopeo, f"docker://{each.image}", f"dir:{registry.folder}/copy"] for each in bundles[2:]]
        pulling, blind = (
            bench.plugin("olm", "operator", "plan", "far", each) for each in ("--pull", "--no-pull")
        )
        theirs = Side(copies, bench.cluster.environment())
        yield from bench.compare(
            "ten hops, pulled and checked", pulling, theirs, 0.5, prepare=lambda: _empty_cache(bench)
        )
        for build in bench.builds:
            samples = in_turn({"ours": pulling[build], "blind": blind[build]}, bench.rounds)
            yield Row("ten hops, from the cache", build, samples["ours"], samples["blind"], 1.3)


def catalog_image(bench):
    """A file for each package, in JSON, as Red Hat's. Each round downloads it anew."""
    _install(bench.cluster, bundles := series("wide", "1.0.0", "1.1.0"))
    with running_registry() as registry:
        (configs := registry.folder / "configs").mkdir()
        size = (configs / "wide.json").write_text(catalog_text(bundles, inline=False))
        blobs = (blob for batch in count() for blob in big_catalog(f"filler{batch}"))
        for blob in blobs:
            if blob["schema"] == "olm.package" and size >= CATALOG_BYTES:
                break
            with (configs / f"{blob.get('package', blob['name'])}.json").open("a") as file:
                size += file.write(json.dumps(blob, indent=4) + "\n")
        image = registry.push("big:1", (configs, "/configs"), labels=CATALOG_LABELS)
        ours = bench.plugin("olm", "operator", "plan", "wide", f"--read-catalog=test=docker://{image}")
        opm = [bench.cluster.registry.programs[OPM] / OPM, "render", "--use-http", image]
        theirs = Side([opm], bench.cluster.environment())
        for row in bench.compare("a catalog image", ours, theirs, 1, prepare=lambda: _empty_cache(bench)):
            yield row
            yield Row.against_a_limit("a catalog image, memory", row.build, row.ours, 250, "megabytes")


REGISTRY_MEASURES = {each.__name__: each for each in (pulled_hops, catalog_image)}
