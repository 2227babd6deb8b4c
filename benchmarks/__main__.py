"""Prints the table of docs/results.md."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import click

from benchmarks.measures import MEASURES, Bench
from benchmarks.measuring import HEADER
from benchmarks.operators import REAL_MEASURES
from kubectl_olm.sandbox.binaries import binaries
from kubectl_olm.sandbox.real.isolation import ISOLATED, is_isolated
from kubectl_olm.sandbox.real.programs import olm_programs
from tests.support.cluster import running_cluster
from tests.support.environment import SCRIPTS, find_releases, isolate
from tests.support.real_cluster import running_real_cluster


@click.command()
@click.argument("names", nargs=-1, type=click.Choice([*MEASURES, *REAL_MEASURES]))
@click.option("--archive", type=click.Path(exists=True), help="A krew archive to measure as well.")
@click.option("--rounds", default=5, show_default=True)
def main(names, archive, rounds):
    played, real = ([name for name in each if name in (names or each)] for each in (MEASURES, REAL_MEASURES))
    programs, olm = binaries(notify=print), real and olm_programs(print)
    if real and not is_isolated():
        os.execvp(ISOLATED[0], [*ISOLATED, *sys.orig_argv])
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        releases, builds = find_releases(scratch), {"pip": SCRIPTS}
        isolate(scratch)
        if archive:
            builds["krew"] = scratch / "krew"
            shutil.unpack_archive(archive, builds["krew"], filter="data")
        print(releases.note, HEADER, sep="\n\n")
        if real:
            with running_real_cluster(programs, olm, releases.folder) as cluster:
                _show(real, Bench(cluster.install("v0.31.0"), builds, rounds))
        if played:
            with running_cluster(programs, releases.folder) as cluster:
                _show(played, Bench(cluster, builds, rounds))


def _show(names, bench):
    for name in names:
        for row in (MEASURES | REAL_MEASURES)[name](bench):
            print(row, flush=True)


main()
