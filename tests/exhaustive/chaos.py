"""`make chaos`: kills each kind of run at each of its writes, and upgrades over a failing network."""

import random
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from kubectl_olm.kube import kinds
from kubectl_olm.kube.ref import Ref
from kubectl_olm.sandbox.binaries import binaries
from kubectl_olm.sandbox.samples import write_samples
from tests.exhaustive import other_runs
from tests.exhaustive.other_runs import AS_BEFORE
from tests.exhaustive.shards import FAILED, isolated_releases, run_all, sampled
from tests.support.cluster import running_cluster
from tests.support.interrupting import Writes, interrupt
from tests.support.judge import assert_fresh, assert_restored, state
from tests.support.proxy import DroppedError, Faults, proxied
from tests.support.wipe import drop_namespace

OLD, NEW = "v0.20.0", "v0.31.0"
UPGRADE = ("upgrade", NEW, "--yes")
UPGRADED = "equal to a fresh install"
RESTART_AT = ("deployments/olm-operator #3", "subscriptions.operators.coreos.com #2", "/packageserver #3")


def starting_state(cluster):
    if cluster.untouched != "chaos":
        cluster.wipe().install(OLD, "apply")
    cluster.untouched = None
    return state(cluster, OLD, NEW)


def assert_back_at_start(cluster, before):
    assert_restored(cluster, before, OLD, NEW)
    drop_namespace(cluster.api, "kubectl-olm")
    cluster.untouched = "chaos"
    return AS_BEFORE


def writes_of_an_upgrade(cluster):
    starting_state(cluster)
    with proxied(cluster, recorder := Writes()) as kubeconfig:
        cluster.olm(*UPGRADE, KUBECONFIG=kubeconfig)
    return sorted(recorder.names)


@dataclass(frozen=True)
class Kill:
    write: str
    moment: str
    recovery: str

    @property
    def group(self):
        return f"killed {self.moment} a write, then `{self.recovery}`"

    def __call__(self, cluster):
        before = starting_state(cluster)
        was_killed = interrupt(cluster, UPGRADE, self.write, self.moment)
        cluster.expire_lock()
        secret = Ref.of(cluster.add(other_runs.OUTSIDERS_SECRET))
        began = cluster.get(kinds.CONFIG_MAP.ref("run-1", "kubectl-olm"))
        nothing_to_undo = self.recovery == "rollback" and not began
        cluster.from_elsewhere(self.recovery, "--yes", expect=1 if nothing_to_undo else 0)
        assert cluster.get(secret)
        assert not list(cluster.api.items(kinds.POD, "olm", "app.kubernetes.io/managed-by=kubectl-olm"))
        if began and self.recovery == "resume":
            assert_fresh(cluster, NEW, after=OLD)
            assert cluster.states() == ["succeeded"]
            outcome = UPGRADED
        else:
            assert cluster.states() == (["rolled-back"] if began else [])
            outcome = assert_back_at_start(cluster, before)
        # How many times the journal and the Lease are written depends on timing.
        return outcome if was_killed else "not killed: that write did not recur"


class _OneInFive(Faults):
    def __init__(self, seed):
        self._random, self._lost_replies = random.Random(seed), set()

    def before(self, request):
        fault = self._random.choice((429, 500, 503, "cut", "reply")) if self._random.random() < 0.2 else None
        if fault == "cut":
            raise DroppedError
        if fault == "reply":
            self._lost_replies.add(request)
        return fault if isinstance(fault, int) else None

    def after(self, request):
        if request in self._lost_replies:
            self._lost_replies.discard(request)
            raise DroppedError


@dataclass(frozen=True)
class BadNetwork:
    seed: int
    group = "20% of requests fail, in an upgrade and then in its rollback"

    def __call__(self, cluster):
        before = starting_state(cluster)
        with proxied(cluster, _OneInFive(self.seed)) as kubeconfig:
            cluster.olm(*UPGRADE, KUBECONFIG=kubeconfig)
            assert_fresh(cluster, NEW, after=OLD)
            cluster.olm("rollback", "--yes", KUBECONFIG=kubeconfig)
        return assert_back_at_start(cluster, before)


class _Restarter(Writes):
    def __init__(self, plane, write):
        super().__init__()
        self._plane, self._write = plane, write
        self.starting = threading.Thread(target=plane.start_api_server)

    def at(self, name, moment):
        if name.endswith(self._write) and moment == "after":
            self._plane.processes.stop("kube-apiserver")
            self.starting.start()
            raise DroppedError


@dataclass(frozen=True)
class Restart:
    write: str
    group = "the API server restarts during the upgrade"

    def __call__(self, cluster):
        starting_state(cluster)
        with proxied(cluster, restarter := _Restarter(cluster.plane, self.write)) as kubeconfig:
            cluster.olm(*UPGRADE, KUBECONFIG=kubeconfig)
        restarter.starting.join()
        assert_fresh(cluster, NEW, after=OLD)
        return UPGRADED


def kills(writes):
    moments, recoveries = ("before", "after"), ("resume", "rollback")
    return [
        Kill(write, moment, recovery) for recovery in recoveries for write in writes for moment in moments
    ]


def main():
    programs = binaries(notify=print)
    with isolated_releases() as source, tempfile.TemporaryDirectory() as folder:
        write_samples(samples := Path(folder))
        with running_cluster(programs, source) as cluster:
            upgrades = [
                *map(BadNetwork, range(10)),
                *kills(writes_of_an_upgrade(cluster)),
                *map(Restart, RESTART_AT),
            ]
            cluster.source = samples
            others = other_runs.kills(cluster)
        outcomes = run_all(sampled(others), programs, samples) + run_all(sampled(upgrades), programs, source)
    counts = Counter((case.group, outcome) for case, outcome in outcomes)
    print(
        f"\n{len(outcomes)} of {len(upgrades + others)} cases\n\n| case | ends | count |\n| --- | --- | --- |"
    )
    for (group, outcome), number in sorted(counts.items()):
        print(f"| {group} | {outcome} | {number} |")
    return any(outcome == FAILED for _, outcome in counts)


if __name__ == "__main__":
    sys.exit(main())
