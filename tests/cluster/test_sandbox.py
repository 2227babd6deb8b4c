import socket
import sys
from pathlib import Path

from tests.support.cluster import eventually, finished, spawn
from tests.support.offline import olm

_HOLDER = """
import pathlib, sys, time
from kubectl_olm.sandbox.sandbox import running_sandbox
with running_sandbox(pathlib.Path(sys.argv[1])) as sandbox:
    print(sandbox.control_plane.folder, sandbox.control_plane.port, flush=True)
    time.sleep(120)
"""


def test_it_cleans_up_even_when_killed(programs):
    holder = spawn([sys.executable, "-c", _HOLDER, programs], None)
    folder, port = holder.stdout.readline().split()

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(port))) == 0

    assert listens()
    holder.kill()
    finished(holder, None)
    eventually(lambda: not Path(folder).exists() and not listens())


def test_incomplete_assets_are_a_clear_error(tmp_path):
    assert "lacks etcd, kube-apiserver" in olm("demo", expect=1, KUBEBUILDER_ASSETS=tmp_path).err
