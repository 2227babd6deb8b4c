"""Schedules a cluster upgrade from every entry of the first of some published catalogs.

Each FOLDER is named after its OpenShift version, such as v4.18. No bundle is pulled. Each verdict is held to
the files: a schedule's hops must be their edges, and where there is none, a plain search must find none.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import yaml

from kubectl_olm.olm.properties import PROPERTIES
from kubectl_olm.olm.ranges import includes
from tests.support import offline
from tests.support.cluster_upgrades import openshift
from tests.support.dumps import kubectl_list
from tests.support.operators import Operator, catalog, group


class Files:
    def __init__(self, folder):
        texts = (each.read_text() for each in folder.rglob("*.yaml"))
        blobs = [blob for text in texts for blob in yaml.load_all(text, yaml.CBaseLoader) if blob]
        self.minor = int(folder.name.partition(".")[2])
        self.channels = {
            (each["package"], each["name"]): each["entries"]
            for each in blobs
            if each["schema"] == "olm.channel"
        }
        self.bundles = {each["name"]: each["properties"] for each in blobs if each["schema"] == "olm.bundle"}

    def value(self, csv, kind):
        return next((each["value"] for each in self.bundles[csv] if each["type"] == kind), None)

    def version(self, csv):
        return self.value(csv, "olm.package")["version"]

    def successors(self, package, channel, csv, version):
        """By any edge, even one that OLM would not take."""
        return [
            (each["name"], self.version(each["name"]))
            for each in self.channels.get((package, channel), ())
            if csv in (each.get("replaces"), *each.get("skips", ()))
            or includes(each.get("skipRange", ""), version)
        ]

    def continues(self, package, channel, csv, version):
        names = [each["name"] for each in self.channels.get((package, channel), ())]
        return csv in names or bool(self.successors(package, channel, csv, version))


def dump(first, starts):
    objects = [catalog("main"), openshift(first.minor)]
    for place, (package, channel, csv) in starts.items():
        operator = Operator(package, place, first.version(csv), "main")
        listed = [
            each
            for each in first.bundles[csv]
            if each["type"] in ("olm.package", "olm.gvk", "olm.maxOpenShiftVersion")
        ]
        made = operator.csv()
        made["metadata"] |= {"name": csv, "annotations": {PROPERTIES: json.dumps({"properties": listed})}}
        objects += group(place), made, operator.subscription(spec={"channel": channel}, installedCSV=csv)
    return json.dumps(kubectl_list(objects))


def follows_the_edges(stages, start, steps):
    (package, channel, csv), version = start, stages[0].version(start[2])
    for at, files in enumerate(stages):
        before = f"4.{files.minor + 1}" if stages[at + 1 :] else None
        if at and not any(
            files.continues(package, own, csv, version) for name, own in files.channels if name == package
        ):
            return False
        if (package, channel) not in files.channels:
            return False
        for step in (each for each in steps if each["before"] == before):
            channel, onward = step["channel"], files.successors(package, step["channel"], csv, version)
            if step["to"] != version and not (found := [each for each in onward if each[1] == step["to"]]):
                return False
            csv, version = found[0] if step["to"] != version else (csv, version)
    return stages[-1].continues(package, channel, csv, version)


def has_a_way(stages, start):
    """By the edges alone."""
    package, places = start[0], [(start[1], start[2], stages[0].version(start[2]))]
    for files in stages:
        channels = [own for name, own in files.channels if name == package]
        places = [
            each
            for each in places
            if each[0] in channels and any(files.continues(package, own, *each[1:]) for own in channels)
        ]
        for channel, *at in places:  # which grows meanwhile
            onward = [(channel, *each) for each in files.successors(package, channel, *at)]
            onward += [(own, *at) for own in channels if files.continues(package, own, *at)]
            places += [each for each in dict.fromkeys(onward) if each not in places]
    return bool(places)


def main(folders):
    stages = list(map(Files, folders))
    entries = ((*key, each["name"]) for key, own in stages[0].channels.items() for each in own)
    starts = {f"team-{number}": each for number, each in enumerate(entries)}
    flags = [f"--read-catalog=main={folders[0]}", f"--openshift=4.{stages[-1].minor}", "-o=json"]
    flags += (
        f"--next-catalog=4.{files.minor}:main={folder}"
        for files, folder in zip(stages[1:], folders[1:], strict=True)
    )
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "dump.json").write_text(dump(stages[0], starts))
        verdicts = offline.olm("readiness", f"--snapshot={scratch}/dump.json", *flags, expect=None).json[
            "operators"
        ]
    tally, doubts = Counter(), []
    for verdict in verdicts:
        start, is_early = starts[verdict["namespace"]], any(each["before"] for each in verdict["steps"])
        why = [each["code"] for each in verdict["findings"] if each["severity"] == "error" and "fix" in each]
        kind = {True: "steps before a move" if is_early else "nothing to do before a move", None: "unknown"}
        tally[kind.get(verdict["scheduled"]) or f"no schedule: {why[-1]}"] += 1
        if verdict["scheduled"] and not follows_the_edges(stages, start, verdict["steps"]):
            doubts.append(f"WRONG: {start}: {verdict['steps']}")
        elif not verdict["scheduled"] and has_a_way(stages, start):
            doubts.append(f"has edges: {start}: {[each['message'] for each in verdict['findings']]}")
    print(
        f"{len(verdicts)} of {len(starts)} entries, in {len({each[0] for each in starts.values()})} packages"
    )
    print(*(f"{number:5} {kind}" for kind, number in tally.most_common()), *doubts, sep="\n")
    return len(verdicts) != len(starts) or any(each.startswith("WRONG") for each in doubts)


if __name__ == "__main__":
    sys.exit(main(list(map(Path, sys.argv[1:]))))
