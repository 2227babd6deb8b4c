"""Stops the plugin at a chosen write, by way of the proxy."""

import signal
import threading
from collections import Counter

from tests.support.cluster import eventually, finished
from tests.support.proxy import DroppedError, Faults, proxied


class Writes(Faults):
    """Names each write so that the name holds from run to run, though steps run side by side."""

    def __init__(self):
        self.names = []
        self.in_flight = {}
        self._seen = Counter()
        self._lock = threading.Lock()

    def before(self, request):
        if request.is_write:
            last = b"succeeded" in request.body[:600] or b'"holderIdentity":""' in request.body
            what = f"{request.method} {request.path}{' (last)' if last else ''}"
            with self._lock:
                self._seen[what] += 1
                self.names.append(name := f"{what} #{self._seen[what]}")
            self.at(name, "before")
            self.in_flight[id(request)] = name

    def after(self, request):
        if request.is_write:
            self.at(self.in_flight.pop(id(request)), "after")

    def at(self, name, moment):
        """A write is about to reach the server, or its reply the plugin."""


class _Signaller(Writes):
    def __init__(self, write, moment, number):
        super().__init__()
        self._write, self._moment, self._number = write, moment, number
        self.process = None
        self.struck = False

    def at(self, name, moment):
        is_due = (
            name.endswith(self._write)
            if isinstance(self._write, str)
            else self.names.index(name) + 1 == self._write
        )
        if is_due and moment == self._moment and not self.struck:
            self.struck = True
            self.process.send_signal(self._number)
            if self._number == signal.SIGKILL:
                raise DroppedError


def interrupt(cluster, words, write, moment="after", number=signal.SIGKILL):
    """Returns the command's result, or None if it never made the write of that name, or of that number."""
    signaller = _Signaller(write, moment, number)
    with proxied(cluster, signaller) as kubeconfig:
        signaller.process = cluster.start(*words, KUBECONFIG=kubeconfig)
        result = finished(signaller.process, None)
        eventually(lambda: not signaller.in_flight)
    assert signaller.struck or result.code == 0, result.text
    return result if signaller.struck else None
