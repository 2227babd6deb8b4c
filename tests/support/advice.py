"""Takes the commands out of a finding's fix, as an admin would paste them."""

import os
import re

from kubectl_olm.kube.finding import CAUTION
from tests.support.cluster import finished, spawn

_COMMAND = re.compile(r"(?:^|: )((?:kubectl|echo) .*)")


def commands_in(fix):
    """The commands that change something, each with whether it carries a caution."""
    lines = (line for line in (fix or "").split("\n") if "see: kubectl" not in line)
    return [(found[1], line.startswith(CAUTION)) for line in lines if (found := _COMMAND.search(line))]


def inspection_commands_in(fix):
    return re.findall(r"see: (kubectl .*)", fix or "")


def paste(cluster, command, expect=0):
    environment = cluster.environment()
    environment["PATH"] = f"{cluster.plane.programs}{os.pathsep}{environment['PATH']}"
    return finished(spawn(["sh", "-c", command], environment), expect)


def follow(cluster, finding, expect=0):
    """Runs the first command of a finding's fix. The finding is given as JSON."""
    (command, _), *_ = commands_in(finding["fix"])
    return paste(cluster, command + " --yes" * command.startswith("kubectl olm"), expect)
