"""Each measure yields rows: the plugin, in each build, beside what it is compared with."""

import time
from dataclasses import dataclass

from benchmarks.big_cluster import add_crds, add_operators
from benchmarks.measuring import Row, Side, in_turn
from kubectl_olm.olm.health.installation import own_image
from tests.support.cluster import OLM_OPERATOR, Cluster
from tests.support.judge import manifests
from tests.support.proxy import Faults, proxied

OLD, NEW = "v0.28.0", "v0.31.0"
_REST_SECONDS = 20  # for the API server to digest a bulk load


@dataclass(frozen=True)
class Bench:
    cluster: Cluster
    builds: dict  # the folder that holds each build's programs
    rounds: int

    def kubectl(self, *commands, exit_code=0, **variables):
        program = self.cluster.plane.programs / "kubectl"
        environment = self.cluster.environment(HOME=self.cluster.plane.folder, **variables)
        return Side([[program, *words] for words in commands], environment, exit_code)

    def plugin(self, *words, **settings):
        return {build: self.kubectl(words, PATH=path, **settings) for build, path in self.builds.items()}

    def compare(self, measure, ours, theirs, target, rounds=1, **settings):
        samples = in_turn(ours | {"kubectl": theirs}, self.rounds * rounds, **settings)
        return [Row(measure, build, samples[build], samples["kubectl"], target) for build in ours]

    @property
    def files(self):
        return [f"--filename={self.cluster.source / NEW / name}" for name in ("crds.yaml", "olm.yaml")]

    def reinstall(self):
        self.cluster.wipe().install(OLD)


def start_up(bench):
    version = bench.kubectl(["version", "--client"])
    yield from bench.compare("`--help`", bench.plugin("olm", "--help"), version, 4, rounds=3)
    yield from bench.compare("completion", bench.plugin("__complete", "olm", "plan", "v0.3"), version, 4, 3)


def plan(bench):
    bench.reinstall()
    diff = bench.kubectl(["diff", "--server-side", "--force-conflicts", *bench.files], exit_code=1)
    yield from bench.compare("`plan`", bench.plugin("olm", "plan", NEW), diff, 1, rounds=2)


def _by_hand(bench, **variables):
    image = own_image(manifests(bench.cluster.source / NEW)[OLM_OPERATOR])
    new_image = f"--for=jsonpath={{.spec.template.spec.containers[0].image}}={image}"
    return bench.kubectl(
        ["replace", *bench.files],
        ["rollout", "status", "-n=olm", "deployment/olm-operator", "deployment/catalog-operator"],
        ["wait", "-n=olm", "deployment/packageserver", new_image],
        ["rollout", "status", "-n=olm", "deployment/packageserver"],
        ["wait", "-n=olm", "csv/packageserver", "--for=jsonpath={.status.phase}=Succeeded"],
        ["wait", "apiservice/v1.packages.operators.coreos.com", "--for=condition=Available"],
        **variables,
    )


def _upgrade(bench, measure, target, **variables):
    ours = bench.plugin("olm", "upgrade", NEW, "--yes", **variables)
    return bench.compare(measure, ours, _by_hand(bench, **variables), target, prepare=bench.reinstall)


def upgrade(bench):
    yield from _upgrade(bench, "`upgrade`", 2)


class _Distance(Faults):
    def before(self, request):
        time.sleep(0.1)


def distant_upgrade(bench):
    with proxied(bench.cluster, _Distance()) as kubeconfig:
        yield from _upgrade(bench, "`upgrade`, 100 ms away", 1, KUBECONFIG=kubeconfig)


def big_cluster(bench):
    """One cluster grows in three stages. The stand-ins are paused while it is timed."""
    cluster = bench.cluster
    reads = {"plan": bench.plugin("olm", "plan", NEW), "status": bench.plugin("olm", "status")}
    doctor = bench.plugin("olm", "doctor")
    listing = bench.kubectl(["get", "olm", "-A", "-o=yaml"])

    def timed(sides, rounds=bench.rounds * 2):
        with cluster.sandbox.pause:
            return in_turn(sides, rounds)

    bench.reinstall()
    bare = {name: timed(sides) for name, sides in reads.items()}
    add_operators(cluster, range(10))
    tenth = timed(doctor, bench.rounds)
    add_operators(cluster, range(10, 100))
    add_crds(cluster, 500)
    time.sleep(_REST_SECONDS)
    for name, sides in reads.items():
        for build, samples in timed(sides).items():
            yield Row(f"`{name}`, big against bare", build, samples, bare[name][build], 1.5)
            yield Row(
                f"`{name}` memory, big against bare", build, samples, bare[name][build], 1.5, "megabytes"
            )
    whole = timed(doctor | {"kubectl": listing}, bench.rounds)
    for build in doctor:
        yield Row("`doctor`", build, whole[build], whole["kubectl"], 0.1)
        yield Row("`doctor`, against a tenth of the size", build, whole[build], tenth[build], 10)


MEASURES = {each.__name__: each for each in (start_up, plan, upgrade, distant_upgrade, big_cluster)}
