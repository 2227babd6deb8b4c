"""Sends the plugin a signal at a chosen write, which the proxy sees."""

import signal
import threading
from collections import Counter

from tests.support.cluster import eventually, finished
from tests.support.proxy import DroppedError, Faults, proxied


class Writes(Faults):
    """Gives each write a name that is the same in every run, although steps run in parallel."""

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
        """Called "before" a write reaches the server, and "after", before its reply reaches the plugin."""


class _Signaller(Writes):
    def __init__(self, write, moment, number):
        super().__init__()
        self._write, self._moment, self._number = write, moment, number
        self.process = None
        self.sent = False

    def at(self, name, moment):
        is_due = (
            name.endswith(self._write)
            if isinstance(self._write, str)
            else self.names.index(name) + 1 == self._write
        )
        if is_due and moment == self._moment and not self.sent:
            self.sent = True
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
    assert signaller.sent or result.code == 0, result.text
    return result if signaller.sent else None
