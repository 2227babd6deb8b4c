"""Runs many cases on one sandbox per processor, and counts their outcomes."""

import math
import multiprocessing
import os
import tempfile
import traceback
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.support.cluster import running_cluster
from tests.support.environment import find_releases, isolate

FAILED = "FAILED"
_CASES_PER_SANDBOX = 8  # etcd holds its log in memory, and grows by gigabytes over a whole run


@contextmanager
def isolated_releases():
    with tempfile.TemporaryDirectory() as scratch:
        releases = find_releases(Path(scratch))
        isolate(Path(scratch))
        print(releases.note, flush=True)
        yield releases.folder


def sampled(cases):
    """EVERY=7 takes each seventh."""
    return cases[:: int(os.environ.get("EVERY") or 1)]


def run_all(cases, programs, source):
    """A case is called with a cluster and returns its outcome."""
    number = math.ceil(len(cases) / _CASES_PER_SANDBOX)
    with ProcessPoolExecutor(min(os.cpu_count(), 4), multiprocessing.get_context("spawn")) as pool:
        shards = [pool.submit(_run, cases[index::number], programs, source) for index in range(number)]
        return [pair for shard in shards for pair in shard.result()]


def _run(cases, programs, source):
    outcomes = []
    with running_cluster(programs, source) as cluster:
        for case in cases:
            try:
                outcome = case(cluster)
            except Exception:
                outcome, cluster.untouched = FAILED, None
                traceback.print_exc()
            print(f"{case}: {outcome}", flush=True)
            outcomes.append((case, outcome))
    return outcomes
