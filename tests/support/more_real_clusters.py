"""More clusters with OLM's real controllers, each in a process with a network namespace of its own."""

import os
import pickle
import socket
import subprocess
import sys
import threading
import traceback
from contextlib import contextmanager, suppress

from kubectl_olm.sandbox.processes import ISOLATED
from kubectl_olm.sandbox.real.network import GATEWAY
from tests.support.environment import ROOT
from tests.support.fleets import entry_of
from tests.support.real_cluster import running_real_cluster


class OtherCluster:
    def __init__(self, process, port):
        self._process, self._port = process, port

    def call(self, function, *arguments):
        """Calls it over there, with that cluster first."""
        pickle.dump((function, arguments), self._process.stdin)
        self._process.stdin.flush()
        result, failure = pickle.load(self._process.stdout)
        assert not failure, failure
        return result

    def entry(self):
        """For a kubeconfig here."""
        entry = self.call(_entry)
        entry["cluster"] |= {"server": f"https://127.0.0.1:{self._port}", "tls-server-name": "localhost"}
        return entry


def _entry(cluster):
    return entry_of(cluster.plane.kubeconfig)


@contextmanager
def other_real_cluster(real):
    """Its API server is reached through a socket that listens here, and is answered there."""
    with socket.create_server(("127.0.0.1", 0)) as door:
        words = [*ISOLATED, sys.executable, "-m", __name__, str(door.fileno())]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pass_fds": [door.fileno()]}
        with subprocess.Popen(words, cwd=ROOT, **pipes) as process:
            pickle.dump((real.plane.programs, real.olm_programs, real.source), process.stdin)
            yield OtherCluster(process, door.getsockname()[1])


def _relay(door, port):
    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    while True:
        near, far = door.accept()[0], socket.create_connection((GATEWAY, port))
        for pair in ((near, far), (far, near)):
            threading.Thread(target=pump, args=pair, daemon=True).start()


def _serve(door):
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with running_real_cluster(*pickle.load(sys.stdin.buffer)) as cluster, suppress(EOFError):
        threading.Thread(target=_relay, args=(door, cluster.plane.port), daemon=True).start()
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            try:
                answer = function(cluster, *arguments), None
            except Exception:
                answer = None, traceback.format_exc()
            pickle.dump(answer, answers)
            answers.flush()


if __name__ == "__main__":
    _serve(socket.socket(fileno=int(sys.argv[1])))
