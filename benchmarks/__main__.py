"""Prints the table of docs/results.md."""

import shutil
import tempfile
from pathlib import Path

import click

from benchmarks.measures import MEASURES, Bench
from benchmarks.measuring import HEADER
from kubectl_olm.sandbox.binaries import binaries
from tests.support.cluster import running_cluster
from tests.support.environment import SCRIPTS, find_releases, isolate


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(MEASURES)))
@click.option("--archive", type=click.Path(exists=True), help="A krew archive to measure as well.")
@click.option("--rounds", default=5, show_default=True)
def main(names, archive, rounds):
    programs = binaries(notify=print)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        releases, builds = find_releases(scratch), {"pip": SCRIPTS}
        isolate(scratch)
        if archive:
            builds["krew"] = scratch / "krew"
            shutil.unpack_archive(archive, builds["krew"], filter="data")
        print(releases.note, HEADER, sep="\n\n")
        with running_cluster(programs, releases.folder) as cluster:
            for measure in names or MEASURES:
                for row in MEASURES[measure](Bench(cluster, builds, rounds)):
                    print(row, flush=True)


main()
