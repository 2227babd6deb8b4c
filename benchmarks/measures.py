"""Each measure yields rows: the plugin, in each build, beside what it is compared with."""

import time
from dataclasses import dataclass

from benchmarks.measuring import Row, Side, in_turn
from kubectl_olm.olm.controllers import own_image
from tests.support.cluster import OLM_OPERATOR, Cluster
from tests.support.judge import manifests
from tests.support.proxy import Faults, proxied

OLD, NEW = "v0.28.0", "v0.31.0"
_TIMEOUT = "--timeout=5m"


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
    yield from bench.compare("`--help`", bench.plugin("olm", "--help"), version, 2, rounds=3)
    yield from bench.compare("completion", bench.plugin("__complete", "olm", "plan", "v0.3"), version, 4, 3)


def plan(bench):
    bench.reinstall()
    diff = bench.kubectl(["diff", "--server-side", "--force-conflicts", *bench.files], exit_code=1)
    yield from bench.compare("`plan`", bench.plugin("olm", "plan", NEW), diff, 0.5, rounds=2)


def kubectl_upgrade(bench, **variables):
    image = own_image(manifests(bench.cluster.source / NEW)[OLM_OPERATOR])
    new_image = f"--for=jsonpath={{.spec.template.spec.containers[0].image}}={image}"
    ready = "--for=jsonpath={.status.connectionState.lastObservedState}=READY"
    return bench.kubectl(
        ["replace", *bench.files],
        ["rollout", "status", "-n=olm", "deployment/olm-operator", "deployment/catalog-operator"],
        ["wait", "-n=olm", "deployment/packageserver", new_image, _TIMEOUT],
        ["rollout", "status", "-n=olm", "deployment/packageserver"],
        ["wait", "-n=olm", "csv/packageserver", "--for=jsonpath={.status.phase}=Succeeded", _TIMEOUT],
        ["wait", "apiservice/v1.packages.operators.coreos.com", "--for=condition=Available", _TIMEOUT],
        ["wait", "-n=olm", "catalogsource/operatorhubio-catalog", ready, _TIMEOUT],
        **variables,
    )


def _upgrade(bench, measure, target, **variables):
    ours = bench.plugin("olm", "upgrade", NEW, "--yes", **variables)
    return bench.compare(measure, ours, kubectl_upgrade(bench, **variables), target, prepare=bench.reinstall)


def upgrade(bench):
    yield from _upgrade(bench, "`upgrade`, on stand-ins", 2)


class _Latency(Faults):
    def before(self, request):
        time.sleep(0.1)


def distant_upgrade(bench):
    with proxied(bench.cluster, _Latency()) as kubeconfig:
        yield from _upgrade(bench, "`upgrade`, 100 ms away", 1, KUBECONFIG=kubeconfig)


def rehearsal(bench):
    bench.reinstall()
    ours = bench.plugin(
        "olm", "rehearse", NEW, "--stand-ins", KUBEBUILDER_ASSETS=bench.cluster.plane.programs
    )
    for build, samples in in_turn(ours, 2).items():
        yield Row.against_a_limit("`rehearse`, with stand-ins", build, samples, 60)


MEASURES = {each.__name__: each for each in (start_up, plan, upgrade, distant_upgrade, rehearsal)}
