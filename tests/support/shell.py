"""`make shell`: a shell whose kubectl reaches a real OLM, with a catalog of published operators."""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from kubectl_olm.sandbox.binaries import binaries
from kubectl_olm.sandbox.processes import ISOLATED, is_isolated
from kubectl_olm.sandbox.real.programs import olm_programs
from tests.support.environment import SCRIPTS, find_releases
from tests.support.real_cluster import running_real_cluster

_OFFERED = {
    "hawtio-operator": ("0.4.0", "0.5.0", "1.0.0", "1.0.1", "1.1.0", "1.1.1", "1.2.0"),
    "rabbitmq-cluster-operator": ("2.10.0",),
    "rabbitmq-messaging-topology-operator": ("1.14.2", "1.15.0"),
}


def main(release="v0.25.0"):
    kubernetes, olm = binaries(notify=print), olm_programs(print)
    if not is_isolated():
        os.execvp(ISOLATED[0], [*ISOLATED, *sys.orig_argv])
    with TemporaryDirectory() as scratch:
        source = find_releases(Path(scratch)).folder
        with running_real_cluster(kubernetes, olm, source) as cluster:
            print(f"Installing OLM {release}. Leave the shell to remove it all.")
            cluster.install(release)
            offered = (cluster.published(name, each) for name in _OFFERED for each in _OFFERED[name])
            cluster.catalog(*offered, inline=False)
            path = os.pathsep.join(map(str, (SCRIPTS, kubernetes, os.environ["PATH"])))
            variables = cluster.environment(PATH=path, TERM=os.environ.get("TERM"), PS1="sandbox$ ")
            subprocess.run(["bash", "--norc"], env=variables)


if __name__ == "__main__":
    main(*sys.argv[1:])
