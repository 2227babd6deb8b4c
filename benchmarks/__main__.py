"""Prints the table of docs/results.md."""

import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import click

from benchmarks.big_cluster import big_cluster
from benchmarks.dumps import dumps
from benchmarks.fleet import fleet
from benchmarks.many_operators import diff, many_operators, plan_all, schedule
from benchmarks.measures import MEASURES, Bench
from benchmarks.measuring import HEADER
from benchmarks.operators import OPERATOR_MEASURES
from benchmarks.real_upgrade import real_upgrade
from benchmarks.registry import REGISTRY_MEASURES
from kubectl_olm.sandbox.binaries import binaries
from kubectl_olm.sandbox.processes import ISOLATED, is_isolated
from kubectl_olm.sandbox.real.programs import olm_programs
from tests.support.cluster import running_cluster
from tests.support.environment import SCRIPTS, find_releases, isolate
from tests.support.real_cluster import running_real_cluster

SIMULATED = MEASURES | {"fleet": fleet, "plan_all": plan_all, "diff": diff, "big_cluster": big_cluster}
OFFLINE = {each.__name__: each for each in (many_operators, schedule)}
REAL_MEASURES = OPERATOR_MEASURES | REGISTRY_MEASURES
REAL = (*REAL_MEASURES, real_upgrade.__name__)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*SIMULATED, *REAL, dumps.__name__, *OFFLINE]))
@click.option("--pip", type=click.Path(path_type=Path), default=SCRIPTS, help="The bin folder of an install.")
@click.option("--archive", type=click.Path(exists=True), help="A krew archive to measure as well.")
@click.option("--rounds", default=5, show_default=True)
def main(names, pip, archive, rounds):
    simulated, real = ([name for name in each if name in (names or each)] for each in (SIMULATED, REAL))
    programs, olm = (simulated or real) and binaries(notify=print), real and olm_programs(print)
    if real and not is_isolated():
        os.execvp(ISOLATED[0], [*ISOLATED, *sys.orig_argv])
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        releases, builds = find_releases(scratch), {"pip": pip.absolute()}
        isolate(scratch)
        if archive:
            builds["krew"] = scratch / "krew"
            shutil.unpack_archive(archive, builds["krew"], filter="data")
        print(releases.note, HEADER, sep="\n\n")
        if not names or dumps.__name__ in names:
            _show(dumps(builds, scratch))
        _show(
            row
            for name in OFFLINE
            if name in (names or OFFLINE)
            for row in OFFLINE[name](builds, scratch, rounds)
        )
        new_real_cluster = partial(running_real_cluster, programs, olm, releases.folder)
        if real_upgrade.__name__ in real:
            _show(real_upgrade(new_real_cluster, builds, min(rounds, 3)))
        if of_operators := [REAL_MEASURES[name] for name in real if name in REAL_MEASURES]:
            with new_real_cluster() as cluster:
                bench = Bench(cluster.install("v0.31.0"), builds, rounds)
                _show(row for measure in of_operators for row in measure(bench))
        if simulated:
            with running_cluster(programs, releases.folder) as cluster:
                _show(row for name in simulated for row in SIMULATED[name](Bench(cluster, builds, rounds)))


def _show(rows):
    for row in rows:
        print(row, flush=True)


main()
