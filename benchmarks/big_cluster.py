"""One cluster that grows in stages. The simulated controllers are paused while it is timed."""

import time
from dataclasses import replace

from benchmarks.measures import NEW
from benchmarks.measuring import Row, Sample, in_turn
from kubectl_olm.kube import kinds
from kubectl_olm.kube.reader import workers
from kubectl_olm.kube.ref import Ref
from tests.support import operators
from tests.support.cluster import eventually, running_cluster

_NAMESPACES = _COPIES_EACH = 100
_STUCK_EVERY = 20
_DESCRIPTION = "What the operator does, at the length that real ones say it. " * 100
_REST_SECONDS = 20  # for the API server to digest a bulk load
_READS = (
    "status",
    f"plan {NEW}",
    "doctor",
    "packages",
    "operator list",
    "operator plan operator-1",
    "readiness",
)


def _add_operators(cluster, numbers):
    """Each has its own namespace. One in twenty is stuck."""

    def add(number):
        operator = operators.Operator(f"operator-{number}", name := f"team-{number}")
        cluster.add(operators.namespace(name), operators.group(name))
        objects = operator.installed() if number % _STUCK_EVERY else operator.awaiting_approval()
        for csv in (each for each in objects if each["kind"] == "ClusterServiceVersion"):
            csv["spec"]["description"] = f"{number} {_DESCRIPTION}"
        cluster.add(*objects)

    list(workers.map(add, numbers))
    deployments = lambda: cluster.api.items(kinds.DEPLOYMENT)  # noqa: E731
    eventually(lambda: all(each["status"].get("availableReplicas") for each in deployments()), 900)


def _add_copies(cluster):
    def add(number):
        cluster.add(operators.namespace(name := f"team-{number}"))
        for other in range(_COPIES_EACH):
            copy = operators.Operator(f"global-{other}", name).copied_csv()
            copy["spec"]["description"] = _DESCRIPTION
            cluster.api.create(copy)

    list(workers.map(add, range(_NAMESPACES)))
    time.sleep(_REST_SECONDS)


def add_crds(cluster, number):
    crds = [operators.crd(f"Thing{index}", f"group{index}.example") for index in range(number)]
    list(workers.map(cluster.api.create, crds))
    eventually(lambda: cluster.get(Ref.of(crds[-1]))["status"].get("conditions"), 300)
    time.sleep(_REST_SECONDS)
    return crds


def _in_both_units(measure, ours, theirs, target):
    for build in ours:
        yield Row(measure, build, ours[build], theirs[build], target)
        yield Row(f"{measure}, memory", build, ours[build], theirs[build], target, "megabytes")


def _with_and_without_copies(bench, reads):
    """Times two clusters in turn: the machine's speed drifts too much to time before and after."""
    with running_cluster(bench.cluster.plane.programs, bench.cluster.source) as bare:
        twins = replace(bench, cluster=bare), bench
        for each in twins:
            each.reinstall()
            _add_operators(each.cluster, [1])
        _add_copies(bench.cluster)
        with bare.sandbox.pause, bench.cluster.sandbox.pause:
            for name, words in reads.items():
                sides = {
                    (number, build): side
                    for number, each in enumerate(twins)
                    for build, side in each.plugin("olm", *words).items()
                }
                samples = in_turn(sides, bench.rounds * 3)
                theirs, ours = ({build: samples[n, build] for build in bench.builds} for n in range(2))
                yield from _in_both_units(f"`{name}`, with the copies", ours, theirs, 1.1)


def big_cluster(bench):
    cluster, file = bench.cluster, bench.cluster.plane.folder / "snapshot.json.gz"
    reads = {words: words.split() for words in _READS} | {"snapshot": ["snapshot", "--to", file]}
    doctor, snapshot = (bench.plugin("olm", *reads[name]) for name in ("doctor", "snapshot"))

    def timed(sides):
        with cluster.sandbox.pause:
            return in_turn(sides, 2)

    yield from _with_and_without_copies(bench, reads)

    _add_operators(cluster, [0, *range(2, 100)])
    add_crds(cluster, 500)
    with cluster.sandbox.pause:
        listing = [bench.kubectl(["get", "olm", "-A", "-o=yaml"]).run()] * 2
    hundred = timed(snapshot)
    for build, samples in timed(doctor).items():
        yield Row("`doctor`, 100 operators", build, samples, listing, 0.1)
        yield Row("`snapshot`, 100 operators", build, hundred[build], listing, 1)
    yield Row.against_a_limit("its file", "", [Sample(0, file.stat().st_size / 1e6)], 5, "megabytes")

    _add_operators(cluster, range(100, 1000))
    yield from _in_both_units("`snapshot`, 1,000 operators", timed(snapshot), hundred, 10)
